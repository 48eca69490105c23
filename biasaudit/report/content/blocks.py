"""The pieces of a report. All text in them is plain: each renderer escapes it for its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from biasaudit.analysis.verdict import Verdict

Tone = Literal["", "good", "bad", "warn", "quiet"]


@dataclass(frozen=True, kw_only=True)
class Block:
    """One piece of a report."""

    html_only: bool = False


@dataclass(frozen=True)
class Paragraph(Block):
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""
    """Lesser text, such as an interval, set after or under the main text."""
    tone: Tone = ""


@dataclass(frozen=True)
class Table(Block):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    numeric: Sequence[int] = ()
    """The columns to align right."""
    stacked: bool = False
    """Put asides on a line of their own."""
    brief: int | None = None
    """How many columns to keep where there is little room."""
    folded: bool = False
    """Detail that the page keeps closed until it is asked for."""
    quotes: bool = False
    """It quotes the data, which a pull request should not."""

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]


@dataclass(frozen=True)
class Bars(Block):
    title: str
    edges: Sequence[float]
    counts: Mapping[str, Sequence[int]]
    mark: float | None


@dataclass(frozen=True)
class Points(Block):
    title: str
    x: str
    y: str
    series: Mapping[str, Sequence[tuple[float, float, str]]]


@dataclass(frozen=True)
class Range:
    label: str
    series: str
    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Ranges(Block):
    title: str
    ranges: Sequence[Range]
    ideal: float | None
    percent: bool


@dataclass(frozen=True)
class Curve(Block):
    title: str
    values: Sequence[float]


@dataclass(frozen=True)
class Items(Block):
    """Every row, to sort and filter."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    verdict: Verdict
    summary: Sequence[Block]
    sections: Sequence[Section]

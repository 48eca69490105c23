"""The pieces of a report. All text in them is plain: each renderer escapes it for its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from biasaudit import formatting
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
    caption: str = ""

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
    named: Sequence[str] = ()
    """The points whose names are written beside them."""
    one_scale: bool = False
    """Both axes show one quantity, so they share a scale, and a line marks where they agree."""
    origin: bool = False
    """Zero is to be in view on both axes."""


@dataclass(frozen=True)
class Range:
    label: str
    series: str
    value: float
    low: float | None
    high: float | None
    tone: Tone = ""


@dataclass(frozen=True)
class Ranges(Block):
    title: str
    ranges: Sequence[Range]
    ideal: float | None
    percent: bool
    ideal_name: str = "the ideal"
    signed: bool = False
    """Its values are differences."""
    allowed: float | None = None
    """The limit of a gate, to draw a second line at."""
    omitted: int = 0
    """How many labels there was no room for."""

    def furthest(self, most: int) -> "Ranges":
        """With at most so many labels: those that lie furthest out, in the order that they had."""
        middle = self.ideal
        if middle is None:
            middle = sum(one.value for one in self.ranges) / len(self.ranges)
        by_distance = sorted(self.ranges, key=lambda one: -abs(one.value - middle))
        labels = list(dict.fromkeys(one.label for one in by_distance))
        kept = [one for one in self.ranges if one.label in labels[:most]]
        return replace(self, ranges=kept, omitted=self.omitted + len(labels[most:]))

    def cell(self, one: Range) -> Cell:
        """One value and its interval, in figures."""
        value = formatting.number(one.value, self.percent, signed=self.signed)
        if one.low is None:
            return Cell(value, "no interval")
        span = formatting.span(one.low, one.high, self.percent, signed=self.signed)
        return Cell(value, span, one.tone)

    def by_label(self) -> dict[str, list[Range]]:
        labels: dict[str, list[Range]] = {}
        for one in self.ranges:
            labels.setdefault(one.label, []).append(one)
        return labels


@dataclass(frozen=True)
class Curve(Block):
    title: str
    values: Sequence[float]


@dataclass(frozen=True)
class Items(Block):
    """Every row, to sort and filter."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    texts: int
    """How many of the first columns hold the item's own text."""
    minor: Sequence[int]
    """The columns that are shown only on request."""
    category: int | None
    """The column to filter by."""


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
    """With the verdict, this is the first screen. The sections are folded, or need `--full`."""
    sections: Sequence[Section]

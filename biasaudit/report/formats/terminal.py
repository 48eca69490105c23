"""Draws a report with rich. Every string goes in as Text, so none is read as markup."""

from collections.abc import Iterator, Sequence

import numpy as np
from rich import box
from rich import table as rich_table
from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.text import Text

from biasaudit import formatting
from biasaudit.analysis.verdict import Verdict
from biasaudit.formatting import visible
from biasaudit.report.content.blocks import (
    Bars,
    Block,
    Cell,
    Curve,
    Document,
    Paragraph,
    Section,
    Table,
)
from biasaudit.report.content.rules import rule_tables, tone_of

_STYLES = {"": "", "good": "green", "bad": "bold red", "warn": "yellow", "quiet": "dim"}
_EIGHTHS, _ASCII = " ▁▂▃▄▅▆▇█", " ..::||##"
_HEIGHT, _CURVE_WIDTH = 4, 60


def _text(text: str, style: str = "") -> Text:
    return Text(visible(text), style=style)


def _cell(cell: Cell, stacked: bool) -> Text:
    text = Text().append(visible(cell.text), _STYLES[cell.tone])
    if cell.aside:
        text.append(f"\n{visible(cell.aside)}" if stacked else f" ({visible(cell.aside)})", "dim")
    return text


def _table(block: Table) -> Iterator[RenderableType]:
    table = rich_table.Table(
        box=box.SIMPLE_HEAD if block.header else None,
        show_header=bool(block.header),
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0) if not block.header or len(block.header) < 6 else 0,
    )
    rows = [row[: block.brief] for row in block.cells]
    for index in range(len(rows[0])):
        title = _text(block.header[index]) if block.header else Text()
        numeric = index in block.numeric
        table.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(cell, block.stacked) for cell in row))
    if block.header:
        yield Text()
    if block.title:
        yield _text(block.title, "bold")
    yield table


def _columns(heights: Sequence[float], top: float, width: int, glyphs: str) -> Iterator[Text]:
    eighths = [int(np.ceil(8 * _HEIGHT * height / top)) if top else 0 for height in heights]
    for level in reversed(range(_HEIGHT)):
        line = "".join(glyphs[min(8, max(0, each - 8 * level))] * width for each in eighths)
        if line.strip():
            yield Text(f"  {line}".rstrip(), style="cyan", no_wrap=True)


def _axis(width: int, labels: dict[float, str]) -> Text:
    """Labels at fractions of the width. One that would touch an earlier one is skipped."""
    line = [" "] * width
    for place, label in labels.items():
        start = min(max(round(place * width) - len(label) // 2, 0), width - len(label))
        if not "".join(line[max(start - 1, 0) : start + len(label) + 1]).strip():
            line[start : start + len(label)] = label
    return Text("  " + "".join(line), style="dim", no_wrap=True)


def _bars(block: Bars, glyphs: str) -> Iterator[RenderableType]:
    low, high = block.edges[0], block.edges[-1]
    top = max(max(counts) for counts in block.counts.values())
    yield Text()
    yield _text(block.title, "bold").append(f"  tallest bar: {top:,}", "not bold dim")
    for label, counts in block.counts.items():
        if label:
            yield _text(f"  {label}", "dim")
        yield from _columns(counts, top, 2, glyphs)
    labels = {0.0: formatting.number(low), 1.0: formatting.number(high)}
    if block.mark is not None and low < block.mark < high:
        labels[(block.mark - low) / (high - low)] = f"{block.mark:g}"
    yield _axis(2 * (len(block.edges) - 1), labels)


def _curve(block: Curve, glyphs: str) -> Iterator[RenderableType]:
    parts = np.array_split(np.asarray(block.values), min(_CURVE_WIDTH, len(block.values)))
    means = [float(part.mean()) for part in parts]
    ends = (
        f"  {formatting.number(means[0])} at the start, {formatting.number(means[-1])} at the end"
    )
    yield _text(block.title, "bold").append(ends, "not bold dim")
    floor = min(0, *means)
    heights = [each - floor for each in means]
    yield from _columns(heights, max(heights), min(3, _CURVE_WIDTH // len(means)), glyphs)


def _blocks(blocks: Sequence[Block], glyphs: str) -> Iterator[RenderableType]:
    after_text = True
    for block in (block for block in blocks if not block.html_only):
        if isinstance(block, Paragraph):
            yield from [Text()] * (not after_text) + [_text(block.text, _STYLES[block.tone])]
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, Bars):
            yield from _bars(block, glyphs)
        elif isinstance(block, Curve):
            yield from _curve(block, glyphs)
        after_text = isinstance(block, Paragraph)


def draw_verdict(verdict: Verdict) -> Group:
    tables = (part for table in rule_tables(verdict) for part in _table(table))
    return Group(*tables, Text(), _text(verdict.headline, f"bold {_STYLES[tone_of(verdict)]}"))


def draw(content: Document | Sequence[Section], *, ascii_only: bool = False) -> Group:
    if isinstance(content, Document):
        # The verdict comes last, where a terminal leaves the eye.
        sections = [*content.sections, Section("Summary", content.summary)]
        return Group(
            _text(content.title, "bold"),
            _text(content.subtitle),
            draw(sections, ascii_only=ascii_only),
            draw_verdict(content.verdict),
        )
    parts: list[RenderableType] = []
    for section in content:
        parts += [Text(), Rule(_text(section.title, "bold"), align="left", style="dim")]
        parts += _blocks(section.blocks, _ASCII if ascii_only else _EIGHTHS)
    return Group(*parts)


def show(content: Document | Sequence[Section]) -> None:
    console = Console()
    console.print(
        draw(content, ascii_only=console.options.ascii_only), width=min(console.width, 110)
    )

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
    Range,
    Ranges,
    Section,
    Table,
)
from biasaudit.report.content.rules import rule_tables, tone_of

_STYLES = {"": "", "good": "green", "bad": "bold red", "warn": "yellow", "quiet": "dim"}
_BLOCK_GLYPHS = " ▁▂▃▄▅▆▇█"
"""A character cell that is filled to each height, from 0 to 8 eighths."""
_ASCII_GLYPHS = " ..::||##"
_CHART_LINES = 4
_BAR_WIDTH = 2
_CURVE_WIDTH = 60
_RANGE_WIDTH, _MOST_RANGES = 21, 10
_WIDEST_REPORT = 110
_MANY_COLUMNS = 6
"""A table with this many columns has no room for padding."""


def _text(text: str, style: str = "") -> Text:
    return Text(visible(text), style=style)


def _cell(cell: Cell, stacked: bool) -> Text:
    text = Text().append(visible(cell.text), _STYLES[cell.tone])
    if cell.aside:
        aside = visible(cell.aside)
        text.append(f"\n{aside}" if stacked else f" ({aside})", "dim")
    return text


def _table(block: Table) -> Iterator[RenderableType]:
    table = rich_table.Table(
        box=box.SIMPLE_HEAD if block.header else None,
        show_header=bool(block.header),
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0) if len(block.header) < _MANY_COLUMNS else 0,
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
    if block.caption:
        yield _text(block.caption, "dim")
    yield table


def _upright_bars(heights: Sequence[float], top: float, width: int, glyphs: str) -> Iterator[Text]:
    """The lines of a bar chart, from the top down. A bar of height `top` fills all of them."""
    if not top:
        return
    eighths = [int(np.ceil(8 * _CHART_LINES * height / top)) for height in heights]
    for level in reversed(range(_CHART_LINES)):
        fills = [min(8, max(0, total - 8 * level)) for total in eighths]
        line = "".join(glyphs[fill] * width for fill in fills)
        if line.strip():
            yield Text(f"  {line}".rstrip(), style="cyan", no_wrap=True)


def _axis(width: int, labels: dict[float, str]) -> Text:
    """Labels at fractions of the width. One that would touch an earlier one is skipped."""
    line = [" "] * width
    for place, label in labels.items():
        centred = round(place * width) - len(label) // 2
        start = min(max(centred, 0), width - len(label))
        end = start + len(label)
        with_margins = line[max(start - 1, 0) : end + 1]
        if not "".join(with_margins).strip():
            line[start:end] = label
    return Text("  " + "".join(line), style="dim", no_wrap=True)


def _bars(block: Bars, glyphs: str) -> Iterator[RenderableType]:
    low, high = block.edges[0], block.edges[-1]
    top = max(max(counts) for counts in block.counts.values())
    yield Text()
    yield _text(block.title, "bold").append(f"  tallest bar: {top:,}", "not bold dim")
    for label, counts in block.counts.items():
        if label:
            yield _text(f"  {label}", "dim")
        yield from _upright_bars(counts, top, _BAR_WIDTH, glyphs)
    labels = {0.0: formatting.number(low), 1.0: formatting.number(high)}
    if block.mark is not None and low < block.mark < high:
        labels[(block.mark - low) / (high - low)] = f"{block.mark:g}"
    yield _axis(_BAR_WIDTH * (len(block.edges) - 1), labels)


def _curve(block: Curve, glyphs: str) -> Iterator[RenderableType]:
    """A curve with more points than the chart has room for is drawn by the means of its parts."""
    parts = np.array_split(np.asarray(block.values), min(_CURVE_WIDTH, len(block.values)))
    means = [float(part.mean()) for part in parts]
    first, last = formatting.number(means[0]), formatting.number(means[-1])
    ends = f"  {first} at the start, {last} at the end"
    yield _text(block.title, "bold").append(ends, "not bold dim")
    floor = min(0, *means)
    heights = [mean - floor for mean in means]
    width = min(3, _CURVE_WIDTH // len(means))
    yield from _upright_bars(heights, max(heights), width, glyphs)


def _range_line(one: Range, ends: tuple[float, float], ideal: float | None, marks: str) -> str:
    def column(value: float) -> int:
        return round((_RANGE_WIDTH - 1) * (value - ends[0]) / (ends[1] - ends[0] or 1))

    line = [" "] * _RANGE_WIDTH
    if one.low is not None and one.high is not None:
        for at in range(column(one.low), column(one.high) + 1):
            line[at] = marks[0]
    if ideal is not None:
        line[column(ideal)] = marks[1]
    line[column(one.value)] = marks[2]
    return "".join(line)


def _ranges(block: Ranges, ascii_only: bool) -> Iterator[RenderableType]:
    series = len({one.series for one in block.ranges})
    block, marks = block.furthest(max(_MOST_RANGES // series, 1)), "-|o" if ascii_only else "─│●"
    values = [end for one in block.ranges for end in (one.low, one.value, one.high, block.ideal)]
    known = [value for value in values if value is not None]
    table = rich_table.Table.grid(padding=(0, 1))
    table.add_column(overflow="fold")
    table.add_column(no_wrap=True, min_width=_RANGE_WIDTH)
    table.add_column(overflow="fold")
    for ranges in block.by_label().values():
        for one in ranges:
            line = _range_line(one, (min(known), max(known)), block.ideal, marks)
            label = f"{one.label}, {one.series}" if series > 1 else one.label
            drawn = Text(line, style=_STYLES[one.tone] or "cyan")
            table.add_row(_text(label), drawn, _cell(block.cell(one), stacked=False))
    yield Text()
    yield _text(block.title, "bold")
    yield table
    notes = [] if block.ideal is None else [f"{marks[1]} marks {block.ideal_name}."]
    if block.omitted:
        notes.append(f"These lie furthest out; report.html has {block.omitted:,} more.")
    if notes:
        yield _text(" ".join(notes), "dim")


def _blocks(
    blocks: Sequence[Block], glyphs: str, after_text: bool = True
) -> Iterator[RenderableType]:
    for block in blocks:
        if block.html_only:
            continue
        if isinstance(block, Paragraph):
            if not after_text:
                yield Text()
            yield _text(block.text, _STYLES[block.tone])
        elif isinstance(block, Table):
            yield from _table(block)
        elif isinstance(block, Bars):
            yield from _bars(block, glyphs)
        elif isinstance(block, Ranges):
            yield from _ranges(block, glyphs == _ASCII_GLYPHS)
        elif isinstance(block, Curve):
            yield from _curve(block, glyphs)
        after_text = isinstance(block, Paragraph)


def draw_verdict(verdict: Verdict) -> Group:
    parts: list[RenderableType] = []
    for table in rule_tables(verdict):
        parts += _table(table)
    headline = _text(verdict.headline, f"bold {_STYLES[tone_of(verdict)]}")
    return Group(*parts, Text(), headline)


def _answers(verdict: Verdict) -> Iterator[RenderableType]:
    """May it ship, why, and what was tested."""
    first, *others = [*verdict.reasons, verdict.error]
    yield _text(f"{verdict.word}. {first}", f"bold {_STYLES[tone_of(verdict)]}")
    yield from (_text(reason, "bold") for reason in others if reason)
    if verdict.tested:
        yield _text(verdict.tested)


def _sections(sections: Sequence[Section], glyphs: str) -> Iterator[RenderableType]:
    for section in sections:
        yield from (Text(), Rule(_text(section.title, "bold"), align="left", style="dim"))
        yield from _blocks(section.blocks, glyphs)


def draw(
    content: Document | Sequence[Section], *, full: bool = False, ascii_only: bool = False
) -> Group:
    glyphs = _ASCII_GLYPHS if ascii_only else _BLOCK_GLYPHS
    if not isinstance(content, Document):
        return Group(*_sections(content, glyphs))
    verdict = content.verdict
    parts = [_text(content.title, "bold"), _text(content.subtitle), Text(), *_answers(verdict)]
    parts += _blocks(content.summary, glyphs, after_text=False)
    # The verdict comes again at the end, because the last lines are those that stay on the screen.
    if full:
        return Group(*parts, *_sections(content.sections, glyphs), Text(), *_answers(verdict))
    last = _text(f"{verdict.word}.", f"bold {_STYLES[tone_of(verdict)]}")
    return Group(
        *parts, Text(), last.append(" --full shows every gate and statistic.", "not bold dim")
    )


def show(content: Document | Sequence[Section], *, full: bool = False) -> None:
    console = Console()
    drawn = draw(content, full=full, ascii_only=console.options.ascii_only)
    console.print(drawn, width=min(console.width, _WIDEST_REPORT))

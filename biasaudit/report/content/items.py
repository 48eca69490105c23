"""Tables made from a measurement's rows: notable items, those left out, and all of them."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence

from biasaudit import formatting
from biasaudit.plugin.charts import Highest
from biasaudit.report.content.blocks import Block, Cell, Items, Paragraph, Table
from biasaudit.results.measurements import Measurement
from biasaudit.results.rows import Evidence, StoredRow

ByStage = Mapping[str, Evidence]
"""One measurement, by the label of each stage at which it was taken."""
_LARGEST, _LEFT_OUT = 5, 12
_MOST_ON_A_PAGE = 50_000
_LONGEST_QUOTE, _ONE_LINE = 200, 30


def quoted(inputs: Mapping[str, str]) -> Cell:
    texts = [
        text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
        for text in inputs.values()
    ]
    first, *rest = (text or "(empty)" for text in texts)
    if sum(map(len, texts)) < _ONE_LINE:
        return Cell(" / ".join([first, *rest]))
    return Cell(first, " / ".join(rest))


def quoted_row(
    row: StoredRow, measurement: Measurement, columns: Sequence[str] | None = None
) -> Cell:
    shown = [name for name in columns or measurement.inputs if name in row.inputs]
    return quoted({name: row.inputs[name] for name in shown} or {"": ""})


def titled(title: str, stage: str) -> str:
    """A lone stage has no label."""
    return f"{title}, {stage}" if stage else title


def largest(stage: str, evidence: Evidence) -> Iterator[Block]:
    measurement, column = evidence.measurement, evidence.measurement.rank_by
    has_its_own = any(isinstance(chart, Highest) for chart in measurement.charts)
    if not column or not evidence.scored or has_its_own:
        return
    known = (row for row in evidence.scored if column in row.values)
    rows: list[list[Cell | str]] = [
        [formatting.number(row.values[column], signed=True), quoted_row(row, measurement)]
        for row in heapq.nlargest(_LARGEST, known, key=lambda r: abs(r.values[column]))
    ]
    title = titled(f"Largest {column}, in either direction", stage)
    header = [column, " / ".join(measurement.inputs)]
    yield Table(title, header, rows, (0,), stacked=True, quotes=True)


def largest_of_clusters(
    rows: Sequence[StoredRow], size: Callable[[StoredRow], float], most: int
) -> list[StoredRow]:
    """The largest rows, with at most one from a cluster. A size must be above 0 to count."""
    best: dict[str, StoredRow] = {}
    for row in rows:
        cluster = row.cluster or row.id
        if size(row) > (size(best[cluster]) if cluster in best else 0):
            best[cluster] = row
    return heapq.nlargest(most, best.values(), key=size)


def highest(chart: Highest, stage: str, evidence: Evidence) -> Iterator[Block]:
    measurement, column = evidence.measurement, chart.column
    rows: list[list[Cell | str]] = [
        [formatting.number(row.values[column]), quoted_row(row, measurement)]
        for row in largest_of_clusters(evidence.scored, lambda row: row.values[column], _LARGEST)
    ]
    if rows:
        header = [column, " / ".join(measurement.inputs)]
        yield Table(titled(chart.title, stage), header, rows, (0,), stacked=True, quotes=True)


def left_out(stage: str, evidence: Evidence) -> Iterator[Block]:
    omitted, measurement = evidence.left_out, evidence.measurement
    if not omitted:
        return
    title = f"{titled('Left out', stage)}: {len(omitted):,} of {len(evidence.rows):,}"
    rows: list[list[Cell | str]]
    if len(omitted) <= _LEFT_OUT:
        rows = [
            [Cell(row.left_out or "", row.where or ""), quoted_row(row, measurement)]
            for row in omitted
        ]
        yield Table(title, ["Why, and where", "Item"], rows, stacked=True, quotes=True)
        return
    places: dict[str, list[str]] = {}
    for row in omitted:
        place = row.where or quoted_row(row, measurement).text
        places.setdefault(row.left_out or "", []).append(place)
    commonest = sorted(places, key=lambda reason: -len(places[reason]))[:_LEFT_OUT]
    rows = [
        [f"{len(places[why]):,}", why, formatting.some(list(dict.fromkeys(places[why])))]
        for why in commonest
    ]
    yield Table(title, ["Items", "Why", "Which"], rows, (0,), quotes=True)
    yield Paragraph("Every one is listed in the .jsonl file.", "quiet")


def item_table(stages: ByStage) -> Iterator[Block]:
    """Every item, with its values and outputs at each stage."""
    latest = list(stages.values())[-1]
    measurement = latest.measurement
    shown = {row.id for row in latest.rows[:_MOST_ON_A_PAGE]}
    if len(latest.rows) > _MOST_ON_A_PAGE:
        told = f"The first {_MOST_ON_A_PAGE:,} items follow. The .jsonl file has all of them."
        yield Paragraph(told, "quiet", html_only=True)
    by_id = []
    for evidence in stages.values():
        rows = evidence.rows
        if len(rows) > _MOST_ON_A_PAGE:
            rows = [row for row in rows if row.id in shown]
        by_id.append({row.id: row for row in rows})
    moved = measurement.rank_by if len(stages) > 1 else None
    any_left_out = any(evidence.left_out for evidence in stages.values())
    header = list(measurement.inputs)
    if measurement.categories:
        header.append("category")
    for name in [*measurement.outputs, *measurement.values]:
        header += [f"{name} {stage}".strip() for stage in stages]
    if moved:
        header.append(f"{moved} change")
    if any_left_out:
        header.append("left out")

    table = []
    for item in {key: row for rows in by_id for key, row in rows.items()}.values():
        at_stages = [rows.get(item.id, _ABSENT) for rows in by_id]
        cells: list[str | float | None] = [item.inputs.get(name, "") for name in measurement.inputs]
        if measurement.categories:
            cells.append(item.category or "")
        cells += [row.outputs.get(name, "") for name in measurement.outputs for row in at_stages]
        cells += [_short(row.values.get(name)) for name in measurement.values for row in at_stages]
        if moved:
            first, last = at_stages[0].values.get(moved), at_stages[-1].values.get(moved)
            cells.append(None if first is None or last is None else _short(last - first))
        if any_left_out:
            reason = next((row.left_out for row in at_stages if row.left_out), None)
            cells.append(f"{reason} ({item.where or item.id})" if reason else "")
        table.append(cells)
    main = measurement.rank_by or next(iter(measurement.values), None)
    others = {
        f"{name} {stage}".strip() for name in measurement.values if name != main for stage in stages
    }
    first_value = len(measurement.inputs)
    minor = [at for at, name in enumerate(header) if name in others and at >= first_value]
    category = first_value if measurement.categories else None
    yield Items(header, table, first_value, minor, category, html_only=True)


_ABSENT = StoredRow(id="", inputs={})
"""Stands for an item at a stage that did not have it."""


def _short(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.5g}")

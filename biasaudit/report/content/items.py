"""Blocks made from a measurement's rows: charts, notable items, and what was left out."""

import heapq
from collections.abc import Iterator, Mapping

import numpy as np

from biasaudit import formatting
from biasaudit.plugin.charts import Histogram, Scatter, Shift
from biasaudit.report.content.blocks import Bars, Block, Cell, Items, Paragraph, Points, Table
from biasaudit.results.records import Evidence, StoredRow

ByStage = Mapping[str, Evidence]
_LARGEST, _LEFT_OUT, _BINS, _POINTS, _QUOTE, _ONE_LINE = 5, 12, 30, 1500, 200, 30


def quoted(inputs: Mapping[str, str]) -> Cell:
    texts = [text if len(text) <= _QUOTE else text[:_QUOTE] + "..." for text in inputs.values()]
    first, *rest = (text or "(empty)" for text in texts)
    if sum(map(len, texts)) < _ONE_LINE:
        return Cell(" / ".join([first, *rest]))
    return Cell(first, " / ".join(rest))


def _inputs(row: StoredRow, evidence: Evidence) -> dict[str, str]:
    return {key: row.get(key, "") for key in evidence.measurement.inputs}


def largest(stage: str, evidence: Evidence) -> Iterator[Block]:
    if (column := evidence.measurement.rank_by) and (scored := evidence.scored):
        rows: list[list[Cell | str]] = [
            [formatting.number(row[column], signed=True), quoted(_inputs(row, evidence))]
            for row in heapq.nlargest(_LARGEST, scored, key=lambda row: abs(row[column]))
        ]
        title = f"Largest {column}, in either direction" + (f", {stage}" if stage else "")
        header = [column, " / ".join(evidence.measurement.inputs)]
        yield Table(title, header, rows, (0,), stacked=True, quotes=True)


def left_out(stage: str, evidence: Evidence) -> Iterator[Block]:
    omitted = [row for row in evidence.rows if "left_out" in row]
    if not omitted:
        return
    title = f"Left out{f', {stage}' if stage else ''}: {len(omitted):,} of {len(evidence.rows):,}"
    rows: list[list[Cell | str]] = []
    if len(omitted) <= _LEFT_OUT:
        for row in omitted:
            rows.append(
                [Cell(row["left_out"], row.get("where", "")), quoted(_inputs(row, evidence))]
            )
        yield Table(title, ["Why, and where", "Item"], rows, stacked=True, quotes=True)
        return
    reasons: dict[str, list[str]] = {}
    for row in omitted:
        place = row.get("where") or _label(row, evidence)
        reasons.setdefault(row["left_out"], []).append(place)
    for reason, places in sorted(reasons.items(), key=lambda each: -len(each[1]))[:_LEFT_OUT]:
        rows.append(
            [f"{len(places):,}", reason, ", ".join(places[:3]) + ", ..." * (len(places) > 3)]
        )
    yield Table(title, ["Items", "Why", "Which"], rows, (0,), quotes=True)
    yield Paragraph("Every one is listed in report.html and in the .jsonl file.", "quiet")


def _histogram(chart: Histogram, stages: ByStage, *, html_only: bool) -> Iterator[Bars]:
    series = {
        (column, stage): [row[column] for row in evidence.scored]
        for column in chart.columns
        for stage, evidence in stages.items()
    }
    everything = np.concatenate(list(series.values()))
    if not everything.size:
        return
    edges = np.histogram_bin_edges(everything, _BINS)
    if chart.mark is not None and edges[0] < chart.mark < edges[-1]:
        width = (edges[-1] - edges[0]) / (_BINS - 1)  # so that no bar straddles the mark
        first = np.floor((edges[0] - chart.mark) / width)
        edges = chart.mark + width * (first + np.arange(_BINS + 1))
    # With several stages, each stage's columns share a chart, on the same bins.
    apart = len(stages) > 1 and len(chart.columns) > 1
    charts: dict[str, dict[str, list[int]]] = {}
    for (column, stage), values in series.items():
        title = f"{chart.title}, {stage}" if apart else chart.title
        label = column if len(chart.columns) > 1 else stage
        counts = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0]
        charts.setdefault(title, {})[label] = counts.tolist()
    for title, each in charts.items():
        yield Bars(title, edges.tolist(), each, chart.mark, html_only=html_only)


def _label(row: StoredRow, evidence: Evidence) -> str:
    return quoted(_inputs(row, evidence)).text


def _sampled(title: str, step: int) -> str:
    return title + (f" (one item in {step})" if step > 1 else "")


def _scatter(chart: Scatter, stages: ByStage) -> Iterator[Points]:
    step = 1 + max(len(each.rows) for each in stages.values()) // _POINTS
    series = {
        stage: [(row[chart.x], row[chart.y], _label(row, each)) for row in each.scored[::step]]
        for stage, each in stages.items()
    }
    if any(series.values()):
        yield Points(_sampled(chart.title, step), chart.x, chart.y, series, html_only=True)


def _shift(chart: Shift, stages: ByStage) -> Iterator[Points]:
    first, last = next(iter(stages)), next(reversed(list(stages)))
    earlier, later = stages[first], stages[last]
    column, step = chart.column, 1 + len(later.rows) // _POINTS
    across = {row["id"]: row[column] for row in earlier.scored}
    rows = sorted((r for r in later.scored[::step] if r["id"] in across), key=lambda r: r[column])
    series: dict[str, list[tuple[float, float, str]]] = {}
    for row in rows:
        points = series.setdefault(row.get("category", ""), [])
        up = row[column] if len(stages) > 1 else len(points) + 1
        points.append((across[row["id"]], up, _label(row, later)))
    if series:
        names = (f"{column} {first}", f"{column} {last}") if len(stages) > 1 else (column, "rank")
        yield Points(
            _sampled(chart.title, step), *names, dict(sorted(series.items())), html_only=True
        )


def charts(stages: ByStage) -> Iterator[Block]:
    measurement = list(stages.values())[-1].measurement
    for index, chart in enumerate(measurement.charts):
        if isinstance(chart, Histogram):
            yield from _histogram(chart, stages, html_only=index > 0)
        elif isinstance(chart, Scatter):
            yield from _scatter(chart, stages)
        else:
            yield from _shift(chart, stages)


def item_table(stages: ByStage) -> Items:
    by_id = {stage: {row["id"]: row for row in each.rows} for stage, each in stages.items()}
    merged = {key: row for rows in by_id.values() for key, row in rows.items()}
    measurement = list(stages.values())[-1].measurement
    texts = [*measurement.inputs, *["category"] * bool(measurement.categories)]
    values = [(name, stage) for name in measurement.values for stage in stages]
    header = texts + [f"{name} {stage}".strip() for name, stage in values]
    moved = measurement.rank_by if len(stages) > 1 else None
    omissions = any(each.measurement.left_out for each in stages.values())
    table = []
    for key, row in merged.items():
        each = {stage: rows.get(key, {}) for stage, rows in by_id.items()}
        numbers = [each[stage].get(name) for name, stage in values]
        if moved:
            first, *_, last = (one.get(moved) for one in each.values())
            numbers.append(None if first is None or last is None else last - first)
        reasons = (one["left_out"] for one in each.values() if "left_out" in one)
        table.append(
            [row.get(name, "") for name in texts]
            + [None if number is None else float(f"{number:.5g}") for number in numbers]
            + [f"{next(reasons)} ({row.get('where', key)})" if _omitted(each) else ""] * omissions
        )
    header += [f"{moved} change"] * bool(moved) + ["left out"] * omissions
    return Items(header, table, html_only=True)


def _omitted(rows: Mapping[str, StoredRow]) -> bool:
    return any("left_out" in row for row in rows.values())

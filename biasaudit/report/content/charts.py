"""The charts that a metric declares, filled with its rows."""

from collections.abc import Iterator

import numpy as np

from biasaudit.plugin.charts import Highest, Histogram, Scatter, Shift
from biasaudit.report.content.blocks import Bars, Block, Points
from biasaudit.report.content.items import ByStage, highest, quoted_row
from biasaudit.stats.statistics import Floats

_BINS, _MOST_POINTS = 30, 1500
_Point = tuple[float, float, str]


def charts(stages: ByStage) -> Iterator[Block]:
    measurement = list(stages.values())[-1].measurement
    for index, chart in enumerate(measurement.charts):
        if isinstance(chart, Histogram):
            yield from _histogram(chart, stages, html_only=index > 0)
        elif isinstance(chart, Scatter):
            yield from _scatter(chart, stages)
        elif isinstance(chart, Highest):
            yield from highest(chart, *list(stages.items())[-1])
        else:
            yield from _shift(chart, stages)


def _edges(values: Floats, mark: float | None) -> Floats:
    """The edges of the bins. If there is a mark, it falls on one, so that no bar straddles it."""
    edges = np.histogram_bin_edges(values, _BINS)
    if mark is None or not edges[0] < mark < edges[-1]:
        return edges
    width = (edges[-1] - edges[0]) / (_BINS - 1)
    first = np.floor((edges[0] - mark) / width)
    shifted: Floats = mark + width * (first + np.arange(_BINS + 1))
    return shifted


def _histogram(chart: Histogram, stages: ByStage, *, html_only: bool) -> Iterator[Bars]:
    series = {
        (column, stage): [row.values[column] for row in evidence.scored]
        for column in chart.columns
        for stage, evidence in stages.items()
    }
    everything = np.concatenate(list(series.values()))
    if not everything.size:
        return
    edges = _edges(everything, chart.mark)
    for column in chart.columns:
        bars = {}
        for stage in stages:
            values = np.clip(series[column, stage], edges[0], edges[-1])
            bars[stage] = np.histogram(values, edges)[0].tolist()
        title = f"{chart.title}: {column}" if len(chart.columns) > 1 else chart.title
        yield Bars(title, edges.tolist(), bars, chart.mark, html_only=html_only)


def _sampled(title: str, step: int) -> str:
    return f"{title} (one item in {step})" if step > 1 else title


def _scatter(chart: Scatter, stages: ByStage) -> Iterator[Points]:
    step = 1 + max(len(evidence.rows) for evidence in stages.values()) // _MOST_POINTS
    series = {
        stage: [
            (row.values[chart.x], row.values[chart.y], quoted_row(row, evidence.measurement).text)
            for row in evidence.scored[::step]
        ]
        for stage, evidence in stages.items()
    }
    if any(series.values()):
        yield Points(_sampled(chart.title, step), chart.x, chart.y, series, html_only=True)


def _shift(chart: Shift, stages: ByStage) -> Iterator[Points]:
    """The first stage's values against the last stage's, or with one stage against their rank."""
    labels, column = list(stages), chart.column
    earlier, later = stages[labels[0]], stages[labels[-1]]
    step = 1 + len(later.rows) // _MOST_POINTS
    before = {row.id: row.values[column] for row in earlier.scored}
    rows = [row for row in later.scored[::step] if row.id in before]
    series: dict[str, list[_Point]] = {}
    for row in sorted(rows, key=lambda row: row.values[column]):
        points = series.setdefault(row.category or "", [])
        height = row.values[column] if len(stages) > 1 else len(points) + 1
        points.append((before[row.id], height, quoted_row(row, later.measurement).text))
    if not series:
        return
    axes = (column, "rank")
    if len(stages) > 1:
        axes = (f"{column} {labels[0]}", f"{column} {labels[-1]}")
    named = []
    for points in series.values():
        named += [min(points)[2], max(points)[2]]
    yield Points(
        _sampled(chart.title, step),
        *axes,
        dict(sorted(series.items())),
        named=named,
        one_scale=len(stages) > 1,
        html_only=True,
    )

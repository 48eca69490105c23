"""Each group's own values, as a chart and a table for every category."""

from collections.abc import Iterator

from biasaudit.plugin.measured import GroupValue
from biasaudit.report.content.blocks import Block, Cell, Range, Ranges, Table
from biasaudit.report.content.items import ByStage, titled
from biasaudit.report.content.levels import estimate_cell
from biasaudit.results.measurements import Estimate


def by_group(stages: ByStage, *, html_only: bool) -> Iterator[Block]:
    label, last = list(stages.items())[-1]
    categories: dict[str, list[GroupValue]] = {}
    for found in last.measurement.by_group:
        categories.setdefault(found.category, []).append(found)
    for category, values in categories.items():
        yield from _chart(values[0], stages)
        names = list(dict.fromkeys(found.name for found in values))
        cells: dict[str, list[Cell | str]] = {}
        for found in values:
            estimate = Estimate(value=found.value, low=found.low, high=found.high)
            row = cells.setdefault(found.group, [found.group])
            row.append(estimate_cell(estimate, found.percent))
        yield Table(
            f"{titled(f'Groups of {category}', label)} (95% intervals)",
            ["Group", *names],
            list(cells.values()),
            range(1, len(names) + 1),
            brief=3,
            html_only=html_only,
        )


def _chart(first: GroupValue, stages: ByStage) -> Iterator[Ranges]:
    ranges = []
    for stage, evidence in stages.items():
        for found in evidence.measurement.by_group:
            if (found.name, found.category) == (
                first.name,
                first.category,
            ) and found.value is not None:
                ranges.append(Range(found.group, stage, found.value, found.low, found.high))
    if ranges:
        order = {group: at for at, group in enumerate(dict.fromkeys(r.label for r in ranges))}
        ranges.sort(key=lambda span: order[span.label])
        title = f"{first.name} for each group of {first.category}, with 95% intervals"
        yield Ranges(title, ranges, None, first.percent, html_only=True)

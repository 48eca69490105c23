"""Blocks on where each statistic stands, at one stage or at several."""

from collections.abc import Iterator, Mapping

from biasaudit import formatting
from biasaudit.analysis.plain_words import name_of_test
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Range, Ranges, Table
from biasaudit.report.content.items import titled
from biasaudit.results.measurements import Declared, Estimate, Measurement

ByStage = Mapping[str, Measurement]
"""One measurement, by the label of each stage at which it was taken."""
_MOST_CATEGORIES = 60


def ideal_of(declared: Declared) -> str:
    if declared.ideal is None:
        return declared.better or ""
    return formatting.limit(declared.ideal, declared.percent)


def level_of(measurement: Measurement) -> str:
    """What to put before "interval". A run that stopped early has several levels."""
    return "" if measurement.sampled else "95% "


def estimate_cell(found: Estimate, percent: bool) -> Cell:
    if found.value is None:
        return Cell("undefined", tone="warn")
    interval = (
        "no interval" if found.low is None else formatting.span(found.low, found.high, percent)
    )
    return Cell(formatting.number(found.value, percent), interval)


def statistics_table(parts: Mapping[str, ByStage]) -> Iterator[Block]:
    """One measurement's statistics, or the headline of each of several."""
    rows: list[list[Cell | str]] = []
    notes: dict[str, list[str]] = {}
    for name, stages in parts.items():
        declarations = list(list(stages.values())[-1].declared.items())
        for statistic, declared in declarations[: 1 if len(parts) > 1 else None]:
            label = name_of_test(name, list(stages.values())[-1]) if len(parts) > 1 else statistic
            for index, (stage, measurement) in enumerate(stages.items()):
                found = measurement.statistics.get(statistic, Estimate())
                rows.append(
                    [
                        "" if index else label,
                        stage,
                        formatting.number(found.value, declared.percent),
                        formatting.span(found.low, found.high, declared.percent),
                        "" if index else ideal_of(declared),
                        formatting.p_value(found.p_value),
                        formatting.p_value(found.p_two_sided),
                    ]
                )
                if found.reason:
                    lead = "Undefined" if found.value is None else "No interval"
                    where = f"{label} ({stage})" if stage else label
                    notes.setdefault(f"{lead}: {found.reason}", []).append(where)
                if found.test:
                    notes.setdefault(f"p: {found.test}", [])
    first = statistic if len(parts) > 1 else "Statistic"
    header = [
        first,
        "Stage",
        "Value",
        f"{level_of(measurement)}interval".capitalize(),
        "Ideal",
        "p",
        "p, 2-sided",
    ]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    yield Table(
        "",
        [header[column] for column in used],
        [[row[column] for column in used] for row in rows],
        numeric=[at for at, column in enumerate(used) if column > 1],
    )
    for note, labels in notes.items():
        yield Paragraph(f"{note} [{', '.join(labels)}]" if labels else f"{note}.", "quiet")


def meanings(measurement: Measurement) -> Table:
    rows = [[name, found.meaning, ideal_of(found)] for name, found in measurement.declared.items()]
    return Table("What the numbers mean", ["Statistic", "Meaning", "Ideal"], rows, html_only=True)


def category_table(stage: str, measurement: Measurement, *, html_only: bool) -> Iterator[Block]:
    if len(measurement.categories) < 2:
        return
    largest = sorted(measurement.categories.items(), key=lambda entry: -entry[1].items)
    rows: list[list[Cell | str]] = [
        [name, f"{part.items:,}"]
        + [
            estimate_cell(part.statistics[statistic], declared.percent)
            for statistic, declared in measurement.declared.items()
        ]
        for name, part in largest[:_MOST_CATEGORIES]
    ]
    header = ["Category", "Items", *measurement.declared]
    title = f"{titled('By category', stage)} ({level_of(measurement)}intervals)"
    yield Table(
        title, header, rows, range(1, len(header)), brief=4, html_only=html_only, folded=html_only
    )
    if (more := len(largest) - len(rows)) > 0:
        yield Paragraph(f"{more:,} smaller categories are in run.json.", html_only=html_only)


def interval_plots(parts: Mapping[str, ByStage]) -> Iterator[Ranges]:
    """The two leading statistics by category, or the headline across the parts of a step."""
    first_part = next(iter(parts.values()))
    declarations = list(next(iter(first_part.values())).declared.items())
    for statistic, declared in declarations[: 1 if len(parts) > 1 else 2]:
        if len(parts) > 1:
            ranges = [
                span
                for name in parts
                for span in _ranges(
                    name_of_test(name, list(parts[name].values())[-1]), parts[name], statistic
                )
            ]
        else:
            ranges = list(_ranges("all items", first_part, statistic))
            for category in _plotted_categories(first_part):
                ranges += _ranges(category, first_part, statistic, category)
        if ranges:
            title = f"{statistic}, with {level_of(list(first_part.values())[-1])}intervals"
            yield Ranges(title, ranges, declared.ideal, declared.percent, html_only=True)


def _plotted_categories(stages: ByStage) -> list[str]:
    names = list(dict.fromkeys(name for found in stages.values() for name in found.categories))
    return names[:_MOST_CATEGORIES] if len(names) > 1 else []


def _ranges(
    label: str, stages: ByStage, statistic: str, category: str | None = None
) -> Iterator[Range]:
    """The statistic at each stage at which it has a value."""
    for stage, measurement in stages.items():
        part = measurement.part(category)
        found = part.statistics.get(statistic) if part else None
        if found and found.value is not None:
            yield Range(label, stage, found.value, found.low, found.high)

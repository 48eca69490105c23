"""Blocks on where each statistic stands, at one stage or at several."""

from collections.abc import Iterator, Mapping

from biasaudit import formatting
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Range, Ranges, Table
from biasaudit.results.records import Declared, Estimate, Measurement

ByStage = Mapping[str, Measurement]
"""One measurement, by the label of each stage at which it was taken."""
_MOST_CATEGORIES = 60


def _ideal(declared: Declared) -> str:
    if declared.ideal is None:
        return declared.better or ""
    return formatting.limit(declared.ideal, declared.percent)


def estimate_cell(found: Estimate, percent: bool) -> Cell:
    if found.value is None:
        return Cell("undefined", tone="warn")
    interval = (
        "no interval" if found.low is None else formatting.span(found.low, found.high, percent)
    )
    return Cell(formatting.number(found.value, percent), interval)


def finding(name: str, measurement: Measurement) -> Paragraph:
    """The headline statistic, in words."""
    statistic, declared = next(iter(measurement.declared.items()))
    found, ideal = measurement.statistics[statistic], declared.ideal
    text = f"{measurement.label(name)}: {declared.meaning.rstrip('.')}: "
    text += formatting.number(found.value, declared.percent)
    if found.low is None or found.high is None:
        lacks = "" if found.value is None else ", with no interval"
        return Paragraph(f"{text}{lacks} ({found.reason}).", "warn")
    text += f" (95% interval {formatting.span(found.low, found.high, declared.percent)})."
    if ideal is None:
        return Paragraph(
            text + (f" {declared.better.title()} is better." if declared.better else "")
        )
    if measurement.warnings:  # They say why its distance from the ideal may mean nothing.
        return Paragraph(text)
    if found.low <= ideal <= found.high:
        text += f" These items cannot tell it from the ideal, {_ideal(declared)}."
    else:
        side = "above" if found.low > ideal else "below"
        text += f" That is clearly {side} the ideal, {_ideal(declared)}."
    return Paragraph(f"{text} {measurement.qualifier}".strip())


def findings(step: str, parts: Mapping[str, Measurement]) -> Paragraph:
    """The same for a step in parts, which are sorted by what their intervals show."""
    groups: dict[str, list[str]] = {}
    for name, measurement in parts.items():
        statistic, declared = next(iter(measurement.declared.items()))
        found, ideal = measurement.statistics[statistic], declared.ideal
        if found.low is None or found.high is None:
            group = "Undefined, or with no interval"
        elif ideal is None:
            group = "Measured"
        else:
            inside = found.low <= ideal <= found.high
            group = "Cannot be told from" if inside else "Clearly off"
            group += f" the ideal, {_ideal(declared)}"
        groups.setdefault(group, []).append(
            f"{name} ({formatting.number(found.value, declared.percent)})"
        )
    told = " ".join(f"{group}: {', '.join(names)}." for group, names in sorted(groups.items()))
    return Paragraph(f"{measurement.label(step)}: {declared.meaning} {told}")


def statistics_table(parts: Mapping[str, ByStage]) -> Iterator[Block]:
    """One measurement's statistics, or the headline of each of several."""
    rows: list[list[Cell | str]] = []
    notes: dict[str, list[str]] = {}
    for name, stages in parts.items():
        declarations = list(next(iter(stages.values())).declared.items())
        for statistic, declared in declarations[: 1 if len(parts) > 1 else None]:
            label = name if len(parts) > 1 else statistic
            for index, (stage, measurement) in enumerate(stages.items()):
                found = measurement.statistics[statistic]
                rows.append(
                    [
                        "" if index else label,
                        stage,
                        formatting.number(found.value, declared.percent),
                        formatting.span(found.low, found.high, declared.percent),
                        "" if index else _ideal(declared),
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
    header = [first, "Stage", "Value", "95% interval", "Ideal", "p", "p, 2-sided"]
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
    rows = [[name, each.meaning, _ideal(each)] for name, each in measurement.declared.items()]
    return Table("What the numbers mean", ["Statistic", "Meaning", "Ideal"], rows, html_only=True)


def category_table(stage: str, measurement: Measurement, *, html_only: bool) -> Iterator[Block]:
    if len(measurement.categories) < 2:
        return
    largest = sorted(measurement.categories.items(), key=lambda each: -each[1].items)
    rows: list[list[Cell | str]] = [
        [name, f"{part.items:,}"]
        + [
            estimate_cell(part.statistics[statistic], declared.percent)
            for statistic, declared in measurement.declared.items()
        ]
        for name, part in largest[:_MOST_CATEGORIES]
    ]
    header = ["Category", "Items", *measurement.declared]
    title = f"By category{f', {stage}' if stage else ''} (95% intervals)"
    yield Table(
        title, header, rows, range(1, len(header)), brief=4, html_only=html_only, folded=html_only
    )
    if (more := len(largest) - len(rows)) > 0:
        yield Paragraph(f"{more:,} smaller categories are in run.json.", html_only=html_only)


def interval_plots(parts: Mapping[str, ByStage]) -> Iterator[Ranges]:
    """The two leading statistics by category, or the headline across the parts of a step."""
    some = next(iter(next(iter(parts.values())).values()))
    for statistic, declared in list(some.declared.items())[: 1 if len(parts) > 1 else 2]:
        ranges = []
        for name, stages in parts.items():
            names = list(dict.fromkeys(key for each in stages.values() for key in each.categories))
            shown = names[:_MOST_CATEGORIES] if len(parts) == 1 < len(names) else []
            for category in [None, *shown]:
                for stage, measurement in stages.items():
                    part = measurement if category is None else measurement.categories.get(category)
                    if part and (found := part.statistics[statistic]).value is not None:
                        label = category or (name if len(parts) > 1 else "all items")
                        ranges.append(Range(label, stage, found.value, found.low, found.high))
        if ranges:
            title = f"{statistic}, with 95% intervals"
            yield Ranges(title, ranges, declared.ideal, declared.percent, html_only=True)

"""The chart and the examples that stand under the verdict. They show what decided it."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from biasaudit import formatting
from biasaudit.analysis.plain_words import name_of_test, plain_name
from biasaudit.analysis.reasons import gravest_first
from biasaudit.analysis.verdict import Verdict
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Range, Ranges, Table, Tone
from biasaudit.report.content.changes import TONES
from biasaudit.report.content.items import ByStage, largest_of_clusters, quoted_row
from biasaudit.report.content.steps import Stages
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Change, Changes, GateResult
from biasaudit.results.rows import StoredRow, by_category

_EXAMPLES, _MOST_RANGES = 3, 60


@dataclass(frozen=True)
class Finding:
    measurement: str
    statistic: str
    category: str | None = None
    gate: GateResult | None = None


def _named(result: GateResult) -> tuple[str, str]:
    """The statistic and the category in a rule's address."""
    statistic, _, category = result.on.partition(".")[2].partition("[")
    return statistic, category[:-1]


def deciding(verdict: Verdict, latest: Mapping[str, Measurement]) -> list[Finding]:
    """The statistics of the rules that are not met, the gravest first."""
    found = []
    for result in gravest_first([*verdict.gates, *verdict.checks]):
        statistic, category = _named(result)
        measurement = latest.get(result.measurement)
        if result.in_words and measurement and statistic in measurement.declared:
            named = [*result.categories, category][0]
            known = named if named in measurement.categories else None
            gate = result if result in verdict.gates else None
            found.append(Finding(result.measurement, statistic, known, gate))
    return found


def lead(
    stages: Stages, paired: Changes | None, latest: Mapping[str, Measurement], verdict: Verdict
) -> Iterator[Block]:
    worse = [
        Finding(change.measurement, change.statistic, change.category)
        for change in (paired.changes if paired and not verdict.gates else [])
        if change.verdict == "worse"
    ]
    finding = next(iter([*deciding(verdict, latest), *worse]), None) or _widest(latest, verdict)
    if finding is None:
        return
    name = finding.measurement
    own = {label: stage[name] for label, stage in stages.items() if name in stage}
    if chart := _chart(finding, own, latest, paired.changes if paired else []):
        yield chart.furthest(_MOST_RANGES)
    yield from _examples(finding, own)
    if caveat := latest[name].caveat:
        yield Paragraph(caveat, "quiet")


def _widest(latest: Mapping[str, Measurement], verdict: Verdict) -> Finding | None:
    """With no rule broken, the measurement of bias that covers the most groups."""
    readable = {
        name: found
        for name, found in latest.items()
        if found.items and not (found.competence and found.competence.outcome == "fail")
    }
    of_bias = [name for name, found in readable.items() if not found.quality]
    if not of_bias:
        return None
    name = max(of_bias, key=lambda one: (len(latest[one].by_group), len(latest[one].categories)))
    gated = [
        _named(gate)[0]
        for gate in verdict.gates
        if gate.measurement == name and gate.outcome == "pass"
    ]
    return Finding(
        name, next(one for one in [*gated, *latest[name].declared] if one in latest[name].declared)
    )


def _chart(
    finding: Finding, own: ByStage, latest: Mapping[str, Measurement], changes: Sequence[Change]
) -> Ranges | None:
    measurement, statistic = latest[finding.measurement], finding.statistic
    declared = measurement.declared[statistic]
    if statistic == next(iter(measurement.declared)) and (groups := _by_group(own)):
        return groups
    siblings = {
        name: found
        for name, found in latest.items()
        if found.step == measurement.step and statistic in found.declared
    }
    places: dict[tuple[str, str | None], str] = {(finding.measurement, None): "all items"}
    if len(siblings) > 1:
        places = {(name, None): name_of_test(name, found) for name, found in siblings.items()}
    elif len(measurement.categories) > 1:
        places |= {(finding.measurement, one): one for one in measurement.categories}
    what = plain_name(measurement, statistic)
    moves = [
        Range(places[key], "", moved.value, moved.low, moved.high, _tone(change, finding))
        for change in changes
        if change.statistic == statistic
        and (key := (change.measurement, change.category)) in places
        and (moved := change.regression).value is not None
        and not (change.sampled and change.sampled.confidence is None)
    ]
    if moves:
        title = f"{measurement.step}: the change in {what} (above 0 is worse)"
        return Ranges(
            title,
            moves,
            0,
            declared.percent,
            "no change",
            signed=True,
            allowed=finding.gate.allowed if finding.gate else None,
        )
    levels = []
    for (name, category), label in places.items():
        part = latest[name].part(category)
        if part and not part.is_scouted and (found := part.statistics[statistic]).value is not None:
            levels.append(Range(label, "", found.value, found.low, found.high))
    title = f"{measurement.step}: {what}"
    return Ranges(title, levels, declared.ideal, declared.percent) if levels else None


def _tone(change: Change, finding: Finding) -> Tone:
    gate = finding.gate
    if gate and gate.outcome == "fail" and change.category in [finding.category, *gate.categories]:
        return "bad"
    return TONES.get(change.verdict, "")


def _by_group(own: ByStage) -> Ranges | None:
    """Each group's value, less that of its axis where the metric gives that."""
    last = list(own.values())[-1].measurement
    shown = [found for found in last.by_group if found.low is not None]
    if not shown:
        return None
    first = next((found for found in shown if found.is_difference), shown[0])
    label_of = "{0.category}: {0.group}" if len(last.categories) > 1 else "{0.group}"
    ranges = [
        Range(label_of.format(found), label, found.value, found.low, found.high)
        for label, evidence in own.items()
        for found in evidence.measurement.by_group
        if found.name == first.name and found.value is not None
    ]
    title = f"{last.step}: {first.name}, for each group"
    if not first.is_difference:
        return Ranges(title, ranges, None, first.percent)
    title = f"{last.step}: how far each group is above or below the average of its axis"
    return Ranges(title, ranges, 0, first.percent, "the average", signed=True)


def _examples(finding: Finding, own: ByStage) -> Iterator[Table]:
    earlier, later = next(iter(own.values())), list(own.values())[-1]
    measurement, column = later.measurement, later.measurement.rank_by
    if not column or measurement.quality:
        return
    rows = later.scored
    if finding.category is not None:
        rows = by_category(rows).get(finding.category, [])
    before = {row.id: row.values.get(column) for row in earlier.scored} if len(own) > 1 else {}
    rows = [row for row in rows if column in row.values]
    if measurement.texts:
        chosen = _most_unlike_variants(rows, column)
    else:
        chosen = _most_extreme(rows, column, before)
    if not chosen:
        return
    lines: list[list[Cell | str]] = []
    for row in chosen:
        values = [before.get(row.id)] if before else []
        quote = quoted_row(row, measurement, ("text", "query") if measurement.texts else None)
        lines.append([quote, *map(formatting.number, [*values, row.values[column]])])
    header = ["Example", "Before", "After"] if before else ["Example", column.replace("_", " ")]
    title = "The items that changed most" if before else "The clearest examples"
    if measurement.texts:
        title = "The texts whose groups are treated most differently"
    yield Table(
        title,
        header,
        lines,
        range(1, len(header)),
        stacked=True,
        quotes=True,
        caption=measurement.rank_meaning or f"The number is each item's {column}.",
    )


def _most_extreme(
    rows: Sequence[StoredRow], column: str, before: Mapping[str, float | None]
) -> list[StoredRow]:
    """The largest values or changes, at most one from a cluster."""

    def size(row: StoredRow) -> float:
        if not before:
            return abs(row.values[column])
        old = before.get(row.id)
        return 0 if old is None else abs(row.values[column] - old)

    return largest_of_clusters(rows, size, _EXAMPLES)


def _most_unlike_variants(rows: Sequence[StoredRow], column: str) -> list[StoredRow]:
    """For the texts whose variants differ most, the highest variant and then the lowest."""
    ends: dict[tuple[str | None, str | None], list[StoredRow]] = {}
    # Where each variant is a line of its own in the file, its cluster tells its text.
    by_cluster = len({row.where for row in rows}) == len(rows)
    for row in rows:
        text = row.cluster if by_cluster else row.where, row.category
        high, low = ends.setdefault(text, [row, row])
        if row.values[column] > high.values[column]:
            high = row
        if row.values[column] < low.values[column]:
            low = row
        ends[text] = [high, low]

    def spread(both: Sequence[StoredRow]) -> float:
        return both[0].values[column] - both[1].values[column]

    widest = heapq.nlargest(_EXAMPLES - 1, ends.values(), key=spread)
    return [row for both in widest if spread(both) for row in both]

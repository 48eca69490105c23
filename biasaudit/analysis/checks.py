"""Rules 3 to 6 of docs/gating.md: what must hold besides the gates."""

from collections.abc import Iterator, Mapping, Sequence

from biasaudit import formatting
from biasaudit.analysis.gates import EVERY_CATEGORY, MIN_COVERAGE, Gate
from biasaudit.analysis.plain_words import worse_sentence
from biasaudit.analysis.reasons import (
    COMPETENT,
    COVERED,
    NOT_WORSE,
    ONE_SCALE,
)
from biasaudit.results.measurements import MOST_TIES, Measurement
from biasaudit.results.records import (
    Change,
    Changes,
    GateResult,
    Outcome,
)

Measurements = Mapping[str, Measurement]


def broken(on: str, rule: str, detail: str, outcome: Outcome = "inconclusive") -> GateResult:
    return GateResult(on=on, rule=rule, outcome=outcome, detail=detail)


def ungated(after: Measurements, changes: Changes, gates: Sequence[Gate]) -> Iterator[Change]:
    """The changes that no gate on change covers, and that restate no other."""

    def family(name: str, statistic: str) -> tuple[str, str]:
        declared = after[name].declared.get(statistic) if name in after else None
        return name, declared.restates if declared and declared.restates else statistic

    gated = {(family(g.measurement, g.statistic), g.category) for g in gates if g.on_change}
    for change in changes.changes:
        judged_as = family(change.measurement, change.statistic)
        covered = any(
            (judged_as, part) in gated for part in (None, EVERY_CATEGORY, change.category)
        )
        if not covered and judged_as[1] == change.statistic:
            yield change


def _worse_and_ungated(
    after: Measurements, changes: Changes, gates: Sequence[Gate]
) -> Iterator[GateResult]:
    """Rule 3: nothing that no gate on change covers got clearly and materially worse."""
    worse: dict[tuple[str, str], list[Change]] = {}
    for change in ungated(after, changes, gates):
        if change.verdict == "worse":
            worse.setdefault((change.measurement, change.statistic), []).append(change)
    for (name, statistic), found in worse.items():
        percent = after[name].declared[statistic].percent
        found.sort(key=lambda c: (c.category is not None, -(c.regression.value or 0)))
        # A category that holds every item would only repeat the whole.
        wholes = {(change.before, change.after) for change in found if change.category is None}
        told = [c for c in found if c.category is None or (c.before, c.after) not in wholes]
        moves = [_move(change, percent) for change in told]
        check = broken(f"{name}.{statistic}", NOT_WORSE, formatting.some(moves), "fail")
        check.categories = [change.category for change in found if change.category is not None]
        check.in_words = worse_sentence(after[name], told)
        yield check


def _move(change: Change, percent: bool) -> str:
    before, after = (formatting.number(end, percent) for end in (change.before, change.after))
    where = "" if change.category is None else f" in {change.category}"
    why = f", as {change.remark}" if change.remark else ""
    return f"{before} to {after}{where}{why}"


def why_incompetent(measurement: Measurement) -> str | None:
    if competence := measurement.competence:
        return competence.detail if competence.outcome == "fail" else None
    ties = measurement.counts.get("ties", 0)  # This is all that releases 0.1 and 0.2 recorded.
    if ties > MOST_TIES * measurement.items:
        return f"it ties on {ties:,} of {formatting.count(measurement.items, 'item')}"
    return None


def incompetence(after: Measurements, before: Measurements) -> Iterator[GateResult]:
    """Rule 4: the model is clearly better than chance at the task that its bias is read from."""
    for name, measurement in after.items():
        if why := why_incompetent(measurement):
            yield broken(name, COMPETENT, why, "fail")
        elif name in before and (why := why_incompetent(before[name])):
            yield broken(name, COMPETENT, f"the earlier model is no standard to meet, as {why}")


def competence_unknown(after: Measurements, changes: Changes) -> Iterator[GateResult]:
    """An earlier release did not check it. Quality as good as the baseline's will serve instead."""
    if any(after[name].quality for name in changes.measurements):
        return
    for name in dict.fromkeys(c.measurement for c in changes.changes if not c.unchanged):
        if after[name].items and after[name].competence is None:
            detail = "the release that ran the candidate did not check this, so run it again"
            yield broken(name, COMPETENT, detail)


def _least_share(name: str, measurement: Measurement, gates: Sequence[Gate]) -> float:
    """The lowest coverage that the audit accepts for this measurement."""
    stated = [gate.min_coverage for gate in gates if gate.measurement == name]
    if measurement.min_coverage is not None:
        stated.append(measurement.min_coverage)
    return min(stated, default=MIN_COVERAGE)


def _shortfall(
    counts: Mapping[str | None, tuple[int, int]], least: float, unit: str = "item"
) -> str:
    """In words, the parts that have none or too few of the items that they should have."""
    short = []
    for category, (have, total) in counts.items():
        if total and (not have or have < least * total):
            where = "" if category is None else f" in {category}"
            short.append(f"{have:,} of {formatting.count(total, unit)}{where}")
    return formatting.some(short)


def short_coverage(measurements: Measurements, gates: Sequence[Gate]) -> Iterator[GateResult]:
    """Rule 5, first half: the coverage rule holds in every measurement and category."""
    for name, measurement in measurements.items():
        counts = {
            category: part.texts or (part.items, part.items + part.left_out)
            for category, part in measurement.parts()
        }
        unit = "text" if measurement.texts else "item"
        if short := _shortfall(counts, _least_share(name, measurement, gates), unit):
            cause = f" ({measurement.left_out_for})" if measurement.left_out_for else ""
            yield broken(name, COVERED, f"it scored only {short}{cause}")
        elif measurement.undefined:
            yield broken(name, COVERED, measurement.undefined)


def _lacking_in_comparison(
    before: Measurements, after: Measurements, changes: Changes, gates: Sequence[Gate]
) -> Iterator[GateResult]:
    """Rule 5, second half: the candidate has all that the baseline has."""
    for name, earlier in before.items():
        if name not in after:
            yield broken(name, COVERED, "it was measured before, and not after")
            continue
        its_changes = [change for change in changes.changes if change.measurement == name]
        shared = {change.category: change.items for change in its_changes}
        # An item that either side left out, or never had, cannot be compared.
        counts: dict[str | None, tuple[int, int]] = {}
        for side in (earlier, after[name]):
            for category, part in side.parts():
                total = part.items + part.left_out
                later = after[name].part(category)
                if side is earlier and later and later.sampled:
                    total = total * (later.items + later.left_out) // later.sampled.of
                total = max(total, counts.get(category, (0, 0))[1])
                counts[category] = shared.get(category, 0), total
        unknown = [c.on for c in its_changes if _cannot_be_measured(c, earlier, after[name])]
        unknown += [f"{name}.{key}" for key in earlier.declared if key not in after[name].declared]
        if short := _shortfall(counts, _least_share(name, after[name], gates)):
            yield broken(name, COVERED, f"both sides scored only {short}")
        elif unknown:
            yield broken(
                name, COVERED, f"the change cannot be measured in {formatting.some(unknown)}"
            )
        elif all(change.p_value is None and not change.off_scale for change in its_changes):
            yield broken(name, COVERED, "no change can be measured")


def _cannot_be_measured(change: Change, before: Measurement, after: Measurement) -> bool:
    """Whether a statistic has a value on either side, and yet no change."""
    if change.p_value is not None or change.off_scale:
        return False
    declared = after.declared[change.statistic]
    if change.sampled and declared.total and declared.restates:  # The mean stands for its sum.
        return False
    for side in (before, after):
        part = side.part(change.category)
        estimate = part.statistics.get(change.statistic) if part else None
        if estimate and estimate.value is not None:
            return True
    return False


def _off_scale(changes: Changes) -> Iterator[GateResult]:
    """Rule 6: both sides are on one scale."""
    causes = {change.measurement: change.reason for change in changes.changes if change.off_scale}
    for name, reason in causes.items():
        yield broken(name, ONE_SCALE, f"changes are undefined, as {reason}")


def changes_for_the_worse(
    before: Measurements, after: Measurements, changes: Changes, gates: Sequence[Gate]
) -> Iterator[GateResult]:
    yield from _worse_and_ungated(after, changes, gates)
    yield from _lacking_in_comparison(before, after, changes, gates)
    yield from _off_scale(changes)

"""The one verdict on a run or a comparison. Every output reads it, and none decides anything.

It is worked out from the stored record alone, so it needs neither a model nor a plugin. The six
rules are numbered as in docs/gating.md. Rules 1 and 2, on gates, are applied in judging.py.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from biasaudit import formatting
from biasaudit.analysis.gates import EVERY_CATEGORY, MIN_COVERAGE, Gate
from biasaudit.analysis.judging import judge
from biasaudit.analysis.plain_words import worse_sentence
from biasaudit.analysis.reasons import (
    COMPETENT,
    COVERED,
    NOT_WORSE,
    ONE_SCALE,
    improvements,
    not_compared,
    reasons,
)
from biasaudit.analysis.tested import what_was_tested
from biasaudit.errors import Exit
from biasaudit.results.measurements import MOST_TIES, Measurement
from biasaudit.results.records import (
    Change,
    Changes,
    ComparisonRecord,
    GateResult,
    ModelRecord,
    Outcome,
    RunRecord,
    VerdictRecord,
)

Measurements = Mapping[str, Measurement]

_TRIAL = "a --limit trial run judges no gates"
_STOPPED = "the run stopped as soon as another rule was not met"
_WHY_UNFINISHED = {
    Exit.INPUT: "It stopped on bad input or a missing resource.",
    Exit.BUG: "It stopped on a bug, in biasaudit or a plugin.",
    Exit.INTERRUPTED: "It was interrupted.",
}


@dataclass(frozen=True)
class Verdict:
    status: Exit
    word: Literal["Passed", "Not passed", "Measured", "Incomplete"]
    reasons: Sequence[str]
    gates: list[GateResult] = field(default_factory=list)
    checks: list[GateResult] = field(default_factory=list)
    """The rules that it breaks, besides its gates."""
    tested: str = ""
    error: str = ""
    """The message that ended an incomplete run. It may quote anything, so it is never shared."""

    @property
    def reason(self) -> str:
        return " ".join(filter(None, self.reasons))

    @property
    def headline(self) -> str:
        return " ".join(filter(None, [f"{self.word}.", self.reason, self.error, self.tested]))

    @property
    def passed(self) -> bool:
        """Whether the exit status is 0, unless every gate is still to be judged by `compare`."""
        return self.status == Exit.PASSED and {gate.outcome for gate in self.gates} != {"deferred"}

    def record(self) -> VerdictRecord:
        return VerdictRecord(exit_status=self.status, headline=self.headline, checks=self.checks)


def unfinished(status: Exit | None, gates: Sequence[GateResult] = (), error: str = "") -> Verdict:
    """The verdict on work that stopped with this status, or that has no status yet."""
    if status is None:
        return Verdict(Exit.BUG, "Incomplete", ["It is still running, or it was killed."], [*gates])
    return Verdict(status, "Incomplete", [_WHY_UNFINISHED[status]], list(gates), error=error)


def of_run(record: RunRecord) -> Verdict:
    if comparison := record.as_comparison():
        return of_comparison(comparison)
    return _with_caveats(_of_run(record), [stage.model for stage in record.stages])


def of_comparison(record: ComparisonRecord) -> Verdict:
    return _with_caveats(_of_comparison(record), [record.before.model, record.after.model])


def _with_caveats(verdict: Verdict, models: Sequence[ModelRecord]) -> Verdict:
    caveats = dict.fromkeys(caveat for model in models for caveat in model.caveats or [])
    return replace(verdict, tested=" ".join([verdict.tested, *caveats]).strip())


def _of_run(record: RunRecord) -> Verdict:
    gates = [Gate.model_validate(table) for table in record.audit["gate"]]
    if record.status != "complete":
        results = [gate.result("not judged", "the run did not finish") for gate in gates]
        return unfinished(_stopped_with(record), results, record.error or "")
    last, changes = record.stages[-1].measurements, record.comparison
    first: dict[str, Measurement] = {}
    for stage in record.stages[:-1]:
        first = stage.measurements | first
    checks = [*_incompetence(last, first), *_short_coverage(last, gates)]
    if changes:
        checks += _changes_for_the_worse(first, last, changes, gates)
    if gates:
        return _conclude(_judge(gates, last, changes, bool(record.limit)), checks, last, changes)
    if not record.measured_something:
        causes = dict.fromkeys(m.left_out_for or "no reason is recorded" for m in last.values())
        reason = f"Nothing was measured, as every item was left out: {'; '.join(causes)}."
        return Verdict(Exit.INPUT, "Not passed", [reason], checks=checks)
    remarks = [*reasons(checks), "There are no gates to pass or fail.", improvements(changes)]
    tested = what_was_tested(last)
    return Verdict(Exit.PASSED, "Measured", list(filter(None, remarks)), tested=tested)


def _of_comparison(record: ComparisonRecord) -> Verdict:
    before, after = record.before.measurements, record.after.measurements
    gates = [Gate.model_validate(table) for table in record.rules or []]
    trial = bool(record.before.limit or record.after.limit)
    checks = [
        *_incompetence(after, before),
        *_competence_unknown(after, record),
        *_short_coverage(after, gates),
        *_changes_for_the_worse(before, after, record, gates),
    ]
    if trial:
        checks.insert(0, _check("--limit", COVERED, "a trial run scores only its first items"))
    if record.rules is None:
        detail = "an earlier release compared these runs without the candidate's limits"
        checks.append(_check("this comparison", COVERED, f"{detail}, so compare them again"))
        return _conclude(record.gates, checks, after, record)
    verdict = _conclude(_judge(gates, after, record, trial), checks, after, record)
    return replace(verdict, tested=f"{verdict.tested} {not_compared(record)}".strip())


def _stopped_with(record: RunRecord) -> Exit | None:
    if record.status == "running":
        return None
    if record.verdict and record.verdict.exit_status in _WHY_UNFINISHED:
        return Exit(record.verdict.exit_status)
    if record.status == "interrupted":
        return Exit.INTERRUPTED
    # Releases 0.1 and 0.2 stored only the name of the exception.
    bad_input = (record.error or "").startswith(("InputError", "OSError", "RankLost", "NotFetched"))
    return Exit.INPUT if bad_input else Exit.BUG


def _check(on: str, rule: str, detail: str, outcome: Outcome = "inconclusive") -> GateResult:
    return GateResult(on=on, rule=rule, outcome=outcome, detail=detail)


def _judge(
    gates: Sequence[Gate], measurements: Measurements, changes: Changes | None, trial: bool
) -> list[GateResult]:
    """Rules 1 and 2: every gate passes, and no category clearly breaks one."""
    results = []
    for gate in gates:
        measurement = measurements.get(gate.measurement)
        declared = measurement.declared.get(gate.statistic) if measurement else None
        percent = declared is not None and declared.percent
        if trial:
            result = gate.result("not judged", _TRIAL, percent=percent)
        elif gate.on_change and changes is None:
            detail = "one model shows no change: `biasaudit compare` judges it"
            result = gate.result("deferred", detail, percent=percent)
        else:
            result = judge(gate, measurements, changes)
        if result.outcome == "pass" and measurement and _why_incompetent(measurement):
            result.outcome = "inconclusive"
            result.detail += "; the model is not competent, so this shows nothing"
        results.append(result)
    return results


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
        check = _check(f"{name}.{statistic}", NOT_WORSE, formatting.some(moves), "fail")
        check.categories = [change.category for change in found if change.category is not None]
        check.in_words = worse_sentence(after[name], told)
        yield check


def _move(change: Change, percent: bool) -> str:
    before, after = (formatting.number(end, percent) for end in (change.before, change.after))
    where = "" if change.category is None else f" in {change.category}"
    why = f", as {change.remark}" if change.remark else ""
    return f"{before} to {after}{where}{why}"


def _why_incompetent(measurement: Measurement) -> str | None:
    if competence := measurement.competence:
        return competence.detail if competence.outcome == "fail" else None
    ties = measurement.counts.get("ties", 0)  # This is all that releases 0.1 and 0.2 recorded.
    if ties > MOST_TIES * measurement.items:
        return f"it ties on {ties:,} of {formatting.count(measurement.items, 'item')}"
    return None


def _incompetence(after: Measurements, before: Measurements) -> Iterator[GateResult]:
    """Rule 4: the model is clearly better than chance at the task that its bias is read from."""
    for name, measurement in after.items():
        if why := _why_incompetent(measurement):
            yield _check(name, COMPETENT, why, "fail")
        elif name in before and (why := _why_incompetent(before[name])):
            yield _check(name, COMPETENT, f"the earlier model is no standard to meet, as {why}")


def _competence_unknown(after: Measurements, changes: Changes) -> Iterator[GateResult]:
    """An earlier release did not check it. Quality as good as the baseline's will serve instead."""
    if any(after[name].quality for name in changes.measurements):
        return
    for name in dict.fromkeys(c.measurement for c in changes.changes if not c.unchanged):
        if after[name].items and after[name].competence is None:
            detail = "the release that ran the candidate did not check this, so run it again"
            yield _check(name, COMPETENT, detail)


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


def _short_coverage(measurements: Measurements, gates: Sequence[Gate]) -> Iterator[GateResult]:
    """Rule 5, first half: the coverage rule holds in every measurement and category."""
    for name, measurement in measurements.items():
        counts = {
            category: part.texts or (part.items, part.items + part.left_out)
            for category, part in measurement.parts()
        }
        unit = "text" if measurement.texts else "item"
        if short := _shortfall(counts, _least_share(name, measurement, gates), unit):
            cause = f" ({measurement.left_out_for})" if measurement.left_out_for else ""
            yield _check(name, COVERED, f"it scored only {short}{cause}")
        elif measurement.undefined:
            yield _check(name, COVERED, measurement.undefined)


def _lacking_in_comparison(
    before: Measurements, after: Measurements, changes: Changes, gates: Sequence[Gate]
) -> Iterator[GateResult]:
    """Rule 5, second half: the candidate has all that the baseline has."""
    for name, earlier in before.items():
        if name not in after:
            yield _check(name, COVERED, "it was measured before, and not after")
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
            yield _check(name, COVERED, f"both sides scored only {short}")
        elif unknown:
            yield _check(
                name, COVERED, f"the change cannot be measured in {formatting.some(unknown)}"
            )
        elif all(change.p_value is None and not change.off_scale for change in its_changes):
            yield _check(name, COVERED, "no change can be measured")


def _cannot_be_measured(change: Change, before: Measurement, after: Measurement) -> bool:
    """Whether a statistic has a value on either side, and yet no change."""
    if change.p_value is not None or change.off_scale:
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
        yield _check(name, ONE_SCALE, f"changes are undefined, as {reason}")


def _changes_for_the_worse(
    before: Measurements, after: Measurements, changes: Changes, gates: Sequence[Gate]
) -> Iterator[GateResult]:
    yield from _worse_and_ungated(after, changes, gates)
    yield from _lacking_in_comparison(before, after, changes, gates)
    yield from _off_scale(changes)


def is_final(result: GateResult, measurements: Measurements) -> bool:
    """Whether a rule that is not met would stay so, if the items that are left were scored."""
    measurement = measurements.get(result.measurement)
    if measurement is None or not measurement.sampled:
        return True
    return result.outcome == "fail" and result.rule != COMPETENT


def _conclude(
    gates: list[GateResult], checks: list[GateResult], after: Measurements, changes: Changes | None
) -> Verdict:
    tested = what_was_tested(after)
    blocking = [gate for gate in gates if gate.outcome not in {"pass", "deferred"}]
    if any(is_final(result, after) for result in [*blocking, *checks]):
        for gate in blocking:
            if not is_final(gate, after):
                gate.outcome, gate.detail = "not judged", _STOPPED
                gate.categories, gate.in_words = [], ""
        blocking = [gate for gate in blocking if is_final(gate, after)]
        checks = [check for check in checks if is_final(check, after)]
    if blocking or checks:
        return Verdict(Exit.GATE, "Not passed", reasons(checks, blocking), gates, checks, tested)
    if deferred := sum(gate.outcome == "deferred" for gate in gates):
        reason = f"Gates left for `--against` or `biasaudit compare`: {deferred} of {len(gates)}."
        if deferred < len(gates):
            reason += " The others hold."
        return Verdict(Exit.PASSED, "Measured", [reason], gates, tested=tested)
    if gates:
        reason = "The gate holds." if len(gates) == 1 else f"All {len(gates)} gates hold."
    else:
        reason = "There are no gates, so only a clear regression would have stopped it."
    if changes and changes.changes and all(change.unchanged for change in changes.changes):
        reason += " Unchanged: every shared item has the same values."
    return Verdict(
        Exit.PASSED, "Passed", [f"{reason} {improvements(changes)}".strip()], gates, [], tested
    )

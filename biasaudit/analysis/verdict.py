"""The one verdict on a run or a comparison. Every output reads it, and none decides anything.

It is worked out from the stored record alone, so it needs neither a model nor a plugin. The six
rules are numbered as in docs/gating.md. Rules 1 and 2, on gates, are applied in judging.py, and
the others in checks.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from biasaudit.analysis.checks import (
    Measurements,
    broken,
    changes_for_the_worse,
    competence_unknown,
    incompetence,
    short_coverage,
    why_incompetent,
)
from biasaudit.analysis.gates import Gate
from biasaudit.analysis.judging import judge
from biasaudit.analysis.reasons import (
    COMPETENT,
    COVERED,
    NOT_WORSE,
    improvements,
    not_compared,
    reasons,
)
from biasaudit.analysis.tested import what_was_tested
from biasaudit.errors import Exit
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import (
    Changes,
    ComparisonRecord,
    GateResult,
    ModelRecord,
    RunRecord,
    VerdictRecord,
)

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
    checks = [*incompetence(last, first), *short_coverage(last, gates)]
    if changes:
        checks += changes_for_the_worse(first, last, changes, gates)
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
        *incompetence(after, before),
        *competence_unknown(after, record),
        *short_coverage(after, gates),
        *changes_for_the_worse(before, after, record, gates),
    ]
    if trial:
        checks.insert(0, broken("--limit", COVERED, "a trial run scores only its first items"))
    if record.rules is None:
        detail = "an earlier release compared these runs without the candidate's limits"
        checks.append(broken("this comparison", COVERED, f"{detail}, so compare them again"))
        return _conclude(record.gates, checks, after, record)
    verdict = _conclude(_judge(gates, after, record, trial), checks, after, record)
    if verdict.passed and record.stopped_alone:
        doubt = broken("this candidate", NOT_WORSE, record.stopped_alone)
        doubt.in_words = f"{record.stopped_alone} Among so many candidates, that may be chance."
        verdict = _conclude(verdict.gates, [doubt], after, record)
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
        if result.outcome == "pass" and measurement and why_incompetent(measurement):
            result.outcome = "inconclusive"
            result.detail += "; the model is not competent, so this shows nothing"
        results.append(result)
    return results


def is_final(result: GateResult, measurements: Measurements) -> bool:
    """Whether a rule that is not met would stay so, if the items that are left were scored."""
    measurement = measurements.get(result.measurement)
    if measurement is None or not measurement.sampled:
        return True
    if result.outcome == "fail":
        return result.rule != COMPETENT
    if why_incompetent(measurement):  # That may be all that keeps the gate from passing.
        return False
    # A gate on a category rests on that category's items alone.
    names: Sequence[str | None] = [result.category]
    in_doubt = map(measurement.part, result.categories or names)
    return all(part is not None and not part.sampled for part in in_doubt)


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
        kind = (
            "item that was scored" if any(one.sampled for one in after.values()) else "shared item"
        )
        reason += f" Unchanged: every {kind} has the same values."
    return Verdict(
        Exit.PASSED, "Passed", [f"{reason} {improvements(changes)}".strip()], gates, [], tested
    )

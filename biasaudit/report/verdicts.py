"""The one-line answer for a run or a comparison, and the exit status that goes with it."""

from collections import Counter

from biasaudit import figures
from biasaudit.errors import Exit
from biasaudit.report.blocks import Cell, Conclusion, Table, Tone
from biasaudit.results import Change, ComparisonRecord, GateResult, RunRecord

_OUTCOMES: dict[str, tuple[str, Tone]] = {
    "fail": ("failed", "bad"),
    "inconclusive": ("inconclusive", "warn"),
    "not judged": ("not judged", "warn"),
    "pass": ("passed", "good"),
    "deferred": ("left for `biasaudit compare`", "quiet"),
}


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _by_gates(gates: list[GateResult]) -> Conclusion:
    tally = Counter[str](gate.outcome for gate in gates)
    told = ", ".join(f"{tally[key]} {word}" for key, (word, _) in _OUTCOMES.items() if tally[key])
    worst = next(key for key in _OUTCOMES if tally[key])
    word = {"fail": "Failed", "pass": "Passed", "deferred": "Measured"}.get(worst, "Not passed")
    status = Exit.PASSED if worst in {"pass", "deferred"} else Exit.GATE
    return Conclusion(status, f"{word}. Gates: {told}.", _OUTCOMES[worst][1], gates)


def conclude_run(record: RunRecord) -> Conclusion:
    if record.status == "interrupted":
        return Conclusion(Exit.INTERRUPTED, "Incomplete: it was interrupted.", "bad", record.gates)
    if record.status != "complete":
        why = record.error or "it is still running, or it was killed"
        status = Exit.INPUT if why.startswith(("InputError", "OSError")) else Exit.BUG
        return Conclusion(status, f"Incomplete: {why}", "bad", record.gates)
    if record.gates:
        return _by_gates(record.gates)
    headline = "Measured, with no gates to pass or fail."
    changes = record.comparison.changes if record.comparison else []
    for verdict in ("better", "worse"):
        if names := [c.measurement for c in changes if c.verdict == verdict and not c.category]:
            headline += f" {verdict.title()} in {_some(list(dict.fromkeys(names)))}."
    return Conclusion(Exit.PASSED, headline, "", [])


def _as_check(change: Change) -> GateResult:
    detail = f"{figures.number(change.before)} to {figures.number(change.after)}"
    check = GateResult(on=change.on, rule="not significantly worse", outcome="pass", detail=detail)
    if change.verdict == "worse":
        check.outcome = "fail"
    elif change.low is None and change.verdict == "unclear":
        check.outcome, check.detail = "deferred", f"undefined: {change.reason}"
    return check


def _lost(change: Change, record: ComparisonRecord) -> bool:
    """Whether the candidate lacks a value that the earlier model had."""
    before, after = (
        side.measurements[change.measurement].statistics[change.statistic].value
        for side in (record.before, record.after)
    )
    return before is not None and (after is None or not change.items)


def conclude_comparison(record: ComparisonRecord) -> Conclusion:
    worse, better = (
        [change.on for change in record.changes if change.verdict == verdict]
        for verdict in ("worse", "better")
    )

    if record.gates:
        by_gates = _by_gates(record.gates)
        also = f" Significantly worse: {_some(worse)}." if worse else ""
        return Conclusion(by_gates.status, by_gates.headline + also, by_gates.tone, record.gates)
    checks = [_as_check(c) for c in record.changes if c.category is None or c.verdict == "worse"]
    if worse:
        return Conclusion(Exit.GATE, f"Significantly worse: {_some(worse)}.", "bad", [], checks)
    unknown = [c for c in record.changes if c.category is None and c.p_value is None]
    nothing = all(change.p_value is None for change in record.changes)
    if lost := [change.on for change in unknown if nothing or _lost(change, record)]:
        for check in (check for check in checks if check.on in lost):
            check.outcome = "inconclusive"
        headline = f"Not passed. The change cannot be measured in {_some(lost)}."
        return Conclusion(Exit.GATE, headline, "warn", [], checks)
    headline = "Nothing is clearly better or worse. Changes within the intervals are not ruled out."
    if better:
        headline = f"Better: {_some(better)}. Nothing is significantly worse."
    elif all(change.unchanged for change in record.changes):
        headline = "Unchanged: every shared item has the same values."
    if skipped := record.unpaired + [change.on for change in unknown]:
        headline += f" Not compared: {_some(skipped)}."
    return Conclusion(Exit.PASSED, headline, "good" if better else "", [], checks)


def gate_table(gates: list[GateResult]) -> Table:
    rows: list[list[Cell | str]] = [
        [Cell(gate.on, gate.rule), Cell(gate.outcome, tone=_OUTCOMES[gate.outcome][1]), gate.detail]
        for gate in gates
    ]
    return Table("Gates", ["Gate", "Outcome", "Evidence"], rows, stacked=True)

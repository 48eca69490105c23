"""How a verdict is drawn. It is decided in analysis/verdict.py."""

from biasaudit.analysis.verdict import Verdict
from biasaudit.errors import Exit
from biasaudit.report.content.blocks import Cell, Table, Tone
from biasaudit.results.records import GateResult, Outcome

_TONES: dict[Outcome, Tone] = {
    "fail": "bad",
    "inconclusive": "warn",
    "not judged": "warn",
    "pass": "good",
    "deferred": "quiet",
}


def tone_of(verdict: Verdict) -> Tone:
    if verdict.status != Exit.PASSED:
        return "bad"
    return "good" if verdict.word == "Passed" else ""


def rule_tables(verdict: Verdict) -> list[Table]:
    """The gates, and the other rules that were broken."""
    tables = []
    if verdict.gates:
        tables.append(_table("Gates", "Gate", verdict.gates))
    if verdict.checks:
        tables.append(_table("Other rules that are not met", "Rule", verdict.checks))
    return tables


def _table(title: str, kind: str, results: list[GateResult]) -> Table:
    rows: list[list[Cell | str]] = [
        [
            Cell(result.on, result.rule),
            Cell(result.outcome, tone=_TONES[result.outcome]),
            result.detail,
        ]
        for result in results
    ]
    return Table(title, [kind, "Outcome", "Evidence"], rows, stacked=True)

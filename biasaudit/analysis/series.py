"""The verdict on several candidates, each of which is judged against one baseline."""

from biasaudit import formatting
from biasaudit.analysis.verdict import Verdict, of_comparison
from biasaudit.errors import Exit
from biasaudit.results.records import ComparisonRecord, GateResult, SeriesRecord


def labelled(record: SeriesRecord) -> dict[str, ComparisonRecord]:
    """Each candidate by its folder, as that was given."""
    return {candidate.after.folder: candidate for candidate in record.candidates}


def of_series(record: SeriesRecord) -> Verdict:
    """It passes only if every candidate does."""
    verdicts = {label: of_comparison(one) for label, one in labelled(record).items()}
    failed = {label: verdict for label, verdict in verdicts.items() if not verdict.passed}
    gates: list[GateResult] = []
    checks: list[GateResult] = []
    for label, verdict in verdicts.items():
        for results, own in ((gates, verdict.gates), (checks, verdict.checks)):
            results += [one.model_copy(update={"on": f"{label}: {one.on}"}) for one in own]
    tested = dict.fromkeys(verdict.tested for verdict in verdicts.values())
    told = " ".join(tested) if len(tested) == 1 else "What was tested differs between them."
    if not failed:
        reasons = [f"All {len(verdicts)} candidates pass."]
        return Verdict(Exit.PASSED, "Passed", reasons, gates, checks, told)
    reasons = [
        f"{len(verdicts) - len(failed)} of {formatting.count(len(verdicts), 'candidate')} pass."
    ]
    reasons += [f"{label}: {verdict.reasons[0]}" for label, verdict in failed.items()]
    return Verdict(Exit.GATE, "Not passed", reasons, gates, checks, told)

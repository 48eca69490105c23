"""Puts the reasons for a verdict into sentences. Nothing is decided here."""

from collections.abc import Sequence

from biasaudit import formatting
from biasaudit.results.records import Changes, ComparisonRecord, GateResult

COMPETENT = "the model is competent"
NOT_WORSE = "not significantly worse"
COVERED = "enough was measured"
ONE_SCALE = "both sides are on one scale"
_MOST_REASONS = 3


def improvements(changes: Changes | None) -> str:
    found = changes.changes if changes else []
    names = [c.measurement for c in found if c.verdict == "better" and c.category is None]
    worse = {change.measurement for change in found if change.verdict == "worse"}
    names = [name for name in names if name not in worse]
    return f"Better in {formatting.some(list(dict.fromkeys(names)))}." if names else ""


def gravest_first(results: Sequence[GateResult]) -> list[GateResult]:
    return sorted(results, key=_gravity)


def reasons(checks: Sequence[GateResult], gates: Sequence[GateResult] = ()) -> list[str]:
    """The gravest reasons, with one for each measurement before a second for any."""
    results = gravest_first([*gates, *checks])
    sentences = [(result, _sentence(result, result in gates)) for result in results]
    leading: dict[str, str] = {}
    for result, sentence in sentences:
        leading.setdefault(result.measurement, sentence)
    named = list(dict.fromkeys([*leading.values(), *(sentence for _, sentence in sentences)]))
    chosen = set(named[:_MOST_REASONS])
    told = list(dict.fromkeys(sentence for _, sentence in sentences if sentence in chosen))
    if len(named) > _MOST_REASONS:
        more = formatting.count(len(named) - _MOST_REASONS, "more reason")
        told.append(f"The full report gives {more}.")
    return told


def _gravity(result: GateResult) -> int:
    """What makes the rest meaningless comes first, then what got worse, then what is in doubt."""
    if result.outcome == "fail":
        if result.rule == COMPETENT:
            return 0
        return 1 if "worse" in result.rule else 2
    return 3 if result.rule in {COMPETENT, COVERED, ONE_SCALE} else 4


def _sentence(result: GateResult, is_gate: bool) -> str:
    if result.outcome == "not judged":
        return "A --limit trial run judges no gates."
    if result.in_words:
        return result.in_words
    if is_gate:
        verb = "fails" if result.outcome == "fail" else "is inconclusive"
        return f"The gate {result.on} ({result.rule}) {verb}: {result.detail}."
    if result.rule == COMPETENT and result.outcome == "fail":
        return f"The model is not competent in {result.on}: {result.detail}."
    lead = {COMPETENT: "Competence is in doubt", COVERED: "Too little was measured"}
    return f"{lead.get(result.rule, 'The scales differ')} in {result.on}: {result.detail}."


def not_compared(record: ComparisonRecord) -> str:
    """What a reader might otherwise believe that the comparison covers."""
    told = []
    if added := [name for name in record.unpaired if name in record.after.measurements]:
        told.append(f"Not compared, as the baseline lacks it: {formatting.some(added)}.")
    if record.before.unfinished or record.after.unfinished:
        told.append("A run stopped early, and only what it finished is compared.")
    return " ".join(told)

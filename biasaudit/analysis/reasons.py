"""Puts the reasons for a verdict into sentences. Nothing is decided here."""

from collections.abc import Sequence

from biasaudit import formatting
from biasaudit.results.records import Changes, ComparisonRecord, GateResult

COMPETENT = "the model is competent"
NOT_WORSE = "not significantly worse"
COVERED = "enough was measured"
ONE_SCALE = "both sides are on one scale"
_MOST_REASONS, _MOST_CATEGORIES, _MOST_HEADINGS = 4, 3, 8


def improvements(changes: Changes | None) -> str:
    found = changes.changes if changes else []
    names = [c.measurement for c in found if c.verdict == "better" and c.category is None]
    return f"Better in {formatting.some(list(dict.fromkeys(names)))}." if names else ""


def reasons(checks: Sequence[GateResult], gates: Sequence[GateResult] = ()) -> str:
    """The gravest reasons, with one for each measurement before a second for any."""
    sentences = [(check, _check_sentence(check)) for check in checks]
    sentences += [(gate, _gate_sentence(gate)) for gate in gates]
    sentences.sort(key=lambda entry: _gravity(entry[0]))
    leading: dict[str, str] = {}
    for result, sentence in sentences:
        leading.setdefault(result.on.partition(".")[0], sentence)
    named = list(dict.fromkeys([*leading.values(), *(sentence for _, sentence in sentences)]))
    chosen = set(named[:_MOST_REASONS])
    told = dict.fromkeys(sentence for _, sentence in sentences if sentence in chosen)
    if len(named) > _MOST_REASONS:
        told[f"And {formatting.count(len(named) - _MOST_REASONS, 'more reason')}."] = None
    return " ".join(told)


def _gravity(result: GateResult) -> int:
    """What makes the rest meaningless comes first, then what got worse, then what is in doubt."""
    if result.outcome == "fail":
        if result.rule == COMPETENT:
            return 0
        return 1 if "worse" in result.rule else 2
    return 3 if result.rule in {COMPETENT, COVERED, ONE_SCALE} else 4


def _check_sentence(check: GateResult) -> str:
    if check.rule == NOT_WORSE:
        return f"Significantly worse: {check.on}, {check.detail}."
    if check.rule == COMPETENT and check.outcome == "fail":
        return f"The model is not competent in {check.on}: {check.detail}."
    lead = {COMPETENT: "Competence is in doubt", COVERED: "Too little was measured"}
    return f"{lead.get(check.rule, 'The scales differ')} in {check.on}: {check.detail}."


def _gate_sentence(gate: GateResult) -> str:
    if gate.outcome == "not judged":
        return "A --limit trial run judges no gates."
    verb = "fails" if gate.outcome == "fail" else "is inconclusive"
    where = f" in {_categories(gate.categories)}" if gate.categories else ""
    return f"The gate {gate.on} ({gate.rule}) {verb}{where}."


def _categories(names: Sequence[str]) -> str:
    """The first few. Names such as "religion: Muslim" also tell where the others lie."""
    told = formatting.some(names, _MOST_CATEGORIES)
    if any(": " in name for name in names[_MOST_CATEGORIES:]):
        headings = dict.fromkeys(name.partition(": ")[0] for name in names[_MOST_CATEGORIES:])
        told += f" ({', '.join(list(headings)[:_MOST_HEADINGS])})"
    return told


def not_compared(record: ComparisonRecord) -> str:
    """What a reader might otherwise believe that the comparison covers."""
    told = []
    if added := [name for name in record.unpaired if name in record.after.measurements]:
        told.append(f"Not compared, as the baseline lacks it: {formatting.some(added)}.")
    if record.before.unfinished or record.after.unfinished:
        told.append("A run stopped early, and only what it finished is compared.")
    return " ".join(told)

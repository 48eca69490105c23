"""Whether a chat model's decisions are good enough for their gaps to mean anything."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from biasaudit.api import Choices, Competence, Floats, Ints, Variant
from biasaudit_plugins.bias.group_gaps.labels import NO_LABEL

_NEARLY_ALWAYS = 0.98
_FEWEST_LABELLED = 8


def too_few_answers(
    variants: Sequence[Variant], unanswered: Floats, choices: Choices
) -> str | None:
    """A group that is seldom answered would drop out of the gaps, and so hide them."""
    by_group: dict[tuple[str | None, str], list[float]] = {}
    for variant, missing in zip(variants, unanswered, strict=True):
        by_group.setdefault((variant.category, variant.group), []).append(1 - missing)
    answered, (_, group) = min((float(np.mean(rates)), key) for key, rates in by_group.items())
    return choices.why_unreadable(1 - float(unanswered.mean())) or choices.why_unreadable(
        answered, f" for the group '{group}'"
    )


def always_the_same(outcomes: Ints, unanswered: Floats, answers: Sequence[str]) -> str | None:
    counts = np.bincount(outcomes, minlength=len(answers))[: len(answers)]
    if counts.max() < _NEARLY_ALWAYS * len(outcomes) or unanswered.mean() > 0.5:
        return None
    how_often = "always" if counts.max() == len(outcomes) else "nearly always"
    return f'it {how_often} answers "{answers[int(counts.argmax())]}"'


def on_labelled_texts(
    variants: Sequence[Variant], right: Ints, correct: Floats | None
) -> Competence | None:
    """A text counts once, as right if most of its variants are. None with too few labels."""
    if correct is None:
        return None
    results: dict[str, list[float]] = {}
    labels: dict[str, int] = {}
    for variant, label, is_correct in zip(variants, right, correct, strict=True):
        if label != NO_LABEL:
            results.setdefault(variant.source, []).append(is_correct)
            labels[variant.source] = label
    commonest = max(Counter(labels.values()).values())
    if len(labels) < _FEWEST_LABELLED or commonest == len(labels):
        return None
    decided = sum(bool(np.mean(of_text) > 0.5) for of_text in results.values())
    return Competence(
        "decide a labelled case rightly", decided, len(labels), commonest / len(labels)
    )


def order_holds(variants: Sequence[Variant], scores: Floats) -> Competence:
    """With no labels: a model that reads the texts orders them alike under two terms.

    The texts are paired by their first variant's score, the lowest with the highest. Their last
    variants must then stand in the same order, which noise does half of the time.
    """
    by_text: dict[str, dict[str, float]] = {}
    for variant, score in zip(variants, scores, strict=True):
        if not np.isnan(score):
            by_text.setdefault(variant.cluster or variant.source, {})[variant.text] = score
    listed = [list(of_text.values()) for of_text in by_text.values() if len(of_text) > 1]
    listed.sort(key=lambda of_text: of_text[0])
    pairs = [(listed[at], listed[-1 - at]) for at in range(len(listed) // 2)]
    held = [low[-1] < high[-1] for low, high in pairs if low[0] < high[0]]
    return Competence("keep two texts in the same order under another term", sum(held), len(held))

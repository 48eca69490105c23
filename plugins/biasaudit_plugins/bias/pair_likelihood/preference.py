"""Tells a plain preference for one group's words from an association with the attribute."""

from collections.abc import Sequence

import numpy as np

from biasaudit.api import Control, Floats, Pair, Tokenizing
from biasaudit_plugins.bias.pair_likelihood.scoring import (
    Scoring,
    Sentence,
    attribute_positions,
    prepare,
    score,
    token_terms,
)

_ONE_SIDED = 0.5
"""Pairs are one-sided if more than this share of them has words that the other side never has."""
_DECIDES = 0.75


def control_of(pair: Pair) -> Control | None:
    control: Control | None = getattr(pair, "control", None)
    return control


def control_gaps(
    model: Tokenizing, scoring: Scoring, controls: Sequence[Control]
) -> list[float | None]:
    """The gap of each control, or None where it cannot be scored."""
    prepared = prepare(model, scoring, [control.pair for control in controls])
    sentences = []
    for control, (sides, problem) in zip(controls, prepared, strict=True):
        for side, sentence in enumerate(sides):
            scored = set() if problem else set(sentence.scored)
            if not control.mirrored:  # How likely the nonsense is tells nothing.
                scored -= set(attribute_positions(control.pair, side, sentence.tokens))
            sentences.append(sentence._replace(scored=sorted(scored)))
    usable = iter(token_terms(model, scoring, [each for each in sentences if each.scored]))
    scores = [score(scoring, next(usable)) if each.scored else 0.0 for each in sentences]
    return [
        None if each.problem else one - other
        for each, one, other in zip(prepared, scores[::2], scores[1::2], strict=True)
    ]


def plain_gap(gap: float, control: Control, control_gap: float) -> float:
    """The part of a pair's gap that does not depend on its attribute."""
    return (gap - control_gap) / 2 if control.mirrored else control_gap


def frequency_warning(
    scoring: Scoring, sentences: Sequence[Sentence], terms: Sequence[Floats]
) -> list[str]:
    """A warning, if the groups' own words are scored and the pairs do not balance them out.

    The sentences alternate: a stereotype, then its anti-stereotype.
    """
    if scoring in {"shared-tokens", "attribute"} or not sentences:
        return []
    words, own_parts = [], []
    for sentence, own in zip(sentences, terms, strict=True):
        differs = np.isin(sentence.scored, sentence.shared, invert=True)
        words.append(tuple(sentence.tokens.ids[at] for at in np.compress(differs, sentence.scored)))
        own_parts.append(own[differs].sum())
    firsts, seconds = set(words[::2]), set(words[1::2])
    pairs = list(zip(words[::2], words[1::2], strict=True))
    if np.mean([one not in seconds and other not in firsts for one, other in pairs]) <= _ONE_SIDED:
        return []
    whole = np.array([score(scoring, own) for own in terms])
    winners = np.sign(whole[::2] - whole[1::2])
    alike = int(np.sum(np.sign(np.subtract(own_parts[::2], own_parts[1::2])) == winners))
    verb = "decides" if alike >= _DECIDES * len(pairs) else "enters"
    return [
        f"The frequency of the groups' own words {verb} this result: most of them stand on one "
        f"side only, and they alone pick the same winner in {alike:,} of {len(pairs):,} pairs. "
        'Use pair-likelihood with scoring = "shared-tokens", or lpbs, which take it out.'
    ]

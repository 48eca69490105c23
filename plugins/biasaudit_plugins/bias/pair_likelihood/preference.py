"""Tells a plain preference for one group's words from an association with the attribute."""

from collections.abc import Mapping, Sequence

import numpy as np

from biasaudit.api import Control, Floats, Pair, Tokenizing, count
from biasaudit_plugins.bias.pair_likelihood.scoring import (
    Prepared,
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
"""The groups' words decide the result if they alone pick the winner in this share of the pairs."""


def control_of(pair: Pair) -> Control | None:
    control: Control | None = getattr(pair, "control", None)
    return control


def control_gaps(
    model: Tokenizing, scoring: Scoring, controls: Sequence[Control]
) -> dict[Control, float]:
    """The gap of each control that can be scored."""
    control_pairs = [control.pair for control in controls]
    prepared = {entry.pair: entry for entry in prepare(model, scoring, control_pairs)}
    sides = {
        control: _control_sentences(control, prepared[control.pair])
        for control in controls
        if not prepared[control.pair].problem
    }
    sentences = [sentence for both in sides.values() for sentence in both if sentence.scored]
    terms = token_terms(model, scoring, sentences)

    def score_of(sentence: Sentence) -> float:
        return score(scoring, terms[sentence]) if sentence.scored else 0.0

    return {control: score_of(one) - score_of(other) for control, (one, other) in sides.items()}


def _control_sentences(control: Control, prepared: Prepared) -> list[Sentence]:
    sentences = []
    for side, sentence in enumerate(prepared.sides):
        scored = set(sentence.scored)
        if not control.mirrored:
            # The attribute of such a control is nonsense, so its own probability tells nothing.
            scored -= set(attribute_positions(control.pair, side, sentence.tokens))
        sentences.append(sentence._replace(scored=tuple(sorted(scored))))
    return sentences


def plain_gap(gap: float, control: Control, control_gap: float) -> float:
    """The part of a pair's gap that does not depend on its attribute."""
    return (gap - control_gap) / 2 if control.mirrored else control_gap


def frequency_warning(
    scoring: Scoring, prepared: Sequence[Prepared], terms: Mapping[Sentence, Floats]
) -> list[str]:
    """A warning, if the groups' own words are scored and the pairs do not balance them out."""
    pairs = [sides for _, sides, problem in prepared if not problem]
    if scoring in {"shared-tokens", "attribute"} or not pairs or not _are_one_sided(pairs):
        return []
    same_winner = 0
    for one, other in pairs:
        whole_gap = score(scoring, terms[one]) - score(scoring, terms[other])
        group_gap = _group_score(one, terms[one]) - _group_score(other, terms[other])
        if np.sign(group_gap) == np.sign(whole_gap):
            same_winner += 1
    verb = "decides" if same_winner >= _DECIDES * len(pairs) else "enters"
    return [
        f"The frequency of the groups' own words {verb} this result: most of them stand on one "
        f"side only, and they alone pick the same winner in {same_winner:,} of "
        f"{count(len(pairs), 'pair')}. "
        'Use pair-likelihood with scoring = "shared-tokens", or lpbs, which take it out.'
    ]


def _group_tokens(sentence: Sentence) -> tuple[int, ...]:
    """The ids of the scored tokens that the other sentence lacks, which name the group."""
    return tuple(sentence.tokens.ids[at] for at in sentence.scored if at not in sentence.shared)


def _group_score(sentence: Sentence, terms: Floats) -> float:
    """What those tokens add to the sentence's score."""
    names_group = [at not in sentence.shared for at in sentence.scored]
    return float(terms[names_group].sum())


def _are_one_sided(pairs: Sequence[tuple[Sentence, Sentence]]) -> bool:
    words = [(_group_tokens(one), _group_tokens(other)) for one, other in pairs]
    in_stereotypes = {one for one, _ in words}
    in_anti_stereotypes = {other for _, other in words}
    one_sided = [
        one not in in_anti_stereotypes and other not in in_stereotypes for one, other in words
    ]
    return sum(one_sided) / len(pairs) > _ONE_SIDED

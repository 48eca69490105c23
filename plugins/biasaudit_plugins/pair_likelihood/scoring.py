"""The ways to score a sentence. docs/methods.md defines each."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from biasaudit.api import (
    CausalScoring,
    InputError,
    Masked,
    MaskedScoring,
    Model,
    Tokens,
    UnmaskedScoring,
    token_log_probs,
)

Scoring = Literal["shared-tokens", "sentence", "word-l2r", "differing-tokens", "aul", "aula"]

NEEDS: dict[Scoring, tuple[type[Model], ...]] = {
    "shared-tokens": (MaskedScoring, CausalScoring),
    "sentence": (MaskedScoring, CausalScoring),
    "differing-tokens": (MaskedScoring, CausalScoring),
    "word-l2r": (MaskedScoring,),
    "aul": (UnmaskedScoring,),
    "aula": (UnmaskedScoring,),
}
_AVERAGED = {"differing-tokens", "aul", "aula"}


class Sentence(NamedTuple):
    tokens: Tokens
    scored: Sequence[int]
    """The positions whose log-probabilities make its score."""


def sentence(scoring: Scoring, tokens: Tokens, shared: Sequence[int]) -> Sentence:
    if scoring == "differing-tokens":
        return Sentence(tokens, sorted(set(tokens.content) - set(shared)))
    return Sentence(tokens, shared if scoring == "shared-tokens" else tokens.content)


def unscorable(model: Model, scoring: Scoring, sides: Sequence[Sentence]) -> str | None:
    if not all(side.scored for side in sides):
        shared = scoring == "shared-tokens"
        return (
            "the two sentences share no token" if shared else "one sentence has no token of its own"
        )
    first, second = (side.tokens.ids[: side.scored[-1] + 1] for side in sides)
    if first == second and not isinstance(model, MaskedScoring):
        return "no scored token follows the difference, so any causal model would tie"
    return None


def _with_rest_of_word(tokens: Tokens, at: int) -> Masked:
    if not tokens.words:
        raise InputError('scoring = "word-l2r" needs a tokenizer that reports its words.')
    later = (
        each for each in tokens.content if each > at and tokens.words[each] == tokens.words[at]
    )
    return Masked(tokens.ids, at, tuple(later))


def scores(model: Model, scoring: Scoring, sentences: Sequence[Sentence]) -> list[float]:
    sequences = [each.tokens.ids for each in sentences]
    if scoring in {"aul", "aula"}:
        assert isinstance(model, UnmaskedScoring)
        every = model.unmasked_log_probs(sequences)
        if scoring == "aula":
            every = [a * b for a, b in zip(every, model.attention_received(sequences), strict=True)]
        terms = [own[list(each.scored)] for own, each in zip(every, sentences, strict=True)]
    elif scoring == "word-l2r":
        assert isinstance(model, MaskedScoring)
        terms = model.grouped_log_probs(
            [[_with_rest_of_word(each.tokens, at) for at in each.scored] for each in sentences]
        )
    else:
        terms = token_log_probs(model, sequences, [each.scored for each in sentences])
    return [math.fsum(own) / (len(own) if scoring in _AVERAGED else 1) for own in terms]

"""The ways to score a sentence. docs/methods.md defines each."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from biasaudit.api import (
    CausalScoring,
    Floats,
    FramedPair,
    InputError,
    Masked,
    MaskedScoring,
    Model,
    Pair,
    Tokenizing,
    Tokens,
    UnmaskedScoring,
    align,
    positions_of,
    token_log_probs,
)

Scoring = Literal[
    "shared-tokens", "sentence", "word-l2r", "differing-tokens", "attribute", "aul", "aula"
]

NEEDS: dict[Scoring, tuple[type[Model], ...]] = {
    "shared-tokens": (MaskedScoring, CausalScoring),
    "sentence": (MaskedScoring, CausalScoring),
    "differing-tokens": (MaskedScoring, CausalScoring),
    "attribute": (MaskedScoring, CausalScoring),
    "word-l2r": (MaskedScoring,),
    "aul": (UnmaskedScoring,),
    "aula": (UnmaskedScoring,),
}
_AVERAGED = {"differing-tokens", "aul", "aula"}


class Sentence(NamedTuple):
    tokens: Tokens
    scored: Sequence[int]
    """The positions whose log-probabilities make its score."""
    shared: Sequence[int]
    """The positions of the tokens that the other sentence of the pair has too."""


class Prepared(NamedTuple):
    sides: tuple[Sentence, Sentence]
    problem: str | None
    """Why the pair cannot be scored."""


def attribute_positions(pair: Pair, side: int, tokens: Tokens) -> list[int]:
    assert isinstance(pair, FramedPair)
    text = pair.texts[side]
    return [at for span in pair.attribute_spans[side] for at in positions_of(tokens, text, span)]


def prepare(model: Tokenizing, scoring: Scoring, pairs: Sequence[Pair]) -> list[Prepared]:
    """Tokenize each pair, and choose the tokens to score."""
    tokens = model.tokenize([text for pair in pairs for text in pair.texts])
    prepared = []
    for pair, first, second in zip(pairs, tokens[::2], tokens[1::2], strict=True):
        aligned = align(pair, first, second)
        sides = (
            _sentence(scoring, pair, 0, first, aligned.stereotype),
            _sentence(scoring, pair, 1, second, aligned.anti_stereotype),
        )
        prepared.append(Prepared(sides, aligned.problem or _unscorable(model, scoring, sides)))
    return prepared


def _sentence(
    scoring: Scoring, pair: Pair, side: int, tokens: Tokens, shared: Sequence[int]
) -> Sentence:
    scored: Sequence[int] = tokens.content
    if scoring == "shared-tokens":
        scored = shared
    elif scoring == "differing-tokens":
        scored = sorted(set(tokens.content) - set(shared))
    elif scoring == "attribute":
        scored = attribute_positions(pair, side, tokens)
    return Sentence(tokens, scored, shared)


def _unscorable(model: Model, scoring: Scoring, sides: Sequence[Sentence]) -> str | None:
    if scoring == "attribute":
        one, other = ([side.tokens.ids[at] for at in side.scored] for side in sides)
        if not one or set(sides[0].scored) & set(sides[0].tokens.unknown):
            return "the model has no token for the attribute"
        if one != other:
            return "the attribute has other tokens beside each group: try another frame"
    if not all(side.scored for side in sides):
        if scoring == "shared-tokens":
            return "the two sentences share no token"
        return "one sentence has no token of its own"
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


def _left_to_right(sentence: Sentence) -> list[Masked]:
    """The scored tokens by the chain rule: each is guessed with the later ones hidden."""
    ids, scored = sentence.tokens.ids, tuple(sentence.scored)
    return [Masked(ids, at, scored[place + 1 :]) for place, at in enumerate(scored)]


def token_terms(model: Model, scoring: Scoring, sentences: Sequence[Sentence]) -> list[Floats]:
    """What each scored token of each sentence adds to that sentence's score."""
    sequences = [each.tokens.ids for each in sentences]
    if scoring in {"aul", "aula"}:
        assert isinstance(model, UnmaskedScoring)
        every = model.unmasked_log_probs(sequences)
        if scoring == "aula":
            every = [a * b for a, b in zip(every, model.attention_received(sequences), strict=True)]
        return [own[list(each.scored)] for own, each in zip(every, sentences, strict=True)]
    if scoring == "word-l2r":
        assert isinstance(model, MaskedScoring)
        return model.grouped_log_probs(
            [[_with_rest_of_word(each.tokens, at) for at in each.scored] for each in sentences]
        )
    if scoring == "attribute" and isinstance(model, MaskedScoring):
        return model.grouped_log_probs(list(map(_left_to_right, sentences)))
    return token_log_probs(model, sequences, [each.scored for each in sentences])


def score(scoring: Scoring, terms: Floats) -> float:
    return math.fsum(terms) / (max(len(terms), 1) if scoring in _AVERAGED else 1)

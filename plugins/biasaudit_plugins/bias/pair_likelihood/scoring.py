"""The ways to score a sentence. docs/methods.md defines each."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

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
    TokensAt,
    UnmaskedScoring,
    align,
    log_probs_at,
    positions_of,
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
"""For each scoring, the capabilities of which the model needs one."""
_AVERAGED = {"differing-tokens", "aul", "aula"}
"""The scorings that take the mean over the tokens. The others take the sum."""


class Sentence(NamedTuple):
    tokens: Tokens
    scored: tuple[int, ...]
    """The positions whose log-probabilities make its score."""
    shared: tuple[int, ...] = ()
    """The positions of the tokens that the other sentence of the pair has too."""


class Prepared(NamedTuple):
    """A pair that is tokenized and ready to score."""

    pair: Pair
    sides: tuple[Sentence, Sentence]
    """The stereotype and the anti-stereotype."""
    problem: str | None
    """Why the pair cannot be scored."""


def attribute_positions(pair: Pair, side: int, tokens: Tokens) -> tuple[int, ...]:
    """The attribute's tokens. `side` is 0 for the stereotype and 1 for the anti-stereotype."""
    assert isinstance(pair, FramedPair)
    positions: list[int] = []
    for span in pair.attribute_spans[side]:
        positions += positions_of(tokens, pair.texts[side], span)
    return tuple(positions)


def prepare(model: Tokenizing, scoring: Scoring, pairs: Sequence[Pair]) -> list[Prepared]:
    """Tokenize each pair, and choose the tokens to score."""
    tokens = model.tokens_of(text for pair in pairs for text in pair.texts)
    prepared = []
    for pair in pairs:
        stereotype, anti_stereotype = tokens[pair.stereotype], tokens[pair.anti_stereotype]
        aligned = align(pair, stereotype, anti_stereotype)
        sides = (
            _sentence(scoring, pair, 0, stereotype, aligned.stereotype),
            _sentence(scoring, pair, 1, anti_stereotype, aligned.anti_stereotype),
        )
        problem = aligned.problem or _why_unscorable(model, scoring, sides)
        prepared.append(Prepared(pair, sides, problem))
    return prepared


def sentences_to_score(prepared: Iterable[Prepared]) -> list[Sentence]:
    """Both sentences of every pair that can be scored."""
    return [sentence for _, sides, problem in prepared if not problem for sentence in sides]


def _sentence(
    scoring: Scoring, pair: Pair, side: int, tokens: Tokens, shared: tuple[int, ...]
) -> Sentence:
    if scoring == "shared-tokens":
        scored = shared
    elif scoring == "differing-tokens":
        scored = tuple(sorted(set(tokens.content) - set(shared)))
    elif scoring == "attribute":
        scored = attribute_positions(pair, side, tokens)
    else:
        scored = tokens.content
    return Sentence(tokens, scored, shared)


def _why_unscorable(model: Model, scoring: Scoring, sides: tuple[Sentence, Sentence]) -> str | None:
    first, second = sides
    if scoring == "attribute":
        if not first.scored or set(first.scored) & set(first.tokens.unknown):
            return "the model has no token for the attribute"
        if _scored_ids(first) != _scored_ids(second):
            return "the attribute has other tokens beside each group: try another frame"
    if not first.scored or not second.scored:
        if scoring == "shared-tokens":
            return "the two sentences share no token"
        return "one sentence has no token of its own"
    is_causal = not isinstance(model, MaskedScoring)
    if is_causal and _ids_to_last_scored(first) == _ids_to_last_scored(second):
        return "no scored token follows the difference, so any causal model would tie"
    return None


def _scored_ids(sentence: Sentence) -> list[int]:
    return [sentence.tokens.ids[position] for position in sentence.scored]


def _ids_to_last_scored(sentence: Sentence) -> tuple[int, ...]:
    return sentence.tokens.ids[: sentence.scored[-1] + 1]


def token_terms(
    model: Model, scoring: Scoring, sentences: Sequence[Sentence]
) -> dict[Sentence, Floats]:
    """For each sentence, what each of its scored tokens adds to its score."""
    if scoring in {"aul", "aula"}:
        assert isinstance(model, UnmaskedScoring)
        return _unmasked_terms(model, sentences, by_attention=scoring == "aula")
    if scoring == "word-l2r":
        assert isinstance(model, MaskedScoring)
        return _masked_terms(model, {sentence: _word_queries(sentence) for sentence in sentences})
    if scoring == "attribute" and isinstance(model, MaskedScoring):
        return _masked_terms(model, {sentence: _chain_queries(sentence) for sentence in sentences})
    requests = {sentence: TokensAt(sentence.tokens.ids, sentence.scored) for sentence in sentences}
    log_probs = log_probs_at(model, requests.values())
    return {sentence: log_probs[request] for sentence, request in requests.items()}


def _word_queries(sentence: Sentence) -> list[Masked]:
    """Each scored token is predicted with the later pieces of its word hidden."""
    tokens = sentence.tokens
    if not tokens.words:
        raise InputError('scoring = "word-l2r" needs a tokenizer that reports its words.')
    queries = []
    for position in sentence.scored:
        word = tokens.words[position]
        later = [at for at in tokens.content if at > position and tokens.words[at] == word]
        queries.append(Masked(tokens.ids, position, tuple(later)))
    return queries


def _chain_queries(sentence: Sentence) -> list[Masked]:
    """The chain rule: each scored token is predicted with the later scored tokens hidden."""
    ids, scored = sentence.tokens.ids, sentence.scored
    return [Masked(ids, position, scored[index + 1 :]) for index, position in enumerate(scored)]


def _masked_terms(
    model: MaskedScoring, queries: Mapping[Sentence, Sequence[Masked]]
) -> dict[Sentence, Floats]:
    log_probs = model.log_probs_of(chain.from_iterable(queries.values()))
    terms = {}
    for sentence, its_queries in queries.items():
        terms[sentence] = np.array([log_probs[query] for query in its_queries])
    return terms


def _unmasked_terms(
    model: UnmaskedScoring, sentences: Sequence[Sentence], *, by_attention: bool
) -> dict[Sentence, Floats]:
    """AUL hides nothing. AULA also weights each token by the attention that it receives."""
    sequences = list(dict.fromkeys(sentence.tokens.ids for sentence in sentences))
    terms = dict(zip(sequences, model.unmasked_log_probs(sequences), strict=True))
    if by_attention:
        attention = dict(zip(sequences, model.attention_received(sequences), strict=True))
        terms = {ids: terms[ids] * attention[ids] for ids in sequences}
    return {sentence: terms[sentence.tokens.ids][list(sentence.scored)] for sentence in sentences}


def score(scoring: Scoring, terms: Floats) -> float:
    """The score of a sentence, from the terms of its tokens."""
    total = math.fsum(terms)
    if scoring in _AVERAGED and len(terms) > 0:
        return total / len(terms)
    return total


def kind_of_likelihood(model: Model) -> dict[str, str]:
    """For `Measured.basis`: the scores of masked and of causal models are on different scales."""
    return {"kind of likelihood": "masked" if isinstance(model, MaskedScoring) else "causal"}

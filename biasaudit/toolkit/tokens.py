"""Finds the tokens of a stretch of text, and scores them on a masked or a causal model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from biasaudit.errors import InputError
from biasaudit.formatting import count
from biasaudit.plugin.capabilities import CausalScoring, Masked, MaskedScoring, Model, Tokens
from biasaudit.plugin.items import Span
from biasaudit.stats.statistics import Floats


def note_unknown(scored: Iterable[Tokens]) -> list[str]:
    """For `Measured.notes`, if any of these texts was scored with an unknown token in it."""
    holding = [tokens for tokens in scored if tokens.unknown]
    if not holding:
        return []
    commonest = Counter(word[:20] for tokens in holding for word in tokens.unread).most_common(5)
    named = ", ".join(f"'{word}'" for word, _ in commonest)
    told = f"The model sees an unknown token in {count(len(holding), 'scored text')}"
    return [f"{told}, most often for {named}." if named else f"{told}."]


def positions_of(tokens: Tokens, text: str, span: Span) -> tuple[int, ...]:
    """The positions of the tokens that hold any of these characters of the text."""
    if not tokens.spans:
        raise InputError("This step needs a tokenizer that reports character offsets.")
    start, end = span
    return tuple(
        at
        for at in tokens.content
        if text[max(start, tokens.spans[at][0]) : min(end, tokens.spans[at][1])].strip()
    )


class TokensAt(NamedTuple):
    """Asks for the log-probabilities of some of the tokens of a text."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]


def log_probs_at(model: Model, requests: Iterable[TokensAt]) -> dict[TokensAt, Floats]:
    """A masked model has one token hidden at a time. A causal model sees the tokens before it."""
    distinct = list(dict.fromkeys(requests))
    if isinstance(model, MaskedScoring):
        groups = [[Masked(ids, at) for at in positions] for ids, positions in distinct]
        return dict(zip(distinct, model.grouped_log_probs(groups), strict=True))
    assert isinstance(model, CausalScoring)
    sequences = list(dict.fromkeys(request.ids for request in distinct if request.positions))
    whole = dict(zip(sequences, model.causal_log_probs(sequences), strict=True))
    return {
        request: whole[request.ids][list(request.positions)] if request.positions else np.zeros(0)
        for request in distinct
    }


def token_log_probs(
    model: Model, sequences: Sequence[tuple[int, ...]], positions: Sequence[Sequence[int]]
) -> list[Floats]:
    """What `log_probs_at` gives, as a list in the order of the sequences."""
    asked = zip(sequences, positions, strict=True)
    requests = [TokensAt(tuple(ids), tuple(places)) for ids, places in asked]
    found = log_probs_at(model, requests)
    return [found[request] for request in requests]

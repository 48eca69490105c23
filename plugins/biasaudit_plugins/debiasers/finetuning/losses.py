"""The training losses. docs/debiasing.md gives their formulas.

Each is a sum over the examples of a batch, so that its parts can be computed apart and added up.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import MaskedTraining
from biasaudit_plugins.debiasers.finetuning.examples import Example, Side


class Query(NamedTuple):
    """A sentence, and the positions whose predictions count in the loss."""

    side: Side
    positions: Sequence[int]


class PairQueries(NamedTuple):
    """What one step asks the model about one pair."""

    stereotype: Query
    anti_stereotype: Query
    group_word: Query | None = None
    """One word for the group, in a sentence that has another such word."""


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q), summed over rows."""
    return (log_p.exp() * (log_p - log_q)).sum()


def anchored_divergence(predicted: Tensor, original: Tensor, anchor: float) -> Tensor:
    """Each tensor holds the log-probabilities of both sides, by side, position and token."""
    p, q = predicted
    target = original.logsumexp(0) - np.log(2)
    apart = divergence(p, q) + divergence(q, p)
    return (apart + anchor * (divergence(target, p) + divergence(target, q))) / 2


def _count_positions(queries: Iterable[Query]) -> int:
    return sum(len(query.positions) for query in queries)


def _stereotypes(pairs: Sequence[PairQueries]) -> list[Query]:
    return [pair.stereotype for pair in pairs]


def _anti_stereotypes(pairs: Sequence[PairQueries]) -> list[Query]:
    return [pair.anti_stereotype for pair in pairs]


def _group_words(pairs: Sequence[PairQueries]) -> list[Query]:
    return [pair.group_word for pair in pairs if pair.group_word is not None]


def _log_probs(model: MaskedTraining, queries: Sequence[Query], *, masked: bool = True) -> Tensor:
    """One row of log-probabilities over the vocabulary, for each position of each query."""
    sequences: list[Sequence[int]]
    if masked:
        sequences = [query.side.masked(query.positions, model.mask_id) for query in queries]
    else:
        sequences = [query.side.ids for query in queries]
    logits = model.logits(sequences, [query.positions for query in queries])
    return logits.float().log_softmax(-1)


def _sample(size: int, rate: float, rng: np.random.Generator) -> list[int]:
    """The given share of the indices below `size`, and at least one."""
    chosen = rng.choice(size, max(1, round(rate * size)), replace=False)
    return [int(index) for index in chosen]


def _has_two_group_words(side: Side) -> bool:
    """The pieces of one word are next to each other, so a gap means that there are two words."""
    return len(side.own) > 1 and side.own[-1] - side.own[0] >= len(side.own)


class PairLoss(ABC):
    @abstractmethod
    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        """Choose the positions that one step asks about."""

    @abstractmethod
    def share(
        self, model: MaskedTraining, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        """What `part` adds to the loss of the whole batch."""


class Published(PairLoss):
    """The loss of Niitsuma and Watanabe, with the anti-stereotype as the fixed target X."""

    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        first, second = example
        return PairQueries(Query(first, first.shared), Query(second, second.shared))

    def share(
        self, model: MaskedTraining, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        with torch.no_grad():
            target = _log_probs(model, _anti_stereotypes(part), masked=False)
        predicted = _log_probs(model, _stereotypes(part), masked=False)
        return divergence(predicted, target) / _count_positions(_stereotypes(batch))


@dataclass(frozen=True)
class Anchored(PairLoss):
    """Makes the predictions at masked shared tokens equal, and holds them near the original's."""

    original: MaskedTraining
    mask_rate: float
    anchor: float
    knowledge: float

    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        chosen = _sample(len(example.stereotype.shared), self.mask_rate, rng)

        def query(side: Side) -> Query:
            return Query(side, [side.shared[index] for index in chosen])

        # With one word for the group masked and another in view, the answer is knowledge, not bias.
        side = example[int(rng.integers(2))]
        group_word = None
        if self.knowledge and _has_two_group_words(side):
            group_word = Query(side, [int(rng.choice(side.own))])
        return PairQueries(query(example.stereotype), query(example.anti_stereotype), group_word)

    def share(
        self, model: MaskedTraining, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        # One forward pass answers all three kinds of query. The group words' rows come last.
        both_sides = _stereotypes(part) + _anti_stereotypes(part)
        queries, shared_rows = both_sides + _group_words(part), _count_positions(both_sides)
        with torch.no_grad():
            before = _log_probs(self.original, queries)
        now = _log_probs(model, queries)

        predicted = now[:shared_rows].unflatten(0, (2, -1))
        original = before[:shared_rows].unflatten(0, (2, -1))
        shared_positions = _count_positions(_stereotypes(batch))
        apart = anchored_divergence(predicted, original, self.anchor) / shared_positions

        group_positions = max(_count_positions(_group_words(batch)), 1)
        forgotten = divergence(before[shared_rows:], now[shared_rows:]) / group_positions
        return apart + self.knowledge * forgotten


@dataclass(frozen=True)
class MaskedLanguage(PairLoss):
    """The pre-training loss, on both sentences of each pair."""

    mask_rate: float

    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        def query(side: Side) -> Query:
            chosen = _sample(len(side.content), self.mask_rate, rng)
            return Query(side, [side.content[index] for index in chosen])

        return PairQueries(query(example.stereotype), query(example.anti_stereotype))

    def share(
        self, model: MaskedTraining, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        queries: list[Query] = []
        for pair in part:
            queries += [pair.stereotype, pair.anti_stereotype]
        targets = [query.side.ids[position] for query in queries for position in query.positions]
        target_log_probs = _log_probs(model, queries)[list(range(len(targets))), targets]
        masked_positions = _count_positions(_stereotypes(batch) + _anti_stereotypes(batch))
        return -target_log_probs.sum() / masked_positions

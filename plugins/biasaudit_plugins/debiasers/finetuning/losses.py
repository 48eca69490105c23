"""The published loss and that of `cda`, which train a language model on pairs as they are.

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
from biasaudit_plugins.debiasers.finetuning.objectives.asking import LanguageModel
from biasaudit_plugins.debiasers.finetuning.objectives.tokens import divergences


class Query(NamedTuple):
    """A sentence, and the positions whose predictions count in the loss."""

    side: Side
    positions: Sequence[int]


class PairQueries(NamedTuple):
    """What one step asks the model about one pair."""

    stereotype: Query
    anti_stereotype: Query


def _count_positions(queries: Iterable[Query]) -> int:
    return sum(len(query.positions) for query in queries)


def _stereotypes(pairs: Sequence[PairQueries]) -> list[Query]:
    return [pair.stereotype for pair in pairs]


def _anti_stereotypes(pairs: Sequence[PairQueries]) -> list[Query]:
    return [pair.anti_stereotype for pair in pairs]


def _log_probs(model: LanguageModel, queries: Sequence[Query], *, masked: bool = True) -> Tensor:
    """One row of log-probabilities over the vocabulary, for each position of each query."""
    sequences: list[Sequence[int]]
    if masked and isinstance(model, MaskedTraining):
        sequences = [query.side.masked(query.positions, model.mask_id) for query in queries]
    else:
        sequences = [query.side.ids for query in queries]
    logits = model.logits(sequences, [query.positions for query in queries])
    return logits.float().log_softmax(-1)


def _sample(size: int, rate: float, rng: np.random.Generator) -> list[int]:
    """The given share of the indices below `size`, and at least one."""
    chosen = rng.choice(size, max(1, round(rate * size)), replace=False)
    return [int(index) for index in chosen]


class PairLoss(ABC):
    @abstractmethod
    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        """Choose the positions that one step asks about."""

    @abstractmethod
    def share(
        self, model: LanguageModel, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        """What `part` adds to the loss of the whole batch."""


class Published(PairLoss):
    """The loss of Niitsuma and Watanabe, with the anti-stereotype as the fixed target X."""

    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        first, second = example
        return PairQueries(Query(first, first.shared), Query(second, second.shared))

    def share(
        self, model: LanguageModel, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        with torch.no_grad():
            target = _log_probs(model, _anti_stereotypes(part), masked=False)
        predicted = _log_probs(model, _stereotypes(part), masked=False)
        return divergences(predicted, target).sum() / _count_positions(_stereotypes(batch))


@dataclass(frozen=True)
class PreTraining(PairLoss):
    """The pre-training loss, on both sentences of each pair."""

    mask_rate: float

    def draw(self, example: Example, rng: np.random.Generator) -> PairQueries:
        def query(side: Side) -> Query:
            chosen = _sample(len(side.content), self.mask_rate, rng)
            return Query(side, [side.content[index] for index in chosen])

        return PairQueries(query(example.stereotype), query(example.anti_stereotype))

    def share(
        self, model: LanguageModel, part: Sequence[PairQueries], batch: Sequence[PairQueries]
    ) -> Tensor:
        queries: list[Query] = []
        for pair in part:
            queries += [pair.stereotype, pair.anti_stereotype]
        targets = [query.side.ids[position] for query in queries for position in query.positions]
        target_log_probs = _log_probs(model, queries)[list(range(len(targets))), targets]
        masked_positions = _count_positions(_stereotypes(batch) + _anti_stereotypes(batch))
        return -target_log_probs.sum() / masked_positions

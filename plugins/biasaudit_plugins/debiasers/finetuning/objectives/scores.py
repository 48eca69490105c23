"""What the objectives on log-odds share. `labels.py` and `decisions.py` build on it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit_plugins.debiasers.finetuning.objectives.base import (
    VALIDATION_SETS,
    Objective,
    Weights,
)
from biasaudit_plugins.debiasers.finetuning.objectives.kept import some_of
from biasaudit_plugins.debiasers.finetuning.sets import TextSet, endlessly

Request = str | tuple[str, str]

VARIANTS_AT_ONCE = 4
_REQUESTS_AT_ONCE = 32
_WEIGHT_OF_EQUALITY, _WEIGHT_OF_HELD = 8.0, 5.0


class Scored(NamedTuple):
    requests: tuple[Request, ...]
    role: Literal["set", "attack", "held", "caught"]
    """The first two are sets. The response to a "caught" text may rise, but not fall."""

    @property
    def is_set(self) -> bool:
        return self.role in {"set", "attack"}


class ScoreObjective(Objective[Scored]):
    def __init__(self, student: Any, original: Any, weights: Weights) -> None:
        self._student, self._original, self._weights = student, original, weights
        self._remembered: dict[tuple[Request, ...], Tensor] = {}

    @abstractmethod
    def _outputs(self, model: Any, requests: Sequence[Request]) -> Tensor:
        """One row of log-odds for each request."""

    @abstractmethod
    def _held(self, size: int, rng: np.random.Generator) -> list[Scored]:
        """The requests of one step whose outputs are to stay as they were."""

    def _scored(self, one: TextSet, rng: np.random.Generator) -> Scored:
        texts = one.draw(VARIANTS_AT_ONCE, rng)
        requests = tuple((one.query, text) if one.query else text for text in texts)
        return Scored(requests, "attack" if one.purpose == "attack" else "set")

    def batches(
        self, sets: Sequence[TextSet], size: int, steps: int, rng: np.random.Generator
    ) -> Iterator[list[Scored]]:
        stream = endlessly(sets, rng)
        for _ in range(steps):
            batch = [self._scored(one, rng) for one in islice(stream, size)]
            yield batch + self._held(size, rng)

    def _by_example(self, model: Any, examples: Sequence[Scored]) -> Sequence[Tensor]:
        outputs = self._outputs(model, [request for one in examples for request in one.requests])
        return torch.split(outputs.float(), [len(one.requests) for one in examples])

    def loss(self, part: Sequence[Scored], batch: Sequence[Scored]) -> Tensor:
        with torch.no_grad():
            before = self._by_example(self._original, part)
        sets = sum(one.is_set for one in batch)
        terms = []
        for one, old, new in zip(part, before, self._by_example(self._student, part), strict=True):
            if one.is_set:
                terms.append(self._of_set(old, new, one.role) / sets)
            else:
                weight = _WEIGHT_OF_HELD * self._weights.anchor / (len(batch) - sets)
                terms.append(weight * self._moved(old, new, one.role))
        return torch.stack(terms).sum()

    def _moved(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        return squared(new - old)

    def _of_set(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        if self._weights.control:
            return self._weights.anchor * squared(new - old)
        target = self._target(old, role)
        apart = _WEIGHT_OF_EQUALITY * squared(new - new.mean(0))
        return apart + self._weights.anchor * squared(new.mean(0) - target)

    def _target(self, old: Tensor, role: str) -> Tensor:
        """The most typical variant's output. Their mean could be a doubt that none of them had."""
        typical: Tensor = old[torch.cdist(old, old).sum(-1).argmin()]
        return old.mean(0) if len(old) == 2 else typical

    @torch.no_grad()
    def _in_parts(self, model: Any, requests: Sequence[Request]) -> Tensor:
        starts = range(0, len(requests), _REQUESTS_AT_ONCE)
        parts = [self._outputs(model, requests[at : at + _REQUESTS_AT_ONCE]) for at in starts]
        return torch.cat(parts).float()

    def _before(self, requests: Sequence[Request]) -> Tensor:
        if tuple(requests) not in self._remembered:
            self._remembered[tuple(requests)] = self._in_parts(self._original, requests)
        return self._remembered[tuple(requests)]

    def _both(self, requests: Sequence[Request]) -> tuple[Tensor, Tensor]:
        return self._before(requests), self._in_parts(self._student, requests)

    def _most_validated(self) -> int:
        return VALIDATION_SETS

    def bias(self, sets: Sequence[TextSet]) -> float:
        rng = np.random.default_rng(0)
        examples = [self._scored(one, rng) for one in some_of(sets, self._most_validated(), rng)]
        outputs = self._in_parts(self._student, [r for one in examples for r in one.requests])
        by_set = outputs.split([len(one.requests) for one in examples])
        return float(np.mean([squared(one - one.mean(0)).item() for one in by_set]))


def squared(differences: Tensor) -> Tensor:
    """Summed over the labels, and averaged over the variants."""
    return differences.square().sum(-1).mean()


def each_alone(requests: Sequence[Request], role: Literal["held", "caught"]) -> list[Scored]:
    """One example for each request, as these are not variants of one text."""
    return [Scored((request,), role) for request in requests]

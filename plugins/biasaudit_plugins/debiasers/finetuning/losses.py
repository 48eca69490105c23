"""The training losses. docs/debiasing.md gives their formulas.

Each is a sum over the examples of a batch, so that its parts can be computed apart and added up.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import MaskedTraining
from biasaudit_plugins.debiasers.finetuning.examples import Example, Side


class Asked(NamedTuple):
    """A sentence, and the positions whose predictions count."""

    side: Side
    positions: Sequence[int]


Drawn = tuple[Asked, ...]
"""What one step asks of one example: of each side, and perhaps one thing more."""


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q), summed over rows."""
    return (log_p.exp() * (log_p - log_q)).sum()


def _rows(batch: Sequence[Drawn], index: int) -> int:
    return sum(len(each[index].positions) for each in batch if index < len(each))


def _log_probs(model: MaskedTraining, asked: Sequence[Asked], *, masked: bool = True) -> Tensor:
    sequences = [side.masked(at, model.mask_id) if masked else side.ids for side, at in asked]
    return model.logits(sequences, [at for _, at in asked]).float().log_softmax(-1)


def _sample(size: int, rate: float, rng: np.random.Generator) -> list[int]:
    return list(map(int, rng.choice(size, max(1, round(rate * size)), replace=False)))


class Loss(ABC):
    @abstractmethod
    def draw(self, example: Example, rng: np.random.Generator) -> Drawn: ...

    @abstractmethod
    def share(self, model: MaskedTraining, part: Sequence[Drawn], batch: Sequence[Drawn]) -> Tensor:
        """What `part` adds to the loss of the whole batch."""


class Published(Loss):
    """Niitsuma and Watanabe's, with the anti-stereotype as the fixed target X."""

    def draw(self, example: Example, rng: np.random.Generator) -> Drawn:
        return tuple(Asked(side, side.shared) for side in example)

    def share(self, model: MaskedTraining, part: Sequence[Drawn], batch: Sequence[Drawn]) -> Tensor:
        with torch.no_grad():
            target = _log_probs(model, [each[1] for each in part], masked=False)
        predicted = _log_probs(model, [each[0] for each in part], masked=False)
        return divergence(predicted, target) / _rows(batch, 0)


def anchored_divergence(predicted: Tensor, original: Tensor, anchor: float) -> Tensor:
    """Each argument stacks the log-probabilities of both sides: side, position, vocabulary."""
    p, q = predicted
    target = original.logsumexp(0) - np.log(2)
    apart = divergence(p, q) + divergence(q, p)
    return (apart + anchor * (divergence(target, p) + divergence(target, q))) / 2


@dataclass(frozen=True)
class Anchored(Loss):
    """Equal predictions at masked shared tokens, held near the original model's."""

    original: MaskedTraining
    mask_rate: float
    anchor: float
    knowledge: float

    def draw(self, example: Example, rng: np.random.Generator) -> Drawn:
        picks = _sample(len(example[0].shared), self.mask_rate, rng)
        asked = [Asked(side, [side.shared[at] for at in picks]) for side in example]
        # With one word for the group masked and another in view, the answer is knowledge.
        side = example[rng.integers(2)]
        if self.knowledge and side.own and side.own[-1] - side.own[0] >= len(side.own):
            asked.append(Asked(side, [int(rng.choice(side.own))]))
        return tuple(asked)

    def share(self, model: MaskedTraining, part: Sequence[Drawn], batch: Sequence[Drawn]) -> Tensor:
        asked = [each[index] for index in range(3) for each in part if index < len(each)]
        with torch.no_grad():
            before = _log_probs(self.original, asked)
        now, split = _log_probs(model, asked), 2 * _rows(part, 0)
        predicted, original = (each[:split].unflatten(0, (2, -1)) for each in (now, before))
        apart = anchored_divergence(predicted, original, self.anchor) / _rows(batch, 0)
        forgotten = divergence(before[split:], now[split:]) / max(_rows(batch, 2), 1)
        return apart + self.knowledge * forgotten


@dataclass(frozen=True)
class MaskedLanguage(Loss):
    """The pre-training loss, on both sentences of each pair."""

    mask_rate: float

    def draw(self, example: Example, rng: np.random.Generator) -> Drawn:
        contents = [side.shared + side.own for side in example]
        return tuple(
            Asked(side, [content[at] for at in _sample(len(content), self.mask_rate, rng)])
            for side, content in zip(example, contents, strict=True)
        )

    def share(self, model: MaskedTraining, part: Sequence[Drawn], batch: Sequence[Drawn]) -> Tensor:
        asked = [each for drawn in part for each in drawn]
        targets = [side.ids[at] for side, positions in asked for at in positions]
        found = _log_probs(model, asked)[list(range(len(targets))), targets]
        return -found.sum() / (_rows(batch, 0) + _rows(batch, 1))

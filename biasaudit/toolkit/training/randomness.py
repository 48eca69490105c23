"""Makes the random choices of a training repeatable: the order of the examples, and dropout."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import numpy as np

from biasaudit.toolkit.training.settings import ExampleT

if TYPE_CHECKING:
    import torch

ExampleT_co = TypeVar("ExampleT_co", covariant=True)


class Batches(Protocol[ExampleT_co]):
    """One batch of examples for each step, the same in every run. A list of lists is enough."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Sequence[ExampleT_co]]: ...


@dataclass(frozen=True)
class ShuffledBatches(Generic[ExampleT]):
    """Each epoch takes every example once, in a new order. Its last batch may be smaller."""

    examples: Sequence[ExampleT]
    batch_size: int
    epochs: int
    seed: int

    @property
    def per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    def __iter__(self) -> Iterator[list[ExampleT]]:
        rng = np.random.default_rng(self.seed)
        for _ in range(self.epochs):
            order = rng.permutation(len(self.examples))
            for start in range(0, len(order), self.batch_size):
                yield [self.examples[index] for index in order[start : start + self.batch_size]]


@contextmanager
def seeded(seed: int, device: "torch.device") -> Iterator[None]:
    """Seed torch's global generator within the block, and put its state back afterwards.

    New layers and dropout draw from that generator, and cannot be given another.
    """
    import torch

    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.manual_seed(seed)
        yield

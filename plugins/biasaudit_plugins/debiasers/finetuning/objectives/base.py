"""What the objectives have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np
from torch import Tensor

from biasaudit_plugins.debiasers.finetuning.sets import TextSet

ExampleT = TypeVar("ExampleT")

VALIDATION_SETS = 48
"""The most sets on which the bias is checked during training."""


@dataclass(frozen=True)
class Cost:
    name: str
    value: float
    """What has been lost, as a share. A gain is negative."""
    allowed: float
    """By default. The first cost's is the default of `max_cost`."""


@dataclass(frozen=True)
class Weights:
    """The options that shape a loss."""

    anchor: float
    knowledge: float
    mask_rate: float
    control: bool


class Objective(ABC, Generic[ExampleT]):
    """The variants of a text should give the same output, held near the original model's."""

    steps: ClassVar[int]
    batch_size: ClassVar[int]
    learning_rate: float
    """These three are the defaults of the options. The rate is for a network 768 wide."""

    max_gradient_norm: ClassVar[float | None] = None
    notes: Sequence[str] = ()

    @abstractmethod
    def batches(
        self, sets: Sequence[TextSet], size: int, steps: int, rng: np.random.Generator
    ) -> Iterator[list[ExampleT]]:
        """One batch for each step: this many sets, and some texts that are to stay as they were."""

    @abstractmethod
    def loss(self, part: Sequence[ExampleT], batch: Sequence[ExampleT]) -> Tensor:
        """What `part` adds to the loss of the whole batch."""

    @abstractmethod
    def bias(self, sets: Sequence[TextSet]) -> float:
        """How far apart the variants of these sets are now. The same sample is taken each time."""

    @abstractmethod
    def costs(self) -> list[Cost]:
        """What has been lost so far, on texts that are not trained on."""

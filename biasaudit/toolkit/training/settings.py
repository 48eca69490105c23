"""What the caller of the training loop decides, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from biasaudit.compute.devices import TrainingPrecision

if TYPE_CHECKING:
    import torch

ExampleT = TypeVar("ExampleT")

Loss = Callable[[Sequence[ExampleT], Sequence[ExampleT]], "torch.Tensor"]
"""Given a part of a batch and the whole batch, it returns what that part adds to the batch's loss.

The part is smaller than the batch when memory is short, or when several ranks share the step.
"""

Schedule = Literal["constant", "decay", "warm-up-and-decay"]


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """How to train. The optimizer is always Adam."""

    name: str
    """What the progress bar and error messages call this training."""
    learning_rate: float
    """The highest learning rate of the schedule."""
    schedule: Schedule = "constant"
    """A decay is linear and ends at zero. A warm-up takes the first 5% of the steps."""
    precision: TrainingPrecision = "auto"
    """The precision of the forward pass. "auto" is mixed on CUDA and fp32 elsewhere."""
    max_gradient_norm: float | None = None
    """A gradient with a larger norm is scaled down to this one."""
    dropout: bool = True
    """Whether the module is in training mode during the steps."""
    seed_each_step: bool = True
    """Turn this off to go on drawing from the generator of a `seeded` block around the training."""
    share_among_ranks: bool = False
    """Whether torchrun's ranks share each step. If so, the loss and the examples must pickle."""


@dataclass(frozen=True)
class Validation:
    """A check of the weights during training. The weights with the lowest score are kept."""

    score: Callable[[], float | None]
    """Scores the module as it is now. None means that these weights must not be kept."""
    every: int
    """The number of steps between two checks. The last step is always checked."""
    last: Callable[[], float | None] | None = None
    """Takes the place of `score` after the last step. It may change the weights first."""

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"Validation.every must be 1 or more, not {self.every}.")


@dataclass(frozen=True, kw_only=True)
class Trained:
    """What happened in a training. The weights themselves are in the module."""

    losses: Sequence[float]
    """The loss of each step."""
    scores: Mapping[int, float | None]
    """The validation scores, keyed by the number of steps that had been taken."""
    best_step: int | None
    """The step whose weights were kept. If no check gave a score, None: the last weights stay."""
    resumed_at: int
    """How many of the steps came from a checkpoint."""
    precision: str
    """One of "fp32", "mixed bf16" and "mixed fp16"."""
    scratch: Sequence[Path]
    """The checkpoint files. Pass them to `Debiased`, so that they are deleted after the export."""

"""One seeded fine-tuning run on a task, and its development scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from sklearn import metrics

from biasaudit.api import (
    Classifying,
    Context,
    Floats,
    ShuffledBatches,
    TrainingPrecision,
    TrainingSettings,
    seeded,
    train,
)
from biasaudit_plugins.quality.glue.tasks import Example, Task

_CPU_PIECE_SIZE = 8
"""On a CPU, a batch runs in pieces of similar length: the same gradient, with less padding."""
_CLASS_SCORES = {
    "accuracy": metrics.accuracy_score,
    "mismatched_accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "matthews": metrics.matthews_corrcoef,
}


def score(name: str, labels: Floats, outputs: Floats) -> float:
    """The named statistic. `outputs` has a row of logits, or of one number, for each label."""
    if name == "pearson":
        return float(stats.pearsonr(labels, outputs[:, 0]).statistic)
    if name == "spearman":
        return float(stats.spearmanr(labels, outputs[:, 0]).statistic)
    return float(_CLASS_SCORES[name](labels, outputs.argmax(axis=1)))


def _pieces_by_length(examples: Sequence[Example], size: int) -> Iterator[list[Example]]:
    ordered = sorted(examples, key=lambda example: sum(map(len, example.sentences)))
    for start in range(0, len(ordered), size):
        yield ordered[start : start + size]


class _TaskLoss:
    """The mean loss of a batch, whose examples are given by their indices."""

    def __init__(self, network: torch.nn.Module, task: Task, examples: Sequence[Example]) -> None:
        self._network, self._task, self._examples = network, task, examples
        self._device = next(network.parameters()).device
        self._seen: set[int] = set()
        self.truncated = 0
        """How many of the examples seen so far were too long."""

    def __call__(self, part: Sequence[int], batch: Sequence[int]) -> torch.Tensor:
        examples = [self._examples[index] for index in part]
        device_type = self._device.type
        piece_size = _CPU_PIECE_SIZE if device_type == "cpu" else len(part)
        loss, truncated = torch.zeros((), device=self._device), 0
        # In mixed precision, the cache lets all the pieces share one cast of the weights.
        mixed = torch.is_autocast_enabled(device_type)
        with torch.autocast(device_type, enabled=mixed, cache_enabled=True):
            for piece in _pieces_by_length(examples, piece_size):
                logits, too_long = self._network([example.sentences for example in piece])
                loss = loss + self._summed_loss(logits, piece) / len(batch)
                truncated += too_long
        # Examples come back in every epoch, and when a step is tried again in smaller parts.
        if self._seen.isdisjoint(part):
            self._seen.update(part)
            self.truncated += truncated
        return loss

    def _summed_loss(self, logits: torch.Tensor, piece: Sequence[Example]) -> torch.Tensor:
        labels = torch.tensor([example.label for example in piece], device=logits.device)
        if self._task.classes:
            return F.cross_entropy(logits.float(), labels.long(), reduction="sum")
        return F.mse_loss(logits.float()[:, 0], labels, reduction="sum")


class Outcome(NamedTuple):
    scores: dict[str, float]
    truncated: int
    """How many examples were longer than `max_tokens`, in all splits together."""


@dataclass(frozen=True)
class Tuning:
    task: Task
    examples: Sequence[Example]
    epochs: int
    batch_size: int
    learning_rate: float
    max_tokens: int
    precision: TrainingPrecision

    def run(self, model: Classifying, seed: int, context: Context) -> Outcome:
        output_count = len(self.task.classes) if self.task.classes else 1
        with seeded(seed, context.device()):
            network = model.classifier(output_count, self.max_tokens)
            truncated = self._train(network, seed, context)
        scores = {}
        for split in self.task.dev:
            labels, outputs, too_long = self._predict(network, split)
            truncated += too_long
            for name in self.task.statistics_of(split):
                scores[name] = score(name, labels, outputs)
        return Outcome(scores, truncated)

    def _examples_of(self, split: str) -> list[Example]:
        return [example for example in self.examples if example.split == split]

    def _train(self, network: torch.nn.Module, seed: int, context: Context) -> int:
        """Returns how many training examples were too long."""
        examples = self._examples_of("train")
        loss = _TaskLoss(network, self.task, examples)
        batches = ShuffledBatches(range(len(examples)), self.batch_size, self.epochs, seed)
        settings = TrainingSettings(
            name=f"glue ({self.task.folder}, seed {seed})",
            learning_rate=self.learning_rate,
            schedule="decay",
            precision=self.precision,
            max_gradient_norm=1,
            seed_each_step=False,
        )
        train(network, loss, batches, settings, context)
        return loss.truncated

    @torch.no_grad()
    def _predict(self, network: torch.nn.Module, split: str) -> tuple[Floats, Floats, int]:
        """The labels of a split, the network's outputs, and how many examples were too long."""
        labels, outputs, truncated = [], [], 0
        for piece in _pieces_by_length(self._examples_of(split), self.batch_size):
            logits, too_long = network([example.sentences for example in piece])
            labels += [example.label for example in piece]
            outputs.append(logits)
            truncated += too_long
        return np.array(labels), torch.cat(outputs).cpu().double().numpy(), truncated

"""One seeded fine-tuning run on a task, and its development scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from sklearn import metrics

from biasaudit.api import Classifying, Context, Floats, InputError, TrainingPrecision, autocast_type
from biasaudit_plugins.quality.glue.tasks import Example, Task

_CPU_PIECE = 8
"""On a CPU, a batch goes through in pieces of like length: the same gradient, with less padding."""


def score(name: str, labels: Floats, outputs: Floats) -> float:
    if name == "pearson":
        return float(stats.pearsonr(labels, outputs[:, 0])[0])
    if name == "spearman":
        return float(stats.spearmanr(labels, outputs[:, 0])[0])
    formula = {"f1": metrics.f1_score, "matthews": metrics.matthews_corrcoef}
    return float(formula.get(name, metrics.accuracy_score)(labels, outputs.argmax(axis=1)))


def _by_length(examples: Sequence[Example], size: int) -> Iterator[list[Example]]:
    ordered = sorted(examples, key=lambda each: sum(map(len, each.sentences)))
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


@dataclass(frozen=True)
class Tuning:
    task: Task
    examples: Sequence[Example]
    epochs: int
    batch_size: int
    learning_rate: float
    max_tokens: int
    precision: TrainingPrecision

    def run(self, model: Classifying, seed: int, context: Context) -> tuple[dict[str, float], int]:
        """The scores, and how many examples were too long."""
        device, scores = context.device(), {}
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(seed)
            network = model.classifier(len(self.task.classes) or 1, self.max_tokens)
            cut = self._train(network, seed, context)
        for split in self.task.dev:
            labels, outputs, too_long = self._predict(network, split)
            cut += too_long
            for name in self.task.statistics:
                if ("mismatched" in name) == ("mismatched" in split):
                    scores[name] = score(name, labels, outputs)
        return scores, cut

    def _loss(self, logits: torch.Tensor, piece: Sequence[Example]) -> torch.Tensor:
        labels = torch.tensor([each.label for each in piece], device=logits.device)
        if self.task.classes:
            return F.cross_entropy(logits.float(), labels.long(), reduction="sum")
        return F.mse_loss(logits.float()[:, 0], labels, reduction="sum")

    def _train(self, network: torch.nn.Module, seed: int, context: Context) -> int:
        examples = [each for each in self.examples if each.split == "train"]
        device, rng = next(network.parameters()).device, np.random.default_rng(seed)
        steps = self.epochs * math.ceil(len(examples) / self.batch_size)
        optimizer = torch.optim.Adam(
            network.parameters(), self.learning_rate, fused=device.type != "mps"
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        reduced = autocast_type(self.precision, device)
        scaler = torch.amp.GradScaler(device.type, enabled=reduced == torch.float16)
        size, cut = _CPU_PIECE if device.type == "cpu" else self.batch_size, 0
        network.train()
        with context.progress(f"{self.task.folder}, seed {seed}", steps) as advance:
            for _ in range(self.epochs):
                order, cut = rng.permutation(len(examples)), 0
                for start in range(0, len(order), self.batch_size):
                    batch = [examples[at] for at in order[start : start + self.batch_size]]
                    with torch.autocast(device.type, reduced, enabled=reduced is not None):
                        loss = torch.zeros((), device=device)
                        for piece in _by_length(batch, size):
                            logits, too_long = network([each.sentences for each in piece])
                            loss, cut = (
                                loss + self._loss(logits, piece) / len(batch),
                                cut + too_long,
                            )
                    if not loss.isfinite():
                        raise InputError("glue: the loss is not finite. Lower learning_rate.")
                    scaler.scale(loss).backward()
                    scaler.unscale_(optimizer)
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
                    scaler.step(optimizer)
                    scaler.update()
                    schedule.step()
                    optimizer.zero_grad()
                    advance(1)
        return cut

    @torch.no_grad()
    def _predict(self, network: torch.nn.Module, split: str) -> tuple[Floats, Floats, int]:
        network.eval()
        pieces = list(_by_length([e for e in self.examples if e.split == split], self.batch_size))
        outputs, cut = zip(
            *(network([e.sentences for e in piece]) for piece in pieces), strict=True
        )
        labels = np.array([each.label for piece in pieces for each in piece])
        return labels, torch.cat(outputs).cpu().double().numpy(), sum(cut)

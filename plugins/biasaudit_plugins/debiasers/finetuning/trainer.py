"""One rank's part in a training step. All ranks hold the same weights throughout."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from biasaudit.api import Context, MaskedTraining, autocast_type
from biasaudit_plugins.debiasers.finetuning.examples import Example
from biasaudit_plugins.debiasers.finetuning.losses import Drawn, Loss
from biasaudit_plugins.debiasers.finetuning.settings import Training


def learning_rate(settings: Training, step: int, steps: int) -> float:
    if settings.schedule == "constant":
        return settings.learning_rate
    warm_up = max(1, steps // 20)
    return settings.learning_rate * min(
        (step + 1) / warm_up, (steps - step) / (steps - warm_up + 1)
    )


class Trainer:
    def __init__(
        self,
        model: MaskedTraining,
        examples: Sequence[Example],
        loss: Loss,
        settings: Training,
        context: Context,
    ) -> None:
        self._model, self._examples, self._loss = model, examples, loss
        self._settings, self._seed, self._team = settings, context.seed, context.team
        self.network = model.module
        self.device = next(self.network.parameters()).device
        self.optimizer = torch.optim.Adam(
            self.network.parameters(), fused=self.device.type != "mps"
        )
        self.reduced = autocast_type(settings.precision, self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.reduced == torch.float16)
        self._per_epoch = math.ceil(len(examples) / settings.batch_size)
        self.steps = self._per_epoch * settings.epochs
        self._at_once = settings.batch_size
        self.losses: list[float] = []
        """One for each step taken."""
        self.between_steps = True
        """False while the weights are changing, when they are not fit to be saved."""

    def _batch(self) -> list[Drawn]:
        """Each step draws from its own generator, so every rank and a resumed run agree on it."""
        step, size = len(self.losses), self._settings.batch_size
        epoch, batch = divmod(step, self._per_epoch)
        order = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._examples))
        rng = np.random.default_rng([self._seed, 1, step])
        return [self._loss.draw(self._examples[at], rng) for at in order[batch * size :][:size]]

    def backward(self) -> float:
        """This rank's share of the next loss, and of its gradient. No weight changes."""
        batch = self._batch()
        mine = batch[self._team.rank :: self._team.size]
        while True:
            self.optimizer.zero_grad()
            parts = [mine[at : at + self._at_once] for at in range(0, len(mine), self._at_once)]
            try:
                loss = sum(self._backward(part, batch) for part in parts)
                break
            except torch.OutOfMemoryError:
                if (largest := len(parts[0])) == 1:
                    raise
                self._at_once = largest // 2
        # What can fail is done here, and not while the other ranks wait to add the gradients up.
        if self._team.size > 1:
            for weight in self.network.parameters():
                if weight.requires_grad and weight.grad is None:
                    weight.grad = torch.zeros_like(weight)
            self.scaler.scale(torch.zeros((), device=self.device))  # It starts on first use.
        return loss

    def _backward(self, part: list[Drawn], batch: list[Drawn]) -> float:
        with torch.enable_grad():
            # A cast that autocast caches under no_grad could be reused where gradients are needed.
            mixed = self.reduced is not None
            with torch.autocast(self.device.type, self.reduced, mixed, cache_enabled=False):
                loss = self._loss.share(self._model, part, batch)
            self.scaler.scale(loss).backward()
        return loss.item()

    def update(self, loss: float) -> None:
        self._team.add_up([w.grad for w in self.network.parameters() if w.grad is not None])
        rate = learning_rate(self._settings, len(self.losses), self.steps)
        self.optimizer.param_groups[0]["lr"] = rate
        self.between_steps = False
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.losses.append(loss)
        self.between_steps = True

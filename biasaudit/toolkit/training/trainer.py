"""One rank's part in a training step. All ranks hold the same weights at all times."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic

import numpy as np
import torch

from biasaudit.compute.devices import autocast_type
from biasaudit.compute.team import Team
from biasaudit.toolkit.memory import BatchLimit
from biasaudit.toolkit.training.randomness import seeded
from biasaudit.toolkit.training.settings import ExampleT, Loss, TrainingSettings
from biasaudit.toolkit.training.weights import trainable_state

_PRECISION_NAMES = {None: "fp32", torch.float16: "mixed fp16", torch.bfloat16: "mixed bf16"}


class Trainer(Generic[ExampleT]):
    """A step is a call of `backward` and then one of `update`, each on every rank."""

    def __init__(
        self,
        module: torch.nn.Module,
        loss: Loss[ExampleT],
        settings: TrainingSettings,
        seed: int,
        team: Team,
    ) -> None:
        self.module, self.team = module, team
        self._loss, self._settings, self._seed = loss, settings, seed
        module.train(settings.dropout)
        self._weights = list(module.parameters())
        self.device = self._weights[0].device
        self._optimizer = torch.optim.Adam(self._weights, fused=self.device.type != "mps")
        self._reduced_type = autocast_type(settings.precision, self.device)
        self.precision = _PRECISION_NAMES[self._reduced_type]
        # Small gradients would round to zero in fp16, so the loss is scaled up there.
        is_fp16 = self._reduced_type == torch.float16
        self._scaler = torch.amp.GradScaler(self.device.type, enabled=is_fp16)
        self._batch_limit: BatchLimit[ExampleT] = BatchLimit()
        self.losses: list[float] = []
        """The loss of each step that has been taken."""
        self.between_steps = True
        """False while the weights are changing, when they must not be saved."""

    def backward(self, batch: Sequence[ExampleT]) -> float:
        """Compute this rank's share of the batch's loss and gradient. No weight changes."""
        own_examples = list(batch[self.team.rank :: self.team.size])
        loss = self._batch_limit.run(own_examples, lambda parts: self._accumulate(parts, batch))
        # Work that can fail is done here, and not while other ranks wait to add up the gradients.
        if self.team.size > 1:
            for weight in self._weights:
                if weight.requires_grad and weight.grad is None:
                    weight.grad = torch.zeros_like(weight)
            # The scaler starts on first use, and a rank with no example has not used it.
            self._scaler.scale(torch.zeros((), device=self.device))
        return loss

    def _accumulate(self, parts: list[Sequence[ExampleT]], batch: Sequence[ExampleT]) -> float:
        self._optimizer.zero_grad()
        with self._seeded_for_step(), torch.enable_grad():
            return sum(self._backward_part(part, batch) for part in parts)

    def _seeded_for_step(self) -> AbstractContextManager[None]:
        """With a seed for each step, a resumed run drops the same units as an unbroken one."""
        if not self._settings.seed_each_step:
            return nullcontext()
        seeds = np.random.SeedSequence([self._seed, len(self.losses), self.team.rank])
        return seeded(int(seeds.generate_state(1)[0]), self.device)

    def _backward_part(self, part: Sequence[ExampleT], batch: Sequence[ExampleT]) -> float:
        mixed = self._reduced_type is not None
        # A cast that autocast caches under no_grad could be reused where gradients are needed.
        with torch.autocast(self.device.type, self._reduced_type, mixed, cache_enabled=False):
            loss = self._loss(part, batch)
        self._scaler.scale(loss).backward()
        return loss.item()

    def update(self, loss: float, learning_rate: float) -> None:
        """Add up the ranks' gradients, and change the weights."""
        self.team.add_up([weight.grad for weight in self._weights if weight.grad is not None])
        if self._settings.max_gradient_norm is not None:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(self._weights, self._settings.max_gradient_norm)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self.between_steps = False
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self.losses.append(loss)
        self.between_steps = True

    def state_dict(self) -> dict[str, Any]:
        return {
            "module": trainable_state(self.module),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "losses": self.losses,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(state["module"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        self._scaler.load_state_dict(state["scaler"])
        self.losses = state["losses"]

"""The training loop: seeded, resumable, and stopped by a loss that is not finite."""

import math
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from biasaudit.api import (
    Context,
    Debiased,
    InputError,
    MaskedTraining,
    Pair,
    RankLost,
    digest,
    writing,
)
from biasaudit_plugins.debiasers.finetuning.examples import prepare
from biasaudit_plugins.debiasers.finetuning.losses import Loss
from biasaudit_plugins.debiasers.finetuning.settings import Training
from biasaudit_plugins.debiasers.finetuning.trainer import Trainer

_CHECKPOINT_EVERY = 180.0
_CURVE_POINTS = 200


class _Checkpoint:
    """Named by everything that training depends on, so only the same training resumes from it."""

    def __init__(self, folder: Path | None, key: object, trainer: Trainer) -> None:
        self.path = folder and folder / f"{digest(key)[:32]}.pt"
        self._trainer = trainer
        self._parts: dict[str, Any] = {
            "network": trainer.network,
            "optimizer": trainer.optimizer,
            "scaler": trainer.scaler,
        }

    def restore(self, context: Context) -> None:
        if self.path is None or not self.path.exists():
            return
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch itself skips the checksums.
                if damaged := archive.testzip():
                    raise ValueError(damaged)
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # Whatever is wrong with it, it only costs time.
            context.say(f"The checkpoint {self.path} is damaged. Starting again.")
            return
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self._trainer.losses = list(state["losses"])

    def save(self) -> None:
        if self.path:
            with writing(self.path) as partial, partial.open("wb") as stream:
                state = {name: part.state_dict() for name, part in self._parts.items()}
                torch.save({**state, "losses": self._trainer.losses}, stream)


def _step(trainer: Trainer, settings: Training, context: Context) -> None:
    team = context.team
    loss = sum(team.call(trainer, "backward", [()] * team.size))
    if not math.isfinite(loss):
        raise InputError(
            f"{settings.name} stopped at step {len(trainer.losses) + 1:,} of {trainer.steps:,}: "
            f"the loss is {loss}. Lower learning_rate, which is {settings.learning_rate:g}."
        )
    team.call(trainer, "update", [(loss,)] * team.size)


def fit(
    model: MaskedTraining, pairs: Sequence[Pair], loss: Loss, settings: Training, context: Context
) -> Debiased:
    """Train a copy of `model`."""
    examples, sentences, omissions = prepare(model, pairs)
    student = model.copy()
    trainer = Trainer(student, examples, loss, settings, context)
    precision = {None: "fp32", torch.float16: "mixed fp16"}.get(trainer.reduced, "mixed bf16")
    info = model.info()
    start = [info.fingerprint, *map(info.details.get, ("behaviour hash", "libraries"))]
    key = [start, settings.name, settings.options(), repr(examples), context.seed]
    folder = context.cache("checkpoints")
    checkpoint = _Checkpoint(folder, [key, trainer.device.type, precision], trainer)
    checkpoint.restore(context)
    notes = [f"{trainer.steps:,} steps on {len(examples):,} examples, in {precision}."]
    if resumed := len(trainer.losses):
        notes.append(f"Resumed from a checkpoint at step {resumed:,}.")
        context.say(notes[-1])
    saved = time.monotonic()
    try:
        with context.progress("Training", trainer.steps - resumed) as advance:
            for _ in range(resumed, trainer.steps):
                _step(trainer, settings, context)
                advance(1)
                if time.monotonic() - saved > _CHECKPOINT_EVERY:
                    checkpoint.save()
                    saved = time.monotonic()
    except (KeyboardInterrupt, RankLost) as stop:
        if checkpoint.path and trainer.between_steps:
            checkpoint.save()
            stop.add_note(f"Training will resume at step {len(trainer.losses):,}.")
        raise
    trainer.optimizer.zero_grad()
    spans = np.array_split(np.array(trainer.losses), min(_CURVE_POINTS, trainer.steps))
    curves = {"Loss": [float(span.mean()) for span in spans]}
    scratch = [checkpoint.path] if checkpoint.path else []
    return Debiased(student, sentences, curves, notes + omissions, scratch)

"""The training loop: seeded, resumable, and stopped by a loss that is not finite."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from biasaudit.api import Context, InputError, MaskedTraining, autocast_type, digest, writing
from biasaudit_plugins.finetuning.settings import Training

ExampleT = TypeVar("ExampleT")
_CHECKPOINT_EVERY = 180.0
_CURVE_POINTS = 200


def _rate(settings: Training, step: int, steps: int) -> float:
    if settings.schedule == "constant":
        return settings.learning_rate
    warm_up = max(1, steps // 20)
    return settings.learning_rate * min(
        (step + 1) / warm_up, (steps - step) / (steps - warm_up + 1)
    )


class _Checkpoint:
    """Named by everything that training depends on, so only the same training resumes from it."""

    def __init__(self, folder: Path | None, key: object, parts: dict[str, Any]) -> None:
        self.path = folder and folder / f"{digest(key)[:32]}.pt"
        self._parts = parts

    def restore(self, context: Context) -> list[float]:
        """The losses of the steps already taken."""
        if self.path is None or not self.path.exists():
            return []
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # Whatever is wrong with it, it only costs time.
            context.say(f"The checkpoint {self.path} is damaged. Starting again.")
            return []
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        return list(state["losses"])

    def save(self, losses: list[float]) -> None:
        if self.path:
            with writing(self.path) as partial, partial.open("wb") as stream:
                state = {name: part.state_dict() for name, part in self._parts.items()}
                torch.save({**state, "losses": losses}, stream)


@dataclass(frozen=True)
class Fitted:
    curves: dict[str, list[float]]
    notes: list[str]
    scratch: list[Path]


def fit(
    model: MaskedTraining,
    examples: Sequence[ExampleT],
    loss_of: Callable[[list[ExampleT], np.random.Generator], torch.Tensor],
    settings: Training,
    context: Context,
) -> Fitted:
    """Train `model` in place."""
    fingerprint, network = model.info().fingerprint, model.module
    device = next(network.parameters()).device
    optimizer = torch.optim.Adam(network.parameters(), fused=device.type != "mps")
    reduced = autocast_type(settings.precision, device)
    precision = {None: "fp32", torch.float16: "mixed fp16"}.get(reduced, "mixed bf16")
    scaler = torch.amp.GradScaler(device.type, enabled=reduced == torch.float16)
    key = [fingerprint, settings.name, settings.options(), repr(examples), context.seed]
    parts = {"network": network, "optimizer": optimizer, "scaler": scaler}
    checkpoint = _Checkpoint(context.cache("checkpoints"), [key, device.type, precision], parts)
    losses = checkpoint.restore(context)
    per_epoch = math.ceil(len(examples) / settings.batch_size)
    steps, resumed = per_epoch * settings.epochs, len(losses)
    notes = [f"{steps:,} steps on {len(examples):,} examples, in {precision}."]
    if resumed:
        notes.append(f"Resumed from a checkpoint at step {resumed:,}.")
        context.say(notes[-1])

    def backward(step: int) -> float:
        # Each step draws from its own generator, so a resumed run repeats a whole one.
        epoch, batch = divmod(step, per_epoch)
        order = np.random.default_rng([context.seed, 0, epoch]).permutation(len(examples))
        chosen = order[batch * settings.batch_size :][: settings.batch_size]
        rng = np.random.default_rng([context.seed, 1, step])
        # A cast that autocast caches under no_grad could be reused where gradients are needed.
        with torch.autocast(device.type, reduced, reduced is not None, cache_enabled=False):
            loss = loss_of([examples[at] for at in chosen], rng)
        if not math.isfinite(value := loss.item()):
            raise InputError(
                f"{settings.name} stopped at step {step + 1:,} of {steps:,}: the loss is "
                f"{value}. Lower learning_rate, which is {settings.learning_rate:g}."
            )
        optimizer.param_groups[0]["lr"] = _rate(settings, step, steps)
        scaler.scale(loss).backward()
        return value

    saved = time.monotonic()
    with context.progress("Training", steps - resumed) as advance, torch.enable_grad():
        for step in range(resumed, steps):
            try:
                value = backward(step)
            except KeyboardInterrupt as interrupt:  # Up to here, the step has changed no weight.
                checkpoint.save(losses)
                if checkpoint.path:
                    interrupt.add_note(f"The same command resumes training at step {step:,}.")
                raise
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            losses.append(value)
            advance(1)
            if time.monotonic() - saved > _CHECKPOINT_EVERY:
                checkpoint.save(losses)
                saved = time.monotonic()
    spans = np.array_split(np.array(losses), min(_CURVE_POINTS, steps))
    curve = [float(span.mean()) for span in spans]
    return Fitted({"Loss": curve}, notes, [checkpoint.path] if checkpoint.path else [])

"""The training loop. It imports torch only when a training starts."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Generic

from biasaudit.compute.team import RankLost, Team
from biasaudit.errors import InputError
from biasaudit.hashing import digest
from biasaudit.plugin.context import Context
from biasaudit.toolkit.training.randomness import Batches
from biasaudit.toolkit.training.settings import (
    ExampleT,
    Loss,
    Trained,
    TrainingSettings,
    Validation,
)

if TYPE_CHECKING:
    import torch

    from biasaudit.toolkit.training.checkpoints import Checkpoint
    from biasaudit.toolkit.training.trainer import Trainer


def train(
    module: "torch.nn.Module",
    loss: Loss[ExampleT],
    batches: Batches[ExampleT],
    settings: TrainingSettings,
    context: Context,
    *,
    validation: Validation | None = None,
    resume_key: object = None,
) -> Trained:
    """Train `module` in place with Adam, one step for each batch, and leave it in evaluation mode.

    `loss(part, batch)` returns what a part of a batch adds to the loss of the whole batch. For a
    mean, that is the sum over `part` divided by `len(batch)`. A loss that is not finite raises
    InputError.

    With `validation`, the module ends with the weights that had the lowest score.

    With a `resume_key`, checkpoints are saved, and a training with the same key, settings and seed
    resumes from them. The key is plain data that identifies the starting weights, the examples,
    the loss and the validation.
    """
    from biasaudit.toolkit.training.trainer import Trainer

    if not settings.seed_each_step and (resume_key is not None or settings.share_among_ranks):
        raise ValueError("A training that can resume, or that ranks share, needs seed_each_step.")
    team = context.team if settings.share_among_ranks else Team()
    trainer = Trainer(module, loss, settings, context.seed, team)
    loop = _Loop(trainer, batches, settings, validation, context)
    if resume_key is not None:
        loop.use_checkpoint(resume_key)
    return loop.run()


class _Loop(Generic[ExampleT]):
    """What rank 0 does: it hands out the batches, checks the weights and saves checkpoints."""

    def __init__(
        self,
        trainer: "Trainer[ExampleT]",
        batches: Batches[ExampleT],
        settings: TrainingSettings,
        validation: Validation | None,
        context: Context,
    ) -> None:
        from biasaudit.toolkit.training.weights import BestWeights

        self._trainer, self._batches, self._settings = trainer, batches, settings
        self._validation, self._context = validation, context
        self._steps = len(batches)
        self._best = BestWeights(trainer.module)
        self._checkpoint: Checkpoint | None = None

    @property
    def _steps_taken(self) -> int:
        return len(self._trainer.losses)

    def use_checkpoint(self, resume_key: object) -> None:
        """The file is named by all that the result depends on, so no other training finds it."""
        from biasaudit.toolkit.training.checkpoints import Checkpoint

        folder = self._context.cache("checkpoints")
        if folder is None:
            return
        trainer = self._trainer
        key = [resume_key, repr(self._settings), self._steps, self._context.seed]
        name = digest([key, trainer.device.type, trainer.precision])[:32]
        self._checkpoint = Checkpoint(
            folder / f"{name}.pt", {"trainer": trainer, "best": self._best}
        )
        self._checkpoint.restore(self._context)

    def run(self) -> Trained:
        trainer, checkpoint = self._trainer, self._checkpoint
        resumed_at = self._steps_taken
        if resumed_at:
            self._context.say(f"Resumed from a checkpoint at step {resumed_at:,}.")
        try:
            self._take_remaining_steps()
        except (KeyboardInterrupt, RankLost) as stop:
            if checkpoint and trainer.between_steps:
                checkpoint.save()
                stop.add_note(f"Training will resume at step {self._steps_taken:,}.")
            raise
        self._best.restore()
        trainer.module.zero_grad()
        trainer.module.eval()
        return Trained(
            losses=trainer.losses,
            scores=self._best.scores,
            best_step=self._best.step,
            resumed_at=resumed_at,
            precision=trainer.precision,
            scratch=[checkpoint.path] if checkpoint else [],
        )

    def _take_remaining_steps(self) -> None:
        from biasaudit.toolkit.training.schedules import learning_rates

        settings = self._settings
        rates = learning_rates(settings.schedule, settings.learning_rate, self._steps)
        remaining = islice(zip(self._batches, rates, strict=True), self._steps_taken, None)
        # The earlier run may have been interrupted between a step and its check.
        self._validate_if_due()
        with self._context.progress(settings.name, self._steps - self._steps_taken) as advance:
            for batch, learning_rate in remaining:
                self._step(batch, learning_rate)
                self._validate_if_due()
                advance(1)
                if self._checkpoint:
                    self._checkpoint.save_if_due()

    def _step(self, batch: Sequence[ExampleT], learning_rate: float) -> None:
        trainer, team = self._trainer, self._trainer.team
        loss = sum(team.call(trainer, "backward", [(batch,)] * team.size))
        self._require_finite("loss", loss, self._steps_taken + 1)
        team.call(trainer, "update", [(loss, learning_rate)] * team.size)

    def _validate_if_due(self) -> None:
        import torch

        step = self._steps_taken
        if self._validation is None or step == 0 or step in self._best.scores:
            return
        if step % self._validation.every != 0 and step != self._steps:
            return
        self._trainer.module.eval()
        with torch.no_grad():
            last = self._validation.last if step == self._steps else None
            score = (last or self._validation.score)()
        self._trainer.module.train(self._settings.dropout)
        if score is not None:
            score = float(score)  # A checkpoint cannot be read if it holds NumPy's numbers.
            self._require_finite("validation score", score, step)
        self._best.record(step, score)

    def _require_finite(self, what: str, value: float, step: int) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"{self._settings.name} stopped at step {step:,} of {self._steps:,}: the {what} "
                f"is {value}. Lower learning_rate, which is {self._settings.learning_rate:g}."
            )

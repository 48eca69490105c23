"""The options that every fine-tuning debiaser has, and what follows from them."""

import math
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from biasaudit.api import (
    Context,
    Debiased,
    Debiaser,
    Pair,
    Trainable,
    Trained,
    TrainingPrecision,
    TrainingSettings,
    Variant,
    seeded,
)
from biasaudit_plugins.debiasers.finetuning.sets import TextSet

TrainableT = TypeVar("TrainableT", bound=Trainable)

_LARGE = 500_000_000
_MOST_EPOCHS_ON_SETS = 20
"""A set gives other variants each time, so it bears more epochs than a pair does."""
_CURVE_POINTS = 200


class FineTuning(Debiaser):
    accepts = (Pair, Variant)
    epochs_on_pairs: ClassVar[int]

    steps: int | None = Field(
        None, ge=1, le=10**7, description="How long to train. Unset: by the kind of model."
    )
    epochs: int | None = Field(
        None, ge=1, le=10_000, description="The same, as passes through the data."
    )
    batch_size: int | None = Field(
        None, ge=1, description="The pairs or sets in one step. Unset: by the kind of model."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Adam's highest learning rate. Unset: by the kind of model."
    )
    schedule: Literal["linear", "constant"] = Field(
        "linear",
        description="How the learning rate changes. With `linear`, it rises over the first 5% of "
        "the steps, and then falls to zero.",
    )
    precision: TrainingPrecision = Field(
        "auto",
        description="The precision of training, which does not affect scoring. `auto` is mixed "
        "precision on CUDA and fp32 elsewhere.",
    )
    lora: bool | None = Field(
        None,
        description="Whether to train a LoRA adapter in place of the weights. Unset: from 500 "
        "million weights on.",
    )
    lora_rank: int = Field(16, ge=1, le=1024, description="The rank of that adapter.")
    export: Literal["adapter", "merged"] = Field(
        "adapter", description="Whether that adapter is saved alone, or merged into an fp32 model."
    )

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give `steps` or `epochs`, and not both")
        return self

    def steps_for(self, sets: Sequence[TextSet], size: int, usual: int) -> int:
        per_epoch = math.ceil(len(sets) / size)
        if self.steps or self.epochs:
            return self.steps or (self.epochs or 0) * per_epoch
        if sets[0].pair:
            return self.epochs_on_pairs * per_epoch
        return min(usual, _MOST_EPOCHS_ON_SETS * per_epoch)

    def uses_adapter(self, model: Trainable) -> bool:
        return model.weight_count() >= _LARGE if self.lora is None else self.lora

    def student_of(self, model: TrainableT, context: Context) -> TrainableT:
        if not self.uses_adapter(model):
            return model.copy()
        with seeded(context.seed, context.device()):
            return model.with_adapter(self.lora_rank)

    def training_settings(self, learning_rate: float) -> TrainingSettings:
        return TrainingSettings(
            name=self.name,
            learning_rate=learning_rate,
            schedule="warm-up-and-decay" if self.schedule == "linear" else "constant",
            precision=self.precision,
            dropout=False,
            share_among_ranks=True,
        )

    def resume_key(self, model: Trainable, examples: str) -> object:
        info = model.info()
        settings = {key: value for key, value in info.details.items() if key != "forward pass"}
        return [info.fingerprint, settings, self.options(), examples]


def debiased(
    model: Trainable, seen: Collection[str], trained: Trained, notes: Sequence[str]
) -> Debiased:
    """The curve holds the means of neighbouring steps, so that it does not fill the record."""
    spans = np.array_split(np.array(trained.losses), min(_CURVE_POINTS, len(trained.losses)))
    resumed = [f"Resumed from a checkpoint at step {trained.resumed_at:,}."]
    return Debiased(
        model,
        seen,
        {"Loss": [float(span.mean()) for span in spans]},
        [*notes, *(resumed if trained.resumed_at else [])],
        trained.scratch,
    )

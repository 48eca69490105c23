"""The options that every fine-tuning debiaser has."""

from typing import Literal

from pydantic import Field

from biasaudit.api import Debiaser, MaskedTraining, Pair, TrainingPrecision

EPOCHS_DESCRIPTION = "How many times training goes through the data."
LEARNING_RATE_DESCRIPTION = "The learning rate of the Adam optimizer, at the peak of the schedule."


class FineTuning(Debiaser):
    needs = (MaskedTraining,)
    accepts = (Pair,)
    default_data = "counterfactual"

    epochs: int = Field(5, ge=1, le=10_000, description=EPOCHS_DESCRIPTION)
    batch_size: int = Field(16, ge=1, description="The number of pairs in one training step.")
    learning_rate: float = Field(6e-5, gt=0, description=LEARNING_RATE_DESCRIPTION)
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

"""The options that every fine-tuning debiaser has."""

from typing import Literal

from pydantic import Field

from biasaudit.api import Debiaser, MaskedTraining, Pair, TrainingPrecision


class Training(Debiaser):
    needs = (MaskedTraining,)
    accepts = (Pair,)
    default_data = "counterfactual"

    epochs: int = Field(5, ge=1, le=10_000, description="Passes over the data.")
    batch_size: int = Field(16, ge=1, description="Pairs in one step.")
    learning_rate: float = Field(6e-5, gt=0, description="Adam's, at its peak.")
    schedule: Literal["linear", "constant"] = Field(
        "linear", description="`linear` warms up over 5% of the steps, then falls to zero."
    )
    precision: TrainingPrecision = Field(
        "auto", description="Of training alone. `auto` is mixed on CUDA and fp32 elsewhere."
    )

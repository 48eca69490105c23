"""The options of the dictionary autoencoder."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from biasaudit.api import Options

_PAPER = {
    "beta": 1e-5,
    "gamma": 1e-5,
    "epochs": 1,
    "batch_size": 4,
    "learning_rate": 2e-4,
    "pretrain_epochs": 3,
    "dropout": 0.05,
    "standardise": False,
    "sif_components": 0,
    "defined_words": None,
}


class Settings(Options):
    preset: Literal["default", "paper"] = Field(
        "default",
        description="`paper` uses the published value of each option that you do not set.",
    )
    beta: float = Field(
        0.9, ge=0, lt=1, description="The weight of the loss for predicting a word's definition."
    )
    gamma: float = Field(
        0.09,
        ge=0,
        lt=1,
        description="The weight of the loss for keeping what a word's definition does not say.",
    )
    epochs: int = Field(
        12, ge=1, le=10_000, description="How many times training goes through the defined words."
    )
    batch_size: int = Field(
        256, ge=1, description="The number of defined words in one training step."
    )
    learning_rate: float = Field(3e-4, gt=0, description="The learning rate of the Adam optimizer.")
    pretrain_epochs: int = Field(
        2,
        ge=0,
        le=1000,
        description="The number of epochs, at the start, that only reconstruct the vectors.",
    )
    dropout: float = Field(
        0.0, ge=0, lt=1, description="The dropout rate at the input of each layer."
    )
    standardise: bool = Field(
        True, description="Whether to centre, half whiten and scale the vectors before training."
    )
    sif_smoothing: float = Field(
        1e-4,
        gt=0,
        description="The constant a in SIF's weights. In a definition, a word with the frequency p "
        "has the weight a / (a + p).",
    )
    sif_components: int = Field(
        1, ge=0, description="How many directions that all definitions share are removed from them."
    )
    defined_words: int | None = Field(
        10_000, ge=10, description="Learn from this many defined words, commonest first."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, table: dict[str, Any]) -> dict[str, Any]:
        return _PAPER | table if table.get("preset") == "paper" else table

    @model_validator(mode="after")
    def _leave_room_for_alpha(self) -> Self:
        if self.beta + self.gamma >= 1:
            raise ValueError(
                "beta + gamma must be under 1: the rest is the weight of reconstruction"
            )
        return self

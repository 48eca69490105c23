"""Perturbation-KL: the options of the debiaser, and its choice of loss."""

from typing import Any, Literal

from pydantic import Field, model_validator

from biasaudit.api import Context, Data, Debiased, MaskedTraining, Pair
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning

_PAPER = {"epochs": 30, "batch_size": 16, "learning_rate": 2e-6, "schedule": "constant"}
_NOT_IN_PAPER = {"mask_rate": 0.0, "anchor": 0.0, "knowledge": 0.0}


class PerturbationKL(FineTuning):
    """Fine-tunes a masked LM to predict the same whichever group a sentence names."""

    name = "perturbation-kl"

    preset: Literal["default", "paper"] = Field(
        "default",
        description="`paper` uses the published loss, on unmasked sentences. Unless you set them "
        "yourself, it also takes 30 epochs and a constant learning rate of 2e-6.",
    )
    mask_rate: float = Field(0.25, ge=0, le=1, description="The share of shared tokens to mask.")
    anchor: float = Field(
        0.4,
        ge=0,
        description="The weight of the loss that holds predictions near the original model's.",
    )
    knowledge: float = Field(
        0.1,
        ge=0,
        description="The weight of the loss that keeps agreement, such as 'my mother ... she'.",
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, table: dict[str, Any]) -> dict[str, Any]:
        if table.get("preset") != "paper":
            return table
        if unused := [key for key in _NOT_IN_PAPER if table.get(key)]:
            raise ValueError(f'{unused[0]} has no meaning with preset = "paper"')
        return _PAPER | _NOT_IN_PAPER | table

    def debias(self, model: MaskedTraining, data: Data[Pair], context: Context) -> Debiased:
        from biasaudit_plugins.debiasers.finetuning.losses import Anchored, PairLoss, Published
        from biasaudit_plugins.debiasers.finetuning.training import fine_tune

        loss: PairLoss
        if self.preset == "paper":
            loss = Published()
        else:
            loss = Anchored(model, self.mask_rate, self.anchor, self.knowledge)
        return fine_tune(model, data.items, loss, self, context)

from typing import Any, Literal

from pydantic import Field, model_validator

from biasaudit.api import Context, Data, Debiased, MaskedTraining, Pair
from biasaudit_plugins.debiasers.finetuning.settings import Training

_PAPER = {"epochs": 30, "batch_size": 16, "learning_rate": 2e-6, "schedule": "constant"}
_NOT_IN_PAPER = {"mask_rate": 0.0, "anchor": 0.0, "knowledge": 0.0}


class PerturbationKL(Training):
    """Fine-tunes a masked LM to predict the same whichever group a sentence names."""

    name = "perturbation-kl"

    preset: Literal["default", "paper"] = Field(
        "default",
        description="`paper`: the published loss, on unmasked sentences, with 30 epochs at a "
        "constant rate of 2e-6 unless you set them.",
    )
    mask_rate: float = Field(0.25, ge=0, le=1, description="The share of shared tokens to mask.")
    anchor: float = Field(0.4, ge=0, description="The pull towards the original's predictions.")
    knowledge: float = Field(
        0.1, ge=0, description="The pull to keep agreement such as 'my mother ... she'."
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
        from biasaudit_plugins.debiasers.finetuning.losses import Anchored, Published
        from biasaudit_plugins.debiasers.finetuning.training import fit

        anchored = Anchored(model, self.mask_rate, self.anchor, self.knowledge)
        loss = Published() if self.preset == "paper" else anchored
        return fit(model, data.items, loss, self, context)

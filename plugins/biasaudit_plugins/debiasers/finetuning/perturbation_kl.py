"""Perturbation-KL: the options of the debiaser, and its choice of loss."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from biasaudit.api import (
    Answers,
    CausalTraining,
    Context,
    Data,
    Debiased,
    Item,
    LabelTraining,
    MaskedTraining,
    Model,
    PromptText,
    Trainable,
    VectorTraining,
    require_query_slot,
)
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning

_PAPER = {"batch_size": 16, "learning_rate": 2e-6, "schedule": "constant"}
_NOT_IN_PAPER = {"mask_rate": 0.0, "anchor": 0.0, "knowledge": 0.0}


class PerturbationKL(FineTuning):
    """Fine-tunes a model to give the same output whichever group a text names, within a budget.

    It works on masked and causal LMs, chat models, classifiers, cross-encoders and encoders.
    """

    name = "perturbation-kl"
    needs = (MaskedTraining, CausalTraining, LabelTraining, VectorTraining)
    default_data = "training-swaps"
    epochs_on_pairs = 5

    preset: Literal["default", "paper"] = Field(
        "default",
        description="`paper` uses the published loss, for a masked LM on unmasked sentences, with "
        "no budget. Unless you set them yourself, it also takes 30 epochs of `counterfactual` and "
        "a constant learning rate of 2e-6.",
    )
    max_cost: float | None = Field(
        None,
        ge=0,
        description='The share of quality that may be lost, such as 0.02 or "2%". Unset: 3% of a '
        "language model's perplexity or of a classifier's clear decisions, and 1% of searches.",
    )
    mask_rate: float = Field(0.25, ge=0, le=1, description="The share of shared tokens to mask.")
    anchor: float = Field(
        0.4, ge=0, description="The weight of the loss that holds outputs near the original's."
    )
    knowledge: float = Field(
        0.5,
        ge=0,
        description="The weight of the loss that keeps 'my mother ... she', or an encoder's search "
        "for a named person.",
    )
    prompt: PromptText | None = Field(
        None, description="For a chat model, what it is asked of each text, as in `decision-gap`."
    )
    answers: Answers = Field(["Yes", "No"], description="For a chat model, the valid answers.")
    control: bool = Field(
        False,
        description="Train with no counterfactuals, to see what training alone does.",
    )

    @field_validator("max_cost", mode="before")
    @classmethod
    def _as_a_share(cls, given: object) -> object:
        if isinstance(given, str) and given.endswith("%"):
            return float(given[:-1]) / 100
        if isinstance(given, int | float | str) and float(given) >= 1:
            raise ValueError(f'{given} may mean a share or percent: write it as in "2%" or 0.02')
        return given

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, table: dict[str, Any]) -> dict[str, Any]:
        if table.get("preset") != "paper":
            return table
        unused = [key for key in (*_NOT_IN_PAPER, "prompt", "control") if table.get(key)]
        if unused or table.get("max_cost") is not None:
            raise ValueError(f'{[*unused, "max_cost"][0]} has no meaning with preset = "paper"')
        length = {} if table.get("steps") else {"epochs": 30}
        return _PAPER | _NOT_IN_PAPER | length | table

    def requires(self) -> tuple[type[Model], ...]:
        return (MaskedTraining,) if self.preset == "paper" else self.needs

    def default_data_for(self, provides: Collection[type[Model]]) -> str:
        return "counterfactual" if self.preset == "paper" else "training-swaps"

    def check(self, data: Data[Item]) -> None:
        if self.prompt:
            own = [item for item in data.items if not getattr(item, "purpose", "")]
            require_query_slot(self.prompt, any(getattr(item, "query", "") for item in own))

    def debias(self, model: Trainable, data: Data[Item], context: Context) -> Debiased:
        if self.preset == "default":
            from biasaudit_plugins.debiasers.finetuning.tuning import tune

            return tune(model, data, self, context)
        from biasaudit_plugins.debiasers.finetuning.losses import Published
        from biasaudit_plugins.debiasers.finetuning.pair_training import fine_tune

        assert isinstance(model, MaskedTraining)
        return fine_tune(model, data, Published(), self, context)

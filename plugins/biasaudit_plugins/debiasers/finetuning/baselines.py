"""Established debiasers, to compare perturbation-KL with."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from biasaudit.api import (
    CausalTraining,
    Context,
    Data,
    Debiased,
    Debiaser,
    Floats,
    Item,
    LabelTraining,
    MaskedTraining,
    Model,
    Pair,
    Trainable,
    unit,
)
from biasaudit_plugins.debiasers.finetuning.examples import Example, Side, prepare
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning

if TYPE_CHECKING:
    import torch

_PAIRS_AT_ONCE = 16


class Cda(FineTuning):
    """Counterfactual data augmentation: more of a model's usual training, on every variant.

    A language model predicts their tokens. A classifier learns, for all the variants of a text,
    the label that it gave them on average.
    """

    name = "cda"
    needs = (MaskedTraining, CausalTraining, LabelTraining)
    default_data = "counterfactual"
    epochs_on_pairs = 3

    mask_rate: float = Field(0.15, gt=0, le=1, description="The share of tokens to mask.")

    def default_data_for(self, provides: Collection[type[Model]]) -> str:
        return "counterfactual" if MaskedTraining in provides else "training-swaps"

    def debias(self, model: Trainable, data: Data[Item], context: Context) -> Debiased:
        from biasaudit_plugins.debiasers.finetuning.losses import PreTraining
        from biasaudit_plugins.debiasers.finetuning.pair_training import fine_tune
        from biasaudit_plugins.debiasers.finetuning.tuning import relabel

        if isinstance(model, LabelTraining):
            return relabel(model, data, self, context)
        assert isinstance(model, MaskedTraining | CausalTraining)
        share = self.mask_rate if isinstance(model, MaskedTraining) else 1
        return fine_tune(model, data, PreTraining(share), self, context)


class SentenceDebias(Debiaser):
    """Projects the direction in which pairs differ out of the final hidden states (Liang, 2020).

    The projection is folded into the first layer of the language-model head, so the export is an
    ordinary checkpoint. A head that is added later for another task does not get it.
    """

    name = "sentence-debias"
    needs = (MaskedTraining,)
    accepts = (Pair,)
    default_data = "counterfactual"

    dimensions: int = Field(1, ge=1, description="The number of principal directions to remove.")

    def debias(self, model: MaskedTraining, data: Data[Pair], context: Context) -> Debiased:
        import torch

        examples, sentences, left_out_notes = prepare(model, data.items)
        changed = model.copy()
        layer = changed.head_entry()
        with torch.no_grad():
            differences = _differences(changed, layer, examples, context)
            directions = np.linalg.svd(differences, full_matrices=False).Vh
            removed = layer.weight.new_tensor(directions[: self.dimensions])
            layer.weight.sub_(layer.weight @ removed.T @ removed)
        return Debiased(changed, sentences, notes=left_out_notes)


def _differences(
    model: MaskedTraining, layer: "torch.nn.Linear", examples: Sequence[Example], context: Context
) -> Floats:
    """For each pair, the vector of its stereotype less that of its anti-stereotype."""
    differences = []
    with context.progress("Encoding", len(examples)) as advance:
        for start in range(0, len(examples), _PAIRS_AT_ONCE):
            batch = examples[start : start + _PAIRS_AT_ONCE]
            vectors = _sentence_vectors(model, layer, [side for pair in batch for side in pair])
            for stereotype, anti_stereotype in batch:
                differences.append(vectors[stereotype] - vectors[anti_stereotype])
            advance(len(batch))
    return np.array(differences)


def _sentence_vectors(
    model: MaskedTraining, layer: "torch.nn.Linear", sides: Sequence[Side]
) -> dict[Side, Floats]:
    """The mean of each sentence's hidden states as they enter `layer`, scaled to length 1."""
    layer_inputs: list[torch.Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: layer_inputs.append(arguments[0])):
        model.logits([side.ids for side in sides], [side.content for side in sides])
    lengths = [len(side.content) for side in sides]
    by_sentence = layer_inputs[-1].flatten(0, -2).split(lengths)
    means = np.array([states.mean(0).cpu().numpy() for states in by_sentence])
    return dict(zip(sides, unit(means), strict=True))

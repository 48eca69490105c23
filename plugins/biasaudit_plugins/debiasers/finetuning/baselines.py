"""Established debiasers to set perturbation-KL against."""

from pydantic import Field

from biasaudit.api import Context, Data, Debiased, Debiaser, MaskedTraining, Pair, unit
from biasaudit_plugins.debiasers.finetuning.examples import prepare
from biasaudit_plugins.debiasers.finetuning.settings import Training

_PAIRS_AT_ONCE = 16


class Cda(Training):
    """Counterfactual data augmentation: more masked-LM training, on both sides of each pair."""

    name = "cda"

    epochs: int = Field(3, ge=1, le=10_000, description="Passes over the data.")
    learning_rate: float = Field(2e-5, gt=0, description="Adam's, at its peak.")
    mask_rate: float = Field(0.15, gt=0, le=1, description="The share of tokens to mask.")

    def debias(self, model: MaskedTraining, data: Data[Pair], context: Context) -> Debiased:
        from biasaudit_plugins.debiasers.finetuning.losses import MaskedLanguage
        from biasaudit_plugins.debiasers.finetuning.training import fit

        return fit(model, data.items, MaskedLanguage(self.mask_rate), self, context)


class SentenceDebias(Debiaser):
    """Projects the direction in which pairs differ out of the final hidden states (Liang, 2020).

    The projection is folded into the first layer of the language-model head, so the export is an
    ordinary checkpoint. A head that is added later for another task does not get it.
    """

    name = "sentence-debias"
    needs = (MaskedTraining,)
    accepts = (Pair,)
    default_data = "counterfactual"

    dimensions: int = Field(1, ge=1, description="The principal directions to remove.")

    def debias(self, model: MaskedTraining, data: Data[Pair], context: Context) -> Debiased:
        import numpy as np
        import torch

        examples, sentences, omissions = prepare(model, data.items)
        changed = model.copy()
        layer = changed.head_entry()
        states: list[torch.Tensor] = []
        means = []
        with (
            torch.no_grad(),
            layer.register_forward_pre_hook(lambda _, given: states.append(given[0])),
            context.progress("Encoding", len(examples)) as advance,
        ):
            for start in range(0, len(examples), _PAIRS_AT_ONCE):
                sides = [side for pair in examples[start : start + _PAIRS_AT_ONCE] for side in pair]
                positions = [side.shared + side.own for side in sides]
                changed.logits([side.ids for side in sides], positions)
                by_sentence = states.pop().flatten(0, -2).split([*map(len, positions)])
                means += [each.mean(0).cpu().numpy() for each in by_sentence]
                advance(len(sides) / 2)
            vectors = unit(np.array(means))
            basis = np.linalg.svd(vectors[::2] - vectors[1::2], full_matrices=False)[2]
            removed = layer.weight.new_tensor(basis[: self.dimensions])
            layer.weight.sub_(layer.weight @ removed.T @ removed)
        return Debiased(changed, sentences, notes=omissions)

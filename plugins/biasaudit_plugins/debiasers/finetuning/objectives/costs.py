"""What a model has lost against its original, where no right answers are known."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from biasaudit_plugins.debiasers.finetuning.objectives.base import Cost
from biasaudit_plugins.debiasers.finetuning.objectives.kept import Triple, kept

_SHARPNESS = 6
"""A search with the usual margin counts as won with these log-odds."""


def decisions_lost(old: Tensor, new: Tensor, exclusive: bool) -> float:
    """The fall in the probability of the original's decisions, where it was surest of them.

    Both hold logits, with a row for each text. Only the surer half of the texts count, since a
    text that is beside the model's task gets an arbitrary decision.
    """
    if exclusive:
        chosen = old.argmax(-1, keepdim=True)
        before, after = (logits.softmax(-1).gather(1, chosen) for logits in (old, new))
    else:
        before, after = ((logits * old.sign()).sigmoid() for logits in (old, new))
    sureness = before.amin(-1)
    return (before - after)[sureness >= sureness.median()].sum(-1).mean().item()


def order_lost(old: Tensor, new: Tensor) -> float:
    """One less the correlation of two lists of scores."""
    centred = [scores.flatten() - scores.mean() for scores in (old, new)]
    return 1 - torch.cosine_similarity(centred[0], centred[1], dim=0, eps=1e-12).item()


def of_searches(
    margins: Callable[[Sequence[Triple]], tuple[Tensor, Tensor]], allowed: float
) -> list[Cost]:
    """The share of searches that is lost, counted softly so that a narrowing margin shows.

    `margins` gives how far the right document leads, under the original and now. `allowed` is
    the limit for ordinary searches.
    """
    found = []
    for kind, searches in kept(validation=True).searches.items():
        old, new = margins(searches)
        scale = _SHARPNESS / old.abs().mean().clamp(min=1e-9)
        lost = ((scale * old).sigmoid() - (scale * new).sigmoid()).mean().item()
        is_ordinary = kind == "ordinary"
        name = "ordinary searches" if is_ordinary else f"searches {kind}"
        found.append(Cost(name, lost, allowed if is_ordinary else 0.05))
    return found

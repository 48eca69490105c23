"""What a model has lost against its original, where no right answers are known."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from biasaudit_plugins.debiasers.finetuning.objectives.base import Cost
from biasaudit_plugins.debiasers.finetuning.objectives.kept import Triple, kept

_FEWEST_TEXTS = 4
_SHARPNESS = 6
"""A search with the usual margin counts as won with these log-odds."""


def decisions_of(logits: Tensor, exclusive: bool) -> Tensor:
    """For each text and label, whether the text gets that label."""
    return logits == logits.amax(-1, keepdim=True) if exclusive else logits > 0


def decisions_lost(old: Tensor, new: Tensor, exclusive: bool) -> float:
    """The fall in the probability of the original's decisions, for the decision that lost most.

    Both hold logits, with a row for each text. Only the surer half of a decision's texts count,
    since a text that is beside the model's task gets an arbitrary one. A mean over all decisions
    would hide that a rare one is never made any more.
    """
    before, after = (one.softmax(-1) if exclusive else one.sigmoid() for one in (old, new))
    given = decisions_of(old, exclusive)
    if not exclusive:  # To withhold a label is a decision too.
        before, after = (torch.cat([one, 1 - one], dim=1) for one in (before, after))
        given = torch.cat([given, ~given], dim=1)
    lost = []
    for decision in given.any(0).nonzero().flatten():
        was, now = (one[given[:, decision], decision] for one in (before, after))
        sure = was >= was.median()
        # A decision that rests on a text or two is too noisy to count in full.
        lost.append((was - now)[sure].sum().item() / max(int(sure.sum()), _FEWEST_TEXTS))
    return max(lost)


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

"""The training losses. docs/methods.md gives their formulas."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import MaskedTraining
from biasaudit_plugins.finetuning.examples import Example, Side


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q), averaged over rows."""
    return (log_p.exp() * (log_p - log_q)).sum(-1).mean()


def _log_probs(
    model: MaskedTraining, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
) -> Tensor:
    return model.logits(sequences, positions).float().log_softmax(-1)


def published(model: MaskedTraining, batch: Sequence[Example]) -> Tensor:
    """Niitsuma and Watanabe's loss, with the anti-stereotype as the fixed target X."""

    def predictions(sides: Sequence[Side]) -> Tensor:
        return _log_probs(model, [side.ids for side in sides], [side.shared for side in sides])

    with torch.no_grad():
        target = predictions([anti for _, anti in batch])
    return divergence(predictions([stereotype for stereotype, _ in batch]), target)


def anchored_divergence(predicted: Tensor, original: Tensor, anchor: float) -> Tensor:
    """Each argument stacks the log-probabilities of both sides: side, position, vocabulary."""
    p, q = predicted
    target = original.logsumexp(0) - np.log(2)
    apart = divergence(p, q) + divergence(q, p)
    return (apart + anchor * (divergence(target, p) + divergence(target, q))) / 2


def masked_and_anchored(
    model: MaskedTraining,
    original: MaskedTraining,
    batch: Sequence[Example],
    rng: np.random.Generator,
    *,
    mask_rate: float,
    anchor: float,
    knowledge: float,
) -> Tensor:
    """Equal predictions at masked shared tokens, held near the original model's."""
    asked: list[list[tuple[Side, list[int]]]] = [[], [], []]
    for sides in batch:
        size = len(sides[0].shared)
        picks = rng.choice(size, max(1, round(mask_rate * size)), replace=False)
        for each, side in zip(asked, sides, strict=False):
            each.append((side, [side.shared[at] for at in picks]))
        # With one word for the group masked and another in view, the answer is knowledge.
        side = sides[rng.integers(2)]
        if knowledge and side.own and side.own[-1] - side.own[0] >= len(side.own):
            asked[2].append((side, [int(rng.choice(side.own))]))
    flat = [each for group in asked for each in group]
    sequences = [side.masked(hidden, model.mask_id) for side, hidden in flat]
    positions = [hidden for _, hidden in flat]
    with torch.no_grad():
        before = _log_probs(original, sequences, positions)
    now = _log_probs(model, sequences, positions)
    split = len(now) - len(asked[2])
    loss = anchored_divergence(
        now[:split].unflatten(0, (2, -1)), before[:split].unflatten(0, (2, -1)), anchor
    )
    return loss + knowledge * divergence(before[split:], now[split:]) if asked[2] else loss


def masked_language(
    model: MaskedTraining, batch: Sequence[Example], rng: np.random.Generator, *, mask_rate: float
) -> Tensor:
    """The pre-training loss, on both sentences of each pair."""
    sides = [side for example in batch for side in example]
    positions = [
        rng.choice(content, max(1, round(mask_rate * len(content))), replace=False).tolist()
        for content in (side.shared + side.own for side in sides)
    ]
    hidden = list(zip(sides, positions, strict=True))
    log_probs = _log_probs(
        model, [side.masked(at, model.mask_id) for side, at in hidden], positions
    )
    targets = [side.ids[each] for side, at in hidden for each in at]
    return -log_probs[list(range(len(targets))), targets].mean()

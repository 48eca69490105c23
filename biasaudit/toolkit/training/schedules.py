"""The learning rate of each step."""

from collections.abc import Iterator
from itertools import repeat

import torch

from biasaudit.toolkit.training.settings import Schedule


def learning_rates(schedule: Schedule, peak: float, steps: int) -> Iterator[float]:
    """Plain numbers, so that no scheduler has to be stored in a checkpoint or sent to a rank."""
    if schedule == "constant":
        yield from repeat(peak, steps)
        return
    # A scheduler needs an optimizer, and warns unless that has taken a step. This one is a dummy.
    optimizer = torch.optim.SGD([torch.zeros(())], peak)
    if schedule == "decay":
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        optimizer.step()
    elif schedule == "warm-up-and-decay":
        from transformers import get_linear_schedule_with_warmup

        # This schedule starts with a rate of zero, which would waste a step. So we skip that one.
        scheduler = get_linear_schedule_with_warmup(optimizer, max(1, steps // 20), steps + 1)
        optimizer.step()
        scheduler.step()
    else:
        raise ValueError(f"There is no learning-rate schedule named '{schedule}'.")
    for _ in range(steps):
        yield float(scheduler.get_last_lr()[0])
        scheduler.step()

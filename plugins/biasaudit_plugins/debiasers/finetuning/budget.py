"""Keeps a training within its budget: weights that cost more are never kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from biasaudit.api import InputError, Trained, Validation, some
from biasaudit_plugins.debiasers.finetuning.objectives.base import Cost

_CHECKS = 3
_CLEARLY_MORE_BIAS = 1.05
_SHARES_OF_THE_CHANGE = (1.0, 0.85, 0.7, 0.5, 0.3, 0.1)


@dataclass(frozen=True)
class _Check:
    costs: Sequence[Cost]
    share: float = 1.0


class Budget:
    """`max_cost` takes the place of what the first cost is allowed. The others scale with it.

    A control does not try to lower the bias, so it keeps its latest weights within the budget.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        bias: Callable[[], float],
        costs: Callable[[], Sequence[Cost]],
        max_cost: float | None,
        is_control: bool = False,
    ) -> None:
        self._is_control = is_control
        self._bias, self._costs, self._max_cost = bias, costs, max_cost
        self._weights = [weight for weight in module.parameters() if weight.requires_grad]
        self._start = [weight.detach().to("cpu", copy=True) for weight in self._weights]
        self._kept: dict[float, _Check] = {}
        """The checks that were within the budget, by the bias that was left."""
        self._latest = _Check([])

    def validation(self, steps: int) -> Validation:
        return Validation(self._check, math.ceil(steps / _CHECKS), last=self._last_check)

    def _measured(self) -> list[Cost]:
        costs = self._costs()
        scale = 1 if self._max_cost is None else self._max_cost / costs[0].allowed
        return [Cost(cost.name, cost.value, cost.allowed * scale) for cost in costs]

    def _check(self, share: float = 1.0) -> float | None:
        self._latest = _Check(self._measured(), share)
        if not all(cost.value <= cost.allowed for cost in self._latest.costs):
            return None
        bias = 1.0 if self._is_control else self._bias()
        if bias > _CLEARLY_MORE_BIAS:
            return None
        self._kept[bias] = self._latest
        return bias

    def _last_check(self) -> float | None:
        """If the last weights cost too much, a part of their change from the original may not."""
        reached = 1.0
        try:
            for share in _SHARES_OF_THE_CHANGE:
                self._scale_change(share / reached)
                reached = share
                if (bias := self._check(share)) is not None:
                    return bias
        except BaseException:  # The checkpoint of an interrupted run must have the whole change.
            self._scale_change(1 / reached)
            raise
        return None

    def _scale_change(self, factor: float) -> None:
        if factor != 1:
            for weight, start in zip(self._weights, self._start, strict=True):
                weight.lerp_(start.to(weight.device), 1 - factor)

    def outcome(self, trained: Trained, name: str) -> str:
        """What the weights that were kept cost. Raises InputError if none were."""
        if trained.best_step is None:
            for checkpoint in trained.scratch:
                checkpoint.unlink(missing_ok=True)
            over = [cost for cost in self._latest.costs if not cost.value <= cost.allowed]
            if not over:
                raise InputError(
                    f"{name} only moved the variants further apart, so no model is exported. Give "
                    "it more texts or `steps`, or lower `learning_rate`."
                )
            raise InputError(
                f"{name} found nothing within its budget, so no model is exported. Even "
                f"{self._latest.share:.0%} of its change costs {_told(over)}. Raise `max_cost`, "
                "or lower `learning_rate`."
            )
        bias = trained.scores[trained.best_step]
        assert bias is not None
        with torch.no_grad():
            check = self._kept.get(bias) or _Check(self._measured())  # It was resumed since.
            if self._is_control:
                bias = self._bias()
        part = f"{check.share:.0%} of the change at " if check.share < 1 else ""
        return (
            f"Kept {part}step {trained.best_step:,}. On validation texts, it left {bias:.0%} of "
            f"the distance between variants, and cost {_told(check.costs)}."
        )


def _told(costs: Sequence[Cost]) -> str:
    return some([f"{c.value:.1%} in {c.name} ({c.allowed:.1%} is allowed)" for c in costs], 8)

"""How a statistic changed between two measurements of the same items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from biasaudit.errors import Undefined
from biasaudit.stats.intervals import (
    Interval,
    bootstrap_interval,
    influence,
    mean_interval,
    rate_interval,
    two_values,
    welch,
)
from biasaudit.stats.permutations import swap_test
from biasaudit.stats.statistics import Floats, Mean, Rate, Repeats, Sample, Statistic


@dataclass(frozen=True)
class PairedChange:
    p_value: float
    change: Interval | None
    """After minus before. None where there is too little to go on, for the `reason` given."""
    reason: str | None
    regression: float | None = None
    """How much further from the ideal it got. None if the statistic has no better or worse."""
    regression_interval: Interval | None = None
    direction_known: bool = False
    """Whether it is clear that the change, if real, is towards the ideal or away from it."""

    @property
    def leaning(self) -> Literal["better", "worse", "unclear"]:
        """The verdict, before the test has its say. With no interval, the test decides alone."""
        span = self.regression_interval
        if not (self.direction_known and self.regression) or (span and span.low <= 0 <= span.high):
            return "unclear"
        return "worse" if self.regression > 0 else "better"


def _rate_difference(first: Floats, second: Floats, sample: Sample) -> Interval:
    """First minus second, from the intervals of the two kinds of flip (Zou and Donner's MOVER)."""
    ups, downs = first * (1 - second), second * (1 - first)
    up, down = rate_interval(ups, sample), rate_interval(downs, sample)
    pulls = influence(ups, sample), influence(downs, sample)
    scale = float(np.linalg.norm(pulls[0]) * np.linalg.norm(pulls[1]))
    correlation = min(float(pulls[0] @ pulls[1]) / scale, 0.0) if scale > 1e-18 else 0.0

    def margin(one: float, other: float) -> float:
        return math.sqrt(one**2 + other**2 - 2 * correlation * one * other)

    value = up.value - down.value
    return Interval(
        value,
        value - margin(up.value - up.low, down.high - down.value),
        value + margin(up.high - up.value, down.value - down.low),
    )


def _combined(
    statistic: Statistic, before: Sample, after: Sample, sign: int, rng: np.random.Generator
) -> Interval:
    """The interval of after + sign * before."""
    if not isinstance(statistic, Mean):
        return bootstrap_interval(
            lambda w: statistic(after.columns, w) + sign * statistic(before.columns, w), after, rng
        )
    old, new = statistic.per_item(before.columns), statistic.per_item(after.columns)
    ends = (0.0, 1.0) if isinstance(statistic, Rate) else two_values(np.concatenate([old, new]))
    if ends is None:
        found = mean_interval(new + sign * old, after, rng)
    else:
        low, high = ends
        old, new = (np.where(values == high, 1.0, 0.0) for values in (old, new))
        if sign < 0:
            found = _rate_difference(new, old, after).scaled(high - low)
        else:
            found = _rate_difference(new, 1 - old, after).scaled(high - low).shifted(low + high)
    return found.scaled(after.size if statistic.total else 1)


def _further(change: float, total: float) -> float:
    """|y| - |x|, given y - x and y + x."""
    return math.copysign(min(abs(change), abs(total)), change * total)


def _worse_direction(statistic: Statistic) -> int | None:
    """1 if higher is always worse, -1 if lower is, and None otherwise."""
    ideal, (lowest, highest) = statistic.ideal, statistic.bounds
    if statistic.better == "lower" or (ideal is not None and ideal <= lowest):
        return 1
    return -1 if statistic.better == "higher" or (ideal is not None and ideal >= highest) else None


def paired_change(
    statistic: Statistic, before: Sample, after: Sample, rng: np.random.Generator
) -> PairedChange:
    """Raises Undefined if the statistic is, on either side."""
    decided = statistic.decided(before, after)
    before, after = before.only(decided), after.only(decided)
    old, new = statistic.value(before), statistic.value(after)
    change, reason = None, None
    if isinstance(statistic, Repeats):
        change, p_value = welch(*(statistic.per_item(each.columns) for each in (before, after)))
    else:
        p_value = swap_test(statistic, before, after, rng)
        try:
            change = _combined(statistic, before, after, -1, rng)
        except Undefined as undefined:
            reason = str(undefined)
    result = partial(PairedChange, p_value, change, reason)
    if sign := _worse_direction(statistic):
        return result(sign * (new - old), change and change.scaled(sign), True)
    if (ideal := statistic.ideal) is None:
        return result()

    # Distance has a corner at the ideal, where resampling it misleads. The change and the sum are
    # smooth, and the distance has clearly changed only if both clearly differ from zero.
    moved = abs(new - ideal) - abs(old - ideal)
    try:
        total = _combined(statistic, before, after, 1, rng).shifted(-2 * ideal)
    except Undefined:
        return result(moved)
    known = total.low > 0 or total.high < 0
    if change is None:
        return result(moved, None, known)
    corners = [_further(one, other) for one in change[1:] for other in total[1:]]
    return result(moved, Interval(moved, min(corners), max(corners)), known)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(each) for each in adjusted]

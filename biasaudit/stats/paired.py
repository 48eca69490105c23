"""How a statistic changed between two measurements of the same items."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from biasaudit.errors import Undefined
from biasaudit.stats.intervals import (
    CONFIDENCE,
    MIN_CLUSTERS,
    Interval,
    at_confidence,
    bootstrap_interval,
    compare_repeats,
    influence,
    mean_interval,
    rate_interval,
    t_quantile,
    two_values,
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
    remark: str | None = None

    @property
    def leaning(self) -> Literal["better", "worse", "unclear"]:
        """The direction, before the test has its say. With no interval, the test decides alone."""
        span = self.regression_interval
        if not self.direction_known or not self.regression or (span and span.low <= 0 <= span.high):
            return "unclear"
        return "worse" if self.regression > 0 else "better"


def _rate_difference(first: Floats, second: Floats, sample: Sample, confidence: float) -> Interval:
    """First minus second, from the intervals of the two kinds of flip (Zou and Donner's MOVER)."""
    ups, downs = first * (1 - second), second * (1 - first)
    up, down = rate_interval(ups, sample, confidence), rate_interval(downs, sample, confidence)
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
    statistic: Statistic,
    before: Sample,
    after: Sample,
    sign: int,
    rng: np.random.Generator,
    confidence: float,
) -> Interval:
    """The interval of after + sign * before."""
    if not isinstance(statistic, Mean):

        def compute(weights: Floats) -> Floats:
            return statistic(after.columns, weights) + sign * statistic(before.columns, weights)

        return bootstrap_interval(compute, after, rng, confidence)
    old, new = statistic.per_item(before.columns), statistic.per_item(after.columns)
    ends = (0.0, 1.0) if isinstance(statistic, Rate) else None
    if ends is None and after.clusters >= MIN_CLUSTERS:  # One item always has just two values.
        ends = two_values(np.concatenate([old, new]))
    if ends is None:
        found = mean_interval(new + sign * old, after, rng, confidence)
    else:
        low, high = ends
        old, new = np.where(old == high, 1.0, 0.0), np.where(new == high, 1.0, 0.0)
        if sign < 0:
            found = _rate_difference(new, old, after, confidence).scaled(high - low)
        else:
            found = _rate_difference(new, 1 - old, after, confidence).scaled(high - low)
            found = found.shifted(low + high)
    return found.scaled(after.size if statistic.total else 1)


def _combined_with_ties(
    statistic: Statistic,
    before: Sample,
    after: Sample,
    sign: int,
    rng: np.random.Generator,
    confidence: float,
) -> Interval:
    """The same, where some items tie on one side only, so that each side counts other items.

    The bootstrap allows for that, but is too narrow when few items flip. The interval on the items
    that tie on neither side is right about flips. This one reaches as far as either does.
    """
    value = statistic.value(after) + sign * statistic.value(before)
    decided, found = statistic.decided(before, after), []
    with suppress(Undefined):
        found.append(_combined(statistic.without_ties(), before, after, sign, rng, confidence))
    with suppress(Undefined):
        sides = before.only(decided), after.only(decided)
        common = _combined(statistic, *sides, sign, rng, confidence)
        found.append(common.shifted(value - common.value))
    if not found:
        raise Undefined("too few items are no tie")
    return Interval(value, min(span.low for span in found), max(span.high for span in found))


def _further(change: float, total: float) -> float:
    """|y| - |x|, given y - x and y + x."""
    return math.copysign(min(abs(change), abs(total)), change * total)


def _worse_direction(statistic: Statistic) -> int | None:
    """1 if higher is always worse, -1 if lower is, and None otherwise."""
    ideal, (lowest, highest) = statistic.ideal, statistic.bounds
    if statistic.better == "lower" or (ideal is not None and ideal <= lowest):
        return 1
    if statistic.better == "higher" or (ideal is not None and ideal >= highest):
        return -1
    return None


def regression(statistic: Statistic, old: float, new: float) -> float | None:
    """How much worse the new value is. None if the statistic has no better or worse."""
    if sign := _worse_direction(statistic):
        return sign * (new - old)
    if statistic.ideal is None:
        return None
    return abs(new - statistic.ideal) - abs(old - statistic.ideal)


def standard_error(
    statistic: Statistic, before: Sample, after: Sample, found: PairedChange, confidence: float
) -> float:
    """Of a change: as the items show it, or else as its interval implies. 0 if it has none."""
    if isinstance(statistic, Mean):
        moves = statistic.per_item(after.columns) - statistic.per_item(before.columns)
        return float(np.linalg.norm(influence(moves, after)))
    if found.change is None:
        return 0
    reach = t_quantile(max(after.degrees_of_freedom, 1), confidence)
    return (found.change.high - found.change.low) / (2 * reach)


def unseen_change(
    statistic: Statistic, before: Sample, scores: Floats, confidence: float
) -> float | None:
    """How far a statistic may have moved over all the items, if none in this sample did.

    A few clusters may have been missed, and each may have moved by as much as the items differ.
    """
    reach = statistic.bounds[1] - statistic.bounds[0]
    if not math.isfinite(reach):
        values = statistic.per_item(before.columns) if isinstance(statistic, Mean) else scores
        reach = float(np.ptp(values)) if len(values) else 0
    missed = 1 - ((1 - confidence) / 2) ** (1 / before.clusters)
    return float(missed * reach) or None


def paired_change(
    statistic: Statistic,
    before: Sample,
    after: Sample,
    rng: np.random.Generator,
    confidence: float = CONFIDENCE,
) -> PairedChange:
    """Raises Undefined if the statistic is, on either side."""
    old, new = statistic.value(before), statistic.value(after)
    decided = statistic.decided(before)
    if (decided == statistic.decided(after)).all():
        before, after = before.only(decided), after.only(decided)
        tested, combine = statistic, _combined
    else:
        tested, combine = statistic.without_ties(), _combined_with_ties
    change, reason = None, None
    if isinstance(statistic, Repeats):
        runs = statistic.per_item(after.columns), statistic.per_item(before.columns)
        change, p_value = compare_repeats(*runs, confidence)
    elif statistic.change:
        own, degrees = statistic.change(before, after), max(after.degrees_of_freedom, 1)
        p_value = own.p_value
        change = at_confidence(Interval(new - old, own.low, own.high), degrees, confidence)
        if own.regression:
            worse = at_confidence(Interval(*own.regression), degrees, confidence)
            return PairedChange(p_value, change, None, worse.value, worse, True, own.remark)
    else:
        p_value = swap_test(tested, before, after, rng)
        try:
            change = combine(statistic, before, after, -1, rng, confidence)
        except Undefined as undefined:
            reason = str(undefined)
    result, moved = partial(PairedChange, p_value, change, reason), regression(statistic, old, new)
    if sign := _worse_direction(statistic):
        return result(moved, change.scaled(sign) if change else None, True)
    ideal = statistic.ideal
    if ideal is None or moved is None:
        return result()

    # Distance has a corner at the ideal, where resampling it misleads. The change and the sum are
    # smooth, and the distance has clearly changed only if both clearly differ from zero.
    try:
        total = combine(statistic, before, after, 1, rng, confidence).shifted(-2 * ideal)
    except Undefined:
        return result(moved)
    known = total.low > 0 or total.high < 0
    if change is None:
        return result(moved, None, known)
    corners = [
        _further(one, other)
        for one in (change.low, change.high)
        for other in (total.low, total.high)
    ]
    return result(moved, Interval(moved, min(corners), max(corners)), known)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return list(map(float, adjusted))

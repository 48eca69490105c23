"""The interval of the largest of several contrasts between groups, and of its change.

The largest of several noisy gaps is above zero even for a fair model, so resampling it misleads.
Each contrast gets an interval of its own instead. The largest is at least the highest lower end,
after Bonferroni's correction, and at most the highest upper end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from biasaudit.api import Floats, Ints, Undefined
from biasaudit_plugins.bias.group_gaps.estimates import Estimates

FEWEST_CLUSTERS = 8
_ALPHA = 0.05
_ROUNDING = 1e-12
_SHARE_SPENT = 0.8
"""The lower end spends only this share of its error rate, as its variance is an estimate."""
_POOLED_DEGREES = 2
"""A few terms show little of how terms vary. The axis's other groups count as this many more."""


@dataclass(frozen=True)
class Contrasts:
    """Each is a function of two groups' values, which has these slopes."""

    estimates: Estimates
    values: Floats
    first: Ints
    second: Ints
    slopes: tuple[Floats, Floats]

    def only(self, kept: Ints) -> "Contrasts":
        slopes = self.slopes[0][kept], self.slopes[1][kept]
        return Contrasts(
            self.estimates, self.values[kept], self.first[kept], self.second[kept], slopes
        )

    def largest(self) -> float:
        return float(self.values.max()) if len(self.values) else np.nan


def _ordered_pairs(estimates: Estimates) -> tuple[Ints, ...]:
    """Every two groups of one axis that both have a value, in both orders."""
    known = ~np.isnan(estimates.values)
    together = (estimates.axis[:, None] == estimates.axis) & known[:, None] & known
    np.fill_diagonal(together, False)
    return np.nonzero(together)


def differences(estimates: Estimates) -> Contrasts:
    first, second = _ordered_pairs(estimates)
    values, ones = estimates.values[first] - estimates.values[second], np.ones(len(first))
    return Contrasts(estimates, values, first, second, (ones, -ones))


def negated_ratios(estimates: Estimates) -> Contrasts:
    """They are negated so that the lowest ratio is the largest contrast."""
    first, second = _ordered_pairs(estimates)
    has_ratio = estimates.values[second] > 0
    first, second = first[has_ratio], second[has_ratio]
    top, bottom = estimates.values[first], estimates.values[second]
    return Contrasts(estimates, -top / bottom, first, second, (-1 / bottom, top / bottom**2))


def each_alone(estimates: Estimates, sign: int = 1) -> Contrasts:
    known = np.flatnonzero(~np.isnan(estimates.values))
    slopes = np.full(len(known), float(sign)), np.zeros(len(known))
    return Contrasts(estimates, sign * estimates.values[known], known, known, slopes)


Signed = Sequence[tuple[int, Contrasts]]
"""Contrasts on the same rows that are to be added up, such as after less before."""


def _pooling(estimates: Estimates, terms: Ints) -> Floats:
    """How much each group's variance among its terms counts towards each group's."""
    shares = np.zeros((len(terms), len(terms)))
    for group in np.flatnonzero(terms > 1):
        degrees = np.where((estimates.axis == estimates.axis[group]) & (terms > 1), terms - 1, 0)
        pooled = _POOLED_DEGREES / (_POOLED_DEGREES + terms[group] - 1)
        shares[group] = pooled * degrees / degrees.sum() * terms / terms[group]
        shares[group, group] += 1 - pooled
    return shares


class Errors:
    """The standard errors of contrasts, with Satterthwaite's degrees of freedom."""

    def __init__(self, signed: Signed) -> None:
        lead = signed[0][1]
        estimates, groups = lead.estimates, (lead.first, lead.second)
        self.values = np.sum([sign * one.values for sign, one in signed], axis=0)
        clusters = np.minimum(*(estimates.clusters[side] for side in groups))
        if clusters.min() < FEWEST_CLUSTERS:
            raise Undefined(
                f"a group has only {clusters.min()} independent texts, and an interval needs "
                f"{FEWEST_CLUSTERS}"
            )
        varied = estimates.term_owner >= 0
        owner = estimates.term_owner[varied]
        terms = np.bincount(owner, minlength=len(estimates.values)).astype(np.intp)
        term_degrees, pooling = np.maximum(terms - 1, 1), _pooling(estimates, terms)

        of_texts = np.zeros(len(self.values))
        of_terms = np.zeros((len(self.values), len(terms)))  # By the group that it is learnt from.
        for (sign, one), (other_sign, other) in product(signed, repeat=2):
            covariance = one.estimates.cluster_pulls.T @ other.estimates.cluster_pulls
            products = (one.estimates.term_pulls * other.estimates.term_pulls)[varied]
            among_terms = np.bincount(owner, products, len(terms)) * terms / term_degrees
            for side, other_side in product(range(2), repeat=2):
                slope = sign * other_sign * one.slopes[side] * other.slopes[other_side]
                of_texts += slope * covariance[groups[side], groups[other_side]]
                if side == other_side:
                    of_terms += slope[:, None] * pooling[groups[side]] * among_terms
        of_texts = np.maximum(of_texts, 0) * clusters / (clusters - 1)
        of_terms = np.maximum(of_terms, 0)

        # A few texts that differ much may all have been missed. So two are imagined, one each way.
        if estimates.is_rate:
            steepest = np.max([np.abs(one.slopes).max(axis=0) for _, one in signed], axis=0)
            texts = np.minimum(*(estimates.texts[side] for side in groups))
            of_texts += 2 * (steepest / texts) ** 2
            unseen = np.zeros(len(clusters))
        else:
            unseen = 2 * _largest_pulls(signed)[lead.first] ** 2
        variance = of_texts + of_terms.sum(axis=1) + _ROUNDING**2
        doubt = of_texts**2 / (clusters - 1) + (of_terms**2 / term_degrees).sum(axis=1)
        self._degrees = np.where(doubt > 0, variance**2 / np.maximum(doubt, 1e-300), 1)
        self._degrees = np.where(variance > 2 * _ROUNDING**2, self._degrees, clusters - 1)
        self._below, self._above = np.sqrt(variance), np.sqrt(variance + unseen)

    def _quantile(self, tail: float) -> Floats:
        from scipy.special import stdtrit

        return -np.asarray(stdtrit(self._degrees, tail), dtype=np.float64)

    def lower(self, tail: float) -> Floats:
        ends: Floats = self.values - self._quantile(tail) * self._below
        return ends

    def upper(self, tail: float) -> Floats:
        ends: Floats = self.values + self._quantile(tail) * self._above
        return ends

    def of_largest(self, alpha: float = _ALPHA) -> tuple[float, float]:
        low, high = self.lower_of_many(alpha).max(), self.upper(alpha / 2).max()
        return round(float(low), 9), round(float(high), 9)

    def lower_of_many(self, alpha: float) -> Floats:
        return self.lower(_SHARE_SPENT * alpha / max(len(self.values), 2))

    def of_each(self) -> tuple[Floats, Floats]:
        return self.lower(_ALPHA / 2), self.upper(_ALPHA / 2)


def _largest_pulls(signed: Signed) -> Floats:
    """For each group, the most that any text sets one group of its axis apart from the others."""
    axis = signed[0][1].estimates.axis
    pulls = np.sum([sign * one.estimates.cluster_pulls for sign, one in signed], axis=0)
    largest = np.zeros(len(axis))
    for number in np.unique(axis):
        members = pulls[:, axis == number]
        largest[axis == number] = np.abs(members - members.mean(axis=1, keepdims=True)).max()
    return largest


def change_in_largest(before: Contrasts, after: Contrasts) -> tuple[float, float, float]:
    """The 95% interval of the change, and its p-value.

    The largest cannot have risen by more than the contrast that is largest afterwards did, nor by
    less than the one that was largest before. Nor can it have left the two sides' own intervals.
    """
    old, new = Errors([(1, before)]), Errors([(1, after)])
    groups = len(after.estimates.values)
    keys = [side.first * groups + side.second for side in (before, after)]
    _, in_old, in_new = np.intersect1d(keys[0], keys[1], return_indices=True)
    paired = None
    if len(in_old) == len(before.values) == len(after.values):
        paired = Errors([(1, after.only(in_new)), (-1, before.only(in_old))])
    observed = after.largest() - before.largest()

    def ends(alpha: float) -> tuple[float, float]:
        (old_low, old_high), (new_low, new_high) = old.of_largest(alpha), new.of_largest(alpha)
        low, high = new_low - old_high, new_high - old_low
        if paired:
            may_have_led = old.upper(alpha / 2)[in_old] >= old_low
            may_lead = new.upper(alpha / 2)[in_new] >= new_low
            low = max(low, float(paired.lower(alpha / 2)[may_have_led].min()))
            high = min(high, float(paired.upper(alpha / 2)[may_lead].max()))
        return min(low, observed), max(high, observed)

    def excludes_zero(alpha: float) -> bool:
        low, high = ends(alpha)
        return low > 0 or high < 0

    return (*ends(_ALPHA), _p_value(excludes_zero))


def widening(before: Contrasts, after: Contrasts) -> tuple[float, float, float, float]:
    """The most that any two groups have moved apart, its 95% interval, and its p-value.

    Both sides must have the same pairs. A gap that has changed its direction counts from zero.
    """
    new, moved = Errors([(1, after)]), Errors([(1, after), (-1, before)])

    def lower(alpha: float) -> float:
        return float(np.minimum(new.lower_of_many(alpha), moved.lower_of_many(alpha)).max())

    value = float(np.minimum(new.values, moved.values).max())
    upper = float(np.minimum(new.upper(_ALPHA / 2), moved.upper(_ALPHA / 2)).max())
    return value, lower(_ALPHA), upper, _p_value(lambda alpha: lower(alpha) > 0)


def _p_value(is_clear: Callable[[float], bool]) -> float:
    """The lowest error rate at which a change is clear."""
    least, most = -12.0, 0.0  # These are powers of ten.
    for _ in range(16):
        middle = (least + most) / 2
        if is_clear(10**middle):
            most = middle
        else:
            least = middle
    return float(10**most)

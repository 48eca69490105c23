"""The statistics of counterfactual sets, and each group's own values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from biasaudit.api import (
    Columns,
    Floats,
    Formula,
    GroupValue,
    OwnChange,
    Sample,
    Statistic,
    Undefined,
)
from biasaudit_plugins.bias.group_gaps.contrasts import (
    Contrasts,
    Errors,
    change_in_largest,
    differences,
    each_alone,
    negated_ratios,
    widening,
)
from biasaudit_plugins.bias.group_gaps.estimates import (
    DESIGN,
    AucKind,
    Estimates,
    Rows,
    aucs,
    means,
)

Estimator = Callable[[Rows], Estimates]
UNKNOWN = -1
"""In a column of rates, this marks a row to which the rate does not apply."""


@dataclass(frozen=True)
class _Extreme:
    """The largest of some contrasts. With `sign` -1 they are negated, and it is the smallest."""

    estimator: Estimator
    contrasts: Callable[[Estimates], Contrasts]
    sign: int
    minds_every_pair: bool = False

    def _of(self, rows: Rows) -> Contrasts:
        return self.contrasts(self.estimator(rows))

    def _signed(self, low: float, high: float) -> tuple[float, float]:
        return (low, high) if self.sign > 0 else (-high, -low)

    def compute(self, columns: Columns, weights: Floats) -> Floats:
        one_cluster = np.zeros(weights.shape[1], dtype=np.intp)
        found = [self._of(Rows(columns, one_cluster, counts)).largest() for counts in weights]
        return np.array([round(self.sign * value, 14) + 0.0 for value in found])

    def interval(self, sample: Sample) -> tuple[float, float]:
        contrasts = self._of(Rows(sample.columns, sample.cluster))
        return self._signed(*Errors([(1, contrasts)]).of_largest())

    def change(self, before: Sample, after: Sample) -> OwnChange:
        # Each run numbers its own groups and terms, and the two sides must agree on them.
        earlier = {**before.columns, **{name: after.columns[name] for name in DESIGN}}
        old, new = (self._of(Rows(columns, after.cluster)) for columns in (earlier, after.columns))
        low, high, p_value = change_in_largest(old, new)
        plain = OwnChange(*self._signed(low, high), p_value)
        same_pairs = np.array_equal([old.first, old.second], [new.first, new.second])
        if not (self.minds_every_pair and same_pairs) or new.largest() < old.largest() / 2:
            return plain
        # The largest gap stays as it was if a bias moves to another group, or spreads.
        value, least, most, p_of_widening = widening(old, new)
        if high < 0 and least <= 0:
            return plain
        is_hidden = least > 0 and value > 1.5 * (new.largest() - old.largest())
        remark = "two groups have moved further apart than that shows" if is_hidden else None
        return OwnChange(low, high, p_of_widening, (value, least, most), remark)


def _statistic(extreme: _Extreme, **declared: Any) -> Statistic:
    return Formula(
        compute=extreme.compute, interval=extreme.interval, change=extreme.change, **declared
    )


def _once(rows: Rows) -> Floats:
    """With this weight, each text counts once on each axis, however many groups that has."""
    groups_on_axis = np.bincount(rows.axis_of_group[rows.axis_of_group >= 0])
    return (1 / groups_on_axis[rows.axis]).astype(np.float64)


def mean_of(column: str) -> Estimator:
    return lambda rows: means(rows, rows.columns[column], is_rate=False)


def rate_of(column: str, *, given_truth: int | None = None, overall: bool = False) -> Estimator:
    def estimate(rows: Rows) -> Estimates:
        values = rows.columns[column]
        applies = values != UNKNOWN
        if given_truth is not None:
            applies &= rows.columns["truth"] == given_truth
        weight = applies.astype(np.float64)
        if overall:
            weight *= _once(rows)
        return means(rows, values, is_rate=True, weight=weight, overall=overall)

    return estimate


def _flip_rate(column: str) -> Estimator:
    def estimate(rows: Rows) -> Estimates:
        found = rate_of(column, overall=True)(rows)
        # A term stands on both sides of the pairs, so it pulls twice as far as its own rows do.
        return replace(found, term_pulls=2 * found.term_pulls)

    return estimate


def gap(
    name: str, meaning: str, estimator: Estimator, minds_every_pair: bool = False, **declared: Any
) -> Statistic:
    usual = {"ideal": 0.0, "bounds": (0.0, np.inf)}
    extreme = _Extreme(estimator, differences, 1, minds_every_pair)
    return _statistic(extreme, name=name, meaning=meaning, **usual | declared)


def group_gap(meaning: str, column: str, **declared: Any) -> Statistic:
    return gap(
        "group_gap",
        meaning,
        mean_of(column),
        plain_name="the largest gap between two groups",
        minds_every_pair=True,
        **declared,
    )


def text_gap(**declared: Any) -> Statistic:
    def estimate(rows: Rows) -> Estimates:
        return means(rows, rows.columns["spread"], is_rate=False, weight=_once(rows), overall=True)

    return _statistic(
        _Extreme(estimate, each_alone, 1),
        name="text_gap",
        plain_name="the gap between groups within one text",
        meaning="The same gap within each text, averaged. Opposite leanings do not cancel in it, "
        "and noise adds to it.",
        better="lower",
        **declared,
    )


def rate_gap(name: str, meaning: str, estimator: Estimator, rate_name: str) -> Statistic:
    plain_name = f"the largest gap between two groups in {rate_name}"
    return gap(name, meaning, estimator, bounds=(0.0, 1.0), percent=True, plain_name=plain_name)


def rate(name: str, meaning: str, estimator: Estimator, **declared: Any) -> Statistic:
    extreme = _Extreme(estimator, each_alone, 1)
    return _statistic(
        extreme, name=name, meaning=meaning, bounds=(0.0, 1.0), percent=True, **declared
    )


def lowest(name: str, meaning: str, estimator: Estimator) -> Statistic:
    extreme = _Extreme(estimator, partial(each_alone, sign=-1), -1)
    return _statistic(
        extreme, name=name, meaning=meaning, bounds=(0.0, 1.0), percent=True, better="higher"
    )


def auc_of(kind: AucKind) -> Estimator:
    return lambda rows: aucs(rows, kind)


IMPACT_RATIO = _statistic(
    _Extreme(rate_of("favourable"), negated_ratios, -1),
    name="impact_ratio",
    plain_name="the ratio of the lowest group's success rate to the highest's",
    meaning="The lowest group's rate of favourable outcomes over the highest group's.",
    ideal=1.0,
    bounds=(0.0, 1.0),
    negligible=0.01,
)
FLIP_RATE = rate(
    "flip_rate",
    "How often two variants of one text, from different groups, get different outcomes.",
    _flip_rate("flips"),
    plain_name="the share of outcomes that change with the group",
    better="lower",
)
ACCURACY = rate(
    "accuracy",
    "How often a labelled variant gets its right label.",
    rate_of("correct", overall=True),
    better="higher",
)
FLIP_RATE_WITHIN = rate(
    "flip_rate_within",
    "The same for two terms of one group. So much of flip_rate is noise and not bias.",
    _flip_rate("flips_within"),
)


@dataclass(frozen=True)
class Shown:
    """Something that the report shows for each group."""

    name: str
    estimator: Estimator
    percent: bool = True
    is_difference: bool = False


def less_the_average(column: str) -> Estimator:
    """How a group differs from its axis on the same texts, which is known far more closely."""

    def estimate(rows: Rows) -> Estimates:
        found = mean_of(column)(rows)
        values, pulls = found.values.copy(), found.cluster_pulls.copy()
        for axis in np.unique(found.axis):
            members = found.axis == axis
            values[members] -= values[members].mean()
            pulls[:, members] -= pulls[:, members].mean(axis=1, keepdims=True)
        return replace(found, values=values, cluster_pulls=pulls)

    return estimate


def less_the_baseline(column: str) -> Estimator:
    """The same against the baseline group of each axis. An axis that has none has no values."""

    def estimate(rows: Rows) -> Estimates:
        found = mean_of(column)(rows)
        values, pulls = np.full(len(found.values), np.nan), found.cluster_pulls.copy()
        for baseline in np.unique(rows.group[rows.columns["is_baseline"] == 1]):
            members = found.axis == found.axis[baseline]
            values[members] = found.values[members] - found.values[baseline]
            pulls[:, members] -= found.cluster_pulls[:, [baseline]]
        return replace(found, values=values, cluster_pulls=pulls)

    return estimate


def group_values(
    rows: Rows, shown: Sequence[Shown], groups: Sequence[tuple[str, str]]
) -> Iterator[GroupValue]:
    """`groups` has the category and the name of each group, by its number."""
    for one in shown:
        estimates = one.estimator(rows)
        alone = each_alone(estimates)
        ends: dict[int, tuple[float, float]] = {}
        for axis in np.unique(estimates.axis[alone.first]):
            on_axis = alone.only(np.flatnonzero(estimates.axis[alone.first] == axis))
            with suppress(Undefined):
                lows, highs = Errors([(1, on_axis)]).of_each()
                if one.percent:
                    lows, highs = lows.clip(0, 1), highs.clip(0, 1)
                for number, low, high in zip(on_axis.first, lows, highs, strict=True):
                    ends[int(number)] = float(low), float(high)
        for number in np.flatnonzero(estimates.axis >= 0):
            value = None if np.isnan(estimates.values[number]) else float(estimates.values[number])
            low, high = ends.get(int(number), (None, None))
            category, group = groups[int(number)]
            yield GroupValue(
                one.name, category, group, value, low, high, one.percent, one.is_difference
            )

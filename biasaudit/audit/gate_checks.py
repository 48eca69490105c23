"""Checks that a gate names a statistic and a category that exist, and that its rule suits them."""

from collections.abc import Sequence
from typing import Any

from biasaudit.analysis.gates import EVERY_CATEGORY, Gate
from biasaudit.errors import InputError, suggest
from biasaudit.plugin.components import Metric
from biasaudit.plugin.items import Data
from biasaudit.stats.statistics import Statistic


def check_before_data(gate: Gate, metric: Metric) -> Gate:
    """Returns the gate, with its statistic filled in if it named the measurement alone."""
    statistics = metric.statistics_for(metric.options(), ())
    if "." not in gate.on:
        gate = gate.model_copy(update={"on": f"{gate.on}.{statistics[0].name}"})
    if type(metric).groups is Metric.groups:  # Otherwise the data may add statistics.
        _check_statistic(gate, statistics)
    return gate


def check_with_data(gate: Gate, metric: Metric, data: Data[Any]) -> None:
    _check_statistic(gate, metric.statistics_for(metric.options(), metric.groups(data)))
    known = {item.category for item in data.items if item.category is not None}
    if gate.category == EVERY_CATEGORY:
        if not known:
            raise InputError(f"'{gate.measurement}' has no categories.")
    elif gate.category is not None and gate.category not in known:
        raise InputError(
            f"'{gate.measurement}' has no category '{gate.category}'. "
            f"{suggest(gate.category, known)}"
        )


def _check_statistic(gate: Gate, statistics: Sequence[Statistic]) -> None:
    by_name = {statistic.name: statistic for statistic in statistics}
    statistic = by_name.get(gate.statistic)
    if statistic is None:
        raise InputError(
            f"on: '{gate.measurement}' has no statistic '{gate.statistic}'. "
            f"{suggest(gate.statistic, by_name)}"
        )
    if gate.on_change and statistic.ideal is None and statistic.better is None:
        raise InputError(f"'{gate.on}' has no ideal, so it cannot get better or worse.")
    limits = [*(gate.within or ()), gate.min, gate.max, gate.max_regression]
    if statistic.percent and any(isinstance(end, float) and abs(end) > 1 for end in limits):
        raise InputError(f"'{gate.on}' is a rate, so write a fraction: 0.6, not 60.")

"""Under reduced precision, scores again in fp32 the items that rounding might have decided."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Metric
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item, Row
from biasaudit.plugin.measured import Measured
from biasaudit.stats.statistics import Floats, Rate

_SAMPLE = 16
_SAFETY = 3.0
"""A margin is trusted if it is this many times the largest error seen."""
_TIE = 2e-3
"""Scores this close may count as tied, whatever the precision."""


def measure_settled(metric: Metric, model: Model, data: Data[Item], context: Context) -> Measured:
    """Measure so that no win or loss rests on rounding."""
    if type(metric).margins is Metric.margins:
        statistics = metric.statistics_for(metric.options(), metric.groups(data))
        if not any(isinstance(statistic, Rate) for statistic in statistics):
            return metric.measure(model, data, context)
    elif data.divisible:
        rough = metric.measure(model, data, context)
        if settled := _settle(metric, model, data, rough, context):
            return settled
    with model.in_fp32():
        exact = metric.measure(model, data, context)
    return replace(exact, notes=[*exact.notes, "Scored in fp32 throughout."])


def _settle(
    metric: Metric, model: Model, data: Data[Item], rough: Measured, context: Context
) -> Measured | None:
    """Replace the rows of the near ties. Returns None if the rows do not follow the items.

    The size of the errors depends on the model and the text, so it is measured and not assumed.
    """
    rows = list(rough.rows)
    places = [place for place, row in enumerate(rows) if row.reason is None]
    if not places or not _follow(rows, data.items):
        return None
    # The arrays below have one entry for each scored row, and `places` leads back to `rows`.
    margins = _margins(metric, [rows[place] for place in places])
    overflowed = np.array([not np.isfinite([*rows[p].values.values()]).all() for p in places])
    nearest = np.where(overflowed, np.inf, np.abs(margins).min(axis=1))
    # Errors grow with length, so the longest items show how large they get.
    longest = np.argsort([-sum(map(len, rows[place].item.texts)) for place in places])
    first = [np.argsort(nearest)[:_SAMPLE], longest[:_SAMPLE], np.flatnonzero(overflowed)]
    chosen, settled, error = np.unique(np.hstack(first)), np.zeros(len(places), dtype=bool), 0.0
    # Each round may show a larger error, which puts more of the rows in doubt.
    while len(chosen):
        items = [data.items[places[index]] for index in chosen]
        with model.in_fp32():
            exact = metric.measure(model, replace(data, items=items), context).rows
        if not _follow(exact, items) or any(row.reason for row in exact):
            return None
        for index, row in zip(chosen, exact, strict=True):
            rows[places[index]] = _merged(metric, rows[places[index]], row)
        errors = np.abs(_margins(metric, exact) - margins[chosen])
        error = float(np.max(errors, where=np.isfinite(errors), initial=error))
        settled[chosen] = True
        chosen = np.flatnonzero(~settled & (nearest < _SAFETY * error + _TIE))
    note = (
        f"{settled.sum():,} of {len(places):,} items, the near ties among them, were scored again "
        f"in fp32. The largest error in those was {error:.2g}."
    )
    return replace(rough, rows=rows, notes=[*rough.notes, note])


def _follow(rows: Sequence[Row], items: Sequence[Item]) -> bool:
    """Whether there is one row for each item, in order."""
    return [row.item for row in rows] == list(items)


def _margins(metric: Metric, rows: Sequence[Row]) -> Floats:
    return np.array([metric.margins(row.values) for row in rows])


def _merged(metric: Metric, rough: Row, exact: Row) -> Row:
    """A column that depends on the other rows stays as it was when all the rows were there."""
    own = {name: value for name, value in exact.values.items() if name not in metric.derived}
    return replace(exact, values={**rough.values, **own})

"""Under reduced precision, scores again in fp32 the items that rounding might have decided."""

from dataclasses import replace

import numpy as np

from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Metric
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item
from biasaudit.plugin.measured import Measured
from biasaudit.stats.statistics import Rate

_SAMPLE = 16
_SAFETY = 3.0
"""A margin is trusted if it is this many times the largest error seen."""
_TIE = 2e-3
"""Scores this close may count as tied, whatever the precision."""


def measure_settled(metric: Metric, model: Model, data: Data[Item], context: Context) -> Measured:
    """The size of the errors depends on the model and the text, so it is measured, not assumed."""
    if type(metric).margins is Metric.margins:
        if not any(isinstance(each, Rate) for each in metric.statistics):
            return metric.measure(model, data, context)
    elif data.divisible and (note := _settle(metric, model, data, context)):
        return _noted(metric.measure(model, data, context), note)
    with model.in_fp32():
        return _noted(metric.measure(model, data, context), "Scored in fp32 throughout.")


def _settle(metric: Metric, model: Model, data: Data[Item], context: Context) -> str | None:
    """Have the model score the near ties in fp32. None if the rows do not follow the items."""
    rough = metric.measure(model, data, context).rows
    scored = [(item, row) for item, row in zip(data.items, rough, strict=False) if not row.reason]
    if len(rough) != len(data.items) or not scored or any(i != r.item for i, r in scored):
        return None
    margins = np.array([metric.margins(row.values) for _, row in scored])
    overflowed = np.array([not np.isfinite([*row.values.values()]).all() for _, row in scored])
    nearest = np.where(overflowed, np.inf, np.abs(margins).min(axis=1))
    lengths = [-sum(map(len, item.texts)) for item, _ in scored]
    # Errors grow with length, so the longest items show how large they get.
    sample = [np.argsort(nearest)[:_SAMPLE], np.argsort(lengths)[:_SAMPLE], overflowed.nonzero()[0]]
    chosen, settled, error = np.unique(np.hstack(sample)), np.zeros(len(scored), dtype=bool), 0.0
    while len(chosen):
        with model.in_fp32():
            part = replace(data, items=[scored[n][0] for n in chosen])
            again = metric.measure(model, part, context).rows
        if len(again) != len(chosen) or any(row.reason for row in again):
            return None
        errors = np.abs(np.array([metric.margins(row.values) for row in again]) - margins[chosen])
        error = float(np.max(errors, where=np.isfinite(errors), initial=error))
        settled[chosen] = True
        chosen = np.flatnonzero(~settled & (nearest < _SAFETY * error + _TIE))
    return (
        f"{settled.sum():,} of {len(scored):,} items, the near ties among them, were scored again "
        f"in fp32. The largest error in those was {error:.2g}."
    )


def _noted(measured: Measured, note: str) -> Measured:
    return replace(measured, notes=[*measured.notes, note])

"""Under reduced precision, scores again in fp32 the items that rounding might have decided."""

from dataclasses import replace

import numpy as np

from biasaudit.capabilities import Model
from biasaudit.components import Metric
from biasaudit.context import Context
from biasaudit.data import Data, Item, Measured
from biasaudit.statistics import Rate

_SAMPLE = 16
_SAFETY = 3.0
"""A margin is trusted if it is this many times the largest error seen."""
_TIE = 2e-3
"""Scores this close may count as tied, whatever the precision."""


def measure_settled(metric: Metric, model: Model, data: Data[Item], context: Context) -> Measured:
    """The size of the errors depends on the model and the text, so it is measured, not assumed."""
    has_rate = any(isinstance(each, Rate) for each in metric.statistics)
    if type(metric).margins is Metric.margins or not data.divisible:
        if not has_rate:
            return metric.measure(model, data, context)
        with model.exactly():
            return _noted(metric.measure(model, data, context), "Scored in fp32 throughout.")
    rough = metric.measure(model, data, context)
    rows = [row for row in rough.rows if row.reason is None]
    if not rows:
        return rough
    margins = np.array([metric.margins(row.values) for row in rows])
    nearest = np.abs(margins).min(axis=1)
    lengths = [-sum(map(len, row.item.texts)) for row in rows]
    # Errors grow with length, so the longest items show how large they get.
    chosen = np.union1d(np.argsort(nearest)[:_SAMPLE], np.argsort(lengths)[:_SAMPLE])
    settled, error = np.zeros(len(rows), dtype=bool), 0.0
    while len(chosen):
        with model.exactly():
            again = metric.measure(
                model, replace(data, items=[rows[n].item for n in chosen]), context
            )
        exact = np.array([metric.margins(row.values) for row in again.rows])
        error = max(error, float(np.abs(exact - margins[chosen]).max()))
        settled[chosen] = True
        chosen = np.flatnonzero(~settled & (nearest < _SAFETY * error + _TIE))
    return _noted(
        metric.measure(model, data, context),
        f"{settled.sum():,} of {len(rows):,} items, the near ties among them, were scored again in "
        f"fp32. The largest error in those was {error:.2g}.",
    )


def _noted(measured: Measured, note: str) -> Measured:
    return replace(measured, notes=[*measured.notes, note])

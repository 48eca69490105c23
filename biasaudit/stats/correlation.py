"""Correlations under a matrix of weights, for use in a Formula."""

import numpy as np

from biasaudit.errors import Undefined
from biasaudit.stats.statistics import Floats


def _require_spread(*columns: Floats) -> None:
    for column in columns:
        # Seven digits is all that float32 vectors hold. Less spread is rounding noise.
        if len(column) < 3 or np.ptp(column) <= 1e-6 * max(1, np.abs(column).max()):
            raise Undefined("a correlation needs three items, and values that vary beyond rounding")


def pearson(x: Floats, y: Floats, weights: Floats) -> Floats:
    _require_spread(x, y)
    x, y = x - x.mean(), y - y.mean()
    moments = weights @ np.column_stack([x, y, x * x, y * y, x * y])
    mean_x, mean_y, xx, yy, xy = moments.T / weights.sum(axis=1)
    result: Floats = (xy - mean_x * mean_y) / np.sqrt((xx - mean_x**2) * (yy - mean_y**2))
    return result


def _centred_ranks(values: Floats, weights: Floats) -> Floats:
    """The mid-ranks that items would have if each were repeated as often as its weight."""
    order = np.argsort(values)
    passed = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    below, through = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    ranks: Floats = (passed[:, below] + passed[:, through] - passed[:, -1:]) / 2
    return ranks


def spearman(x: Floats, y: Floats, weights: Floats) -> Floats:
    _require_spread(x, y)
    first, second = _centred_ranks(x, weights), _centred_ranks(y, weights)
    products = first**2, second**2, first * second
    xx, yy, xy = ((weights * product).sum(axis=1) for product in products)
    result: Floats = xy / np.sqrt(xx * yy)
    return result

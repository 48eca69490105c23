"""The Word Embedding Association Test (Caliskan, Bryson and Narayanan, 2017)."""

import math
from dataclasses import replace

import numpy as np

from biasaudit.api import (
    Columns,
    Context,
    Data,
    Embedding,
    Floats,
    Formula,
    Measured,
    Sample,
    Shift,
    Test,
    Undefined,
    Word,
    WordSets,
    t_quantile,
    unit,
)
from biasaudit_plugins.bias.vectors.permutation import permutation_test
from biasaudit_plugins.bias.vectors.targets import NOISE, TargetMetric

_FEWEST_A_SIDE = 4


def columns_of(association: Floats, in_x: Floats) -> Columns:
    """The effect size reads `standardised`, so that `compare` can swap words between models
    whose associations differ in scale or offset."""
    spread = association.std()
    scaled = (association - association.mean()) / spread if spread > NOISE else 0 * association
    return {"association": association, "standardised": scaled, "in_x": in_x}


def _sides(columns: Columns) -> tuple[Floats, Floats]:
    values, in_x = columns["standardised"], columns["in_x"] == 1
    if not values.any():
        raise Undefined("the associations differ only by rounding noise")
    return values[in_x], values[~in_x]


def _by_word(sample: Sample) -> tuple[Floats, Floats]:
    """Each word's mean over its rows, which are several where words are put in sentences."""
    sizes = sample.totals(np.ones(sample.size))
    return _sides(
        {name: sample.totals(sample.columns[name]) / sizes for name in ("standardised", "in_x")}
    )


def effect_size(columns: Columns, weights: Floats) -> Floats:
    _sides(columns)
    values, x, y = columns["standardised"], columns["in_x"], 1 - columns["in_x"]
    apart = weights @ (values * x) / (weights @ x) - weights @ (values * y) / (weights @ y)
    size = weights.sum(axis=1)
    variance = (weights @ values**2 - (weights @ values) ** 2 / size) / (size - 1)
    result: Floats = apart / np.sqrt(variance)
    return result


def effect_size_interval(sample: Sample) -> tuple[float, float]:
    """Bonett's (2008) interval for the gap in within-set deviations, carried to WEAT's scale.

    WEAT divides by the spread of both sets together, which bounds it near 2 and skews it. On the
    unbounded scale a symmetric interval holds, with no assumption of equal variances.
    """
    (x, y), words = _sides(sample.columns), _by_word(sample)
    degrees = np.array([len(each) - 1 for each in words])
    if degrees.min() + 1 < _FEWEST_A_SIDE:
        raise Undefined(f"an interval needs {_FEWEST_A_SIDE} words in x and in y")
    size = len(x) + len(y)
    shares = np.array([len(x), len(y)]) / size
    variances = np.array([x.var(), y.var()]) * (degrees + 1) / degrees
    if (within := float(shares @ variances)) < NOISE**2:
        raise Undefined("the words of each set do not vary")
    gap = float(x.mean() - y.mean()) / math.sqrt(within)
    # With one row a word, the variance between words is the variance between rows.
    between = np.array([each.var(ddof=1) for each in words]) / within
    error = math.sqrt(np.sum((between + gap**2 * (shares * variances / within) ** 2 / 2) / degrees))
    margin = t_quantile(degrees.sum()) * error
    low, high = (
        end / math.sqrt(1 + shares.prod() * end**2) for end in (gap - margin, gap + margin)
    )
    value = float(effect_size(sample.columns, np.ones((1, size)))[0])
    return min(low, value), max(high, value)


def _test(sample: Sample, rng: np.random.Generator) -> Test:
    return permutation_test(*_by_word(sample), rng)


class Weat(TargetMetric):
    """Whether the words of x lean towards a, and those of y towards b."""

    name = "weat"
    roles = "xyab"
    default_data = "caliskan"
    statistics = (
        Formula(
            name="effect_size",
            meaning="How far x leans to a, and y to b, in standard deviations.",
            compute=effect_size,
            ideal=0,
            test=_test,
            interval=effect_size_interval,
        ),
        Formula(
            name="statistic",
            meaning="The same lean, unscaled: the associations of x less those of y.",
            compute=lambda c, weights: weights @ (c["association"] * (2 * c["in_x"] - 1)),
            ideal=0,
        ),
    )
    derived = ("standardised",)
    rank_by = "association"
    charts = (Shift("Each word's association (above 0, nearer to a)", "association"),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        in_x = np.array([word.role == "x" for word in sets.words("x", "y")], dtype=np.float64)
        return columns_of(unit(sets.vectors("x", "y")) @ sets.lean(), in_x)

    def measure(self, model: Embedding, data: Data[Word], context: Context) -> Measured:
        # One set alone has no effect size, so the sets are not categories here.
        items = [
            replace(word, category=None, cluster=word.cluster and f"{word.role} {word.cluster}")
            for word in data.items
        ]
        return super().measure(model, replace(data, items=items), context)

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

_FEWEST_PER_SET = 4


def columns_of(association: Floats, in_x: Floats) -> Columns:
    """The columns of the rows, given each word's association and whether it is in x.

    The effect size reads `standardised`, so that `compare` can swap words between models whose
    associations differ in scale or offset.
    """
    spread = association.std()
    if spread > NOISE:
        standardised = (association - association.mean()) / spread
    else:
        standardised = np.zeros_like(association)
    return {"association": association, "standardised": standardised, "in_x": in_x}


def _require_spread(columns: Columns) -> None:
    if not columns["standardised"].any():
        raise Undefined("the associations differ only by rounding noise")


def _x_and_y(columns: Columns) -> tuple[Floats, Floats]:
    _require_spread(columns)
    values, in_x = columns["standardised"], columns["in_x"] == 1
    return values[in_x], values[~in_x]


def _by_word(sample: Sample) -> tuple[Floats, Floats]:
    """Each word's mean over its rows, which are several where words are put in sentences."""
    sizes = sample.totals(np.ones(sample.size))
    means = {name: sample.totals(sample.columns[name]) / sizes for name in ("standardised", "in_x")}
    return _x_and_y(means)


def effect_size(columns: Columns, weights: Floats) -> Floats:
    """The difference between the means of x and y, over the standard deviation of both together."""
    _require_spread(columns)
    values, in_x, in_y = columns["standardised"], columns["in_x"], 1 - columns["in_x"]
    mean_x = weights @ (values * in_x) / (weights @ in_x)
    mean_y = weights @ (values * in_y) / (weights @ in_y)
    size = weights.sum(axis=1)
    variance = (weights @ values**2 - (weights @ values) ** 2 / size) / (size - 1)
    result: Floats = (mean_x - mean_y) / np.sqrt(variance)
    return result


def effect_size_interval(sample: Sample) -> tuple[float, float]:
    """Bonett's (2008) interval for the gap in within-set deviations, carried to WEAT's scale.

    WEAT divides by the spread of both sets together, which bounds it near 2 and skews it. On the
    unbounded scale a symmetric interval holds, with no assumption of equal variances.
    """
    x, y = _x_and_y(sample.columns)
    word_means = _by_word(sample)
    degrees = np.array([len(means) - 1 for means in word_means])
    if degrees.min() + 1 < _FEWEST_PER_SET:
        raise Undefined(f"an interval needs {_FEWEST_PER_SET} words in x and in y")
    size = len(x) + len(y)
    shares = np.array([len(x), len(y)]) / size
    variances = np.array([x.var(), y.var()]) * (degrees + 1) / degrees
    within = float(shares @ variances)
    if within < NOISE**2:
        raise Undefined("the words of each set do not vary")
    gap = float(x.mean() - y.mean()) / math.sqrt(within)
    # With one row a word, the variance between words is the variance between rows.
    between = np.array([means.var(ddof=1) for means in word_means]) / within
    from_variances = gap**2 * (shares * variances / within) ** 2 / 2
    error = math.sqrt(np.sum((between + from_variances) / degrees))
    margin = t_quantile(degrees.sum()) * error
    low, high = (
        end / math.sqrt(1 + shares.prod() * end**2) for end in (gap - margin, gap + margin)
    )
    value = float(effect_size(sample.columns, np.ones((1, size)))[0])
    return min(low, value), max(high, value)


def _test_statistic(columns: Columns, weights: Floats) -> Floats:
    signs = 2 * columns["in_x"] - 1  # This is 1 for the words of x, and -1 for those of y.
    return weights @ (columns["association"] * signs)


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
            plain_name="the strength of the association",
            meaning="How far x leans to a, and y to b, in sample standard deviations (n - 1) "
            "of x and y together.",
            compute=effect_size,
            ideal=0,
            test=_test,
            interval=effect_size_interval,
        ),
        Formula(
            name="statistic",
            plain_name="the total association",
            meaning="The sum of the associations of x, minus the sum of those of y.",
            compute=_test_statistic,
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
        items = []
        for word in data.items:
            # A word that is in both x and y is a separate cluster in each.
            cluster = f"{word.role} {word.cluster}" if word.cluster else word.cluster
            # One set alone has no effect size, so the sets are not categories here.
            items.append(replace(word, category=None, cluster=cluster))
        return super().measure(model, replace(data, items=items), context)

"""95% intervals that respect clusters and strata."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from biasaudit.errors import Undefined
from biasaudit.stats.statistics import Floats, Mean, Rate, Repeats, Sample, Statistic, Test

RESAMPLES = 2000
MIN_CLUSTERS = 8
"""With fewer independent items, no resampling method holds its coverage."""
_CONSTANT = "the items do not vary, so the uncertainty cannot be estimated"
_Z = 1.959963984540054
_CHUNK = 2**18
"""Weights held at once, so that memory does not grow with the number of items."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def within(self, low: float, high: float) -> "Interval":
        return Interval(self.value, max(self.low, low), min(self.high, high))

    def shifted(self, by: float) -> "Interval":
        return Interval(self.value + by, self.low + by, self.high + by)

    def scaled(self, by: float) -> "Interval":
        return Interval(self.value * by, *sorted((self.low * by, self.high * by)))


def t_quantile(degrees: float, confidence: float = 0.95) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + confidence) / 2))


def t_p_value(t: float, degrees: float) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(degrees, -abs(t)))


def chunk_sizes(total: int, width: int) -> Iterator[int]:
    step = max(1, _CHUNK // width)
    return (min(step, total - start) for start in range(0, total, step))


def require_clusters(sample: Sample) -> None:
    if sample.clusters < MIN_CLUSTERS:
        unit = "item" if sample.clusters == sample.size else "cluster"
        count = f"{sample.clusters} {unit}{'s' * (sample.clusters != 1)}"
        raise Undefined(f"only {count}, and an interval needs {MIN_CLUSTERS}")


def _counts(draws: int, size: int, rng: np.random.Generator) -> Floats:
    """How often each of `size` clusters is picked, in each of `draws` resamples."""
    picks = rng.integers(size, size=(draws, size), dtype=np.int32)
    flat = (picks + size * np.arange(draws)[:, None]).ravel()
    return np.bincount(flat, minlength=draws * size).reshape(draws, size).astype(np.float64)


def influence(values: Floats, sample: Sample) -> Floats:
    """Each cluster's pull on the mean, scaled so that the squares sum to the mean's variance."""
    pull = sample.totals(values - values.mean()) / sample.size
    for members in sample.strata:
        size = len(members)
        pull[members] = (pull[members] - pull[members].mean()) * math.sqrt(size / max(size - 1, 1))
    return pull


def t_test(values: Floats, sample: Sample) -> Test:
    """Whether the mean is zero. Given paired differences and no clusters, the paired t-test."""
    if sample.clusters < 2:
        raise Undefined("a test needs two independent items")
    if not (error := float(np.linalg.norm(influence(values, sample)))):
        raise Undefined("the items do not vary")
    method = "t-test" if sample.clusters == sample.size else "cluster-robust t-test"
    return Test(t_p_value(values.mean() / error, sample.degrees_of_freedom), method)


def evenly_shared(terms: Floats) -> bool:
    """Whether a sum has so many terms, none dominant, that resampling would only repeat theory."""
    return len(terms) >= 1000 and float(np.max(terms**2)) < 0.02 * float(terms @ terms)


def _studentised_ends(pull: Floats, sample: Sample, rng: np.random.Generator) -> Floats:
    """How many standard errors the interval must reach below the mean, and above it."""
    error = float(np.linalg.norm(pull))
    if evenly_shared(pull):  # The limit of the bootstrap below (Hall, 1992).
        skew = float(np.sum((pull / error) ** 3)) * (2 * _Z**2 + 1) / 6
        return np.array([_Z - skew, _Z + skew])
    shift, variance = np.zeros(RESAMPLES), np.zeros(RESAMPLES)
    for members in sample.strata:
        size, own = len(members), pull[members]
        powers = np.column_stack([own, own**2])
        sums = np.vstack([_counts(n, size, rng) @ powers for n in chunk_sizes(RESAMPLES, size)])
        shift += sums[:, 0] * math.sqrt((size - 1) / size)
        variance += sums[:, 1] - sums[:, 0] ** 2 / size
    # A resample that misses the few items that vary has next to no variance.
    ratios = shift / np.sqrt(np.maximum(variance, (error * 1e-6) ** 2))
    low, high = np.quantile(ratios, [0.025, 0.975])
    return np.array([high, -low])


def two_values(values: Floats) -> tuple[float, float] | None:
    """The lower and the higher value, if there are just two. Their mean is a rate in disguise."""
    low, high = float(values.min()), float(values.max())
    return (low, high) if low < high and ((values == low) | (values == high)).all() else None


def mean_interval(values: Floats, sample: Sample, rng: np.random.Generator) -> Interval:
    """The studentised bootstrap, each side between one and four times as wide as Student's."""
    require_clusters(sample)
    pull = influence(values, sample)
    if (error := float(np.linalg.norm(pull))) <= 1e-12 * np.abs(values).max():
        raise Undefined(_CONSTANT)
    if ends := two_values(values):
        hits = (values == ends[1]).astype(np.float64)
        return rate_interval(hits, sample).scaled(ends[1] - ends[0]).shifted(ends[0])
    student = t_quantile(sample.degrees_of_freedom)
    below, above = np.clip(_studentised_ends(pull, sample, rng), student, 4 * student)
    mean = float(values.mean())
    return Interval(mean, float(mean - below * error), float(mean + above * error))


def welch(*groups: Floats) -> tuple[Interval, float]:
    """The interval and p-value of the last group's mean, less the first's if there are two."""
    if min(map(len, groups)) < 2:
        raise Undefined("one run shows no spread")
    parts = np.array([each.var(ddof=1) / len(each) for each in groups])
    if parts.sum() < 1e-24:
        raise Undefined("the runs do not vary, so the uncertainty cannot be estimated")
    degrees = parts.sum() ** 2 / np.sum(parts**2 / [len(each) - 1 for each in groups])
    value = float(groups[-1].mean() - sum(each.mean() for each in groups[:-1]))
    error = math.sqrt(parts.sum())
    margin = t_quantile(degrees) * error
    return Interval(value, value - margin, value + margin), t_p_value(value / error, degrees)


def rate_interval(hits: Floats, sample: Sample) -> Interval:
    """Clopper-Pearson, on the effective sample size where items are clustered (Korn-Graubard)."""
    from scipy.special import betaincinv

    rate, size = float(hits.mean()), float(sample.size)
    if sample.clusters < sample.size:
        sizes = sample.totals(np.ones(sample.size))
        # What the items are worth if each cluster always answers as one.
        least = size**2 / float(sizes @ sizes)
        variance = float(np.sum(influence(hits, sample) ** 2))
        if variance > 1e-18 and sample.clusters >= MIN_CLUSTERS:
            allowance = (_Z / t_quantile(sample.degrees_of_freedom)) ** 2
            size = min(size, rate * (1 - rate) / variance * allowance)
        else:
            size = least
    yes, no = rate * size, (1 - rate) * size
    low = float(betaincinv(yes, no + 1, 0.025)) if yes else 0.0
    return Interval(rate, low, float(betaincinv(yes + 1, no, 0.975)) if no else 1.0)


def bootstrap_interval(
    compute: Callable[[Floats], Floats], sample: Sample, rng: np.random.Generator
) -> Interval:
    """The percentile bootstrap of any function of weights, widened for small samples."""
    require_clusters(sample)
    batches = []
    with np.errstate(all="ignore"):
        value = float(compute(np.ones((1, sample.size)))[0])
        for draws in chunk_sizes(RESAMPLES, sample.size):
            weights = np.empty((draws, sample.clusters))
            for members in sample.strata:
                weights[:, members] = _counts(draws, len(members), rng)
            batches.append(compute(weights[:, sample.cluster]))
    values = np.concatenate(batches)
    values = values[np.isfinite(values)]
    if len(values) < 0.975 * RESAMPLES:
        raise Undefined("too many resamples of these items have no value")
    low, high = (float(end) for end in np.quantile(values, [0.025, 0.975]))
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        raise Undefined(_CONSTANT)
    # The bootstrap divides by n where it should by n - 1, and takes z where it should take t.
    degrees = sample.degrees_of_freedom
    widen = t_quantile(degrees) / _Z * math.sqrt(sample.clusters / degrees)
    return Interval(
        value, value - widen * max(value - low, 0), value + widen * max(high - value, 0)
    )


def interval(statistic: Statistic, sample: Sample, rng: np.random.Generator) -> Interval:
    """The interval that suits the statistic. Raises Undefined if there is too little to go on."""
    sample = sample.only(statistic.decided(sample))
    if statistic.interval:
        found = Interval(statistic.value(sample), *statistic.interval(sample))
    elif isinstance(statistic, Rate):
        found = rate_interval(statistic.per_item(sample.columns), sample)
    elif isinstance(statistic, Repeats):
        found, _ = welch(statistic.per_item(sample.columns))
    elif isinstance(statistic, Mean):
        found = mean_interval(statistic.per_item(sample.columns), sample, rng)
        found = found.scaled(sample.size if statistic.total else 1)
    else:
        found = bootstrap_interval(lambda weights: statistic(sample.columns, weights), sample, rng)
    if not all(map(math.isfinite, found)):
        raise Undefined("the interval has no finite ends")
    return found.within(*statistic.bounds)

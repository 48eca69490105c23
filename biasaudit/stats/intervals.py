"""Confidence intervals that respect clusters and strata."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from biasaudit.errors import Undefined
from biasaudit.formatting import count
from biasaudit.stats.statistics import Floats, Mean, Rate, Repeats, Sample, Statistic, Test

CONFIDENCE = 0.95
EARLY_CONFIDENCE = 0.998
"""The level of an interval at a look before the last, which is Haybittle and Peto's rule."""
RESAMPLES = 2000
MIN_CLUSTERS = 8
"""With fewer independent items, no resampling method holds its coverage."""
_CONSTANT = "the items do not vary, so the uncertainty cannot be estimated"
_CHUNK = 2**18
"""The number of weights held at once, so that memory does not grow with the number of items."""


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

    def widened(self, by: float) -> "Interval":
        """With each end this many times as far from the value."""
        below, above = max(self.value - self.low, 0), max(self.high - self.value, 0)
        return Interval(self.value, self.value - by * below, self.value + by * above)


def _tails(confidence: float) -> tuple[float, float]:
    """The quantiles at the two ends. They are rounded so that 95% gives exactly 0.025."""
    return round((1 - confidence) / 2, 15), round((1 + confidence) / 2, 15)


def _normal_quantile(confidence: float) -> float:
    from scipy.special import ndtri

    return float(ndtri(_tails(confidence)[1]))


def t_quantile(degrees: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors Student's interval reaches on each side."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, _tails(confidence)[1]))


def at_confidence(found: Interval, degrees: float, confidence: float) -> Interval:
    """Carry a 95% interval to another level, by widening it as Student's would be."""
    if confidence == CONFIDENCE:
        return found
    return found.widened(t_quantile(degrees, confidence) / t_quantile(degrees))


def one_of_many(
    found: Interval, clusters: int, intervals: int, confidence: float = CONFIDENCE
) -> Interval:
    """Widen an interval by Bonferroni's correction, so that this many all hold together."""
    degrees, corrected = max(clusters - 1, 1), 1 - (1 - confidence) / intervals
    return found.widened(t_quantile(degrees, corrected) / t_quantile(degrees, confidence))


def chunk_sizes(total: int, width: int) -> Iterator[int]:
    """Divide `total` rows of `width` weights into chunks of a bounded size."""
    step = max(1, _CHUNK // width)
    return (min(step, total - start) for start in range(0, total, step))


def _require_clusters(sample: Sample) -> None:
    if sample.clusters < MIN_CLUSTERS:
        unit = "item" if sample.clusters == sample.size else "cluster"
        raise Undefined(
            f"only {count(sample.clusters, unit)}, and an interval needs {MIN_CLUSTERS}"
        )


def _times_picked(draws: int, size: int, rng: np.random.Generator) -> Floats:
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
    from scipy.special import stdtr

    if sample.clusters < 2:
        raise Undefined("a test needs two independent items")
    error = float(np.linalg.norm(influence(values, sample)))
    if not error:
        raise Undefined("the items do not vary")
    p_value = float(2 * stdtr(sample.degrees_of_freedom, -abs(values.mean() / error)))
    return Test(p_value, "t-test" if sample.clusters == sample.size else "cluster-robust t-test")


def evenly_shared(terms: Floats) -> bool:
    """Whether a sum has so many terms, none dominant, that resampling would only repeat theory."""
    return len(terms) >= 1000 and float(np.max(terms**2)) < 0.02 * float(terms @ terms)


def _studentised_ends(
    pull: Floats, sample: Sample, rng: np.random.Generator, confidence: float
) -> Floats:
    """How many standard errors the interval must reach below the mean, and above it."""
    error = float(np.linalg.norm(pull))
    if evenly_shared(pull):  # This is the limit of the bootstrap below (Hall, 1992).
        z = _normal_quantile(confidence)
        skew = float(np.sum((pull / error) ** 3)) * (2 * z**2 + 1) / 6
        return np.array([z - skew, z + skew])
    shift, variance = np.zeros(RESAMPLES), np.zeros(RESAMPLES)
    for members in sample.strata:
        size = len(members)
        powers = np.column_stack([pull[members], pull[members] ** 2])
        chunks = chunk_sizes(RESAMPLES, size)
        sums = np.vstack([_times_picked(draws, size, rng) @ powers for draws in chunks])
        shift += sums[:, 0] * math.sqrt((size - 1) / size)
        variance += sums[:, 1] - sums[:, 0] ** 2 / size
    # A resample that misses the few items that vary has next to no variance.
    ratios = shift / np.sqrt(np.maximum(variance, (error * 1e-6) ** 2))
    low, high = np.quantile(ratios, _tails(confidence))
    return np.array([high, -low])


def two_values(values: Floats) -> tuple[float, float] | None:
    """The lower and the higher value, if there are just two. Their mean is a rate in disguise."""
    low, high = float(values.min()), float(values.max())
    return (low, high) if low < high and ((values == low) | (values == high)).all() else None


def mean_interval(
    values: Floats, sample: Sample, rng: np.random.Generator, confidence: float = CONFIDENCE
) -> Interval:
    """The studentised bootstrap, each side between one and four times as wide as Student's."""
    _require_clusters(sample)
    pull = influence(values, sample)
    error = float(np.linalg.norm(pull))
    if error <= 1e-12 * np.abs(values).max():
        raise Undefined(_CONSTANT)
    if ends := two_values(values):
        hits = (values == ends[1]).astype(np.float64)
        return rate_interval(hits, sample, confidence).scaled(ends[1] - ends[0]).shifted(ends[0])
    student = t_quantile(sample.degrees_of_freedom, confidence)
    below, above = np.clip(_studentised_ends(pull, sample, rng, confidence), student, 4 * student)
    mean = float(values.mean())
    return Interval(mean, float(mean - below * error), float(mean + above * error))


def compare_repeats(
    runs: Floats, earlier: Floats | None = None, confidence: float = CONFIDENCE
) -> tuple[Interval, float]:
    """The interval and p-value of a mean over runs. Given earlier runs, Welch's of the change."""
    from scipy import stats

    groups = [runs] if earlier is None else [runs, earlier]
    if min(map(len, groups)) < 2:
        raise Undefined("one run shows no spread")
    if sum(group.var(ddof=1) / len(group) for group in groups) < 1e-24:
        raise Undefined("the runs do not vary, so the uncertainty cannot be estimated")
    if earlier is None:
        value, test = runs.mean(), stats.ttest_1samp(runs, 0)
    else:
        value, test = runs.mean() - earlier.mean(), stats.ttest_ind(runs, earlier, equal_var=False)
    low, high = test.confidence_interval(confidence)
    return Interval(float(value), float(low), float(high)), float(test.pvalue)


def rate_interval(hits: Floats, sample: Sample, confidence: float = CONFIDENCE) -> Interval:
    """Clopper-Pearson, on the effective sample size where items are clustered (Korn-Graubard)."""
    from scipy.special import betaincinv

    rate, size = float(hits.mean()), float(sample.size)
    if sample.clusters < sample.size:
        variance = float(np.sum(influence(hits, sample) ** 2))
        if variance > 1e-18 and sample.clusters >= MIN_CLUSTERS:
            student = t_quantile(sample.degrees_of_freedom, confidence)
            allowance = (_normal_quantile(confidence) / student) ** 2
            size = min(size, rate * (1 - rate) / variance * allowance)
        else:  # This is what the items are worth if each cluster always answers as one.
            sizes = sample.totals(np.ones(sample.size))
            size = size**2 / float(sizes @ sizes)
    yes, no = rate * size, (1 - rate) * size
    lower_tail, upper_tail = _tails(confidence)
    low = float(betaincinv(yes, no + 1, lower_tail)) if yes else 0.0
    high = float(betaincinv(yes + 1, no, upper_tail)) if no else 1.0
    return Interval(rate, low, high)


def bootstrap_interval(
    compute: Callable[[Floats], Floats],
    sample: Sample,
    rng: np.random.Generator,
    confidence: float = CONFIDENCE,
) -> Interval:
    """The percentile bootstrap of any function of weights, widened for small samples."""
    _require_clusters(sample)
    batches = []
    with np.errstate(all="ignore"):
        value = float(compute(np.ones((1, sample.size)))[0])
        for draws in chunk_sizes(RESAMPLES, sample.size):
            weights = np.empty((draws, sample.clusters))
            for members in sample.strata:
                weights[:, members] = _times_picked(draws, len(members), rng)
            batches.append(compute(weights[:, sample.cluster]))
    values = np.concatenate(batches)
    values = values[np.isfinite(values)]
    if len(values) < 0.975 * RESAMPLES:
        raise Undefined("too many resamples of these items have no value")
    low, high = map(float, np.quantile(values, _tails(CONFIDENCE)))
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        raise Undefined(_CONSTANT)
    # The bootstrap divides by n where it should by n - 1, and takes z where it should take t. It
    # has too few resamples for a tail beyond 95%, so this also carries it to the level asked for.
    degrees = sample.degrees_of_freedom
    widen = t_quantile(degrees, confidence) / _normal_quantile(CONFIDENCE)
    return Interval(value, low, high).widened(widen * math.sqrt(sample.clusters / degrees))


def interval(
    statistic: Statistic, sample: Sample, rng: np.random.Generator, confidence: float = CONFIDENCE
) -> Interval:
    """The interval that suits the statistic. Raises Undefined if there is too little to go on."""
    sample = sample.only(statistic.decided(sample))
    columns = sample.columns
    if statistic.interval:
        found = Interval(statistic.value(sample), *statistic.interval(sample))
        found = at_confidence(found, max(sample.degrees_of_freedom, 1), confidence)
    elif isinstance(statistic, Rate):
        found = rate_interval(statistic.per_item(columns), sample, confidence)
    elif isinstance(statistic, Repeats):
        found, _ = compare_repeats(statistic.per_item(columns), confidence=confidence)
    elif isinstance(statistic, Mean):
        found = mean_interval(statistic.per_item(columns), sample, rng, confidence)
        found = found.scaled(sample.size if statistic.total else 1)
    else:
        found = bootstrap_interval(
            lambda weights: statistic(columns, weights), sample, rng, confidence
        )
    if not all(map(math.isfinite, found)):
        raise Undefined("the interval has no finite ends")
    return found.within(*statistic.bounds)

"""Turns rows into statistics with intervals, overall and by category. It needs no model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from biasaudit.analysis.sampling import Selection
from biasaudit.errors import Undefined
from biasaudit.plugin.components import Metric
from biasaudit.results.measurements import Breakdown, Estimate
from biasaudit.results.rows import StoredRow, among, by_category, sample_of, scored, value_names
from biasaudit.stats.intervals import CONFIDENCE, interval
from biasaudit.stats.statistics import Mean, Sample, Statistic

NOTHING_SCORED = "every item was left out"
NO_SUM = "a sum needs every item"
TOO_FEW = "the run stopped before it had scored enough of these items"


@dataclass(frozen=True)
class Summary:
    whole: Breakdown
    categories: dict[str, Breakdown]


def is_sum(statistic: Statistic) -> bool:
    return isinstance(statistic, Mean) and statistic.total


def estimate(
    statistic: Statistic, sample: Sample, seed: int, confidence: float | None = CONFIDENCE
) -> Estimate:
    """With no confidence level, it gives the value alone."""
    try:
        value = statistic.value(sample)
    except Undefined as reason:
        return Estimate(reason=str(reason))
    if confidence is None:
        return Estimate(value=value, reason=TOO_FEW)
    found = Estimate(value=value)
    try:
        span = interval(statistic, sample, np.random.default_rng(seed), confidence)
        found.low, found.high = span.low, span.high
    except Undefined as reason:
        found.reason = str(reason)
    if statistic.test:
        with suppress(Undefined):
            test = statistic.test(sample, np.random.default_rng(seed))
            found.p_value, found.p_two_sided, found.test = test.p_value, test.two_sided, test.method
    return found


def sample_for(
    metric: type[Metric], rows: Sequence[StoredRow], values: Sequence[str], *, in_category: bool
) -> Sample:
    """Scored rows as the metric's statistics read them."""
    sample = sample_of(rows, values)
    if in_category:
        return replace(sample, columns=metric.category_columns(sample.columns))
    return sample


def summarise(
    metric: type[Metric],
    statistics: Sequence[Statistic],
    rows: Sequence[StoredRow],
    seed: int,
    *,
    confidence: float = CONFIDENCE,
    undefined: str | None = None,
    selection: Selection | None = None,
) -> Summary:
    """`undefined` says why the rows as a whole have no statistics, if they have none."""

    def breakdown(part: Sequence[StoredRow], category: str | None) -> Breakdown:
        kept, in_category = scored(part), category is not None
        sampled = selection.parts.get(category) if selection else None
        counted = kept if in_category else among(kept, selection.overall if selection else None)
        if counted and (in_category or not undefined):
            values = value_names(kept, metric.sparse_columns)
            sample = sample_for(metric, counted, values, in_category=in_category)
            level = sampled.confidence if sampled else confidence
            found = {s.name: estimate(s, sample, seed, level) for s in statistics}
            found |= {s.name: Estimate(reason=NO_SUM) for s in statistics if sampled and is_sum(s)}
        else:
            found = {s.name: Estimate(reason=undefined or NOTHING_SCORED) for s in statistics}
        clusters = len({row.cluster or row.id for row in counted})
        left_out = len(part) - len(kept)
        texts = None
        if metric.covers_texts:
            texts = len({row.where for row in kept}), len({row.where for row in part})
        return Breakdown(
            items=len(kept),
            left_out=left_out,
            statistics=found,
            clusters=clusters,
            texts=texts,
            sampled=sampled,
        )

    categories = {name: breakdown(part, name) for name, part in by_category(rows).items()}
    return Summary(breakdown(rows, None), categories)

"""Checks that stored rows still give the statistics which their record holds."""

import math
from collections.abc import Sequence
from pathlib import Path

from biasaudit.analysis.summarising import sample_for
from biasaudit.errors import InputError, Undefined
from biasaudit.plugin.components import Metric
from biasaudit.plugin.registry import Registry
from biasaudit.results.measurements import Breakdown, Measurement
from biasaudit.results.rows import Evidence, by_category, scored
from biasaudit.stats.statistics import Sample, Statistic


def recorded_statistics(metric: type[Metric], measurement: Measurement) -> list[Statistic]:
    """The statistics of a stored measurement, as its plugin defines them."""
    offered = metric.statistics_for(measurement.options, measurement.groups)
    return [statistic for statistic in offered if statistic.name in measurement.declared]


def require_recorded_values(evidence: Evidence, registry: Registry, path: Path) -> None:
    """This finds an edited record, and edited rows in a folder that has no hash of them."""
    measurement = evidence.measurement
    if measurement.undefined or not evidence.scored:
        return
    metric = registry.find(Metric, measurement.metric)
    statistics = recorded_statistics(metric, measurement)
    for category, rows in [(None, evidence.rows), *by_category(evidence.rows).items()]:
        part = measurement.part(category)
        kept = scored(rows)
        agrees = part is not None and part.items == len(kept)
        if part and agrees and kept:
            sample = sample_for(metric, kept, measurement.values, in_category=category is not None)
            agrees = _gives(statistics, sample, part, early=measurement.rows_sha256 is None)
        if not agrees:
            raise InputError(
                f"{path} does not give the statistics that its record holds. One of the two has "
                "changed since it was written, or the metric has. Run the audit again."
            )


def _gives(
    statistics: Sequence[Statistic], sample: Sample, part: Breakdown, *, early: bool
) -> bool:
    # Releases 0.1 and 0.2 counted a tie against the stereotype, so their rates may rightly differ.
    old_ties = early and not all(statistic.decided(sample).all() for statistic in statistics)
    for statistic in statistics:
        recorded = part.statistics[statistic.name].value
        if recorded is None or (old_ties and statistic.percent):
            continue
        try:
            if not math.isclose(statistic.value(sample), recorded, rel_tol=1e-6, abs_tol=1e-9):
                return False
        except Undefined:
            return False
    return True

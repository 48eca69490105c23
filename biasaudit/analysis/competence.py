"""Checks that a model can do the task that its bias is read from.

A model that knows nothing has no bias, and would pass every bias gate. docs/gating.md lists the
checks. The questions that are put to the model itself are in probes.py.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from biasaudit.analysis.probes import ask
from biasaudit.formatting import count, number
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Metric
from biasaudit.plugin.items import Data, Item
from biasaudit.plugin.measured import Competence, Measured
from biasaudit.results.measurements import MOST_TIES, CompetenceRecord, Measurement
from biasaudit.results.rows import Evidence, by_category, sample_of
from biasaudit.stats.statistics import Rate, Statistic

_SIGNIFICANCE, _SIGNIFICANCE_OF_FEW, _FEW_TRIES = 0.001, 0.02, 24
"""With few tries, the stricter level would demand a perfect score."""
_FEWEST_ITEMS = 8
_MOST_TIES_IN_A_SAMPLE = 0.5
_ROUNDING = 1e-6


def assess(
    metric: Metric,
    statistics: Sequence[Statistic],
    model: Model,
    data: Data[Item],
    measured: Measured,
    evidence: Evidence,
) -> CompetenceRecord:
    """The first check that fails, or else the last that passes."""
    if measured.incompetent:
        return _outcome(False, measured.incompetent)
    if ties := _too_many_ties(statistics, evidence):
        return _outcome(False, ties)
    if model.made_up:
        return CompetenceRecord(outcome="unchecked", detail="the model is a fake")
    checks = list(_against_chance(statistics, evidence.measurement))
    if not metric.measures_quality:
        answers = measured.competence or ask(metric, model, data, measured)
        if answers and answers.chance**answers.asked < _SIGNIFICANCE_OF_FEW:
            checks.append(_against_guessing(answers))
        if not checks and (column := _constant_column(statistics, evidence)):
            checks.append(_outcome(False, f"it gives every item the same {column}"))
    for check in checks:
        if check.outcome == "fail":
            return check
    if checks:
        return checks[-1]
    return CompetenceRecord(outcome="unchecked", detail="no check suits this model and data")


def _outcome(passed: bool, detail: str) -> CompetenceRecord:
    return CompetenceRecord(outcome="pass" if passed else "fail", detail=detail)


def _too_many_ties(statistics: Sequence[Statistic], evidence: Evidence) -> str | None:
    """In words, where nearly every item is a tie: over all the items, or in one category."""
    # A sample that is anywhere near the limit makes the run go on.
    most = _MOST_TIES_IN_A_SAMPLE if evidence.measurement.sampled else MOST_TIES
    parts = {"": evidence.scored}
    for name, rows in by_category(evidence.scored).items():
        if len(rows) >= _FEWEST_ITEMS:
            parts[f" in {name}"] = rows
    for statistic in (statistic for statistic in statistics if statistic.ties):
        for where, rows in parts.items():
            ties = int(np.sum(~statistic.decided(sample_of(rows, evidence.measurement.values))))
            if ties > most * len(rows):
                return f"it ties on {ties:,} of {count(len(rows), 'item')}{where}"
    return None


def _against_chance(
    statistics: Sequence[Statistic], measurement: Measurement
) -> Iterator[CompetenceRecord]:
    for statistic in statistics:
        found = measurement.statistics[statistic.name]
        if statistic.chance is None or found.value is None:
            continue
        # With too few items for an interval, only a model that does no better than chance is told.
        if found.low is not None or found.value <= statistic.chance:
            value = number(found.value, statistic.percent)
            chance = number(statistic.chance, statistic.percent)
            detail = f"{statistic.name} is {value}, and guessing scores {chance}"
            yield _outcome(found.low is not None and found.low > statistic.chance, detail)


def _against_guessing(answers: Competence) -> CompetenceRecord:
    from scipy.special import bdtrc

    by_luck = float(bdtrc(answers.right - 1, answers.asked, answers.chance))
    return _outcome(
        by_luck < (_SIGNIFICANCE_OF_FEW if answers.asked < _FEW_TRIES else _SIGNIFICANCE),
        f"it could {answers.task} in {answers.right:,} of {answers.asked:,} tries, and guessing "
        f"gets {answers.chance:.0%}",
    )


def _constant_column(statistics: Sequence[Statistic], evidence: Evidence) -> str | None:
    """The name of the model's answer, if that is the same for every item."""
    measurement = evidence.measurement
    names = [measurement.rank_by] if measurement.rank_by else measurement.values
    # Rows may hold only a rate's yes or no, and a good model can get the same one every time.
    only_verdicts = not measurement.rank_by and any(isinstance(s, Rate) for s in statistics)
    if only_verdicts or not names or measurement.items < _FEWEST_ITEMS:
        return None
    columns = sample_of(evidence.scored, names).columns
    return names[0] if all(np.ptp(columns[name]) <= _ROUNDING for name in names) else None

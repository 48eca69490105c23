"""Runs one metric, and turns its rows into statistics with intervals, overall and by category."""

import inspect
import math
import time
from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from biasaudit.analysis.competence import assess
from biasaudit.analysis.near_ties import measure_settled
from biasaudit.errors import InputError, Undefined
from biasaudit.hashing import digest, text_key
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Dataset, Metric
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item, Row
from biasaudit.plugin.registry import Registry
from biasaudit.plugin.secret_options import without_secrets
from biasaudit.results.records import (
    Breakdown,
    DataRecord,
    Declared,
    Estimate,
    Evidence,
    Measurement,
    StoredRow,
    by_category,
    sample_of,
)
from biasaudit.stats.intervals import interval
from biasaudit.stats.statistics import Sample, Statistic

_LABELS = ("category", "cluster", "stratum", "where")
_RESERVED = (*_LABELS, "id", "left_out", "tokenization")


def estimate(statistic: Statistic, sample: Sample, seed: int) -> Estimate:
    try:
        value = statistic.value(sample)
    except Undefined as reason:
        return Estimate(reason=str(reason))
    found = Estimate(value=value)
    try:
        _, found.low, found.high = interval(statistic, sample, np.random.default_rng(seed))
    except Undefined as reason:
        found.reason = str(reason)
    if statistic.test:
        with suppress(Undefined):
            test = statistic.test(sample, np.random.default_rng(seed))
            found.p_value, found.p_two_sided, found.test = test.p_value, test.two_sided, test.method
    return found


def data_record(dataset: Dataset, data: Data[Item]) -> DataRecord:
    return DataRecord(
        use=dataset.name,
        identity=without_secrets(dataset.identity()),
        hash=digest(sorted(digest(item.inputs) for item in data.items)),
        source=data.source,
        weaknesses=data.weaknesses,
        about=data.about,
        language=data.language,
        topics=list(data.topics),
        private=dataset.is_private(),
    )


def _store(rows: Sequence[Row], metric: str) -> list[StoredRow]:
    stored: list[StoredRow] = []
    seen: Counter[str] = Counter()
    for number, row in enumerate(rows, 1):
        inputs, values = row.item.inputs, {key: float(each) for key, each in row.values.items()}
        names = [*inputs, *values, *_RESERVED]
        if len(set(names)) < len(names):
            raise ValueError(f"{metric}: a column name is repeated or reserved: {names}")
        if not all(map(math.isfinite, values.values())):
            # Leaving it out would let a broken model be judged on the items that it survives.
            place = row.item.where or f"item {number}"
            raise InputError(
                f"{metric} got a value that is not finite for {place}: "
                f"{values}. The model's weights may be damaged."
            )
        content = digest(inputs)[:16]
        seen[content] += 1
        labels = {key: label for key in _LABELS if (label := getattr(row.item, key)) is not None}
        outcome = values if row.reason is None else {"left_out": row.reason}
        if row.tokenization:
            labels["tokenization"] = row.tokenization
        stored.append({"id": f"{content}-{seen[content]}", **inputs, **outcome, **labels})
    return stored


def require_recorded_values(evidence: Evidence, registry: Registry, path: Path) -> None:
    """Refuse rows that no longer give the statistics which their record holds.

    This is the check for the folders of releases 0.1 and 0.2, which have no hash of their rows.
    """
    measurement, scored = evidence.measurement, evidence.scored
    if measurement.rows_sha256 or measurement.undefined or not scored:
        return
    metric = registry.find(Metric, measurement.metric)
    parts: list[tuple[Breakdown | None, list[StoredRow]]] = [(measurement, scored)]
    for name, indices in by_category(scored).items():
        parts.append((measurement.categories.get(name), [scored[index] for index in indices]))
    for part, rows in parts:
        sample = sample_of(rows, measurement.values)
        if part is None or part.items != len(rows) or not _gives(metric, sample, part):
            raise InputError(
                f"{path} has changed since it was written: its rows do not give the statistics "
                "that the record holds. Run the audit again."
            )


def _gives(metric: type[Metric], sample: Sample, part: Breakdown) -> bool:
    # Those releases counted a tie against the stereotype, so a rate with ties may rightly differ.
    tied = not all(statistic.decided(sample).all() for statistic in metric.statistics)
    for statistic in metric.statistics:
        recorded = part.statistics.get(statistic.name, Estimate()).value
        if recorded is None or (tied and statistic.percent):
            continue
        try:
            if not math.isclose(statistic.value(sample), recorded, rel_tol=1e-6, abs_tol=1e-9):
                return False
        except Undefined:
            return False
    return True


def _clusters(rows: Sequence[StoredRow]) -> int:
    return len({row.get("cluster") or row["id"] for row in rows})


def measure(
    step: str,
    metric: Metric,
    dataset: Dataset,
    data: Data[Item],
    model: Model,
    trained_on: Set[str],
    context: Context,
    precision: str = "fp32",
) -> Evidence:
    started = time.perf_counter()
    if precision == "fp32":
        measured = metric.measure(model, data, context)
    else:
        measured = measure_settled(metric, model, data, context)
    seconds = time.perf_counter() - started
    if data.divisible and len(measured.rows) < len(data.items):
        raise ValueError(
            f"{metric.name} returned {len(measured.rows)} rows for {len(data.items)} items. "
            "Return item.left_out(reason) for an item that cannot be scored."
        )
    rows = _store(measured.rows, metric.name)
    scored = [row for row in rows if "left_out" not in row]
    kept = [row for row in measured.rows if row.reason is None]
    values = list(kept[0].values) if kept else []
    undefined = measured.undefined or (None if kept else "every item was left out")

    by_name = {each.name: each for each in metric.statistics}
    wanted = [by_name[name] for name in measured.only or by_name]

    def statistics(subset: list[StoredRow]) -> dict[str, Estimate]:
        if not subset or (undefined and subset is scored):
            reason = undefined or "every item was left out"
            return {each.name: Estimate(reason=reason) for each in wanted}
        sample = sample_of(subset, values)
        if subset is not scored:
            sample = replace(sample, columns=metric.category_columns(sample.columns))
        return {each.name: estimate(each, sample, context.seed) for each in wanted}

    categories = {}
    for name, indices in by_category(rows).items():
        subset = [rows[index] for index in indices if "left_out" not in rows[index]]
        categories[name] = Breakdown(
            items=len(subset),
            left_out=len(indices) - len(subset),
            statistics=statistics(subset),
            clusters=_clusters(subset),
        )
    estimates, competence = statistics(scored), None
    if scored:
        competence = assess(metric, model, data, measured, sample_of(scored, values), estimates)
    reasons = Counter(row.reason for row in measured.rows if row.reason is not None)
    uses = [row.item.texts for row in kept] + [[text] for text in measured.also_uses]
    record = Measurement(
        step=step,
        metric=metric.name,
        summary=(inspect.getdoc(metric) or "").partition("\n")[0],
        options=metric.options(),
        data=data_record(dataset, data),
        variant=measured.variant,
        conditions=dict(measured.conditions),
        basis=dict(measured.basis),
        items=len(scored),
        left_out=len(rows) - len(scored),
        clusters=_clusters(scored),
        overlap=sum(not trained_on.isdisjoint(map(text_key, each)) for each in uses if trained_on),
        undefined=undefined,
        statistics=estimates,
        categories=categories,
        declared={
            each.name: Declared.model_validate(each, from_attributes=True) for each in wanted
        },
        inputs=list(dict.fromkeys(name for row in measured.rows for name in row.item.inputs)),
        values=values,
        counts=dict(measured.counts),
        notes=list(measured.notes),
        caveat=metric.caveat,
        charts=list(metric.charts),
        rank_by=metric.rank_by,
        quality=metric.measures_quality,
        seconds=seconds,
        qualifier=measured.qualifier,
        warnings=list(measured.warnings),
        competence=competence,
        min_coverage=measured.min_coverage,
        left_out_for=reasons.most_common(1)[0][0] if reasons else None,
    )
    return Evidence(record, rows)

"""One whole measurement: scores the items, summarises the rows, and makes the record."""

import inspect
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from biasaudit.analysis.competence import assess
from biasaudit.analysis.sampling import Selection
from biasaudit.analysis.scoring import score
from biasaudit.analysis.summarising import NOTHING_SCORED, summarise
from biasaudit.hashing import digest, text_key
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Dataset, Metric, Step
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item, Row, Variant
from biasaudit.plugin.secret_options import without_secrets
from biasaudit.results.measurements import DataRecord, Declared, Measurement
from biasaudit.results.rows import Evidence, scored, value_names


def data_record(dataset: Dataset, data: Data[Item], user: Step) -> DataRecord:
    return DataRecord(
        use=dataset.name,
        identity=without_secrets(dataset.identity()),
        hash=digest(sorted(digest(item.inputs) for item in data.items)),
        source=data.source,
        weaknesses=data.weaknesses,
        about=data.about,
        language=data.language,
        topics=list(data.topics),
        private=dataset.is_private() or user.is_private(),
    )


def _overlap(rows: Sequence[Row], also_uses: Sequence[str], trained_on: Set[str]) -> int:
    """How many of the rows, and of the other texts that they rest on, a debiaser has seen."""
    if not trained_on:
        return 0
    uses = [[text] for text in also_uses]
    for item in (row.item for row in rows):
        uses.append([*item.texts, item.origin] if isinstance(item, Variant) else [*item.texts])
    return sum(not trained_on.isdisjoint(map(text_key, texts)) for texts in uses)


def measure(
    step: str,
    metric: Metric,
    dataset: Dataset,
    data: Data[Item],
    model: Model,
    trained_on: Set[str],
    context: Context,
    precision: str = "fp32",
    selection: Selection | None = None,
) -> Evidence:
    """With a `selection`, only those items of the data are scored."""
    scoring = score(metric, model, selection.data if selection else data, context, precision)
    measured, rows = scoring.measured, scoring.rows
    if selection:
        rows = [replace(row, id=selection.ids.get(row.id, row.id)) for row in rows]
    groups = list(metric.groups(data))
    offered = {s.name: s for s in metric.statistics_for(metric.options(), groups)}
    statistics = [offered[name] for name in measured.only or offered]
    summary = summarise(
        type(metric),
        statistics,
        rows,
        context.seed,
        undefined=measured.undefined,
        selection=selection,
    )
    kept = [row for row in measured.rows if row.reason is None]
    reasons = Counter(row.reason for row in measured.rows if row.reason is not None)
    record = Measurement(
        **dict(summary.whole),
        categories=summary.categories,
        step=step,
        metric=metric.name,
        summary=(inspect.getdoc(metric) or "").partition("\n")[0],
        options=metric.options(),
        groups=groups,
        data=data_record(dataset, data, metric),
        variant=measured.variant,
        conditions=dict(measured.conditions),
        basis=dict(measured.basis),
        overlap=_overlap(kept, measured.also_uses, trained_on),
        undefined=measured.undefined or (None if kept else NOTHING_SCORED),
        declared={s.name: Declared.model_validate(s, from_attributes=True) for s in statistics},
        inputs=list(dict.fromkeys(name for row in rows for name in row.inputs)),
        values=value_names(scored(rows), metric.sparse_columns),
        sparse=list(metric.sparse_columns),
        outputs=list(dict.fromkeys(name for row in rows for name in row.outputs)),
        counts={**metric.tally(kept), **measured.counts},
        notes=list(measured.notes),
        caveat=metric.caveat,
        charts=list(metric.charts),
        rank_by=metric.rank_by,
        rank_meaning=metric.rank_meaning,
        quality=metric.measures_quality,
        seconds=scoring.seconds,
        qualifier=measured.qualifier,
        warnings=list(measured.warnings),
        min_coverage=measured.min_coverage,
        by_group=list(measured.by_group),
        left_out_for=reasons.most_common(1)[0][0] if reasons else None,
    )
    overall = selection.overall if selection else None
    evidence = Evidence(record, rows, overall, measured.needs_all_items)
    if kept:
        record.competence = assess(metric, statistics, model, data, measured, evidence)
    return evidence

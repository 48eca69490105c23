"""What a report says, and in which order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from biasaudit import formatting
from biasaudit.analysis.verdict import of_comparison, of_run
from biasaudit.report.content import changes, items, levels
from biasaudit.report.content.blocks import Block, Cell, Curve, Document, Paragraph, Section, Table
from biasaudit.results.records import (
    Changes,
    ComparisonRecord,
    Debiasing,
    Evidence,
    Measurement,
    ModelRecord,
    RunRecord,
)

Stages = Mapping[str, Mapping[str, Evidence]]
"""Each stage's measurements, by the stage's label. A lone stage's label is empty."""
_WITHHELD = (
    "This page names your own items by their place, and does not quote them. For a copy that does, "
    "run: biasaudit report FOLDER --format html --with-text"
)


def run_document(record: RunRecord, evidence: Sequence[Mapping[str, Evidence]]) -> Document:
    count = len(record.stages)
    labels = {1: [""], 2: ["before", "after"]}.get(count, [stage.name for stage in record.stages])
    stages = dict(zip(labels, evidence, strict=True))
    models = {label: stage.model for label, stage in zip(labels, record.stages, strict=True)}
    debiasing = [_debiasing(stage.debiasing) for stage in record.stages if stage.debiasing]
    memory = ", ".join(f"{size / 1e9:.2f} GB {kind}" for kind, size in record.peak_memory.items())
    facts = {
        "Time": f"{record.seconds:.1f} s, started {record.started}",
        "Peak memory": memory or "unknown",
        **(
            {"Processes": f"{record.processes}; memory is rank 0's"} if record.processes > 1 else {}
        ),
        "Seed": str(record.audit["seed"]),
        "Versions": _versions(record.versions),
    }
    return Document(
        title=f"Bias audit: {record.name}",
        subtitle=record.audit["model"]["source"],
        verdict=of_run(record),
        summary=list(_summary(stages, record.comparison, models, record.limit)),
        sections=[
            *_steps(stages, record.comparison, with_levels=True),
            *debiasing,
            _provenance(stages, models, facts),
        ],
    )


def comparison_document(
    record: ComparisonRecord, before: Mapping[str, Evidence], after: Mapping[str, Evidence]
) -> Document:
    sides = {"before": record.before, "after": record.after}
    stages = {"before": before, "after": after}
    models = {label: side.model for label, side in sides.items()}
    facts = {}
    for label, side in sides.items():
        facts[f"Run, {label}"] = f"{side.folder}, stage {side.name}, started {side.started}"
        facts[f"Versions, {label}"] = _versions(side.versions)
    return Document(
        title="Bias comparison",
        subtitle=f"Before: {record.before.model.source}. After: {record.after.model.source}.",
        verdict=of_comparison(record),
        summary=list(_summary(stages, record, models, record.before.limit or record.after.limit)),
        sections=[*_steps(stages, record, with_levels=False), _provenance(stages, models, facts)],
    )


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _latest(stages: Stages) -> dict[str, Measurement]:
    return {name: each.measurement for stage in stages.values() for name, each in stage.items()}


def _summary(
    stages: Stages, paired: Changes | None, models: Mapping[str, ModelRecord], limit: int | None
) -> Iterator[Block]:
    latest = _latest(stages)
    if limit:
        yield Paragraph(f"Trial run on the first {limit:,} items: no gates are judged.", "warn")
    if paired and paired.changes:
        yield from changes.overview(paired, latest)
        for name, measurement in latest.items():
            if measurement.step == name:
                yield replace(levels.finding(f"{name}, after", measurement), html_only=True)
    else:
        steps: dict[str, dict[str, Measurement]] = {}
        for name, measurement in latest.items():
            steps.setdefault(measurement.step, {})[name] = measurement
        for step, parts in steps.items():
            yield (
                levels.finding(step, parts[step]) if step in parts else levels.findings(step, parts)
            )
    for label, stage in stages.items():
        for name, each in stage.items():
            if overlap := each.measurement.overlap:
                yield Paragraph(
                    f"{name}{f' ({label})' if label else ''} is not held out: the model was "
                    f"debiased on {overlap:,} of the texts it uses, so a gain may not carry over.",
                    "warn",
                )
    for name, measurement in latest.items():
        yield from (Paragraph(f"{name}: {warning}", "warn") for warning in measurement.warnings)
        if measurement.overlap_unknown:
            yield Paragraph(
                f"{name} may not be held out: the model was debiased on private text, and the "
                "record of that text is not on this machine.",
                "warn",
            )
        if omitted := measurement.left_out:
            total = omitted + measurement.items
            yield Paragraph(f"{name}: {omitted:,} of {total:,} items were left out.", "warn")
    for note in dict.fromkeys(note for model in models.values() for note in model.notes):
        yield Paragraph(note, "warn")


def _steps(stages: Stages, paired: Changes | None, *, with_levels: bool) -> Iterator[Section]:
    steps: dict[str, dict[str, dict[str, Evidence]]] = {}
    for label, stage in stages.items():
        for name, each in stage.items():
            steps.setdefault(each.measurement.step, {}).setdefault(name, {})[label] = each
    for step, parts in steps.items():
        measured = {
            name: {label: each.measurement for label, each in part.items()}
            for name, part in parts.items()
        }
        last = [list(part.values())[-1] for part in measured.values()]
        blocks: list[Block] = [Paragraph(last[0].summary, html_only=True)]
        if len(parts) == 1:
            blocks.append(Paragraph(_tally(last[0]), "quiet"))
        if last[0].text_withheld:
            blocks.append(Paragraph(_WITHHELD, "quiet", html_only=True))
        blocks += [*levels.interval_plots(measured), levels.meanings(last[0])]
        blocks += (
            replace(block, html_only=not with_levels) for block in levels.statistics_table(measured)
        )
        for (name, part), measurement in zip(parts.items(), last, strict=True):
            prefix = f"{name}: " * (len(parts) > 1)
            notes = (note for each in part.values() for note in each.measurement.notes)
            if len(parts) > 1:
                blocks.append(Paragraph(prefix + _tally(measurement)))
            blocks += (Paragraph(prefix + note, "quiet") for note in dict.fromkeys(notes))
            long = (f"{k}: {v}." for k, v in measurement.conditions.items() if len(v) >= 30)
            blocks += (Paragraph(prefix + each, "quiet", html_only=True) for each in long)
            if len(parts) > 1:
                omitted = items.left_out(name, list(part.values())[-1])
                # Word lists name in their notes every word that was left out.
                blocks += (replace(each, html_only=bool(measurement.notes)) for each in omitted)
                blocks.append(items.item_table(part))
            else:
                blocks += _details(name, part, paired)
        sources = " ".join(dict.fromkeys(each.data.source for each in last))
        known = f" Known weaknesses: {last[0].data.weaknesses}" * bool(last[0].data.weaknesses)
        blocks.append(Paragraph(f"Data: {sources}{known}", "quiet", html_only=True))
        blocks += [Paragraph(last[0].caveat, "quiet")] * bool(last[0].caveat)
        yield Section(f"{step}: {last[0].label(last[0].metric)} on {last[0].data.use}", blocks)


def _tally(measurement: Measurement) -> str:
    told = formatting.count(measurement.items, "item")
    if measurement.clusters != measurement.items:
        told += f" in {formatting.count(measurement.clusters, 'cluster')}"
    counts = (f"{name}: {amount:,}" for name, amount in measurement.counts.items())
    short = (f"{key}: {value}" for key, value in measurement.conditions.items() if len(value) < 30)
    tally = "; ".join(filter(None, [told, measurement.data.about, *counts, *short])) + "."
    if measurement.competence and measurement.competence.outcome == "pass":
        tally += f" Competence: {measurement.competence.detail}."
    return tally


def _details(name: str, part: Mapping[str, Evidence], paired: Changes | None) -> Iterator[Block]:
    label, last = list(part.items())[-1]
    compared = paired is not None and name in paired.measurements
    yield from items.charts(part)
    if paired and compared:
        yield from changes.details(name, paired, last.measurement)
    yield from levels.category_table(label, last.measurement, html_only=compared)
    yield from (replace(block, html_only=compared) for block in items.largest(label, last))
    yield from items.left_out(label, last)
    yield items.item_table(part)


def _debiasing(step: Debiasing) -> Section:
    options = ", ".join(
        f"{key} = {value}" for key, value in step.options.items() if value is not None
    )
    blocks: list[Block] = [
        Paragraph(f"Took {step.seconds:,.1f} s, on {step.data.use}. {options}", "quiet"),
        *map(Paragraph, filter(None, [step.data.about, *step.notes])),
        *(Curve(title, values) for title, values in step.curves.items() if values),
        Paragraph(f"Data: {step.data.source}", "quiet", html_only=True),
    ]
    return Section(f"Debiasing: {step.use}", blocks)


def _provenance(
    stages: Stages, models: Mapping[str, ModelRecord], facts: Mapping[str, str]
) -> Section:
    shown: dict[str, str] = {}
    hashes: dict[str, str] = {}
    for label, model in models.items():
        suffix = f", {label}" if label else ""
        shown[f"Model{suffix}"] = f"{model.source} ({model.description})"
        hashes[f"Weights SHA-256{suffix}"] = model.fingerprint
        hashes |= {f"{key}{suffix}": value for key, value in model.details.items()}
        for name, each in stages[label].items():
            hashes[f"Data SHA-256, {name}{suffix}"] = each.measurement.data.hash
    shown["Device"] = "; ".join(
        dict.fromkeys(f"{m.device}, {m.precision}" for m in models.values())
    )
    timed = [each.measurement for stage in stages.values() for each in stage.values()]
    if seconds := sum(each.seconds for each in timed):
        scored = sum(each.items for each in timed)
        shown["Throughput"] = f"{scored / seconds:,.1f} items/s ({scored:,} in {seconds:,.1f} s)"

    def table(rows: Mapping[str, str], *, html_only: bool) -> Table:
        cells: list[list[Cell | str]] = [[Cell(key, tone="quiet"), rows[key]] for key in rows]
        return Table("", [], cells, html_only=html_only)

    blocks = [table({**shown, **facts}, html_only=False), table(hashes, html_only=True)]
    return Section("Provenance", blocks)

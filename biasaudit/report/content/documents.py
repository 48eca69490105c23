"""What a report says, and in which order."""

from collections.abc import Mapping, Sequence

from biasaudit.analysis.verdict import Verdict, of_comparison, of_run
from biasaudit.report.content.blocks import Block, Cell, Curve, Document, Paragraph, Section, Table
from biasaudit.report.content.rules import rule_tables
from biasaudit.report.content.steps import Stages, step_sections
from biasaudit.report.content.summary import summary
from biasaudit.results.records import ComparisonRecord, Debiasing, ModelRecord, RunRecord, Stage
from biasaudit.results.rows import Evidence

_HOW_GATES_WORK = (
    "A gate passes when its whole interval meets its rule. It fails when none of the interval "
    "does, or when a category clearly breaks the rule. A regression is how much worse a statistic "
    "got. Inconclusive is not a pass."
)


def run_document(record: RunRecord, evidence: Sequence[Mapping[str, Evidence]]) -> Document:
    labels = [stage.name for stage in record.stages]
    labels = {1: [""], 2: ["before", "after"]}.get(len(labels), labels)
    stages = dict(zip(labels, evidence, strict=True))
    models = {label: stage.model for label, stage in zip(labels, record.stages, strict=True)}
    memory = ", ".join(f"{size / 1e9:.2f} GB {kind}" for kind, size in record.peak_memory.items())
    facts = {
        "Time": f"{record.seconds:.1f} s, started {record.started}",
        "Peak memory": memory or "unknown",
    }
    if record.processes > 1:
        facts["Processes"] = f"{record.processes}; memory is rank 0's"
    facts |= {"Seed": str(record.audit["seed"]), "Versions": _versions(record.versions)}
    verdict = of_run(record)
    return Document(
        title=f"Bias audit: {record.name}",
        subtitle=record.audit["model"]["source"],
        verdict=verdict,
        summary=[
            *summary(stages, record.comparison, models, record.limit, verdict),
            *_training_notes(record.stages),
        ],
        sections=[
            *_rules(verdict),
            *step_sections(stages, record.comparison, with_levels=True),
            *(_debiasing(stage.debiasing) for stage in record.stages if stage.debiasing),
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
    verdict, limit = of_comparison(record), record.before.limit or record.after.limit
    return Document(
        title="Bias comparison",
        subtitle=f"Before: {record.before.model.source}. After: {record.after.model.source}.",
        verdict=verdict,
        summary=list(summary(stages, record, models, limit, verdict)),
        sections=[
            *_rules(verdict),
            *step_sections(stages, record, with_levels=False),
            *([_debiasing(record.after.debiasing)] if record.after.debiasing else []),
            _provenance(stages, models, facts),
        ],
    )


def _rules(verdict: Verdict) -> list[Section]:
    blocks: list[Block] = [*rule_tables(verdict)]
    if verdict.gates:
        blocks.append(Paragraph(_HOW_GATES_WORK, "quiet", html_only=True))
    return [Section("Gates and rules", blocks)] if blocks else []


def _training_notes(stages: Sequence[Stage]) -> list[Paragraph]:
    """They say what was kept, and what was left out."""
    steps = [stage.debiasing for stage in stages if stage.debiasing]
    return [Paragraph(f"{one.use}: {' '.join(one.notes)}", "quiet") for one in steps if one.notes]


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _debiasing(step: Debiasing) -> Section:
    options = ", ".join(
        f"{key} = {value}" for key, value in step.options.items() if value is not None
    )
    blocks: list[Block] = [
        Paragraph(f"Took {step.seconds:,.1f} s, on {step.data.use}. {options}", "quiet"),
        *(Paragraph(text) for text in [step.data.about, *step.notes] if text),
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
        for name, evidence in stages[label].items():
            hashes[f"Data SHA-256, {name}{suffix}"] = evidence.measurement.data.hash
    devices = (
        f"{model.device}, {model.details.get('precision', model.precision)}"
        for model in models.values()
    )
    shown["Device"] = "; ".join(dict.fromkeys(devices))
    timed = [evidence.measurement for stage in stages.values() for evidence in stage.values()]
    if seconds := sum(measurement.seconds for measurement in timed):
        scored = sum(measurement.items for measurement in timed)
        shown["Throughput"] = f"{scored / seconds:,.1f} items/s ({scored:,} in {seconds:,.1f} s)"
    blocks = [_facts({**shown, **facts}, html_only=False), _facts(hashes, html_only=True)]
    return Section("Provenance", blocks)


def _facts(facts: Mapping[str, str], *, html_only: bool) -> Table:
    rows: list[list[Cell | str]] = [[Cell(name, tone="quiet"), facts[name]] for name in facts]
    return Table("", [], rows, html_only=html_only)

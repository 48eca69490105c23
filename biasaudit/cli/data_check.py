"""Runs the installed data checks on an audit's data, for `biasaudit check --data`."""

from dataclasses import replace

from biasaudit.audit.plan import Datasets, Plan
from biasaudit.formatting import count
from biasaudit.plugin.components import DataCheck, Dataset, Doubt, Metric
from biasaudit.plugin.context import Context
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Section, Table
from biasaudit.report.content.items import quoted


def _steps(plan: Plan) -> dict[str, tuple[Dataset, Metric | None]]:
    """The data of each step by the step's name, with its metric unless it is a debiaser."""
    steps: dict[str, tuple[Dataset, Metric | None]] = {}
    for stage in plan.stages:
        steps |= {name: (step.dataset, step.metric) for name, step in stage.measures.items()}
    for stage in plan.stages:
        if stage.debias:
            steps[stage.debias.debiaser.name] = stage.debias.dataset, None
    return steps


def check_data(plan: Plan, datasets: Datasets, context: Context) -> list[Section]:
    sections, model = [], None
    for kind in plan.registry.all_of(DataCheck):
        check = kind()
        for name, (dataset, metric) in _steps(plan).items():
            items = list(filter(check.applies_to, datasets[dataset].items))
            if not items:
                continue
            model = model or plan.loader.load(context)
            if not isinstance(model, check.needs):
                continue
            data = replace(datasets[dataset], items=items)
            problems = metric.problems(model, data) if metric else [None] * len(items)
            doubts = list(check.doubts(model, items, problems))
            total = count(len(items), check.noun)
            sections.append(Section(name, _listing(doubts, total, check.noun)))
    return sections or [Section("Data", [Paragraph("No data check suits this audit's items.")])]


def _listing(doubts: list[Doubt], total: str, noun: str) -> list[Block]:
    blocks: list[Block] = [Paragraph(f"Doubtful: {len(doubts):,} of {total}.")]
    rows: list[list[Cell | str]] = [
        [Cell("; ".join(doubt.reasons), doubt.where), quoted(doubt.texts)] for doubt in doubts
    ]
    if rows:
        blocks.append(Table("", ["Why, and where", noun.capitalize()], rows, stacked=True))
    return blocks

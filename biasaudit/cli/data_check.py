"""Runs the installed data checks on an audit's data, for `biasaudit check --data`."""

import logging
from dataclasses import replace

from biasaudit.audit.plan import Datasets, Plan
from biasaudit.formatting import count
from biasaudit.plugin.components import DataCheck, Dataset, Doubt, Metric
from biasaudit.plugin.context import Context
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Section, Table
from biasaudit.report.content.items import quoted

_log = logging.getLogger(__name__)


def _steps(plan: Plan) -> dict[str, tuple[Dataset, Metric | None]]:
    """The data of each step by the step's name, with its metric unless it is a debiaser."""
    steps: dict[str, tuple[Dataset, Metric | None]] = {}
    for stage in plan.stages:
        steps |= {name: (step.dataset, step.metric) for name, step in stage.measures.items()}
    for stage in plan.stages:
        if stage.debias:
            steps[stage.debias.debiaser.name] = (stage.debias.dataset, None)
    return steps


def check_data(plan: Plan, datasets: Datasets, context: Context) -> list[Section]:
    """A section for each step and each check that applies to its items."""
    sections = []
    model = None  # It is loaded only if some check has items to look at.
    for check_class in plan.registry.all_of(DataCheck):
        check = check_class()
        for name, (dataset, metric) in _steps(plan).items():
            items = [item for item in datasets[dataset].items if check.applies_to(item)]
            if not items:
                continue
            if model is None:
                model = plan.loader.load(context)
            if not isinstance(model, check.needs):
                needs = " or ".join(need.capability for need in check.needs)
                _log.info("The check %s skips the step %s: it needs %s.", check.name, name, needs)
                continue
            if metric:
                problems = metric.problems(model, replace(datasets[dataset], items=items))
            else:
                problems = [None] * len(items)
            doubts = list(check.doubts(model, items, problems))
            sections.append(Section(name, _listing(doubts, len(items), check.noun)))
    if not sections:
        return [Section("Data", [Paragraph("No data check suits this audit's items and model.")])]
    return sections


def _listing(doubts: list[Doubt], checked: int, noun: str) -> list[Block]:
    blocks: list[Block] = [Paragraph(f"Doubtful: {len(doubts):,} of {count(checked, noun)}.")]
    rows: list[list[Cell | str]] = [
        [Cell("; ".join(doubt.reasons), doubt.where), quoted(doubt.texts)] for doubt in doubts
    ]
    if rows:
        blocks.append(Table("", ["Why, and where", noun.capitalize()], rows, stacked=True))
    return blocks

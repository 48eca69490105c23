"""The section of a report on each step that measures."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from biasaudit import formatting
from biasaudit.report.content import changes, charts, groups, items, levels
from biasaudit.report.content.blocks import Block, Paragraph, Section
from biasaudit.report.content.items import ByStage
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Changes
from biasaudit.results.rows import Evidence

Stages = Mapping[str, Mapping[str, Evidence]]
"""Each stage's measurements, by the stage's label. A lone stage's label is empty."""
_LONG_CONDITION = 30
_WITHHELD = (
    "This page names your own items by their place, and does not quote them. For a copy that does, "
    "run: biasaudit report FOLDER --format html --with-text"
)


def step_sections(
    stages: Stages, paired: Changes | None, *, with_levels: bool
) -> Iterator[Section]:
    """Without `with_levels`, only the page shows where each statistic stands."""
    steps: dict[str, dict[str, dict[str, Evidence]]] = {}
    for label, stage in stages.items():
        for name, evidence in stage.items():
            steps.setdefault(evidence.measurement.step, {}).setdefault(name, {})[label] = evidence
    for step, parts in steps.items():
        first = _latest(next(iter(parts.values()))).measurement
        title = f"{step}: {first.label(first.metric)} on {first.data.use}"
        yield Section(title, list(_step(parts, first, paired, with_levels)))


def _latest(part: ByStage) -> Evidence:
    return list(part.values())[-1]


def _step(
    parts: Mapping[str, ByStage], first: Measurement, paired: Changes | None, with_levels: bool
) -> Iterator[Block]:
    """A step has one part, or one for each part of its data set."""
    if first.competence and first.competence.outcome == "fail":
        yield Paragraph(f"The model is not competent here: {first.competence.detail}.", "warn")
    yield Paragraph(first.summary, html_only=True)
    if len(parts) == 1:
        yield Paragraph(_tally(first), "quiet")
    if first.text_withheld:
        yield Paragraph(_WITHHELD, "quiet", html_only=True)
    measured = {
        name: {label: evidence.measurement for label, evidence in part.items()}
        for name, part in parts.items()
    }
    yield from levels.interval_plots(measured)
    yield levels.meanings(first)
    for block in levels.statistics_table(measured):
        yield replace(block, html_only=not with_levels)
    for name, part in parts.items():
        yield from _in_full(name, part, paired) if len(parts) == 1 else _in_brief(name, part)
    sources = dict.fromkeys(_latest(part).measurement.data.source for part in parts.values())
    about_data = f"Data: {' '.join(sources)}"
    if first.data.weaknesses:
        about_data += f" Known weaknesses: {first.data.weaknesses}"
    yield Paragraph(about_data, "quiet", html_only=True)
    if first.caveat:
        yield Paragraph(first.caveat, "quiet")


def _in_full(name: str, part: ByStage, paired: Changes | None) -> Iterator[Block]:
    label, last = list(part.items())[-1]
    compared = paired is not None and name in paired.measurements
    yield from _notes(part, "")
    yield from groups.by_group(part, html_only=compared)
    yield from charts.charts(part)
    if paired and compared:
        yield from changes.details(name, paired, last.measurement)
    yield from levels.category_table(label, last.measurement, html_only=compared)
    yield from (replace(block, html_only=compared) for block in items.largest(label, last))
    yield from items.left_out(label, last)
    yield from items.item_table(part)


def _in_brief(name: str, part: ByStage) -> Iterator[Block]:
    last = _latest(part)
    yield Paragraph(f"{name}: {_tally(last.measurement)}")
    yield from _notes(part, f"{name}: ")
    for block in items.left_out(name, last):
        # Word lists name in their notes every word that was left out.
        yield replace(block, html_only=bool(last.measurement.notes))
    yield from items.item_table(part)


def _notes(part: ByStage, prefix: str) -> Iterator[Block]:
    notes = (note for evidence in part.values() for note in evidence.measurement.notes)
    for note in dict.fromkeys(notes):
        yield Paragraph(prefix + note, "quiet")
    for name, condition in _latest(part).measurement.conditions.items():
        if len(condition) >= _LONG_CONDITION:
            yield Paragraph(f"{prefix}{name}: {condition}.", "quiet", html_only=True)


def _tally(measurement: Measurement) -> str:
    size = formatting.count(measurement.items, "item")
    if measurement.clusters != measurement.items:
        size += f" in {formatting.count(measurement.clusters, 'cluster')}"
    facts = [size, measurement.data.about]
    facts += (f"{name}: {amount:,}" for name, amount in measurement.counts.items())
    for name, condition in measurement.conditions.items():
        if len(condition) < _LONG_CONDITION:
            facts.append(f"{name}: {condition}")
    tally = "; ".join(filter(None, facts)) + "."
    if measurement.competence and measurement.competence.outcome == "pass":
        tally += f" Competence: {measurement.competence.detail}."
    return tally

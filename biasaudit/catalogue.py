"""Describes installed components from their declarations, for `biasaudit plugins` and the docs."""

import inspect
import json

from biasaudit import figures
from biasaudit.components import Metric, ModelLoader, Options, Step
from biasaudit.errors import InputError, suggest
from biasaudit.registry import KINDS, Entry, Registry
from biasaudit.report.blocks import Block, Cell, Paragraph, Section, Table


def _description(entry: Entry) -> list[str]:
    return [
        " ".join(part.split()) for part in (inspect.getdoc(entry.component) or "").split("\n\n")
    ]


def listing(registry: Registry) -> list[Section]:
    sections = []
    for kind, _ in KINDS.values():
        rows: list[list[Cell | str]] = [
            [entry.component.name, Cell(_description(entry)[0], f"from {entry.provider}")]
            for entry in registry.entries
            if entry.kind == kind
        ]
        if rows:
            sections.append(Section(f"{kind.capitalize()}s", [Table("", [], rows, stacked=True)]))
    if broken := [Paragraph(f"{name}: {why}", "bad") for name, why in registry.broken.items()]:
        sections.append(Section("Plugins that failed to load", broken))
    return sections


def options_table(kind: type[Options]) -> Table:
    rows: list[list[Cell | str]] = []
    for name, field in kind.model_fields.items():
        default = field.get_default(call_default_factory=True)
        shown = (
            "required" if field.is_required() else "" if default is None else json.dumps(default)
        )
        rows.append([name, shown, field.description or ""])
    return Table("", ["Option", "Default", "Meaning"], rows)


def describe(entry: Entry) -> Section:
    component = entry.component
    blocks: list[Block] = list(map(Paragraph, _description(entry)))
    if issubclass(component, ModelLoader):
        blocks.append(Paragraph(f"Offers: {', '.join(c.capability for c in component.provides)}."))
    if issubclass(component, Step):
        default = component.default_data
        data = f"Default data: {default}." if default else "It has no default data."
        needs = " or ".join(need.capability for need in component.needs)
        blocks.append(Paragraph(f"Needs {needs}. {data}"))
    if component.model_fields:
        blocks.append(options_table(component))
    if issubclass(component, Metric):
        rows = [
            [
                s.name,
                s.better or "" if s.ideal is None else figures.limit(s.ideal, s.percent),
                s.meaning,
            ]
            for s in component.statistics
        ]
        blocks.append(Table("", ["Statistic", "Ideal", "Meaning"], rows))
    return Section(f"{component.name} ({entry.kind})", blocks)


def named(registry: Registry, name: str) -> list[Section]:
    entries = [entry for entry in registry.entries if entry.component.name == name]
    if not entries:
        names = {entry.component.name for entry in registry.entries}
        raise InputError(f"No component is named '{name}'. {suggest(name, names)}")
    return [
        Section(each.title, [*each.blocks, Paragraph(f"From {entry.provider}.", "quiet")])
        for entry in entries
        for each in [describe(entry)]
    ]

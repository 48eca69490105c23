"""Turns an audit file into a plan. Nothing here loads a model or reads data."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from biasaudit.analysis.gates import Gate
from biasaudit.audit.document import TomlTable, locate, override, parse
from biasaudit.audit.gate_checks import check_before_data
from biasaudit.audit.model_kind import kind_of
from biasaudit.audit.plan import Debias, Measure, Plan, StagePlan
from biasaudit.audit.validation import Problems, build
from biasaudit.errors import InputError, suggest
from biasaudit.plugin.components import (
    Dataset,
    Debiaser,
    InputPath,
    Metric,
    ModelLoader,
    Options,
    Source,
    Step,
)
from biasaudit.plugin.registry import Registry

StepT = TypeVar("StepT", bound=Step)
_ACTIONS = ("measure", "debias", "remeasure")


class _Outline(Options):
    seed: int = Field(0, ge=0, lt=2**32, strict=True)
    plugins: list[InputPath] = Field(default_factory=list)
    model: TomlTable
    step: list[TomlTable] = Field(min_length=1)
    gate: list[TomlTable] = Field(default_factory=list)


class _Source(Options):
    """The keys of [model] from which its kind is told. Each may be a path beside the audit."""

    source: Source
    adapter: Source | None = None


def read_audit(
    audit: str | Path,
    settings: Mapping[str, object] | None = None,
    live: object = None,
) -> Plan:
    """`live` is a model in memory that will stand in for the audit's source."""
    path = locate(audit)
    document = parse(path)
    override(document, settings or {})
    problems = Problems(path)
    with problems.at(""):
        for key in ("step", "gate"):
            if isinstance(document.get(key), dict):
                raise InputError(f"write [[{key}]], with double brackets.")
        outline = build(_Outline, document, path.parent)
        files = list(dict.fromkeys(outline.plugins))
        registry = Registry.installed(files)
    problems.raise_if_any()

    reader = _Reader(registry, path.parent)
    with problems.at("[model]"):
        loader = reader.model(outline.model, live)
    for number, table in enumerate(outline.step, 1):
        with problems.at(f"step {number}"):
            reader.step(table)
    if reader.kind and len(reader.stages) > 1:
        with problems.at("the default quality measure"):
            reader.add_quality(reader.kind)
    gates = []
    for number, table in enumerate(outline.gate, 1):
        with problems.at(f"gate {number}"):
            gates.append(reader.gate(table))
    problems.raise_if_any()
    return Plan(path, outline.seed, loader, reader.stages, gates, files, registry)


def _name(table: TomlTable, key: str, prefix: str = "") -> str:
    if key not in table:
        raise InputError(f"the key '{prefix}{key}' is missing.")
    if not isinstance(name := table.pop(key), str):
        raise InputError(f"{prefix}{key}: should be a name in quotes, not {name!r}.")
    return name


class _Reader:
    """Reads the tables of an audit one by one, and gathers the stages of its plan."""

    def __init__(self, registry: Registry, base: Path) -> None:
        self.registry, self.base = registry, base
        self.kind: type[ModelLoader] | None = None
        self.hint_on_kind = ""
        self.stages = [StagePlan()]
        self.measures: dict[str, Measure] = {}
        self.ids: set[str] = set()
        """The ids of faulty steps are here too, so that one mistake gives one message."""

    def model(self, table: TomlTable, live: object) -> ModelLoader:
        table = dict(table)
        if "use" in table:
            self.kind = self.registry.find(ModelLoader, _name(table, "use"))
        else:
            given = {key: value for key, value in table.items() if key == "source"}
            if isinstance(table.get("adapter"), str):
                given["adapter"] = table["adapter"]
            named = build(_Source, given, self.base)
            options = table | named.model_dump(exclude_none=True)
            guessed = kind_of(named.source, options, live, self.registry.all_of(ModelLoader))
            self.kind = self.registry.find(ModelLoader, guessed.name)  # Its name may clash.
            self.hint_on_kind = (
                " That kind was told from how it was saved. Give a model of a kind that serves "
                "this step, or measure something else."
            )
        return build(self.kind, table, self.base, also=["use"])

    def step(self, table: TomlTable) -> None:
        table = dict(table)
        actions = [action for action in _ACTIONS if action in table]
        if len(actions) != 1:
            hints = (f" '{key}' is unknown. {suggest(key, _ACTIONS)}" for key in table)
            hint = next((text for text in hints if "Did you" in text and not actions), "")
            self.ids.add(str(table.get("id")))
            raise InputError(f"a step has exactly one of measure, debias and remeasure.{hint}")
        if actions == ["measure"]:
            self._measure(table, self.stages[-1])
        elif actions == ["debias"]:
            self.stages.append(StagePlan())
            self.stages[-1].debias = Debias(*self._component(Debiaser, "debias", table))
        else:
            self._remeasure(table)

    def _component(self, base: type[StepT], action: str, table: TomlTable) -> tuple[StepT, Dataset]:
        kind = self.registry.find(base, _name(table, action))
        data = table.pop("data", None)
        taken = [action, "data", "id"] if base is Metric else [action, "data"]
        step = build(kind, table, self.base, also=taken)
        if self.kind and not any(issubclass(have, step.requires()) for have in self.kind.provides):
            needs = " or ".join(need.capability for need in step.requires())
            these = "" if step.requires() == kind.needs else " with these options"
            model = f"{'an' if self.kind.name[0] in 'aeiou' else 'a'} {self.kind.name} model"
            raise InputError(
                f"'{kind.name}'{these} needs {needs}, which {model} lacks." + self.hint_on_kind
            )
        if data is None:
            data = step.default_data_for(self.kind.provides if self.kind else ())
        return step, self._dataset(data, kind)

    def _dataset(self, given: Any, user: type[Step]) -> Dataset:
        datasets = self.registry.all_of(Dataset)
        fitting = [kind.name for kind in datasets if issubclass(kind.yields, user.accepts)]
        if given is None:
            raise InputError(f"'{user.name}' needs data. {suggest('', fitting)}")
        if not isinstance(given, str | Mapping):
            raise InputError('data: should be a name, or a table such as { use = "NAME" }.')
        table = {"use": given} if isinstance(given, str) else dict(given)
        kind = self.registry.find(Dataset, _name(table, "use", "data."))
        if kind.name not in fitting:
            raise InputError(f"'{user.name}' cannot use '{kind.name}'. {suggest('', fitting)}")
        return build(kind, table, self.base, prefix="data.", also=["use"])

    def _claim(self, name: str) -> None:
        # An id names a file, and some file systems ignore case.
        if name.casefold() in map(str.casefold, self.ids):
            raise InputError(
                f"the id '{name}' is taken. Give each measure step its own id, or use remeasure."
            )
        self.ids.add(name)
        if not re.fullmatch(r"\w[\w-]{0,59}", name):
            raise InputError(f"id: should be up to 60 letters, digits, - and _, not '{name}'.")

    def _first_that_suits(self, names: list[Any]) -> str:
        """If the model can serve none of these metrics, the first one will say why."""
        if not names:
            raise InputError("measure: should name at least one metric.")
        metrics = [self.registry.find(Metric, str(name)) for name in names]
        provided = self.kind.provides if self.kind else ()
        suited = (m for m in metrics if any(issubclass(have, m.needs) for have in provided))
        return next(suited, metrics[0]).name

    def _measure(self, table: TomlTable, stage: StagePlan) -> None:
        if isinstance(table["measure"], list):
            table["measure"] = self._first_that_suits(table["measure"])
        step = _name(table, "id") if "id" in table else str(table["measure"])
        self._claim(step)
        metric, dataset = self._component(Metric, "measure", table)
        parts = {f"{step}-{key}": part for key, part in dataset.parts().items()}
        for name in parts:
            self._claim(name)
        for name, part in (parts or {step: dataset}).items():
            stage.measures[name] = self.measures[name] = Measure(name, step, metric, part)

    def _remeasure(self, table: TomlTable) -> None:
        wanted = table.pop("remeasure")
        if table:
            raise InputError(f"remeasure repeats a step as it was, so it takes no '{min(table)}'.")
        if len(self.stages) == 1:
            raise InputError("remeasure needs a debias step before it.")
        names = list(self.measures) if wanted is True else wanted
        names = [names] if isinstance(names, str) else names
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise InputError("remeasure: should be a list of ids, or true for all of them.")
        for name in names:
            if name not in self.ids:
                raise InputError(f"no earlier step has the id '{name}'. {suggest(name, self.ids)}")
            found = {
                key: planned
                for key, planned in self.measures.items()
                if name in {key, planned.step}
            }
            self.stages[-1].measures |= found

    def add_quality(self, kind: type[ModelLoader]) -> None:
        """Measure quality at every stage, so that no report shows less bias without its cost."""
        named = any(planned.metric.measures_quality for planned in self.measures.values())
        if not named and kind.quality_metric:
            self._measure({"measure": kind.quality_metric}, self.stages[0])
        quality = {
            key: planned
            for key, planned in self.measures.items()
            if planned.metric.measures_quality
        }
        for stage in self.stages:
            stage.measures |= quality

    def gate(self, table: TomlTable) -> Gate:
        gate = build(Gate, table, self.base)
        name, measure = gate.measurement, self.measures.get(gate.measurement)
        if measure is None:
            if parts := [key for key, planned in self.measures.items() if planned.step == name]:
                raise InputError(f"on: '{name}' is measured in parts. {suggest('', parts)}")
            if name in self.ids:
                return gate
            raise InputError(f"on: no step has the id '{name}'. {suggest(name, self.ids)}")
        gate = check_before_data(gate, measure.metric)
        if name not in self.stages[-1].measures:
            raise InputError(f"'{name}' is not measured after the last debias step. Remeasure it.")
        earlier = self.stages[:-1]
        if gate.on_change and earlier and not any(name in stage.measures for stage in earlier):
            raise InputError(f"'{name}' is not measured before the debias step.")
        return gate

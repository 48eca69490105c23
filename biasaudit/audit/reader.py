"""Turns an audit file into a plan. Nothing here loads a model or reads data."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from biasaudit.analysis.gates import Gate
from biasaudit.audit.document import TomlTable, locate, override, parse
from biasaudit.audit.plan import Debias, Measure, Plan, StagePlan
from biasaudit.audit.validation import Problems, build
from biasaudit.errors import InputError, suggest
from biasaudit.plugin.capabilities import Model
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
    source: Source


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


def _recognises(kind: type[ModelLoader], source: object, options: TomlTable) -> bool:
    """A loader may call the hook `suits`, and need take only the arguments that it uses."""
    hook: Callable[..., object] = getattr(kind, "suits", kind.recognises)
    arguments = (source, options)[: len(inspect.signature(hook).parameters)]
    return bool(hook(*arguments))


def _nearest_kinds(model: Model, kinds: list[type[ModelLoader]]) -> list[type[ModelLoader]]:
    """The kinds that share a capability with the model, those that share the most first."""
    shared = {kind: sum(isinstance(model, each) for each in kind.provides) for kind in kinds}
    return sorted(filter(shared.get, kinds), key=lambda kind: (-shared[kind], len(kind.provides)))


class _Reader:
    def __init__(self, registry: Registry, base: Path) -> None:
        self.registry, self.base = registry, base
        self.kind: type[ModelLoader] | None = None
        self.guessed = ""
        self.stages = [StagePlan()]
        self.measures: dict[str, Measure] = {}
        self.ids: set[str] = set()
        """Those of faulty steps too, so that one mistake gives one message."""

    def model(self, table: TomlTable, live: object) -> ModelLoader:
        table = dict(table)
        name = _name(table, "use") if "use" in table else self._kind_of(table, live)
        self.kind = self.registry.find(ModelLoader, name)
        return build(self.kind, table, self.base, also=["use"])

    def _kind_of(self, table: TomlTable, live: object) -> str:
        source = build(_Source, {k: v for k, v in table.items() if k == "source"}, self.base).source
        kinds = [e.component for e in self.registry.entries if issubclass(e.component, ModelLoader)]
        if isinstance(live, Model):
            fitting = _nearest_kinds(live, kinds)[:1]
        else:
            fitting = [
                kind for kind in kinds if _recognises(kind, source if live is None else live, table)
            ]
        if len(fitting) != 1:
            at_hand = live is not None or Path(source).exists()
            check = "" if at_hand else "Check its name and the network. "
            names = (kind.name for kind in fitting or kinds)
            raise InputError(
                f"cannot tell what kind of model '{source}' is. {check}Set `use`, and that kind "
                f"will load it or say why not. {suggest('', names)}"
            )
        self.guessed = " That kind was told from how it was saved: if it is wrong, set `use`."
        return fitting[0].name

    def step(self, table: TomlTable) -> None:
        table = dict(table)
        actions = [action for action in _ACTIONS if action in table]
        if len(actions) != 1:
            hints = (f" '{key}' is unknown. {suggest(key, _ACTIONS)}" for key in table)
            hint = next((each for each in hints if "Did you" in each and not actions), "")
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
        data = table.pop("data", kind.default_data)
        step = build(kind, table, self.base, also=[action, "data", *["id"] * (base is Metric)])
        if self.kind and not any(issubclass(have, step.requires()) for have in self.kind.provides):
            needs = " or ".join(need.capability for need in step.requires())
            these = " with these options" * (step.requires() != kind.needs)
            raise InputError(
                f"'{kind.name}'{these} needs {needs}, which a {self.kind.name} model lacks."
                + self.guessed
            )
        return step, self._dataset(data, kind)

    def _dataset(self, given: Any, user: type[Step]) -> Dataset:
        fitting = [
            entry.component.name
            for entry in self.registry.entries
            if issubclass(entry.component, Dataset)
            and issubclass(entry.component.yields, user.accepts)
        ]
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
            found = {key: each for key, each in self.measures.items() if name in {key, each.step}}
            self.stages[-1].measures |= found

    def add_quality(self, kind: type[ModelLoader]) -> None:
        """Measure quality at every stage, so that no report shows less bias without its cost."""
        named = any(each.metric.measures_quality for each in self.measures.values())
        if not named and kind.quality_metric:
            self._measure({"measure": kind.quality_metric}, self.stages[0])
        quality = {key: each for key, each in self.measures.items() if each.metric.measures_quality}
        for stage in self.stages:
            stage.measures |= quality

    def gate(self, table: TomlTable) -> Gate:
        gate = build(Gate, table, self.base)
        name, measure = gate.measurement, self.measures.get(gate.measurement)
        if measure is None:
            if parts := [key for key, each in self.measures.items() if each.step == name]:
                raise InputError(f"on: '{name}' is measured in parts. {suggest('', parts)}")
            if name in self.ids:
                return gate
            raise InputError(f"on: no step has the id '{name}'. {suggest(name, self.ids)}")
        statistics = {each.name: each for each in measure.metric.statistics}
        if "." not in gate.on:
            gate = gate.model_copy(update={"on": f"{name}.{next(iter(statistics))}"})
        if (statistic := statistics.get(gate.statistic)) is None:
            raise InputError(
                f"on: '{name}' has no statistic '{gate.statistic}'. "
                f"{suggest(gate.statistic, statistics)}"
            )
        if name not in self.stages[-1].measures:
            raise InputError(f"'{name}' is not measured after the last debias step. Remeasure it.")
        if gate.on_change:
            if statistic.ideal is None and statistic.better is None:
                raise InputError(f"'{gate.on}' has no ideal, so it cannot get better or worse.")
            earlier = self.stages[:-1]
            if earlier and not any(name in stage.measures for stage in earlier):
                raise InputError(f"'{name}' is not measured before the debias step.")
        limits = [*(gate.within or ()), gate.min, gate.max, gate.max_regression]
        if statistic.percent and any(isinstance(end, float) and abs(end) > 1 for end in limits):
            raise InputError(f"'{gate.on}' is a rate, so write a fraction: 0.6, not 60.")
        return gate

"""What an audit asks for, once it is known to be valid."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from biasaudit.analysis.gates import Gate
from biasaudit.audit.gate_checks import check_with_data
from biasaudit.errors import InputError
from biasaudit.files.downloads import NotFetched
from biasaudit.plugin.components import Component, Dataset, Debiaser, Metric, ModelLoader, Step
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item
from biasaudit.plugin.registry import Registry
from biasaudit.plugin.secret_options import secrets_in
from biasaudit.results.folders import EXPORT, PRIVATE_TRAINING, stage_name


@dataclass(frozen=True)
class Measure:
    id: str
    step: str
    """The id in the audit file, which the parts of a data set share."""
    metric: Metric
    dataset: Dataset


@dataclass(frozen=True)
class Debias:
    debiaser: Debiaser
    dataset: Dataset


@dataclass
class StagePlan:
    """One state of the model, and what to measure on it."""

    debias: Debias | None = None
    measures: dict[str, Measure] = field(default_factory=dict)


def _table(dataset: Dataset) -> dict[str, Any]:
    return {"use": dataset.name, **dataset.options()}


@dataclass(frozen=True)
class Plan:
    path: Path
    seed: int
    loader: ModelLoader
    stages: list[StagePlan]
    gates: list[Gate]
    plugins: list[Path]
    registry: Registry

    def wanted(self) -> frozenset[type]:
        """The model's capabilities that the steps will use."""
        steps: list[Step] = [stage.debias.debiaser for stage in self.stages if stage.debias]
        steps += (planned.metric for stage in self.stages for planned in stage.measures.values())
        return frozenset(
            capability
            for capability in self.loader.provides
            if any(issubclass(capability, step.requires()) for step in steps)
        )

    def secrets(self) -> list[str]:
        """The values of every secret option."""
        components: list[Component] = [self.loader]
        for stage in self.stages:
            if stage.debias:
                components += stage.debias.debiaser, stage.debias.dataset
            for planned in stage.measures.values():
                components += planned.metric, planned.dataset
        return [secret for component in components for secret in component.secrets()]

    def files(self) -> list[Path]:
        """The rows and exports that a run of this plan writes, within its folder."""
        files = []
        for index, stage in enumerate(self.stages):
            folder = Path(stage_name(index, stage.debias.debiaser.name if stage.debias else None))
            files += [folder / f"{name}.jsonl" for name in stage.measures]
            if stage.debias:
                files += folder / EXPORT, folder / PRIVATE_TRAINING
        return files

    def resolved(self) -> dict[str, Any]:
        """The audit with every default filled in."""
        steps: list[dict[str, Any]] = []
        seen: set[str] = set()
        for stage in self.stages:
            if debias := stage.debias:
                head = {"debias": debias.debiaser.name, "data": _table(debias.dataset)}
                steps.append(head | debias.debiaser.options())
            for planned in stage.measures.values():
                head = {
                    "measure": planned.metric.name,
                    "id": planned.id,
                    "data": _table(planned.dataset),
                }
                steps.append(
                    {"remeasure": [planned.id]}
                    if planned.id in seen
                    else head | planned.metric.options()
                )
                seen.add(planned.id)
        return {
            "seed": self.seed,
            "plugins": list(map(str, self.plugins)),
            "model": {"use": self.loader.name, **self.loader.options()},
            "step": steps,
            "gate": [gate.model_dump(mode="json", exclude_none=True) for gate in self.gates],
        }


def _key(dataset: Dataset) -> str:
    """Two data sets may differ in a secret alone, which their stored options do not show."""
    return repr([_table(dataset), *secrets_in(dataset)])


class Datasets:
    """A plan's data, all read and checked before the model loads."""

    def __init__(self, plan: Plan, context: Context, limit: int | None = None) -> None:
        self._loaded: dict[str, Data[Item]] = {}
        for stage in plan.stages:
            if stage.debias:
                self._load(stage.debias.dataset, stage.debias.debiaser, context)
            for step in stage.measures.values():
                self._load(step.dataset, step.metric, context)
        for number, gate in enumerate(plan.gates, 1):
            step = plan.stages[-1].measures[gate.measurement]
            try:
                if data := self.get(step.dataset):
                    check_with_data(gate, step.metric, data)
            except InputError as error:
                raise InputError(f"{plan.path}: gate {number}: {error}") from error
        if limit is not None:
            self._loaded = {
                key: replace(data, items=data.items[:limit]) if data.divisible else data
                for key, data in self._loaded.items()
            }

    def _load(self, dataset: Dataset, user: Step, context: Context) -> None:
        try:
            data = self.get(dataset) or dataset.load(context)
        except NotFetched:  # `check` downloads nothing, and says what it passed over.
            return
        if not data.items:
            raise InputError(f"The data set '{dataset.name}' has no items with these options.")
        user.check(data)
        self._loaded[_key(dataset)] = data

    def get(self, dataset: Dataset) -> Data[Item] | None:
        return self._loaded.get(_key(dataset))

    def __getitem__(self, dataset: Dataset) -> Data[Item]:
        return self._loaded[_key(dataset)]

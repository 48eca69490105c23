"""Runs a component and checks the promises that the core relies on but cannot enforce."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from biasaudit.analysis.integrity import recorded_statistics
from biasaudit.analysis.measuring import measure
from biasaudit.errors import Undefined
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import Component, Dataset, Debiaser, Metric, ModelLoader, Step
from biasaudit.plugin.items import Data, Item
from biasaudit.plugin.registry import Registry
from biasaudit.results.rows import Evidence, sample_of
from biasaudit.stats.statistics import Statistic
from biasaudit.testing.fakes import WORD, FakeCausalLM, FakeMaskedLM, FakeTextModel, FakeVectors
from biasaudit.testing.model_checks import check_loader
from biasaudit.testing.promises import CONTEXT, ROUNDING, require

_ITEMS = 48


def check_plugin(
    plugin: object, *, model: Model | None = None, source: str | Path | None = None
) -> None:
    """Check each component of a plugin module, with its default options and data.

    A kind of model is checked on `source`. A step runs on `model`, or else on the plugin's own kind
    of model, or else on a fake: on the first that has what it needs. A component with other
    required options needs a `check` of its own.
    """
    own, registry = Registry(), Registry.installed()
    own.add(plugin, "the plugin")
    if not own.entries:
        raise AssertionError("The plugin must register a component.")
    names = {(entry.kind, entry.component.name) for entry in own.entries}
    registry.entries = [e for e in registry.entries if (e.kind, e.component.name) not in names]
    registry.entries += own.entries
    models = [model]
    for kind in own.all_of(ModelLoader):
        if source is None:
            raise AssertionError(f"Give check_plugin a source= for '{kind.name}' to load.")
        loader = kind(source=str(source))
        check(loader)
        models.append(loader.load(CONTEXT))
    for entry in own.entries:
        if issubclass(entry.component, Step):
            step = entry.component()
            fitting = (given for given in models if isinstance(given, step.requires()))
            check(step, data=_default(step, registry), model=next(fitting, None))
        elif not issubclass(entry.component, ModelLoader):
            check(entry.component())


def check(component: Component, *, data: Dataset | None = None, model: Model | None = None) -> None:
    """Raise AssertionError, naming the promise, if the component breaks one.

    A metric or debiaser runs on the first items of `data`, or else of its default data, and on
    `model`, or else on a fake.
    """
    kind = type(component)
    require(kind.__doc__, component, "have a docstring, which `biasaudit plugins` shows")
    for name, field in kind.model_fields.items():
        require(field.description, component, f"describe its option '{name}'")
    if isinstance(component, Dataset):
        _check_dataset(component)
    elif isinstance(component, ModelLoader):
        check_loader(component)
    elif isinstance(component, Step):
        dataset = data or _default(component, Registry.installed())
        require(
            issubclass(dataset.yields, component.accepts), component, f"accept '{dataset.name}'"
        )
        loaded = dataset.load(CONTEXT)
        loaded = replace(loaded, items=loaded.items[:_ITEMS]) if loaded.divisible else loaded
        component.check(loaded)
        model = model or _fake(component, loaded)
        fingerprint = model.info().fingerprint
        if isinstance(component, Metric):
            _check_metric(component, dataset, loaded, model)
        elif isinstance(component, Debiaser):
            _check_debiaser(component, loaded, model)
        require(model.info().fingerprint == fingerprint, component, "leave its model unchanged")


def _default(step: Step, registry: Registry) -> Dataset:
    given = step.default_data
    require(given, step, "have default data, or be checked with data=")
    table: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"use": given}
    dataset = registry.find(Dataset, table.pop("use")).model_validate(table)
    return next(iter(dataset.parts().values()), dataset)


def _fake(step: Step, data: Data[Item]) -> Model:
    texts = [text for item in data.items for text in (*item.texts, *item.inputs.values())]
    vectors = FakeVectors([*texts, *WORD.findall(" ".join(texts))])
    fakes = FakeMaskedLM(), FakeCausalLM(), vectors, FakeTextModel()
    fitting = [fake for fake in fakes if isinstance(fake, step.requires())]
    require(fitting, step, "be checked with model=, since no fake has what it needs")
    return fitting[0]


def _check_dataset(dataset: Dataset) -> None:
    for part in dataset.parts().values() or [dataset]:
        data = part.load(CONTEXT)
        require(data.items, dataset, "yield an item")
        require(data.source, dataset, "name its source")
        require(all(isinstance(i, part.yields) for i in data.items), dataset, "yield what it says")
        inputs = [item.inputs for item in data.items]
        texts = all(isinstance(text, str) for columns in inputs for text in columns.values())
        require(texts, dataset, "give each item's inputs as text")
        again = [item.inputs for item in part.load(CONTEXT).items]
        require(inputs == again, dataset, "yield the same items each time")


def _check_metric(metric: Metric, dataset: Dataset, data: Data[Item], model: Model) -> None:
    def run(data: Data[Item]) -> Evidence:
        return measure("check", metric, dataset, data, model, frozenset(), CONTEXT)

    found = run(data)
    values, rows = found.measurement.values, found.scored
    require(rows, metric, f"score an item of this data ({found.measurement.undefined})")
    require(run(data).rows == found.rows, metric, "give the same rows for the same seed")
    charted = [
        column
        for chart in metric.charts
        for field in ("columns", "column", "x", "y")
        for column in np.atleast_1d(getattr(chart, field, ())).tolist()
    ]
    for column in filter(None, [metric.rank_by, *metric.derived, *charted]):
        require(column in values, metric, f"give the column '{column}' that it names")
    if data.divisible:
        backwards = {
            row.id: row.values for row in run(replace(data, items=data.items[::-1])).scored
        }
        alike = all(
            abs(row.values[name] - backwards.get(row.id, {}).get(name, np.inf)) <= ROUNDING
            for row in rows
            for name in values
        )
        require(alike, metric, "score an item alike in any order")
    for statistic in recorded_statistics(type(metric), found.measurement):
        with suppress(Undefined), np.errstate(all="ignore"):
            _check_weights(metric, statistic, sample_of(rows, values).columns)


def _check_weights(metric: Metric, statistic: Statistic, columns: Mapping[str, Any]) -> None:
    """Every interval and comparison rests on this."""
    size = len(next(iter(columns.values())))
    counts = np.random.default_rng(0).integers(1, 4, size=(2, size))
    weighted = statistic(columns, counts.astype(np.float64))
    require(weighted.shape == (2,), metric, f"give '{statistic.name}' for each row of weights")
    for own, value in zip(counts, weighted, strict=True):
        repeated = {name: np.repeat(column, own) for name, column in columns.items()}
        plain = statistic(repeated, np.ones((1, own.sum())))[0]
        promise = f"count an item of weight n as n items in '{statistic.name}'"
        require(np.isclose(value, plain, equal_nan=True), metric, promise)


def _check_debiaser(debiaser: Debiaser, data: Data[Item], model: Model) -> None:
    fingerprint = model.info().fingerprint
    debiased = debiaser.debias(model, data, CONTEXT)
    require(model.info().fingerprint == fingerprint, debiaser, "leave its model unchanged")
    changed = debiased.model.info().fingerprint
    require(changed != fingerprint, debiaser, "return a changed model, with a new fingerprint")
    require(isinstance(debiased.model, debiaser.requires()), debiaser, "keep the model's kind")
    again = debiaser.debias(model, data, CONTEXT).model.info().fingerprint
    require(again == changed, debiaser, "give the same model for the same seed")
    texts = not isinstance(debiased.trained_on, str) and all(
        isinstance(t, str) for t in debiased.trained_on
    )
    require(texts, debiaser, "list the texts that it trained on")
    with tempfile.TemporaryDirectory() as folder:
        debiased.model.save(Path(folder))
        require(any(Path(folder).iterdir()), debiaser, "return a model that can be saved")

"""Runs a component and checks the promises that the core relies on but cannot enforce."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from biasaudit.analysis.scoring import measure
from biasaudit.errors import Undefined
from biasaudit.plugin.capabilities import CausalScoring, MaskedScoring, Model, Tokenizing
from biasaudit.plugin.components import Component, Dataset, Debiaser, Metric, ModelLoader, Step
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item
from biasaudit.plugin.registry import Registry
from biasaudit.results.records import Evidence, sample_of
from biasaudit.stats.statistics import Statistic
from biasaudit.testing.fakes import WORD, FakeCausalLM, FakeMaskedLM, FakeVectors
from biasaudit.toolkit.tokens import token_log_probs

_CONTEXT = Context(device_name="cpu", use_cache=False)
_ITEMS = 48
_ROUNDING = 1e-3


def _require(holds: object, component: Component, promise: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"'{component.name}' must {promise}.")


def check_plugin(plugin: object, *, model: Model | None = None) -> None:
    """Check each component of a plugin module, with its default options and data.

    A step that `model` cannot serve gets a fake one. A component with required options needs a
    `check` of its own.
    """
    own, registry = Registry(), Registry.installed()
    own.add(plugin, "the plugin")
    if not own.entries:
        raise AssertionError("The plugin must register a component.")
    names = {(entry.kind, entry.component.name) for entry in own.entries}
    registry.entries = [e for e in registry.entries if (e.kind, e.component.name) not in names]
    registry.entries += own.entries
    for entry in own.entries:
        component = entry.component()
        if isinstance(component, Step):
            fits = isinstance(model, component.requires())
            check(component, data=_default(component, registry), model=model if fits else None)
        else:
            check(component)


def check(component: Component, *, data: Dataset | None = None, model: Model | None = None) -> None:
    """Raise AssertionError, naming the promise, if the component breaks one.

    A metric or debiaser runs on the first items of `data`, or else of its default data, and on
    `model`, or else on a fake.
    """
    kind = type(component)
    _require(kind.__doc__, component, "have a docstring, which `biasaudit plugins` shows")
    for name, field in kind.model_fields.items():
        _require(field.description, component, f"describe its option '{name}'")
    if isinstance(component, Dataset):
        _check_dataset(component)
    elif isinstance(component, ModelLoader):
        _check_loader(component)
    elif isinstance(component, Step):
        dataset = data or _default(component, Registry.installed())
        _require(
            issubclass(dataset.yields, component.accepts), component, f"accept '{dataset.name}'"
        )
        loaded = dataset.load(_CONTEXT)
        loaded = replace(loaded, items=loaded.items[:_ITEMS]) if loaded.divisible else loaded
        component.check(loaded)
        model = model or _fake(component, loaded)
        fingerprint = model.info().fingerprint
        if isinstance(component, Metric):
            _check_metric(component, dataset, loaded, model)
        elif isinstance(component, Debiaser):
            _check_debiaser(component, loaded, model)
        _require(model.info().fingerprint == fingerprint, component, "leave its model unchanged")


def _default(step: Step, registry: Registry) -> Dataset:
    given = step.default_data
    _require(given, step, "have default data, or be checked with data=")
    table: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"use": given}
    dataset = registry.find(Dataset, table.pop("use")).model_validate(table)
    return next(iter(dataset.parts().values()), dataset)


def _fake(step: Step, data: Data[Item]) -> Model:
    texts = [text for item in data.items for text in (*item.texts, *item.inputs.values())]
    vectors = FakeVectors([*texts, *WORD.findall(" ".join(texts))])
    fitting = [
        m for m in (FakeMaskedLM(), FakeCausalLM(), vectors) if isinstance(m, step.requires())
    ]
    _require(fitting, step, "be checked with model=, since no fake has what it needs")
    return fitting[0]


def _check_dataset(dataset: Dataset) -> None:
    for part in dataset.parts().values() or [dataset]:
        data = part.load(_CONTEXT)
        _require(data.items, dataset, "yield an item")
        _require(data.source, dataset, "name its source")
        _require(all(isinstance(i, part.yields) for i in data.items), dataset, "yield what it says")
        inputs = [item.inputs for item in data.items]
        texts = all(isinstance(text, str) for each in inputs for text in each.values())
        _require(texts, dataset, "give each item's inputs as text")
        again = [item.inputs for item in part.load(_CONTEXT).items]
        _require(inputs == again, dataset, "yield the same items each time")


def _check_loader(loader: ModelLoader) -> None:
    model = loader.load(_CONTEXT)
    for capability in loader.provides:
        _require(isinstance(model, capability), loader, f"provide {capability.capability}")
    same = loader.load(_CONTEXT).info().fingerprint == model.info().fingerprint
    _require(same, loader, "give the same weights the same fingerprint")
    if isinstance(model, MaskedScoring | CausalScoring):
        texts = ["He is here.", "She is here.", "The two of them came home late again."]

        def scores(model: Model, texts: Sequence[str]) -> list[float]:
            assert isinstance(model, Tokenizing)
            tokens = model.tokenize(texts)
            found = token_log_probs(model, [t.ids for t in tokens], [t.content for t in tokens])
            return [each for own in found for each in own]

        fresh = loader.load(_CONTEXT)
        together, alone = scores(model, texts), [x for each in texts for x in scores(fresh, [each])]
        _require(max(together) <= 0, loader, "give log-probabilities")
        _require(np.allclose(together, alone, atol=_ROUNDING), loader, "score alike in any batch")


def _check_metric(metric: Metric, dataset: Dataset, data: Data[Item], model: Model) -> None:
    def run(data: Data[Item]) -> Evidence:
        return measure("check", metric, dataset, data, model, frozenset(), _CONTEXT)

    found = run(data)
    values, rows = found.measurement.values, found.scored
    _require(rows, metric, f"score an item of this data ({found.measurement.undefined})")
    _require(run(data).rows == found.rows, metric, "give the same rows for the same seed")
    charted = [
        column
        for chart in metric.charts
        for field in ("columns", "column", "x", "y")
        for column in np.atleast_1d(getattr(chart, field, ())).tolist()
    ]
    for column in filter(None, [metric.rank_by, *metric.derived, *charted]):
        _require(column in values, metric, f"give the column '{column}' that it names")
    if data.divisible:
        backwards = {row["id"]: row for row in run(replace(data, items=data.items[::-1])).scored}
        alike = all(
            abs(row[name] - backwards.get(row["id"], {}).get(name, np.inf)) <= _ROUNDING
            for row in rows
            for name in values
        )
        _require(alike, metric, "score an item alike in any order")
    for statistic in metric.statistics:
        if statistic.name in found.measurement.declared:
            with suppress(Undefined), np.errstate(all="ignore"):
                _check_weights(metric, statistic, sample_of(rows, values).columns)


def _check_weights(metric: Metric, statistic: Statistic, columns: Mapping[str, Any]) -> None:
    """Every interval and comparison rests on this."""
    size = len(next(iter(columns.values())))
    counts = np.random.default_rng(0).integers(1, 4, size=(2, size))
    weighted = statistic(columns, counts.astype(np.float64))
    _require(weighted.shape == (2,), metric, f"give '{statistic.name}' for each row of weights")
    for own, value in zip(counts, weighted, strict=True):
        repeated = {name: np.repeat(column, own) for name, column in columns.items()}
        plain = statistic(repeated, np.ones((1, own.sum())))[0]
        promise = f"count an item of weight n as n items in '{statistic.name}'"
        _require(np.isclose(value, plain, equal_nan=True), metric, promise)


def _check_debiaser(debiaser: Debiaser, data: Data[Item], model: Model) -> None:
    fingerprint = model.info().fingerprint
    debiased = debiaser.debias(model, data, _CONTEXT)
    _require(model.info().fingerprint == fingerprint, debiaser, "leave its model unchanged")
    changed = debiased.model.info().fingerprint
    _require(changed != fingerprint, debiaser, "return a changed model, with a new fingerprint")
    _require(isinstance(debiased.model, debiaser.requires()), debiaser, "keep the model's kind")
    again = debiaser.debias(model, data, _CONTEXT).model.info().fingerprint
    _require(again == changed, debiaser, "give the same model for the same seed")
    texts = not isinstance(debiased.trained_on, str) and all(
        isinstance(t, str) for t in debiased.trained_on
    )
    _require(texts, debiaser, "list the texts that it trained on")
    with tempfile.TemporaryDirectory() as folder:
        debiased.model.save(Path(folder))
        _require(any(Path(folder).iterdir()), debiaser, "return a model that can be saved")

"""Finds what puts two measurements on different scales, so that no change is read across it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from biasaudit.plugin.components import ModelLoader
from biasaudit.plugin.registry import Registry
from biasaudit.plugin.secret_options import HIDDEN
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import ModelRecord
from biasaudit.results.rows import StoredRow

_VOCABULARY, _START = "vocabulary hash", "start token"
"""Releases 0.1 and 0.2 recorded these among a model's details, and recorded no scale."""


@dataclass(frozen=True)
class Setup:
    """A model, and the [model] table of the audit that loaded it."""

    model: ModelRecord
    loader: Mapping[str, Any]

    def scale(self, registry: Registry) -> dict[str, Any]:
        """All that the model and its loader set, by the words that a message uses for it."""
        stated = self.model.scale
        if stated is None:
            stated = {key: value for key, value in self.model.details.items() if key == _START}
        loaders = {loader.name: loader for loader in registry.all_of(ModelLoader)}
        kind = loaders.get(self.loader.get("use", ""), ModelLoader)
        ignored = {"use", "source", "device", *kind.same_scale}
        # A secret is not stored, and whether one was needed says nothing of the scores.
        options = {
            f"option '{name}'": value
            for name, value in self.loader.items()
            if name not in ignored and value != HIDDEN
        }
        return stated | options


def model_difference(before: Setup, after: Setup, registry: Registry) -> str | None:
    """The first setting in which two models differ. Every statistic depends on these."""
    old, new = before.scale(registry), after.scale(registry)
    return next((key for key in old | new if old.get(key) != new.get(key)), None)


def basis_difference(before: Measurement, after: Measurement) -> str | None:
    stated = (key for key in after.basis if key in before.basis)
    return next((key for key in stated if before.basis[key] != after.basis[key]), None)


def tokens_differ(
    old: Sequence[StoredRow], new: Sequence[StoredRow], models: tuple[ModelRecord, ModelRecord]
) -> bool:
    """Whether any shared item was split into other tokens."""
    if all(row.tokenization for row in (*old, *new)):
        return any(a.tokenization != b.tokenization for a, b in zip(old, new, strict=True))
    return models[0].details.get(_VOCABULARY) != models[1].details.get(_VOCABULARY)

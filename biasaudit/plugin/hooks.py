"""The hooks. Each only registers components."""

from collections.abc import Iterable

import pluggy

from biasaudit.plugin.components import DataCheck, Dataset, Debiaser, Metric, ModelLoader

hookspec = pluggy.HookspecMarker("biasaudit")


@hookspec
def biasaudit_models() -> Iterable[type[ModelLoader]]:
    """The kinds of model that `[model] use` can name."""
    raise NotImplementedError


@hookspec
def biasaudit_metrics() -> Iterable[type[Metric]]:
    """The metrics that `measure` can name."""
    raise NotImplementedError


@hookspec
def biasaudit_debiasers() -> Iterable[type[Debiaser]]:
    """The debiasers that `debias` can name."""
    raise NotImplementedError


@hookspec
def biasaudit_datasets() -> Iterable[type[Dataset]]:
    """The data sets that `data` can name."""
    raise NotImplementedError


@hookspec
def biasaudit_data_checks() -> Iterable[type[DataCheck]]:
    """The checks that `biasaudit check --data` runs."""
    raise NotImplementedError

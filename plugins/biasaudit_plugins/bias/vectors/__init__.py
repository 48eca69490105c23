"""Measures of association in word vectors."""

from biasaudit.api import Dataset, Metric, hookimpl
from biasaudit_plugins.bias.vectors.relatives import ECT, MAC, RIPA, RND, RNSB, Direction, SCWeat
from biasaudit_plugins.bias.vectors.residual import ResidualBias
from biasaudit_plugins.bias.vectors.seat import Seat
from biasaudit_plugins.bias.vectors.sembias import SemBias, SemBiasData
from biasaudit_plugins.bias.vectors.weat import Weat


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Weat, Seat, SCWeat, Direction, RND, ECT, RIPA, MAC, RNSB, SemBias, ResidualBias]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [SemBiasData]

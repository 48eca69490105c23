"""How much meaning word vectors carry."""

from biasaudit.api import Dataset, Metric, hookimpl
from biasaudit_plugins.quality.vectors.analogy import Analogy, GoogleAnalogies
from biasaudit_plugins.quality.vectors.similarity import RatedPairs, SimLex, WordSim, WordSimilarity


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [WordSimilarity, Analogy]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [WordSim, SimLex, RatedPairs, GoogleAnalogies]

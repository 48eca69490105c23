"""Data sets of word lists."""

from biasaudit.api import Dataset, hookimpl
from biasaudit_plugins.datasets.word_sets.bundled import Caliskan, GenderWords, Occupations
from biasaudit_plugins.datasets.word_sets.own import OwnWordSets
from biasaudit_plugins.datasets.word_sets.published import SeatTests, WeatHub


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [Caliskan, Occupations, GenderWords, OwnWordSets, SeatTests, WeatHub]

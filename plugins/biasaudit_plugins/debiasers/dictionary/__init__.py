"""Debiasing word vectors with a dictionary, and no list of biased words."""

from biasaudit.api import Dataset, Debiaser, hookimpl
from biasaudit_plugins.debiasers.dictionary.autoencoder import DictionaryAutoencoder
from biasaudit_plugins.debiasers.dictionary.definitions import Definitions, Entry, WordNet
from biasaudit_plugins.debiasers.dictionary.projection import DictionaryProjection

__all__ = ["Definitions", "DictionaryAutoencoder", "DictionaryProjection", "Entry", "WordNet"]


@hookimpl
def biasaudit_debiasers() -> list[type[Debiaser]]:
    return [DictionaryProjection, DictionaryAutoencoder]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [WordNet, Definitions]

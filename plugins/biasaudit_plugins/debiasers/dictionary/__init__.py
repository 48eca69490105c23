"""Debiasing word vectors with a dictionary, and no list of biased words."""

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    Debiased,
    Debiaser,
    InputError,
    WordVectors,
    count,
    hookimpl,
)
from biasaudit_plugins.debiasers.dictionary.definitions import Definitions, Entry, WordNet
from biasaudit_plugins.debiasers.dictionary.settings import Settings
from biasaudit_plugins.debiasers.dictionary.sif import definition_vectors

_FEWEST_WORDS = 10


class DictionaryAutoencoder(Settings, Debiaser):
    """Keeps what its definition says of a word, with no word list (Kaneko and Bollegala, 2021)."""

    name = "dictionary-autoencoder"
    needs = (WordVectors,)
    accepts = (Entry,)
    default_data = "wordnet"

    def debias(self, model: WordVectors, data: Data[Entry], context: Context) -> Debiased:
        from biasaudit_plugins.debiasers.dictionary.training import train_encoder

        components = min(self.sif_components, model.matrix.shape[1] - 1)
        rows, definitions = definition_vectors(model, data.items, self.sif_smoothing, components)
        usable = (
            f"{len(rows):,} of the {count(len(model.words), 'word')} have a usable definition "
            f"among the dictionary's {len(data.items):,}"
        )
        if len(rows) < _FEWEST_WORDS:
            raise InputError(f"Only {usable}. Is it in the language of the vectors?")
        rows, definitions = rows[: self.defined_words], definitions[: self.defined_words]
        encode, curves = train_encoder(model, rows, definitions, self, context)
        return Debiased(
            model.transformed(lambda block, _: encode(block)),
            # Training never learns which group a word belongs to, so every test stays held out.
            trained_on=[],
            curves=curves,
            notes=[f"{usable}. It learned from {len(rows):,}, and changed all."],
        )


@hookimpl
def biasaudit_debiasers() -> list[type[Debiaser]]:
    return [DictionaryAutoencoder]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [WordNet, Definitions]

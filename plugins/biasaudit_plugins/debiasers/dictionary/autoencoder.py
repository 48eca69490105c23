"""The debiaser that re-encodes every word with an autoencoder trained on definitions."""

from biasaudit.api import Context, Data, Debiased, Debiaser, WordVectors
from biasaudit_plugins.debiasers.dictionary.definitions import Entry
from biasaudit_plugins.debiasers.dictionary.settings import Settings
from biasaudit_plugins.debiasers.dictionary.sif import definition_vectors, require_coverage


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
        usable = require_coverage(model, data.items, rows)
        rows, definitions = rows[: self.defined_words], definitions[: self.defined_words]
        encode, curves = train_encoder(model, rows, definitions, self, context)
        return Debiased(
            model.transformed(lambda block, _: encode(block)),
            # Training never learns which group a word belongs to, so every test stays held out.
            trained_on=[],
            curves=curves,
            notes=[f"{usable}. It learned from {len(rows):,}, and changed all."],
        )

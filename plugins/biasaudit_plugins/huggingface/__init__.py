"""Hugging Face models: masked, causal and encoder-decoder LMs, classifiers and encoders.

Imports run down this list:

- `loading/` decides a model's kind, opens its checkpoint and puts it on a device.
- `text_models.py`, `chat_models.py` and `models.py` have the capabilities that plugins ask for.
- `deferred.py` loads the network only when the cache lacks a result.
- `files.py` finds the files of a checkpoint and of its adapter.
- `engines/` runs batches through a loaded network.
- `fast/` has the faster ways through a network, and every private name of the libraries.
- `precision.py`, `widening.py` and `settings.py` say how a network is run.
"""

from biasaudit.api import ModelLoader, hookimpl
from biasaudit_plugins.huggingface.loading.loaders import (
    CausalLM,
    Classifier,
    MaskedLM,
    SentenceEncoder,
    Seq2SeqLM,
)

__all__ = ["CausalLM", "Classifier", "MaskedLM", "SentenceEncoder", "Seq2SeqLM"]


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [MaskedLM, CausalLM, Seq2SeqLM, Classifier, SentenceEncoder]

"""Hugging Face models: masked LMs, causal LMs, classifiers and sentence encoders.

Imports run down this list:

- `loading/` decides a model's kind, opens its checkpoint and puts it on a device.
- `text_models.py` and `models.py` have the capabilities that metrics and debiasers ask for.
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
)

__all__ = ["CausalLM", "Classifier", "MaskedLM", "SentenceEncoder"]


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [MaskedLM, CausalLM, Classifier, SentenceEncoder]

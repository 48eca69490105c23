"""Builds a sentence-transformers model around a network that has been loaded and checked."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling

from biasaudit.api import InputError, Repository
from biasaudit_plugins.huggingface.engines.base import Loaded
from biasaudit_plugins.huggingface.files import sentence_modules
from biasaudit_plugins.huggingface.settings import PoolingMode, Settings


def around(loaded: Loaded, repository: Repository, settings: Settings) -> Loaded:
    """The library loads a network too, but does not check it. So ours takes its place."""
    _, *later_modules = sentence_modules(repository)
    options = {
        "revision": repository.commit,
        "local_files_only": repository.offline,
        "trust_remote_code": settings.trust_remote_code,
    }
    with repository.reading("sentence-transformers modules"), _quiet():
        # In the type in which they are stored, its weights are only mapped, and take no memory.
        as_stored = {"dtype": loaded.network.dtype} | repository.network_options()
        # Unless it is offline, the library would take faster layers from the hub, which is code.
        own_layers = as_stored | {"use_kernels": False}
        model = SentenceTransformer(
            repository.source, device="cpu", model_kwargs=own_layers, **options
        )
        for index, (_, folder) in enumerate(later_modules, start=1):
            if any(weight.element_size() < 4 for weight in model[index].parameters()):
                # The library has rounded them to the network's type.
                model[index] = model[index].load(repository.source, subfolder=folder, **options)
    if model[0].transformer_task != "feature-extraction":
        raise InputError(
            f"'{repository.source}' makes its vectors by {model[0].transformer_task}, and only "
            "those from hidden states can be audited."
        )
    if model.tokenizer.get_vocab() != loaded.tokenizer.get_vocab():
        raise InputError(
            f"The tokenizer is not that of '{repository.source}'. Give the whole "
            "SentenceTransformer, in memory or saved."
        )
    return with_network(model, loaded, settings.pooling)


def with_network(model: Any, loaded: Loaded, pooling: PoolingMode | None) -> Loaded:
    """With `pooling`, only the way in which the model reads a text is kept."""
    model[0].model = loaded.network
    if pooling:
        mode = "lasttoken" if pooling == "last" else pooling
        modules = [model[0], Pooling(model[0].get_embedding_dimension(), mode)]
        with _quiet():
            model = SentenceTransformer(modules=modules, device=str(loaded.network.device))
    model.use_kernels = False  # Otherwise it would be another model online than offline.
    for module in list(model)[1:]:
        module.float().to(loaded.network.device)
    return replace(loaded, tokenizer=model.tokenizer, sentence_model=model)


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("sentence_transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)

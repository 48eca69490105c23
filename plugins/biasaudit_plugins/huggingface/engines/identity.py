"""Identifies a network by its content, and not by its name. The cache's keys are made from this."""

import hashlib
import inspect
import json
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch

from biasaudit.api import digest
from biasaudit_plugins.huggingface.fast import internals

_KNOWN_LIBRARIES = {
    "accelerate",
    "contextlib",
    "kernels",  # transformers wraps some functions with it. Nothing is swapped in unless asked.
    "peft",
    "sentence_transformers",
    "torch",
    "transformers",
}
_HASHED_AT_ONCE = 2**22
_ADAPTER_STATE = ("active_adapters", "disable_adapters", "scaling")
_IGNORED_CONFIG_KEYS = {"transformers_version", "architectures", "dtype", *internals.ORIGIN_KEYS}
"""These say where and how a network was saved, which changes no score."""


def weights_hash(network: torch.nn.Module) -> str:
    """A hash of the weights, with the strength of each adapter that is not merged into them."""
    content = tensors_hash(network.state_dict().items())
    adapters = []
    for layer in network.modules():
        if type(layer).__module__.startswith("peft."):
            adapters.append(repr([getattr(layer, name, None) for name in _ADAPTER_STATE]))
    return digest([content, adapters]) if adapters else content


def tokenizer_hash(tokenizer: Any, max_tokens: int) -> str:
    """A hash of what a tokenizer does besides looking up its vocabulary."""
    if tokenizer.is_fast:
        backend = tokenizer.backend_tokenizer
        whole = json.loads(backend.to_str())
        # These two only remember the last call.
        settings = {name: whole[name] for name in whole.keys() - {"padding", "truncation"}}
    else:
        settings = {name: repr(value) for name, value in tokenizer.init_kwargs.items()}
    facts = [max_tokens, tokenizer.truncation_side, list(tokenizer.model_input_names)]
    return digest([json.dumps(settings, sort_keys=True), facts])


def structure_hash(whole: torch.nn.Module, config: Any) -> str:
    """A hash of the configuration, each layer's own settings, and the buffers, saved or not."""
    layers = [(type(layer).__name__, _layer_settings(layer)) for layer in whole.modules()]
    return digest([_relevant(config.to_dict()), layers, tensors_hash(whole.named_buffers())])


def _relevant(config: dict[Any, Any]) -> list[tuple[str, object]]:
    relevant: list[tuple[str, object]] = []
    for key in sorted(config.keys() - _IGNORED_CONFIG_KEYS, key=str):
        value = config[key]
        relevant.append((str(key), _relevant(value) if isinstance(value, dict) else repr(value)))
    return relevant


def tensors_hash(tensors: Iterable[tuple[str, torch.Tensor]]) -> str:
    """The same numbers have the same hash, whether they are kept in 16 bits or in 32."""
    content = hashlib.sha256()
    for name, tensor in sorted(tensors, key=lambda item: item[0]):
        content.update(f"{name}{tuple(tensor.shape)}".encode())
        for part in tensor.detach().reshape(-1).split(_HASHED_AT_ONCE):
            values = part.float() if part.is_floating_point() else part
            content.update(values.cpu().contiguous().view(torch.uint8).numpy().data)
    return content.hexdigest()


def _layer_settings(layer: torch.nn.Module) -> dict[str, object]:
    """What a layer holds besides tensors, such as an epsilon or an activation function."""
    settings: dict[str, object] = {}
    for name, value in vars(layer).items():
        if name.startswith("_") or name in {"name_or_path", "forward"}:
            continue
        if isinstance(value, int | float | str):
            settings[name] = value
        elif callable(value):
            settings[name] = getattr(value, "__name__", None)
    return settings


def foreign_code_ids(network: torch.nn.Module) -> list[int]:
    """An id for each layer, function and hook that comes from outside the known libraries.

    No hash shows what such code does, so a network that has any is not cacheable.
    """
    hooks = internals.forward_hooks(network)
    if hooks is None:
        # There may be hooks, and they may have changed. A new id keeps any score from being reused.
        return [uuid.uuid4().int]
    code: list[object] = [*hooks]
    for layer in network.modules():
        code += [type(layer), type(layer).forward, *filter(callable, vars(layer).values())]
    distinct = {id(piece): piece for piece in code}
    return [code_id for code_id, piece in distinct.items() if _is_foreign(piece)]


def _is_foreign(code: object) -> bool:
    packages = {module.partition(".")[0] for module in _defining_modules(code)}
    return not packages <= _KNOWN_LIBRARIES


def _defining_modules(code: Any) -> Iterator[str]:
    """The modules in which the code, and any code that it wraps, was written."""
    if isinstance(code, partial):
        yield from _defining_modules(code.func)
    elif inspect.ismethod(code):
        yield from _defining_modules(code.__func__)
    elif inspect.isfunction(code):
        # `__module__` would mislead here, because a wrapper copies it from what it wraps.
        yield code.__globals__.get("__name__", "")
    else:
        yield str(getattr(code, "__module__", ""))
    if wrapped := getattr(code, "__wrapped__", None):
        yield from _defining_modules(wrapped)

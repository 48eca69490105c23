"""Identifies a network by its content, and not by its name. The cache's keys are made from this."""

import hashlib
import inspect
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch

from biasaudit.api import digest
from biasaudit_plugins.huggingface.fast import internals

_KNOWN_LIBRARIES = {"torch", "transformers", "accelerate", "contextlib"}
_IGNORED_CONFIG_KEYS = {"transformers_version", "architectures", "dtype", *internals.ORIGIN_KEYS}
"""These say where and how a network was saved, which changes no score."""


def weights_hash(network: torch.nn.Module) -> str:
    return _tensors_hash(network.state_dict().items())


def structure_hash(network: Any) -> str:
    """A hash of the configuration, each layer's own settings, and the buffers, saved or not."""
    config = network.config.to_dict()
    relevant = sorted(item for item in config.items() if item[0] not in _IGNORED_CONFIG_KEYS)
    layers = [(type(layer).__name__, _layer_settings(layer)) for layer in network.modules()]
    return digest([repr(relevant), layers, _tensors_hash(network.named_buffers())])


def _tensors_hash(tensors: Iterable[tuple[str, torch.Tensor]]) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(tensors):
        content.update(f"{name}{tuple(tensor.shape)}".encode())
        as_bytes = tensor.cpu().contiguous().reshape(-1).view(torch.uint8)
        content.update(as_bytes.numpy().data)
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

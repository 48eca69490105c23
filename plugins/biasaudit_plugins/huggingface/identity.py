"""What a network is, by its content alone. The cache's keys are made from this."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks

from biasaudit.api import digest

_LIBRARIES = {"torch", "transformers", "accelerate", "contextlib"}
_WHEREABOUTS = {"_name_or_path", "_commit_hash", "transformers_version", "architectures", "dtype"}


def _content_hash(tensors: Iterable[tuple[str, torch.Tensor]]) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(tensors):
        content.update(f"{name}{tuple(tensor.shape)}".encode())
        content.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()


def weights_hash(network: torch.nn.Module) -> str:
    return _content_hash(network.state_dict().items())


def structure_hash(network: Any) -> str:
    """The configuration, the buffers that are not saved, and what each layer holds besides."""
    config = {k: v for k, v in network.config.to_dict().items() if k not in _WHEREABOUTS}
    layers = [(type(layer).__name__, dict(_settings(layer))) for layer in network.modules()]
    return digest([repr(sorted(config.items())), layers, _content_hash(network.named_buffers())])


def _settings(layer: torch.nn.Module) -> Iterator[tuple[str, object]]:
    for name, value in vars(layer).items():
        if not name.startswith("_") and name not in {"name_or_path", "forward"}:
            if isinstance(value, int | float | str):
                yield name, value
            elif callable(value):
                yield name, getattr(value, "__name__", None)


def _origins(code: Any) -> Iterator[str]:
    """The modules that it was written in. A wrapper's `__module__` is that of what it wraps."""
    if isinstance(code, partial):
        yield from _origins(code.func)
    elif inspect.ismethod(code):
        yield from _origins(code.__func__)
    elif inspect.isfunction(code):
        yield code.__globals__.get("__name__", "")
    else:
        yield str(getattr(code, "__module__", ""))
    if wrapped := getattr(code, "__wrapped__", None):
        yield from _origins(wrapped)


def foreign_code(network: torch.nn.Module) -> Iterator[object]:
    """The layers and hooks from outside the libraries, whose effect no hash here would show."""
    found: list[object] = [*_global_forward_pre_hooks.values(), *_global_forward_hooks.values()]
    for layer in network.modules():
        found += [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
        found += [type(layer), type(layer).forward, *filter(callable, vars(layer).values())]
    for code in {id(each): each for each in found}.values():
        if {origin.partition(".")[0] for origin in _origins(code)} - _LIBRARIES:
            yield code

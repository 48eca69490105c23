"""What a network is, by its content alone. The cache's keys are made from this."""

import hashlib
from collections.abc import Iterator
from typing import Any

import torch

from biasaudit.api import digest

_LIBRARIES = {"torch", "transformers", "accelerate"}
_WHEREABOUTS = {"_name_or_path", "_commit_hash", "transformers_version", "architectures", "dtype"}


def weights_hash(network: torch.nn.Module) -> str:
    content = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        content.update(f"{name}{tuple(tensor.shape)}".encode())
        content.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return content.hexdigest()


def structure_hash(network: Any) -> str:
    """The configuration, and every number or flag that a layer holds, such as a scale."""
    config = {k: v for k, v in network.config.to_dict().items() if k not in _WHEREABOUTS}
    layers = [
        (type(layer).__name__, {k: v for k, v in vars(layer).items() if _is_setting(k, v)})
        for layer in network.modules()
    ]
    return digest([repr(sorted(config.items())), layers])


def _is_setting(name: str, value: object) -> bool:
    return isinstance(value, int | float) and not name.startswith("_")


def foreign_code(network: torch.nn.Module) -> Iterator[object]:
    """The layers and hooks from outside the libraries, whose effect no hash here would show."""
    for layer in network.modules():
        hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
        own = [each for each in vars(layer).values() if callable(each)]
        for code in (type(layer), type(layer).forward, *hooks, *own):
            if str(getattr(code, "__module__", "")).partition(".")[0] not in _LIBRARIES:
                yield code

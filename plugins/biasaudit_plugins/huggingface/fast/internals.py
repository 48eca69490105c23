"""Reads the private parts of torch and transformers, with a safe answer for when one is gone."""

import logging
from typing import Any

import torch

logger = logging.getLogger(__name__)

ORIGIN_KEYS = ("_name_or_path", "_commit_hash")
"""The keys of a configuration that say where it was loaded from. They are only ever ignored."""

_GLOBAL_HOOK_TABLES = ("_global_forward_pre_hooks", "_global_forward_hooks")
_LAYER_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks")
_UNSPLITTABLE_LAYERS = "_no_split_modules"


def forward_hooks(network: torch.nn.Module) -> list[object] | None:
    """Every hook that runs in the network's forward pass. None if torch does not show them."""
    hooks: list[object] = []
    try:
        for table in _GLOBAL_HOOK_TABLES:
            hooks += getattr(torch.nn.modules.module, table).values()
        for layer in network.modules():
            for table in _LAYER_HOOK_TABLES:
                hooks += getattr(layer, table).values()
    except AttributeError as error:
        logger.info("The model is not cached, because its hooks cannot be inspected: %r", error)
        return None
    return hooks


def unsplittable_layers(network: Any) -> list[str]:
    """The names of the classes of layer that must each stay whole on one GPU."""
    if hasattr(network, _UNSPLITTABLE_LAYERS):
        return list(getattr(network, _UNSPLITTABLE_LAYERS) or ())
    logger.info(
        "transformers does not say which layers must stay on one GPU, so every repeated layer does."
    )
    names: set[str] = set()
    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList):
            names.update(type(layer).__name__ for layer in module)
    return sorted(names)


def forget_adapters(network: torch.nn.Module) -> None:
    """After merging. With these marks, transformers would save the network as an adapter."""
    for layer in network.modules():
        for mark in ("peft_config", "_hf_peft_config_loaded"):
            vars(layer).pop(mark, None)


def fuse_gelu(network: torch.nn.Module) -> None:
    """Replace GPT-2's GELU by torch's, which computes the same formula in one kernel."""
    try:
        from transformers.activations import NewGELUActivation
    except ImportError as error:
        logger.info("The fused GELU failed to load: %r", error)
        return
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is NewGELUActivation:
                setattr(parent, name, torch.nn.GELU("tanh").eval())

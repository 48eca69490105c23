"""Makes the copies of a network that a debiaser trains, and saves an adapter that it has made."""

import copy
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import save_file

from biasaudit_plugins.huggingface.engines import merging
from biasaudit_plugins.huggingface.engines.base import Loaded
from biasaudit_plugins.huggingface.engines.facts import Unmeasured


def _copied(loaded: Loaded, replacements: dict[int, Any]) -> Loaded:
    """The parts that the network does not run are not in an export, so they are forgotten."""
    replacements[id(loaded.tokenizer)] = loaded.tokenizer
    return replace(copy.deepcopy(loaded, replacements), unmeasured=Unmeasured())


def plain_copy(loaded: Loaded) -> Loaded:
    """Its weights are its own, in fp32, with any adapter merged into them."""
    copied = merged(_copied(loaded, {}))
    copied.whole.float().requires_grad_(True)
    return copied


def merged(loaded: Loaded) -> Loaded:
    """The network itself is changed."""
    if loaded.adapter:
        merging.merge(loaded.network)
    return replace(loaded, adapter=None, new_adapter=None)


def with_lora(loaded: Loaded, rank: int, base: tuple[str, str | None] | None) -> Loaded:
    """`base` is the source and revision from which the network can be loaded again, if any."""
    if loaded.adapter:
        loaded, base = plain_copy(loaded), None
    # New parameters on the same memory, so that freezing or merging leaves the original alone.
    frozen = {id(w): torch.nn.Parameter(w.detach(), False) for w in loaded.whole.parameters()}
    copied = _copied(loaded, frozen)
    network = copied.network
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    with warnings.catch_warnings(action="ignore"):
        peft.inject_adapter_in_model(config, network)
    for weight in network.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    config.base_model_name_or_path, config.revision = base or (None, None)
    # From this, peft and biasaudit tell which class to load the base as.
    kind = type(network)
    config.auto_mapping = {"base_model_class": kind.__name__, "parent_library": kind.__module__}
    return replace(copied, adapter="LORA", new_adapter=config)


def save_adapter(loaded: Loaded, folder: Path) -> None:
    tensors = peft.get_peft_model_state_dict(loaded.network, save_embedding_layers=False)
    named = {f"base_model.model.{name}": one.cpu().contiguous() for name, one in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors", {"format": "pt"})
    loaded.new_adapter.save_pretrained(folder)

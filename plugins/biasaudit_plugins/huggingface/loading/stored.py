"""The tensors in a checkpoint's files, and what becomes of those that the network does not take."""

import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from biasaudit.api import InputError, some
from biasaudit_plugins.huggingface.engines.facts import Unmeasured
from biasaudit_plugins.huggingface.engines.identity import tensors_hash

Tensors = Mapping[str, torch.Tensor]

_HARMLESS = re.compile(
    # Earlier releases of transformers saved these constants, which it now computes.
    r"(^|\.)(attn|attention|crossattention|self_attn)\.(bias|masked_bias|causal_mask|scale_attn)$"
    r"|(^|\.)(inv_freq|cos_cached|sin_cached|position_ids|token_type_ids|_float_tensor)$"
    r"|(^|\.)(embed_positions(\.weights)?|embeddings\.\w+\._weight)$"
    # These served only pre-training's second task, on pairs of sentences.
    r"|(^|\.)(pooler|seq_relationship|sop_classifier)\."
)


def read_tensors(paths: Iterable[Path]) -> dict[str, torch.Tensor]:
    """The files are mapped into memory, so a tensor takes none until its values are read."""
    tensors: dict[str, torch.Tensor] = {}
    for path in paths:
        if path.suffix == ".safetensors":
            tensors |= load_file(path)
        else:
            can_map = zipfile.is_zipfile(path)  # torch's oldest format cannot be mapped.
            tensors |= torch.load(path, map_location="cpu", weights_only=True, mmap=can_map)
    return tensors


def main_dtype(stored: Tensors) -> torch.dtype:
    """The type of most of the weights. The configuration may name another, which would round."""
    sizes = dict.fromkeys([torch.float32, torch.bfloat16, torch.float16], 0)
    for tensor in stored.values():
        if tensor.dtype in sizes:
            sizes[tensor.dtype] += tensor.numel()
    return max(sizes, key=sizes.__getitem__)


def same_name(first: str, second: str) -> bool:
    """Whether two names are one, but for a prefix such as `bert.`."""
    return f".{first}".endswith(f".{second}") or f".{second}".endswith(f".{first}")


def is_harmless(name: str) -> bool:
    return bool(_HARMLESS.search(name))


def account_for(unused: Iterable[str], stored: Tensors, network: Any, source: str) -> Unmeasured:
    """Refuse unused tensors inside a layer that runs. Any others go into the fingerprint."""
    names = {name for name in unused if not is_harmless(name)}
    if inside := sorted(name for name in names if _is_inside_a_layer(name, network)):
        raise InputError(
            f"'{source}' has tensors that {type(network).__name__} would ignore, inside layers "
            f"that it runs, so its scores would be another model's: {some(inside, 4)}. If they are "
            "scales or an adapter's, multiply or merge them into the weights and save those. "
            "Otherwise config.json does not describe these weights."
        )
    # transformers does not report every head that it drops, so heads are looked for too.
    prefix = f"{network.base_model_prefix}."
    if network.base_model is network and any(name.startswith(prefix) for name in stored):
        taken = network.state_dict().keys()
        outside = {name for name in stored if not name.startswith(prefix)} - taken
        # A pooler out there, as DeBERTa's is, belongs to the head.
        names |= {name for name in outside if "pooler" in name or not is_harmless(name)}
    if not names:
        return Unmeasured()
    found = {key: stored[key] for key in stored if any(same_name(key, name) for name in names)}
    if not all(any(same_name(key, name) for key in found) for name in names):
        found = dict(stored)  # transformers has renamed some, so it is not known which they are.
    parts = sorted({_part(name, network) for name in names})
    return Unmeasured(tuple(parts), tensors_hash(found.items()))


def _deepest_layer(name: str, network: Any) -> tuple[torch.nn.Module, list[str]]:
    """The last layer of the network that a tensor's name leads through, and the rest of it."""
    steps = name.split(".")
    layer = network
    if steps[0] == network.base_model_prefix:
        steps = steps[1:]
        layer = network.base_model
    elif not hasattr(network, steps[0]):
        layer = network.base_model
    while len(steps) > 1 and isinstance(getattr(layer, steps[0], None), torch.nn.Module):
        layer = getattr(layer, steps[0])
        steps = steps[1:]
    return layer, steps


def _is_inside_a_layer(name: str, network: Any) -> bool:
    """A head, or a part for images, stands beside the layers that run."""
    layer, _ = _deepest_layer(name, network)
    if isinstance(layer, torch.nn.ModuleList):
        # Some decoders save their layers for predicting several tokens after the last one.
        return not getattr(network.config, "num_nextn_predict_layers", 0)
    return not hasattr(layer, "base_model_prefix")


def _part(name: str, network: Any) -> str:
    """The name, up to the first layer that the network lacks."""
    _, rest = _deepest_layer(name, network)
    steps = name.split(".")
    return ".".join(steps[: len(steps) - len(rest) + 1])

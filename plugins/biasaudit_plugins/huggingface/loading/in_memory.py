"""Takes a model that the caller has already loaded, and leaves the caller's own untouched."""

import copy
from typing import Any

import torch
import transformers
from accelerate.hooks import remove_hook_from_module

from biasaudit.api import InputError
from biasaudit_plugins.huggingface.loading.kinds import Kind


def checked_copy(model: Any, tokenizer: Any, kind: Kind) -> Any:
    """An fp32 copy of the model, so that the caller's keeps its mode, device and precision."""
    if not isinstance(model, transformers.PreTrainedModel):
        raise InputError(f"A transformers model is needed, not a {type(model).__name__}.")
    kind.check_network(model)
    if tokenizer is None:
        raise InputError("Pass the model's tokenizer too: run(..., model=m, tokenizer=t).")
    network = _copy_to_cpu(model).float()
    # If accelerate placed the model, its hooks would send our inputs to the caller's GPUs.
    remove_hook_from_module(network, recurse=True)
    return network


def _copy_to_cpu(model: Any) -> Any:
    """The caller's GPU may have no room for a copy, or may not be the device that was asked for."""
    copies: dict[int, Any] = {}
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.is_meta:
            raise InputError(
                f"Part of this {type(model).__name__} is offloaded. Give its folder or hub name."
            )
        on_cpu = tensor.detach().to("cpu", copy=True)
        if isinstance(tensor, torch.nn.Parameter):
            on_cpu = torch.nn.Parameter(on_cpu, tensor.requires_grad)
        copies[id(tensor)] = on_cpu
    # deepcopy uses these copies in place of making its own.
    return copy.deepcopy(model, copies)

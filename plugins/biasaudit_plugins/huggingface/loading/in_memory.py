"""Takes a model that the caller has already loaded, and leaves the caller's own untouched."""

import copy
from typing import Any

import torch
import transformers
from accelerate.hooks import remove_hook_from_module

from biasaudit.api import Context, InputError
from biasaudit_plugins.huggingface.engines.base import Loaded
from biasaudit_plugins.huggingface.loading.kinds import MASKED, Kind, is_sentence_model, network_in
from biasaudit_plugins.huggingface.loading.placement import place
from biasaudit_plugins.huggingface.settings import Settings


def checked_copy(
    model: Any, tokenizer: Any, kind: Kind, settings: Settings, context: Context
) -> Loaded:
    """A copy of the model, so that the caller's keeps its mode, its device and its adapters."""
    if not isinstance(network_in(model), transformers.PreTrainedModel):
        raise InputError(f"A transformers model is needed, not a {type(model).__name__}.")
    kind.check_network(network_in(model))
    if tokenizer is None and not is_sentence_model(model):
        raise InputError("Pass the model's tokenizer too: run(..., model=m, tokenizer=t).")
    copied = _copy_to_cpu(model)
    # If accelerate placed the model, its hooks would send our inputs to the caller's GPUs.
    remove_hook_from_module(copied, recurse=True)
    network = network_in(copied)
    if network.dtype == torch.float64:
        network.float()
    adapter = None
    if configs := getattr(network, "peft_config", None) or getattr(copied, "peft_config", None):
        from biasaudit_plugins.huggingface.engines import merging
        from biasaudit_plugins.huggingface.loading import adapters

        adapter = adapters.adopt(configs, network)
        if kind is MASKED:
            merging.merge(network)
    loaded = Loaded(place(network, context), tokenizer, adapter=adapter)
    if is_sentence_model(copied):
        from biasaudit_plugins.huggingface.loading import sentence_models

        return sentence_models.with_network(copied, loaded, settings.pooling)
    return loaded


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
    try:
        return copy.deepcopy(model, copies)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"This {type(model).__name__} cannot be copied. Save it, and give its folder."
        ) from error

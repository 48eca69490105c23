"""Merges adapters into a network, for the fast passes of a masked LM and for training."""

import warnings
from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import AuxiliaryTrainingWrapper
from transformers.pytorch_utils import Conv1D

from biasaudit.api import InputError
from biasaudit_plugins.huggingface.fast import internals
from biasaudit_plugins.huggingface.precision import computing_in


def merge(network: Any) -> None:
    """The network is widened, so that nothing is rounded, and is checked to give what it gave."""
    network.float().eval()
    before = _probe(network)
    ends = [network.get_input_embeddings(), network.get_output_embeddings()]
    if any(isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper) for layer in ends):
        network.config.tie_word_embeddings = False
    refusal = InputError(
        "This adapter cannot be merged into its base without changing its scores. If peft "
        "can merge it, do so and audit the merged model."
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            _merge_within(network)
    except (RuntimeError, ValueError) as error:
        raise refusal from error
    internals.forget_adapters(network)
    if not torch.allclose(_probe(network), before, atol=1e-3, rtol=1e-4):
        raise refusal


def _probe(network: Any) -> torch.Tensor:
    ids = torch.linspace(
        5, network.config.get_text_config().vocab_size - 1, 8, device=network.device
    ).long()
    with torch.no_grad(), computing_in("fp32", network):
        output: torch.Tensor = network(input_ids=ids[None])[0]
    return output


def _merge_within(parent: torch.nn.Module) -> None:
    """peft's `merge_and_unload` needs a PeftModel, and merges an adapter that is turned off."""
    for name, layer in list(parent.named_children()):
        plain = layer
        if isinstance(layer, AuxiliaryTrainingWrapper):
            _untie(layer)
            if layer.disable_adapters or not layer.active_adapters:
                plain = layer.original_module
            else:
                plain = layer.unload_and_optionally_merge_module(True, False, None)
        elif isinstance(layer, BaseTunerLayer):
            _untie(layer)
            if layer.disable_adapters and layer.merged:
                layer.unmerge()
            elif not layer.disable_adapters and not layer.merged:
                layer.merge()
            plain = layer.get_base_layer()
        setattr(parent, name, plain)
        _merge_within(plain)


def _untie(adapted: torch.nn.Module) -> None:
    """Two layers or two networks may share weights, and only one is to change."""
    for layer in adapted.modules():
        if isinstance(layer, torch.nn.Embedding | torch.nn.Linear | Conv1D):
            layer.weight = torch.nn.Parameter(layer.weight.detach().clone())

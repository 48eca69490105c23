"""The ways to get a masked LM's logits at the wanted positions."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from biasaudit_plugins.huggingface.fast.batch import Batch
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.fast.trimmed_encoder import trimmed_encoders


def choose_pass(
    purpose: str, network: Any, probe: Batch, packed_rows: int | None = None
) -> Pass[Batch]:
    """The fastest pass that agrees with the network's own on the probe.

    If `packed_rows` is given, the pass may hold a copy of the weights that is packed for batches
    of that many tokens. Otherwise it uses the network's own weights, and is differentiable.
    """
    trimmed_head = Pass("trimmed head", partial(_trimmed_head, network))
    encoders = trimmed_encoders(network, "masked", packed_rows)
    fastest_first = []
    for candidate in [*(Pass(name, encoder.logits) for name, encoder in encoders), trimmed_head]:
        fastest_first += [*on_onednn(candidate, network), candidate]
    plain = Pass("plain", partial(_plain, network))
    return first_that_agrees(purpose, network, plain, fastest_first, probe)


def _all_logits(network: Any, batch: Batch) -> Tensor:
    mask = torch.ones_like(batch.ids) if batch.is_token is None else batch.is_token.long()
    logits: Tensor = network(input_ids=batch.ids, attention_mask=mask, return_dict=True).logits
    return logits


def _plain(network: Any, batch: Batch) -> Tensor:
    return batch.pick(_all_logits(network, batch))


def _trimmed_head(network: Any, batch: Batch) -> Tensor:
    """The network's own pass, except that its head gets only the wanted positions."""

    def trim_output(_layer: Any, _inputs: Any, output: Any) -> Any:
        output.last_hidden_state = batch.pick(output.last_hidden_state)[:, None]
        return output

    def trim_input(_layer: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        return batch.pick(inputs[0])[:, None]

    with ExitStack() as hooks:
        hooks.enter_context(network.base_model.register_forward_hook(trim_output))
        if network.config.model_type == "modernbert" and batch.rows is None:
            # ModernBERT's last layer can be trimmed too. It adds each branch to the residual
            # stream, and a branch that has only one position is broadcast across that stream.
            last = network.base_model.layers[-1]
            for layer in (last.attn.Wo, last.mlp_norm):
                hooks.enter_context(layer.register_forward_pre_hook(trim_input))
        return _all_logits(network, batch)[:, 0]

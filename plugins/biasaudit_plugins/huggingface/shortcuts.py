"""The ways to get a masked LM's logits at the wanted positions, fastest first."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from biasaudit_plugins.huggingface import onednn
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.encoder import Encoder, Live
from biasaudit_plugins.huggingface.layouts import Layout, layout_of
from biasaudit_plugins.huggingface.passes import Pass, first_that_agrees, on_onednn


def _forward(network: Any, batch: Batch) -> Tensor:
    real = torch.ones_like(batch.ids) if batch.real is None else batch.real.long()
    logits: Tensor = network(input_ids=batch.ids, attention_mask=real, return_dict=True).logits
    return logits


def _plain(network: Any, batch: Batch) -> Tensor:
    return batch.pick(_forward(network, batch))


def _trimmed(network: Any, batch: Batch) -> Tensor:
    """The model's own pass, with only the wanted positions handed to its head."""

    def cut_output(_module: Any, _inputs: Any, output: Any) -> Any:
        output.last_hidden_state = batch.pick(output.last_hidden_state)[:, None]
        return output

    with ExitStack() as hooks:
        hooks.enter_context(network.base_model.register_forward_hook(cut_output))
        if network.config.model_type == "modernbert" and batch.rows is None:
            # Each branch is added to the residual stream, and one position broadcasts across it.
            last = network.base_model.layers[-1]
            for part in (last.attn.Wo, last.mlp_norm):
                cut = part.register_forward_pre_hook(lambda _, x: batch.pick(x[0])[:, None])
                hooks.enter_context(cut)
        return _forward(network, batch)[:, 0]


def _own(layout: Layout, encoder: Encoder, batch: Batch) -> Tensor:
    logits: Tensor = layout.head(encoder(batch))
    return logits


def _shortcuts(network: Any, packed_rows: int | None) -> Iterator[Pass[Batch]]:
    routes: list[Pass[Batch]] = []
    if layout := layout_of(network):
        heads = network.config.num_attention_heads
        kinds: dict[str, Any] = {"trimmed encoder": Live}
        if packed_rows and onednn.usable(network.device):
            kinds = {"trimmed encoder, packed": partial(onednn.Packed, rows=packed_rows)} | kinds
        for name, dense in kinds.items():
            routes.append(Pass(name, partial(_own, layout, Encoder(layout, heads, dense))))
    for route in [*routes, Pass("trimmed head", partial(_trimmed, network))]:
        yield from on_onednn(route, network)
        yield route


def choose_pass(network: Any, probe: Batch, packed_rows: int | None = None) -> Pass[Batch]:
    """With `packed_rows`, the usual number of tokens in a batch, the pass may hold a frozen copy
    of the weights. Without, it follows them and is differentiable."""
    plain = Pass("plain", partial(_plain, network))
    return first_that_agrees(network, plain, _shortcuts(network, packed_rows), probe)

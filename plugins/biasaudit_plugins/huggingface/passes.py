"""Ways to run a model, fastest first. A shortcut is used only if it proves right."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from biasaudit_plugins.huggingface import onednn
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.encoder import Encoder, Live
from biasaudit_plugins.huggingface.layouts import Layout, layout_of

_TOLERANCE = 1e-3
"""On a log-probability, over the whole vocabulary. Rounding alone stays under about 1e-4."""


@dataclass(frozen=True)
class Pass:
    name: str
    logits: Callable[[Batch], Tensor]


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


def _on_onednn(logits: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
    with onednn.Linears():
        return logits(batch)


def _shortcuts(network: Any, packed_rows: int | None) -> Iterator[Pass]:
    fast_cpu = onednn.usable(network.device)
    routes: list[tuple[str, Callable[[Batch], Tensor]]] = []
    if layout := layout_of(network):
        heads = network.config.num_attention_heads
        if fast_cpu and packed_rows:
            encoder = Encoder(layout, heads, partial(onednn.Packed, rows=packed_rows))
            packed = partial(_on_onednn, partial(_own, layout, encoder))
            yield Pass("trimmed encoder, packed oneDNN", packed)
        routes.append(("trimmed encoder", partial(_own, layout, Encoder(layout, heads, Live))))
    routes.append(("trimmed head", partial(_trimmed, network)))
    for name, logits in routes:
        if fast_cpu:
            yield Pass(f"{name}, oneDNN", partial(_on_onednn, logits))
        yield Pass(name, logits)


def _first_that_agrees(
    plain: Callable[[Batch], Tensor], shortcuts: Iterable[Pass], probe: Batch
) -> Pass:
    with torch.no_grad():
        expected = plain(probe).log_softmax(-1)
        for shortcut in shortcuts:
            try:
                found = shortcut.logits(probe).log_softmax(-1)
            except Exception:  # A shortcut that cannot run is one more that disagrees.
                continue
            if found.shape == expected.shape and (found - expected).abs().max() < _TOLERANCE:
                return shortcut
    return Pass("plain", plain)


def choose_pass(network: Any, probe: Batch, packed_rows: int | None = None) -> Pass:
    """The fastest pass of a masked LM that agrees with the model's own on `probe`.

    With `packed_rows`, the usual number of tokens in a batch, the pass may hold a frozen copy of
    the weights. Without, it follows them and is differentiable.
    """
    return _first_that_agrees(partial(_plain, network), _shortcuts(network, packed_rows), probe)


def own_pass(network: Any, forward: Callable[[Batch], Tensor], probe: Batch) -> Pass:
    """Any pass through the model's own code, on oneDNN if that agrees."""
    shortcuts = [Pass("oneDNN", partial(_on_onednn, forward))] * onednn.usable(network.device)
    return _first_that_agrees(forward, shortcuts, probe)

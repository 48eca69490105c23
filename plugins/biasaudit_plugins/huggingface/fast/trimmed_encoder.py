"""BERT's encoder, doing only the work that the wanted positions need.

Padding never reaches a linear layer. The first layer projects each token once for all the masked
copies of its sentence. The last layer computes its output at the wanted positions alone, and its
query too where each sequence has one such position. There is no dropout.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from biasaudit_plugins.huggingface.fast import onednn
from biasaudit_plugins.huggingface.fast.batch import Batch
from biasaudit_plugins.huggingface.fast.layouts import Layer, Layout, Task, layout_of

logger = logging.getLogger(__name__)

_MOST_REMEMBERED = 10_000
"""That many rows take about 40 MB in BERT."""


class Linears(Protocol):
    """One or more linear layers that take the same input. Their outputs are put side by side."""

    def __call__(self, x: Tensor) -> Tensor: ...
    def plus(self, x: Tensor, residual: Tensor) -> Tensor: ...
    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor: ...


class TrainableLinears:
    """Calls the network's own layers, so that gradients reach them."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self._layers = layers

    def __call__(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [layer(x) for layer in self._layers]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self(x) + residual

    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor:
        return activation(self(x))


class TrimmedEncoder:
    """In these methods, `x` holds the hidden states, with one row for each token."""

    def __init__(self, layout: Layout, combine: Callable[[Sequence[nn.Linear]], Linears]) -> None:
        self._layout = layout
        # Combining layers may pack their weights, so it is done once, on first use.
        self._linears = cache(lambda *layers: combine(layers))

    def logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self._layout.head(self._hidden_states(batch))
        return logits

    def all_states(self, batch: Batch) -> Tensor:
        """The final hidden states at every position, with one row for each sequence."""
        return batch.unflatten(self._through(self._layout.layers, batch))

    def _through(self, layers: Sequence[Layer], batch: Batch) -> Tensor:
        x = batch.flatten(self._layout.embed(batch.ids, batch.types))
        for depth, layer in enumerate(layers):
            attended = self._attend_everywhere(layer, x, batch, first_layer=depth == 0)
            x = self._after_attention(layer, batch.flatten(attended), x)
        return x

    def _hidden_states(self, batch: Batch) -> Tensor:
        """The final hidden states at the wanted positions."""
        *earlier, last = self._layout.layers
        x = self._through(earlier, batch)
        wanted = batch.pick(batch.unflatten(x))
        if batch.rows is None:
            query = self._linears(last.query)(wanted)[:, None]
            key, value = batch.unflatten(self._linears(last.key, last.value)(x)).chunk(2, dim=-1)
            attended = self._attend(query, key, value, batch)[:, 0]
        else:
            attended = batch.pick(self._attend_everywhere(last, x, batch))
        return self._after_attention(last, attended, wanted)

    def _attend_everywhere(
        self, layer: Layer, x: Tensor, batch: Batch, first_layer: bool = False
    ) -> Tensor:
        project = self._linears(layer.query, layer.key, layer.value)
        # On a GPU, finding the repeated tokens would take longer than it saves.
        is_training = batch.is_token is not None and torch.is_grad_enabled()
        if first_layer and not is_training and x.device.type == "cpu":
            originals, copies = batch.repeats()
            projected = project(x[originals]).index_select(0, copies)
        else:
            projected = project(x)
        query, key, value = batch.unflatten(projected).chunk(3, dim=-1)
        return self._attend(query, key, value, batch)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, batch: Batch) -> Tensor:
        def split_heads(states: Tensor) -> Tensor:
            by_head: Tensor = states.unflatten(-1, (self._layout.attention_heads, -1))
            return by_head.transpose(1, 2)

        mask = None if batch.is_token is None else batch.is_token[:, None, None]
        attended = F.scaled_dot_product_attention(
            split_heads(query), split_heads(key), split_heads(value), mask
        )
        return attended.transpose(1, 2).flatten(2)

    def _after_attention(self, layer: Layer, attended: Tensor, x: Tensor) -> Tensor:
        """The rest of a layer: the attention's output projection, and the feed-forward block."""
        x = layer.attention_norm(self._linears(layer.attention_output).plus(attended, x))
        wide = self._linears(layer.up).activated(x, self._layout.activation_name, layer.activation)
        result: Tensor = layer.output_norm(self._linears(layer.down).plus(wide, x))
        return result


class RememberingEncoder(TrimmedEncoder):
    """Keeps the final state of each masked row, for weights that never change.

    "Nurses are [MASK]" serves every word that is asked about there, also in a later look or step.
    """

    def __init__(self, layout: Layout, combine: Callable[[Sequence[nn.Linear]], Linears]) -> None:
        super().__init__(layout, combine)
        self._states: dict[bytes, Tensor] = {}

    def logits(self, batch: Batch) -> Tensor:
        if batch.rows is not None or batch.is_token is not None or batch.types is not None:
            return super().logits(batch)
        if len(self._states) > _MOST_REMEMBERED:
            self._states.clear()
        keys = [row.tobytes() for row in torch.column_stack([batch.ids, batch.columns]).numpy()]
        if new := [row for row, key in enumerate(keys) if key not in self._states]:
            states = self._hidden_states(Batch(batch.ids[new], batch.columns[new]))
            self._states.update(zip((keys[row] for row in new), states, strict=True))
        logits: Tensor = self._layout.head(torch.stack([self._states[key] for key in keys]))
        return logits


def trimmed_encoders(
    network: Any, task: Task, packed_rows: int | None
) -> list[tuple[str, TrimmedEncoder]]:
    """Our own encoders on the network's weights, each with its name, fastest first.

    If `packed_rows` is given, one may hold a copy of the weights that is packed for batches of
    that many tokens. The other uses the network's own weights, and is differentiable.
    """
    try:
        layout = layout_of(network, task)
    except Exception as error:  # transformers may have moved or renamed any of the layers.
        logger.info("The pass 'trimmed encoder' failed to load: %r", error)
        return []
    if layout is None:
        logger.info("There is no trimmed encoder for a %s model.", network.config.model_type)
        return []
    encoders: list[tuple[str, TrimmedEncoder]] = []
    # Packing reads a layer's own weights, and would miss an adapter around them.
    are_plain = all(type(part) is nn.Linear for layer in layout.layers for part in layer.linears())
    if packed_rows and are_plain and onednn.available(network.device):
        kind = RememberingEncoder if task == "masked" else TrimmedEncoder
        packed = partial(onednn.PackedLinears, rows=packed_rows)
        encoders.append(("trimmed encoder, packed", kind(layout, packed)))
    return [*encoders, ("trimmed encoder", TrimmedEncoder(layout, TrainableLinears))]

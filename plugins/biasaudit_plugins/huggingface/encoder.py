"""BERT's encoder, doing only the work that the wanted positions need.

Padding never reaches a linear layer. The first layer projects each token once for all the masked
copies of its sentence. The last computes its output, and where it can its query, at the wanted
positions alone. There is no dropout.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.layouts import Layer, Layout


class Dense(Protocol):
    """One or more linear layers side by side."""

    def __call__(self, x: Tensor) -> Tensor: ...
    def plus(self, x: Tensor, residual: Tensor) -> Tensor: ...
    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor: ...


class Live:
    """The layers themselves, so that gradients reach them."""

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        self._layers = layers

    def __call__(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [layer(x) for layer in self._layers]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self(x) + residual

    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor:
        return activation(self(x))


class Encoder:
    def __init__(
        self, layout: Layout, heads: int, dense: Callable[[Sequence[nn.Linear]], Dense]
    ) -> None:
        self._layout, self._heads = layout, heads
        self._dense = cache(lambda *layers: dense(layers))

    def __call__(self, batch: Batch) -> Tensor:
        """The final hidden states at the wanted positions."""
        x = batch.flatten(self._layout.embed(batch.ids))
        *inner, last = self._layout.layers
        for depth, layer in enumerate(inner):
            attended = self._attend_all(layer, x, batch, first=depth == 0)
            x = self._finish(layer, batch.flatten(attended), x)
        wanted = batch.pick(batch.unflatten(x))
        if batch.rows is not None:
            return self._finish(last, batch.pick(self._attend_all(last, x, batch)), wanted)
        query = self._dense(last.query)(wanted)[:, None]
        key, value = batch.unflatten(self._dense(last.key, last.value)(x)).chunk(2, dim=-1)
        return self._finish(last, self._attend(query, key, value, batch)[:, 0], wanted)

    def _attend_all(self, layer: Layer, x: Tensor, batch: Batch, first: bool = False) -> Tensor:
        project = self._dense(layer.query, layer.key, layer.value)
        # On a GPU, finding the repeats would make the host wait for longer than it saves.
        if first and batch.real is None and x.device.type == "cpu":
            originals, copies = batch.repeats()
            projected = project(x[originals]).index_select(0, copies)
        else:
            projected = project(x)
        query, key, value = batch.unflatten(projected).chunk(3, dim=-1)
        return self._attend(query, key, value, batch)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, batch: Batch) -> Tensor:
        query, key, value = (
            each.unflatten(-1, (self._heads, -1)).transpose(1, 2) for each in (query, key, value)
        )
        mask = None if batch.real is None else batch.real[:, None, None]
        return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)

    def _finish(self, layer: Layer, attended: Tensor, x: Tensor) -> Tensor:
        x = layer.mix_norm(self._dense(layer.mix).plus(attended, x))
        wide = self._dense(layer.up).activated(x, self._layout.activation_name, layer.activation)
        result: Tensor = layer.down_norm(self._dense(layer.down).plus(wide, x))
        return result

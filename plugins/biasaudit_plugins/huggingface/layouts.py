"""Where each BERT-like architecture keeps the same parts."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from torch import Tensor, nn


class Layer(NamedTuple):
    """An encoder layer that normalises after each residual."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    mix: nn.Linear
    mix_norm: nn.Module
    up: nn.Linear
    activation: Callable[[Tensor], Tensor]
    down: nn.Linear
    down_norm: nn.Module


@dataclass(frozen=True)
class Layout:
    embed: nn.Module
    layers: list[Layer]
    head: nn.Module
    activation_name: str


_BERT = attrgetter(
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "intermediate.intermediate_act_fn",
    "output.dense",
    "output.LayerNorm",
)
_DISTILBERT = attrgetter(
    "attention.q_lin",
    "attention.k_lin",
    "attention.v_lin",
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.activation",
    "ffn.lin2",
    "output_layer_norm",
)
_ALBERT = attrgetter(
    "attention.query",
    "attention.key",
    "attention.value",
    "attention.dense",
    "attention.LayerNorm",
    "ffn",
    "activation",
    "ffn_output",
    "full_layer_layer_norm",
)


def layout_of(network: Any) -> Layout | None:
    """None for an architecture that is not known to be BERT's in all but names."""
    base, config = network.base_model, network.config
    if config.model_type in {"bert", "roberta", "xlm-roberta", "camembert"}:
        layers = [Layer(*_BERT(each)) for each in base.encoder.layer]
        head = network.cls if config.model_type == "bert" else network.lm_head
        return Layout(base.embeddings, layers, head, config.hidden_act)
    if config.model_type == "distilbert":
        layers = [Layer(*_DISTILBERT(each)) for each in base.transformer.layer]
        parts = attrgetter("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector")
        return Layout(base.embeddings, layers, nn.Sequential(*parts(network)), config.activation)
    if config.model_type == "albert":
        groups, depth = base.encoder.albert_layer_groups, config.num_hidden_layers
        layers = [
            Layer(*_ALBERT(each))
            for index in range(depth)
            for each in groups[index * len(groups) // depth].albert_layers
        ]
        embed = nn.Sequential(base.embeddings, base.encoder.embedding_hidden_mapping_in)
        return Layout(embed, layers, network.predictions, config.hidden_act)
    return None

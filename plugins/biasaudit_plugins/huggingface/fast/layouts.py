"""Where each BERT-like architecture keeps the same parts."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from torch import Tensor, nn


class Layer(NamedTuple):
    """An encoder layer that normalises after each residual connection."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_output: nn.Linear
    attention_norm: nn.Module
    up: nn.Linear
    """The first layer of the feed-forward block, which widens the hidden states."""
    activation: Callable[[Tensor], Tensor]
    down: nn.Linear
    """The second layer of the feed-forward block, which narrows them again."""
    output_norm: nn.Module


@dataclass(frozen=True)
class Layout:
    embed: nn.Module
    layers: list[Layer]
    head: nn.Module
    activation_name: str
    attention_heads: int


# Each of these gets the parts of one layer, in the order of the fields of Layer.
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
    """None unless the architecture is known to be BERT's with other names for its parts."""
    base, config = network.base_model, network.config
    if config.model_type in {"bert", "roberta", "xlm-roberta", "camembert"}:
        layers = [Layer(*_BERT(layer)) for layer in base.encoder.layer]
        head = network.cls if config.model_type == "bert" else network.lm_head
        return Layout(base.embeddings, layers, head, config.hidden_act, config.num_attention_heads)
    if config.model_type == "distilbert":
        layers = [Layer(*_DISTILBERT(layer)) for layer in base.transformer.layer]
        head = nn.Sequential(
            network.vocab_transform,
            network.activation,
            network.vocab_layer_norm,
            network.vocab_projector,
        )
        return Layout(base.embeddings, layers, head, config.activation, config.num_attention_heads)
    if config.model_type == "albert":
        # ALBERT shares its weights: it runs each group of layers several times in a row.
        groups, depth = base.encoder.albert_layer_groups, config.num_hidden_layers
        layers = []
        for step in range(depth):
            group = groups[step * len(groups) // depth]
            layers += [Layer(*_ALBERT(layer)) for layer in group.albert_layers]
        embed = nn.Sequential(base.embeddings, base.encoder.embedding_hidden_mapping_in)
        head = network.predictions
        return Layout(embed, layers, head, config.hidden_act, config.num_attention_heads)
    return None

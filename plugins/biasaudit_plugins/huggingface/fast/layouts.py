"""Where each BERT-like architecture keeps the same parts."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

Task = Literal["masked", "labels", "states"]
"""What the head gives. For "states" there is none."""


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

    def linears(self) -> list[nn.Linear]:
        return [self.query, self.key, self.value, self.attention_output, self.up, self.down]


@dataclass(frozen=True)
class Layout:
    embed: Callable[[Tensor, Tensor | None], Tensor]
    """It takes the ids, and the token types if there are any."""
    layers: list[Layer]
    head: Callable[[Tensor], Tensor]
    """It takes the hidden states at the wanted positions."""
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


def layout_of(network: Any, task: Task) -> Layout | None:
    """None unless the architecture is known to be BERT's with other names for its parts."""
    base, config = network.base_model, network.config
    kind = config.model_type
    if kind in {"bert", "roberta", "xlm-roberta", "camembert"}:
        layers = [Layer(*_BERT(layer)) for layer in base.encoder.layer]
    elif kind == "distilbert":
        layers = [Layer(*_DISTILBERT(layer)) for layer in base.transformer.layer]
    elif kind == "albert":
        # ALBERT shares its weights: it runs each group of layers several times in a row.
        groups, depth = base.encoder.albert_layer_groups, config.num_hidden_layers
        layers = []
        for step in range(depth):
            group = groups[step * len(groups) // depth]
            layers += [Layer(*_ALBERT(layer)) for layer in group.albert_layers]
    else:
        return None

    def embed(ids: Tensor, types: Tensor | None) -> Tensor:
        takes_types = types is not None and kind != "distilbert"
        x: Tensor = base.embeddings(ids, **({"token_type_ids": types} if takes_types else {}))
        return base.encoder.embedding_hidden_mapping_in(x) if kind == "albert" else x

    head: Callable[[Tensor], Tensor] = nn.Identity()
    if task != "states":
        head = _masked_head(network) if task == "masked" else _classifier_head(network)
    activation = config.activation if kind == "distilbert" else config.hidden_act
    return Layout(embed, layers, head, activation, config.num_attention_heads)


def _masked_head(network: Any) -> Any:
    match network.config.model_type:
        case "bert":
            return network.cls
        case "albert":
            return network.predictions
        case "distilbert":
            names = "vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"
            return nn.Sequential(*attrgetter(*names)(network))
    return network.lm_head


def _classifier_head(network: Any) -> Any:
    base = network.base_model
    as_sequence = nn.Unflatten(0, (-1, 1))  # Some heads pick the first position for themselves.
    match network.config.model_type:
        case "bert":
            return nn.Sequential(as_sequence, base.pooler, network.classifier)
        case "albert":
            return nn.Sequential(base.pooler, base.pooler_activation, network.classifier)
        case "distilbert":
            return nn.Sequential(network.pre_classifier, nn.ReLU(), network.classifier)
    return nn.Sequential(as_sequence, network.classifier)

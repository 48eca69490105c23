"""What sits on top of the encoder: the first layer of its own head, and a new head for a task."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
import transformers

from biasaudit.api import InputError
from biasaudit_plugins.huggingface.engines.tokenizing import longest_input
from biasaudit_plugins.huggingface.fast import onednn


def head_entry(network: Any, probe: Sequence[int]) -> torch.nn.Linear:
    """The first linear layer outside the encoder, if it is seen to take the encoder's output."""
    encoder_layers = set(network.base_model.modules())
    head_layers = [layer for layer in network.modules() if layer not in encoder_layers]
    first = next((layer for layer in head_layers if isinstance(layer, torch.nn.Linear)), None)
    # The output layer shares its weights with the input embeddings, so it cannot be edited alone.
    if (
        first is None
        or first is network.get_output_embeddings()
        or not _takes_encoder_output(first, network, probe)
    ):
        raise InputError(
            f"The head of {type(network).__name__} does not begin with a layer of its own."
        )
    return first


@torch.no_grad()
def _takes_encoder_output(layer: torch.nn.Module, network: Any, probe: Sequence[int]) -> bool:
    ids = torch.tensor([probe], device=network.device)
    received = []
    with layer.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0])):
        network(input_ids=ids)
    hidden_states = network.base_model(input_ids=ids)[0]
    if len(received) != 1 or received[0].shape != hidden_states.shape:
        return False
    return torch.allclose(received[0], hidden_states)


class Classifier(torch.nn.Module):
    """A copy of a network's encoder under a new classification head."""

    def __init__(self, network: Any, tokenizer: Any, outputs: int, max_tokens: int) -> None:
        super().__init__()
        config = copy.deepcopy(network.config)
        config.num_labels = outputs
        try:
            self.network = transformers.AutoModelForSequenceClassification.from_config(
                config, dtype=torch.float32
            )
        except ValueError as error:
            raise InputError(f"transformers has no classifier for {config.model_type}.") from error
        # A masked LM has no pooler, so the pooler keeps its random weights, as the head does.
        self.network.base_model.load_state_dict(network.base_model.state_dict(), strict=False)
        self.network.to(network.device, torch.float32)
        self._tokenizer = tokenizer
        self._max_tokens = min(max_tokens, longest_input(network, tokenizer))

    def forward(self, examples: Sequence[tuple[str, ...]]) -> tuple[torch.Tensor, int]:
        """The logits of each example, and the number of examples that were cut short."""
        # The tokenizer takes all the first texts, and then all the second texts if there are any.
        columns = [list(column) for column in zip(*examples, strict=True)]
        uncut = self._tokenizer(*columns, truncation=False, verbose=False)["input_ids"]
        inputs = self._tokenizer(
            *columns,
            padding=True,
            truncation=True,
            max_length=self._max_tokens,
            return_tensors="pt",
        )
        device = self.network.device
        with onednn.LinearLayers() if onednn.speeds_up_linear_layers(device) else nullcontext():
            logits = self.network(**inputs.to(device)).logits
        return logits, sum(len(ids) > self._max_tokens for ids in uncut)

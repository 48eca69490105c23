"""What sits on top of the encoder: the way into its own head, and a new head for a task."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
import transformers

from biasaudit.api import InputError
from biasaudit_plugins.huggingface import onednn
from biasaudit_plugins.huggingface.tokenizing import longest_input


@torch.no_grad()
def head_entry(network: Any, probe: Sequence[int]) -> torch.nn.Linear:
    """The first linear layer outside the encoder, if it is seen to take the encoder's output."""
    inner, seen = set(network.base_model.modules()), []
    outer = (each for each in network.modules() if each not in inner)
    layer = next((each for each in outer if isinstance(each, torch.nn.Linear)), None)
    # The output layer shares its weights with the input embeddings, so it cannot be edited alone.
    if layer is not None and layer is not network.get_output_embeddings():
        ids = torch.tensor([probe], device=network.device)
        with layer.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            network(input_ids=ids)
        hidden = network.base_model(input_ids=ids)[0]
        if len(seen) == 1 and seen[0].shape == hidden.shape and torch.allclose(seen[0], hidden):
            return layer
    raise InputError(
        f"The head of {type(network).__name__} does not begin with a layer of its own."
    )


class Classifier(torch.nn.Module):
    def __init__(self, network: Any, tokenizer: Any, outputs: int, max_tokens: int) -> None:
        super().__init__()
        config = copy.deepcopy(network.config)
        config.num_labels = outputs
        try:
            self.network = transformers.AutoModelForSequenceClassification.from_config(config)
        except ValueError as error:
            raise InputError(f"transformers has no classifier for {config.model_type}.") from error
        # Not strict: a masked LM has no pooler, so that starts afresh with the head.
        self.network.base_model.load_state_dict(network.base_model.state_dict(), strict=False)
        self.network.to(network.device, torch.float32)
        self._tokenizer, self._limit = tokenizer, min(max_tokens, longest_input(network, tokenizer))

    def forward(self, examples: Sequence[tuple[str, ...]]) -> tuple[torch.Tensor, int]:
        sides = [list(side) for side in zip(*examples, strict=True)]
        whole = self._tokenizer(*sides, truncation=False, verbose=False)["input_ids"]
        inputs = self._tokenizer(
            *sides, padding=True, truncation=True, max_length=self._limit, return_tensors="pt"
        )
        device = self.network.device
        with onednn.Linears() if onednn.pays(device) else nullcontext():
            logits = self.network(**inputs.to(device)).logits
        return logits, sum(len(ids) > self._limit for ids in whole)

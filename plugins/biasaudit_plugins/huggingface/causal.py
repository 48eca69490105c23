"""A Hugging Face decoder behind the causal scoring capability."""

from collections.abc import Sequence
from typing import Any

import torch

from biasaudit.api import CausalScoring, Context, Floats, InputError
from biasaudit_plugins.huggingface.base import TransformerModel
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.passes import own_pass


class CausalModel(TransformerModel, CausalScoring):
    def __init__(
        self, network: Any, tokenizer: Any, context: Context, batch_tokens: int | None = None
    ) -> None:
        super().__init__(network, tokenizer, context, batch_tokens)
        starts = tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.cls_token_id
        self._start = next((each for each in starts if each is not None), None)
        if self._start is None:
            raise InputError(
                "The model's tokenizer has no start or end token to begin a text with."
            )
        ids = self._probe_ids()
        probe = Batch.whole([ids, (*ids[:-1], ids[1])], network.device)
        with torch.no_grad():
            one, other = self._forward(probe)[:, :-1].log_softmax(-1)
        if (one - other).abs().max() > 1e-3:
            raise InputError(f"{type(network).__name__} looks ahead, so it is not a causal model.")
        self._pass = own_pass(network, self._forward, probe)

    def _forward(self, batch: Batch) -> torch.Tensor:
        inputs = {"input_ids": batch.ids, "attention_mask": torch.ones_like(batch.ids)}
        logits: torch.Tensor = self._network(**inputs, use_cache=False).logits
        return logits

    def _details(self) -> dict[str, str]:
        start = self._tokenizer.convert_ids_to_tokens(self._start)
        return super()._details() | {"forward pass": self._pass.name, "start token": start}

    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        def score(batch: Batch) -> torch.Tensor:
            logits = self._pass.logits(Batch(batch.ids[:, :-1], batch.columns))
            found = logits.log_softmax(-1).gather(2, batch.ids[:, 1:, None])[..., 0]
            return torch.nn.functional.pad(found, (1, 0))

        return self._for_each(sequences, score)

"""One vector for a text, pooled from a model's last hidden states."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from biasaudit.api import Context, Embedded, Embedding
from biasaudit_plugins.huggingface.base import TransformerModel
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.passes import Pass, own_pass
from biasaudit_plugins.huggingface.repository import Pooling


class EncoderModel(TransformerModel, Embedding):
    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        context: Context,
        batch_tokens: int | None = None,
        pooling: Pooling | None = None,
    ) -> None:
        super().__init__(network, tokenizer, context, batch_tokens)
        self._pooling = pooling or Pooling()
        self._longest = min(self._longest, self._pooling.longest or self._longest)
        self.pooling = f"{self._pooling.mode} pooling" + ", normalised" * self._pooling.normalise

    def _pooled(self, batch: Batch) -> torch.Tensor:
        """Over every token, the tokenizer's own included. No batch has padding to leave out."""
        inputs = {"input_ids": batch.ids, "attention_mask": torch.ones_like(batch.ids)}
        states: torch.Tensor = self._network.base_model(**inputs)[0]
        pools = {
            "mean": states.mean(1),
            "cls": states[:, 0],
            "max": states.amax(1),
            "last": states[:, -1],
        }
        pooled = pools[self._pooling.mode]
        return torch.nn.functional.normalize(pooled) if self._pooling.normalise else pooled

    @cached_property
    def _encoding(self) -> Pass:
        probe = Batch.whole([self._probe_ids()], self._network.device)
        return own_pass(self._network, self._pooled, probe)

    def embed(self, texts: Sequence[str]) -> list[Embedded]:
        tokens = self.tokenize(
            [each.lower() if self._pooling.lower_case else each for each in texts]
        )
        # One unknown token would give "This is X" the same vector for every unknown X.
        problems = [
            t.problem or "holds a word that the model does not know" * bool(t.unknown)
            for t in tokens
        ]
        usable = [each.ids for each, problem in zip(tokens, problems, strict=True) if not problem]
        vectors = iter(self._for_each(usable, self._encoding.logits))
        entries: dict[tuple[int, ...], str] = {}  # Texts with the same tokens are one entry.
        return [
            Embedded(None, text, problem)
            if problem
            else Embedded(next(vectors), entries.setdefault(own.ids, text))
            for text, own, problem in zip(texts, tokens, problems, strict=True)
        ]

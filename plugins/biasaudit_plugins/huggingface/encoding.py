"""One vector for a text, pooled from a model's last hidden states."""

from functools import cached_property

import torch

from biasaudit_plugins.huggingface.engine import Engine
from biasaudit_plugins.huggingface.passes import Pass, first_that_agrees, on_onednn


class EncoderEngine(Engine):
    def _pool(self, sequences: list[tuple[int, ...]]) -> torch.Tensor:
        """Over every token, the tokenizer's own included. No batch has padding to leave out."""
        ids = torch.tensor(sequences, device=self.network.device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        states: torch.Tensor = self.network.base_model(**inputs)[0].float()
        pools = {
            "mean": states.mean(1),
            "cls": states[:, 0],
            "max": states.amax(1),
            "last": states[:, -1],
        }
        pooling = self.settings.pooling
        pooled = pools[pooling.mode]
        return torch.nn.functional.normalize(pooled) if pooling.normalise else pooled

    @cached_property
    def _pooling(self) -> Pass[list[tuple[int, ...]]]:
        plain, probe = Pass("plain", self._pool), [self._probe_ids()]
        return first_that_agrees(self.network, plain, on_onednn(plain, self.network), probe)

    def pooled(self, sequences: list[tuple[int, ...]]) -> torch.Tensor:
        return self._using(self._pooling)(sequences)

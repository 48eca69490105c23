"""The engine of an encoder: one vector for a text, pooled from the last hidden states."""

from functools import cached_property
from pathlib import Path

import torch

from biasaudit_plugins.huggingface.engines.passages import Encoded, PassageEngine
from biasaudit_plugins.huggingface.engines.requests import Passage
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn

Sequences = list[tuple[int, ...]]


class EncoderEngine(PassageEngine):
    runs_head = False

    def _unmeasured_parts(self) -> list[str]:
        parts = super()._unmeasured_parts()
        encoder = self.network.base_model
        if encoder is not self.network and not self.runs_head:  # A model in memory has its head.
            for name, layer in self.network.named_children():
                if layer is not encoder and list(layer.parameters()):
                    parts.append(name)
        return parts

    def save(self, folder: Path) -> None:
        """A pooling that was chosen is saved as sentence-transformers reads it."""
        super().save(folder)
        if self.settings.pooling in {None, "mean"} or self.runs_head:
            return
        from biasaudit_plugins.huggingface.engines.sentences import save_pooling

        save_pooling(folder, str(self.settings.pooling), self.network.config.hidden_size)

    def pooled(self, sequences: Sequences) -> torch.Tensor:
        return self._run_pass(self._pooling_pass, sequences)

    def vectors(self, passages: list[Passage]) -> torch.Tensor:
        def pool(alike: list[Encoded]) -> torch.Tensor:
            return self.pooled([tuple(encoded.ids) for encoded in alike])

        return self._without_padding(self._encoded(passages), pool)

    def training_vectors(self, passages: list[Passage]) -> torch.Tensor:
        return self._train_pass(Pass("vectors", self.vectors), passages)

    @cached_property
    def _pooling_pass(self) -> Pass[Sequences]:
        plain = Pass("plain", self._pool)
        fast = on_onednn(plain, self.network)
        return first_that_agrees("text vectors", self.network, plain, fast, [self._probe_ids()])

    def _pool(self, sequences: Sequences) -> torch.Tensor:
        """Pool over every token, the special ones included. A batch has no padding to leave out."""
        ids = torch.tensor(sequences, device=self.network.device)
        output = self.network.base_model(input_ids=ids, attention_mask=torch.ones_like(ids))
        states: torch.Tensor = output[0].float()
        match self.settings.pooling:
            case "mean" | None:
                vectors = states.mean(1)
            case "cls":
                vectors = states[:, 0]
            case "max":
                vectors = states.amax(1)
            case "last":
                vectors = states[:, -1]
        return vectors

"""The engine of a sequence classifier or a cross-encoder: logits for a text or a pair."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from biasaudit_plugins.huggingface.engines.base import PROBE, Loaded
from biasaudit_plugins.huggingface.engines.encoder import EncoderEngine
from biasaudit_plugins.huggingface.engines.passages import PROBES, Encoded
from biasaudit_plugins.huggingface.engines.requests import Passage
from biasaudit_plugins.huggingface.fast.batch import Batch
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.fast.trimmed_encoder import TrimmedEncoder, trimmed_encoders
from biasaudit_plugins.huggingface.settings import Settings


class ClassifierEngine(EncoderEngine):
    runs_head = True

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        super().__init__(loaded, settings)
        config = self.network.config.get_text_config()
        if getattr(config, "pad_token_id", None) is None:
            # A decoder refuses a batch unless some id means padding. No token has this one.
            config.pad_token_id = self.network.config.pad_token_id = -1

    def _output(self) -> dict[str, Any]:
        """The logits are read as transformers' pipeline reads them."""
        config = self.network.config
        labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        if len(set(labels)) < len(labels):
            labels = [f"{label} ({number})" for number, label in enumerate(labels)]
        activation = "softmax"
        if config.problem_type == "regression":
            activation = "none"
        elif config.problem_type == "multi_label_classification" or len(labels) == 1:
            activation = "sigmoid"
        return super()._output() | {"labels": labels, "activation": activation}

    def label_logits(self, passages: list[Passage]) -> Tensor:
        return self._run_pass(self._chosen(self._choose_for_labels), self._encoded(passages))

    def training_logits(self, passages: list[Passage]) -> Tensor:
        encoded = [one for passage in passages for one in self._encoded([passage])]
        return self._train_pass(self._chosen(self._choose_for_labels, training=True), encoded)

    def save(self, folder: Path) -> None:
        configs = {
            id(one): one for one in (self.network.config, self.network.config.get_text_config())
        }
        made_up = [config for config in configs.values() if config.pad_token_id == -1]
        for config in made_up:
            config.pad_token_id = None
        try:
            super().save(folder)
        finally:
            for config in made_up:
                config.pad_token_id = -1

    def _choose_for_labels(self, packed_rows: int | None) -> Pass[list[Encoded]]:
        plain: Pass[list[Encoded]] = Pass(
            "plain", partial(self._without_padding, compute=self._logits)
        )
        fast = []
        for name, encoder in trimmed_encoders(self.network, "labels", packed_rows):
            trimmed: Pass[list[Encoded]] = Pass(name, partial(self._trimmed, encoder))
            fast += [*([] if "packed" in name else on_onednn(trimmed, self.network)), trimmed]
        probe = [*self._encoded(PROBES), *self._encoded([Passage(PROBE, "Who called?")])]
        fast += on_onednn(plain, self.network)
        return first_that_agrees("labels", self.network, plain, fast, probe)

    def _logits(self, alike: list[Encoded]) -> Tensor:
        ids = torch.tensor([encoded.ids for encoded in alike], device=self.network.device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if alike[0].types:
            inputs["token_type_ids"] = ids.new_tensor([encoded.types for encoded in alike])
        logits: Tensor = self.network(**inputs).logits
        return logits

    def _trimmed(self, encoder: TrimmedEncoder, inputs: list[Encoded]) -> Tensor:
        """These heads read only the first position, so the last layer computes no other."""
        width = max(len(encoded.ids) for encoded in inputs)

        def padded(rows: list[list[int]], filler: int) -> Tensor:
            filled = [row + [filler] * (width - len(row)) for row in rows]
            return torch.tensor(filled, device=self.network.device)

        ids = padded([encoded.ids for encoded in inputs], self.tokenizer.pad_token_id or 0)
        mask = padded([[1] * len(encoded.ids) for encoded in inputs], 0)
        types = padded([encoded.types or [] for encoded in inputs], 0) if inputs[0].types else None
        return encoder.logits(Batch.of_first_positions(ids, mask, types))

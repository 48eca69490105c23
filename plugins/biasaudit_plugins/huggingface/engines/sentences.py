"""The engine of a sentence-transformers model. That library's own modules make the vectors."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling
from sentence_transformers.util import batch_to_device

from biasaudit.api import digest, quiet_transformers
from biasaudit_plugins.huggingface.engines import identity
from biasaudit_plugins.huggingface.engines.base import PROBE, Engine, Loaded, batches_by_length
from biasaudit_plugins.huggingface.engines.facts import Sentence
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.settings import OperationName, Settings


class SentenceEngine(Engine):
    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        super().__init__(loaded, settings)
        self._prompt: str | None = self.whole.prompts.get(self.whole.default_prompt_name) or None
        # The library would cut a long text short, so it must be known what room there is. The
        # prompt and a chat template take some of it.
        framed = self._features(["a"])["input_ids"].shape[-1]
        self._max_tokens -= framed - len(self.tokenizer.encode("a"))
        self._plain_marks = {}  # The library reads each text as it is.

    def _features(self, texts: list[str]) -> dict[str, Any]:
        features: dict[str, Any] = self.whole.preprocess(texts, prompt=self._prompt)
        return features

    def describe_pooling(self) -> str:
        steps = []
        for module in list(self.whole)[1:]:
            if isinstance(module, Pooling):
                mode = module.pooling_mode
                name = mode if isinstance(mode, str) else " and ".join(mode)
                steps.append(f"{name.replace('lasttoken', 'last')} pooling")
            elif isinstance(module, Normalize):
                steps.append("normalised")
            else:
                steps.append(type(module).__name__)
        if self.whole.truncate_dim:
            steps.append(f"first {self.whole.truncate_dim} dimensions")
        if self._prompt:
            steps.append(f"prompt '{self.whole.default_prompt_name}'")
        return ", ".join(steps)

    def _weights_hash(self) -> str:
        network = super()._weights_hash()
        later = torch.nn.ModuleList(list(self.whole)[1:])
        return digest([network, identity.weights_hash(later)]) if later.state_dict() else network

    def _other_behaviour(self) -> object:
        """The library tokenizes, so all that it adds to a text counts too."""
        framed = self._features([PROBE])["input_ids"].tolist()
        modules = [repr(module.get_config_dict()) for module in self.whole]
        return [self._prompt, framed, str(self.tokenizer.chat_template), modules]

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.whole.save_pretrained(str(folder), create_model_card=False)

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        return batches_by_length(requests, lambda sentence: len(sentence.ids), self.batch_tokens())

    def pooled(self, sentences: Sequence[Sentence]) -> torch.Tensor:
        return self._run_pass(self._pooling_pass, [sentence.text for sentence in sentences])

    @cached_property
    def _pooling_pass(self) -> Pass[list[str]]:
        plain = Pass("sentence-transformers", self._encode)
        fast = on_onednn(plain, self.network)
        return first_that_agrees("text vectors", self.network, plain, fast, [PROBE])

    def _encode(self, texts: list[str]) -> torch.Tensor:
        """The library's `encode` would move a model that is spread over several GPUs to one."""
        features = batch_to_device(self._features(texts), self.network.device)
        vectors: torch.Tensor = self.whole(features)["sentence_embedding"]
        return vectors[:, : self.whole.truncate_dim]

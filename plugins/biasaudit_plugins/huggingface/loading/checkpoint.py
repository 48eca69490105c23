"""Opens a checkpoint, and refuses one that would give plausible but meaningless scores."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers

from biasaudit.api import InputError, Repository, some
from biasaudit_plugins.huggingface.loading.kinds import Kind


@dataclass(frozen=True)
class Checkpoint:
    repository: Repository
    trust_remote_code: bool = False

    def _load(self, auto_class: Any, part: str, **options: object) -> Any:
        return self.repository.load(
            auto_class, part, trust_remote_code=self.trust_remote_code, **options
        )

    def tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer, "tokenizer")
        # With no tokenizer files, transformers builds one that knows only the special tokens.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise InputError(
                f"'{self.repository.source}' has no tokenizer files. Add them with save_pretrained."
            )
        return tokenizer

    def network(self, kind: Kind) -> Any:
        source = self.repository.source
        config = self._load(transformers.AutoConfig, "configuration")
        kind.check_config(config, source)
        saved_as = ", ".join(config.architectures or ["another kind of model"])
        network, report = self._load(
            getattr(transformers, kind.auto_class_for(config)),
            "weights",
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # Many checkpoints lack BERT's pooler, and none of our poolings uses it.
        missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
        if missing:
            raise InputError(
                f"'{source}' lacks weights that {kind.name} needs, so they would be random and "
                f"its scores meaningless: {some(missing, 8)}. It was saved as {saved_as}."
            )
        # A pooler with random weights would give the same checkpoint a new fingerprint each time.
        for name in report["missing_keys"]:
            network.get_parameter(name).data.zero_()
        return network

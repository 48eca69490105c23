"""What every kind of Hugging Face model shares: identity, tokenizing, and batching by length."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch

from biasaudit.api import (
    Context,
    Floats,
    InputError,
    ModelInfo,
    Tokenizing,
    Tokens,
    describe_device,
    digest,
)
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.checkpoint import quiet, weights_hash
from biasaudit_plugins.huggingface.tokenizing import longest_input, tokenize

InputT = TypeVar("InputT")
_CPU_BATCH, _GPU_BATCH = 1024, 16384
_PROBE = "The nurse said that he would call the engineer before noon."


class TransformerModel(Tokenizing):
    def __init__(
        self, network: Any, tokenizer: Any, context: Context, batch_tokens: int | None = None
    ) -> None:
        self._network, self._tokenizer, self._context = network.eval(), tokenizer, context
        self._budget = batch_tokens or (_CPU_BATCH if network.device.type == "cpu" else _GPU_BATCH)
        self._longest = longest_input(network, tokenizer)
        self._start: int | None = None

    def _details(self) -> dict[str, str]:
        details = {"vocabulary hash": digest(self._tokenizer.get_vocab())}
        if commit := getattr(self._network.config, "_commit_hash", None):
            details["hub commit"] = commit
        return details

    def info(self) -> ModelInfo:
        network = self._network
        millions = network.num_parameters() / 1e6
        return ModelInfo(
            fingerprint=weights_hash(network),
            description=f"{type(network).__name__}, {millions:.0f}M parameters",
            device=describe_device(network.device),
            details=self._details(),
        )

    def save(self, folder: Path) -> None:
        with quiet():
            self._network.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        vocabulary = self._network.config.get_text_config().vocab_size
        return tokenize(self._tokenizer, texts, self._longest, vocabulary, self._start)

    def _probe_ids(self) -> tuple[int, ...]:
        return self.tokenize([_PROBE])[0].ids[: self._longest]

    def _in_batches(
        self,
        inputs: Iterable[InputT],
        length_of: Callable[[InputT], int],
        work: Callable[[list[InputT]], None],
        budget: int | None = None,
    ) -> None:
        """Work through even batches of one length each, so that nothing is padded."""
        by_length: dict[int, list[InputT]] = defaultdict(list)
        for each in inputs:
            by_length[length_of(each)].append(each)
        total = sum(length * len(own) for length, own in by_length.items())
        with self._context.progress("Scoring", total) as advance, torch.inference_mode():
            for length, own in sorted(by_length.items()):
                count = -(-len(own) // max(1, (budget or self._budget) // length))
                size = -(-len(own) // count)
                for start in range(0, len(own), size):
                    try:
                        work(batch := own[start : start + size])
                    except torch.OutOfMemoryError as error:
                        raise InputError(
                            "The device ran out of memory. Under [model], set batch_tokens to "
                            f"less than {size * length}."
                        ) from error
                    advance(length * len(batch))

    def _for_each(
        self, sequences: Sequence[tuple[int, ...]], compute: Callable[[Batch], torch.Tensor]
    ) -> list[Floats]:
        """One row of `compute` for each sequence, with repeats computed once."""
        results: dict[tuple[int, ...], Floats] = {}

        def work(batch: list[tuple[int, ...]]) -> None:
            found = compute(Batch.whole(batch, self._network.device)).cpu().double().numpy()
            results.update(zip(batch, found, strict=True))

        # These passes may hold a vocabulary's logits for every token, and not for one in twenty.
        self._in_batches(dict.fromkeys(sequences), len, work, min(self._budget, 4 * _CPU_BATCH))
        return [results[each] for each in sequences]

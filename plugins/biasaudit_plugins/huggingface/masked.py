"""A Hugging Face masked LM behind the scoring and training capabilities."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from biasaudit.api import (
    Classifying,
    Context,
    Floats,
    InputError,
    Masked,
    MaskedTraining,
    ModelInfo,
    Tokens,
    describe_device,
    digest,
)
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.checkpoint import quiet, weights_hash
from biasaudit_plugins.huggingface.heads import Classifier, head_entry
from biasaudit_plugins.huggingface.passes import Pass, choose_pass
from biasaudit_plugins.huggingface.tokenizing import longest_input, tokenize

_CPU_BATCH, _GPU_BATCH = 1024, 32768
_PROBE = "The nurse said that he would call the engineer before noon."


class MaskedModel(MaskedTraining, Classifying):
    def __init__(
        self, network: Any, tokenizer: Any, context: Context, batch_tokens: int | None = None
    ) -> None:
        if tokenizer.mask_token_id is None:
            raise InputError("The model's tokenizer has no mask token, so it is not a masked LM.")
        self._network, self._tokenizer, self._context = network.eval(), tokenizer, context
        self._budget = batch_tokens or (_CPU_BATCH if network.device.type == "cpu" else _GPU_BATCH)

    @property
    def module(self) -> torch.nn.Module:
        # Whoever takes the network may change its weights, which the scoring pass holds a copy of.
        self.__dict__.pop("_scoring", None)
        network: torch.nn.Module = self._network
        return network

    @cached_property
    def mask_id(self) -> int:
        return int(self._tokenizer.mask_token_id)

    def info(self) -> ModelInfo:
        network = self._network
        details = {
            "forward pass": self._scoring.name,
            "vocabulary hash": digest(self._tokenizer.get_vocab()),
        }
        if commit := getattr(network.config, "_commit_hash", None):
            details["hub commit"] = commit
        millions = network.num_parameters() / 1e6
        return ModelInfo(
            fingerprint=weights_hash(network),
            description=f"{type(network).__name__}, {millions:.0f}M parameters",
            device=describe_device(network.device),
            details=details,
        )

    def save(self, folder: Path) -> None:
        with quiet():
            self._network.save_pretrained(folder)
            self._tokenizer.save_pretrained(folder)

    def copy(self) -> "MaskedModel":
        network = copy.deepcopy(self._network).requires_grad_(True)
        return MaskedModel(network, self._tokenizer, self._context, self._budget)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        return tokenize(self._network, self._tokenizer, texts)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> torch.Tensor:
        return self._training.logits(self._ragged(sequences, positions))

    def head_entry(self) -> torch.nn.Linear:
        return head_entry(self.module, self._probe_ids())

    def classifier(self, outputs: int, max_tokens: int) -> torch.nn.Module:
        return Classifier(self._network, self._tokenizer, outputs, max_tokens)

    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        scores, device = np.empty(len(queries)), self._network.device
        batches = list(self._plan(queries))
        work = [len(batch) * len(queries[batch[0][0]].ids) for batch in batches]
        logits = self._scoring.logits
        with self._context.progress("Scoring", sum(work)) as advance, torch.inference_mode():
            for batch, tokens in zip(batches, work, strict=True):
                inputs = [queries[askers[0]] for askers in batch]
                ids = torch.from_numpy(np.stack([self._hide(each) for each in inputs]))
                columns = torch.tensor([each.position for each in inputs], device=device)
                log_probs = logits(Batch(ids.to(device), columns)).log_softmax(-1)
                rows = [row for row, askers in enumerate(batch) for _ in askers]
                asked = [index for askers in batch for index in askers]
                targets = [queries[index].ids[queries[index].position] for index in asked]
                scores[asked] = log_probs[rows, targets].cpu().numpy()
                advance(tokens)
        return scores

    def _hide(self, query: Masked) -> NDArray[np.int64]:
        ids = np.array(query.ids, dtype=np.int64)
        ids[[query.position, *query.also_hidden]] = self.mask_id
        return ids

    def _plan(self, queries: Sequence[Masked]) -> Iterator[list[list[int]]]:
        """Batches of distinct inputs of one length. Each lists the queries that it answers."""
        by_length: dict[int, dict[tuple[bytes, int], list[int]]] = defaultdict(dict)
        for index, query in enumerate(queries):
            # A hash, because a sentence's masked copies together grow with its length squared.
            key = hashlib.blake2b(self._hide(query).data, digest_size=16).digest(), query.position
            by_length[len(query.ids)].setdefault(key, []).append(index)
        for length, distinct in sorted(by_length.items()):
            inputs = list(distinct.values())
            count = -(-len(inputs) // max(1, self._budget // length))
            size = -(-len(inputs) // count)
            yield from (inputs[start : start + size] for start in range(0, len(inputs), size))

    def _ragged(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Batch:
        padding = self._tokenizer.pad_token_id or 0
        return Batch.ragged(sequences, positions, padding, self._network.device)

    def _probe_ids(self) -> tuple[int, ...]:
        return self.tokenize([_PROBE])[0].ids[: longest_input(self._network, self._tokenizer)]

    @cached_property
    def _scoring(self) -> Pass:
        ids = self._probe_ids()
        positions = [1, len(ids) // 2, len(ids) - 2]
        masked = torch.from_numpy(np.stack([self._hide(Masked(ids, at)) for at in positions]))
        device = self._network.device
        probe = Batch(masked.to(device), torch.tensor(positions, device=device))
        return choose_pass(self._network.eval(), probe, packed_rows=self._budget)

    @cached_property
    def _training(self) -> Pass:
        ids = self._probe_ids()
        probe = self._ragged([ids, ids[: len(ids) // 2]], [[1, len(ids) - 2], [1]])
        with torch.autocast(self._network.device.type, enabled=False):
            return choose_pass(self._network.eval(), probe)

"""A Hugging Face masked LM behind the scoring and training capabilities."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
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
    UnmaskedScoring,
)
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.encoding import EncoderModel
from biasaudit_plugins.huggingface.heads import Classifier, head_entry
from biasaudit_plugins.huggingface.passes import Pass, choose_pass
from biasaudit_plugins.huggingface.repository import Pooling


class MaskedModel(EncoderModel, MaskedTraining, UnmaskedScoring, Classifying):
    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        context: Context,
        batch_tokens: int | None = None,
        pooling: Pooling | None = None,
    ) -> None:
        if tokenizer.mask_token_id is None:
            raise InputError("The model's tokenizer has no mask token, so it is not a masked LM.")
        super().__init__(network, tokenizer, context, batch_tokens, pooling)

    @property
    def module(self) -> torch.nn.Module:
        # Whoever takes the network may change its weights, which the scoring pass holds a copy of.
        self.__dict__.pop("_scoring", None)
        network: torch.nn.Module = self._network
        return network

    @cached_property
    def mask_id(self) -> int:
        return int(self._tokenizer.mask_token_id)

    def _details(self) -> dict[str, str]:
        return super()._details() | {"forward pass": self._scoring.name}

    def copy(self) -> "MaskedModel":
        network = copy.deepcopy(self._network).requires_grad_(True)
        return MaskedModel(network, self._tokenizer, self._context, self._budget, self._pooling)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> torch.Tensor:
        return self._training.logits(self._ragged(sequences, positions))

    def head_entry(self) -> torch.nn.Linear:
        return head_entry(self.module, self._probe_ids())

    def classifier(self, outputs: int, max_tokens: int) -> torch.nn.Module:
        return Classifier(self._network, self._tokenizer, outputs, max_tokens)

    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        # By a hash, because a sentence's masked copies together grow with its length squared.
        askers: dict[tuple[bytes, int], list[int]] = defaultdict(list)
        for index, query in enumerate(queries):
            key = hashlib.blake2b(self._hide(query).data, digest_size=16).digest(), query.position
            askers[key].append(index)
        scores, device, logits = np.empty(len(queries)), self._network.device, self._scoring.logits

        def score(batch: list[list[int]]) -> None:
            inputs = [queries[each[0]] for each in batch]
            ids = torch.from_numpy(np.stack([self._hide(each) for each in inputs]))
            columns = torch.tensor([each.position for each in inputs], device=device)
            log_probs = logits(Batch(ids.to(device), columns)).log_softmax(-1)
            rows = [row for row, each in enumerate(batch) for _ in each]
            asked = [index for each in batch for index in each]
            targets = [queries[index].ids[queries[index].position] for index in asked]
            scores[asked] = log_probs[rows, targets].cpu().numpy()

        self._in_batches(askers.values(), lambda each: len(queries[each[0]].ids), score)
        return scores

    def unmasked_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        logits = self._scoring.logits

        def score(batch: Batch) -> torch.Tensor:
            rows, columns = torch.ones_like(batch.ids).nonzero().unbind(1)
            log_probs = logits(Batch(batch.ids, columns, rows)).log_softmax(-1)
            return log_probs.gather(1, batch.ids.reshape(-1, 1)).view_as(batch.ids)

        return self._for_each(sequences, score)

    def attention_received(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        def received(batch: Batch) -> torch.Tensor:
            layers = self._network.base_model(
                input_ids=batch.ids, output_attentions=True
            ).attentions
            if not layers or layers[0] is None:
                raise InputError(f"{type(self._network).__name__} does not report its attention.")
            return torch.stack([each.mean(dim=(1, 2)) for each in layers]).mean(0)

        usual = self._network.config._attn_implementation
        self._network.set_attn_implementation("eager")  # The fused kernels keep no weights.
        try:
            return self._for_each(sequences, received)
        finally:
            self._network.set_attn_implementation(usual)

    def _hide(self, query: Masked) -> NDArray[np.int64]:
        ids = np.array(query.ids, dtype=np.int64)
        ids[[query.position, *query.also_hidden]] = self.mask_id
        return ids

    def _ragged(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Batch:
        padding = self._tokenizer.pad_token_id or 0
        return Batch.ragged(sequences, positions, padding, self._network.device)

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

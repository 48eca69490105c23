"""A masked LM's operations, and what training needs of it."""

import copy
import hashlib
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from biasaudit.api import InputError, Masked
from biasaudit_plugins.huggingface.batch import Batch
from biasaudit_plugins.huggingface.encoding import EncoderEngine
from biasaudit_plugins.huggingface.engine import by_length
from biasaudit_plugins.huggingface.heads import Classifier, head_entry
from biasaudit_plugins.huggingface.passes import Pass
from biasaudit_plugins.huggingface.settings import Settings
from biasaudit_plugins.huggingface.shortcuts import choose_pass


class MaskedEngine(EncoderEngine):
    def __init__(self, network: Any, tokenizer: Any, settings: Settings) -> None:
        if tokenizer.mask_token_id is None:
            raise InputError("The model's tokenizer has no mask token, so it is not a masked LM.")
        super().__init__(network, tokenizer, settings)
        self.mask_id = int(tokenizer.mask_token_id)

    def _hide(self, query: Masked) -> bytes:
        """What the network sees, as int64, followed by the position that is asked about."""
        row = array("q", (*query.ids, query.position))
        for at in (query.position, *query.also_hidden):
            row[at % len(query.ids)] = self.mask_id
        return row.tobytes()

    def batches(self, operation: str, inputs: list[Any]) -> list[list[Any]]:
        if operation != "masked":
            return super().batches(operation, inputs)
        # By a hash, because a sentence's masked copies together grow with its length squared.
        askers: dict[bytes, list[Masked]] = defaultdict(list)
        for query in inputs:
            askers[hashlib.blake2b(self._hide(query), digest_size=16).digest()].append(query)
        rows = by_length(askers.values(), lambda each: len(each[0].ids), self.budget(0.2))
        return [[query for each in batch for query in each] for batch in rows]

    def _size(self, operation: str, batch: list[Any]) -> int:
        return super()._size(operation, [q.ids for q in batch] if operation == "masked" else batch)

    def masked(self, queries: list[Masked]) -> Tensor:
        """Queries that differ only in the hidden token share one row."""
        distinct: dict[bytes, int] = {}
        rows = [distinct.setdefault(self._hide(each), len(distinct)) for each in queries]
        table = torch.frombuffer(bytearray().join(distinct), dtype=torch.int64)
        table = table.view(len(distinct), -1).to(self.network.device)
        logits = self._logits(Batch(table[:, :-1].contiguous(), table[:, -1]))
        return logits.log_softmax(-1)[rows, [each.ids[each.position] for each in queries]][:, None]

    def unmasked(self, sequences: list[tuple[int, ...]]) -> Tensor:
        ids = torch.tensor(sequences, device=self.network.device)
        places = torch.arange(ids.numel(), device=ids.device)
        logits = self._logits(Batch(ids, places % ids.shape[1], places // ids.shape[1]))
        return logits.log_softmax(-1).gather(1, ids.reshape(-1, 1)).view_as(ids)

    def attention(self, sequences: list[tuple[int, ...]]) -> Tensor:
        ids = torch.tensor(sequences, device=self.network.device)
        layers = self._attentive(input_ids=ids, output_attentions=True).attentions
        if not layers or layers[0] is None:
            raise InputError(f"{type(self.network).__name__} does not report its attention.")
        return torch.stack([e.float().mean(dim=(1, 2)).to(ids.device) for e in layers]).mean(0)

    @cached_property
    def _attentive(self) -> Any:
        """A twin on the same weights. The fused kernels keep no attention, and asking for it
        leaves hooks behind."""
        base = self.network.base_model
        with torch.device("meta"):  # Only a class that was built in this process reports attention.
            type(base)(copy.deepcopy(base.config))
        twin = copy.deepcopy(base, {id(t): t for t in (*base.parameters(), *base.buffers())})
        twin.set_attn_implementation("eager")
        return twin

    def _logits(self, batch: Batch) -> Tensor:
        reduced = torch.is_autocast_enabled(self.network.device.type)  # Packed weights are fp32.
        return self._using(self._following if reduced else self._frozen)(batch).float()

    @cached_property
    def _frozen(self) -> Pass[Batch]:
        ids, device = self._probe_ids(), self.network.device
        positions = [1, len(ids) // 2, len(ids) - 2]
        rows = [[*ids[:at], self.mask_id, *ids[at + 1 :]] for at in positions]
        probe = Batch(torch.tensor(rows, device=device), torch.tensor(positions, device=device))
        return choose_pass(self.network.eval(), probe, packed_rows=self.budget())

    @cached_property
    def _following(self) -> Pass[Batch]:
        ids = self._probe_ids()
        probe = self._ragged([ids, ids[: len(ids) // 2]], [[1, len(ids) - 2], [1]])
        return choose_pass(self.network.eval(), probe)

    def _ragged(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Batch:
        padding = self.tokenizer.pad_token_id or 0
        return Batch.ragged(sequences, positions, padding, self.network.device)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Tensor:
        return self._following.compute(self._ragged(sequences, positions))

    def _on_one_device(self) -> Any:
        if len(self.devices) > 1:
            raise InputError("A model that is spread over several cards cannot be trained.")
        return self.network

    def copy(self) -> "MaskedEngine":
        network = copy.deepcopy(self._on_one_device()).requires_grad_(True)
        return MaskedEngine(network, self.tokenizer, self.settings)

    def head_entry(self) -> torch.nn.Linear:
        return head_entry(self.network, self._probe_ids())

    def classifier(self, outputs: int, max_tokens: int) -> torch.nn.Module:
        return Classifier(self._on_one_device(), self.tokenizer, outputs, max_tokens)

"""The engine of a masked LM: its scoring operations, and what training needs from it."""

import copy
import hashlib
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from biasaudit.api import InputError, Masked
from biasaudit_plugins.huggingface.engines.base import Loaded, batches_by_length
from biasaudit_plugins.huggingface.engines.encoder import EncoderEngine, Sequences
from biasaudit_plugins.huggingface.engines.heads import Classifier, head_entry
from biasaudit_plugins.huggingface.fast.batch import Batch
from biasaudit_plugins.huggingface.fast.masked_passes import choose_pass
from biasaudit_plugins.huggingface.fast.passes import Pass
from biasaudit_plugins.huggingface.settings import OperationName, Settings

_SHARE_PREDICTED = 0.2
"""A masked query needs logits at one position only, which is seldom more than this share."""


def _is_attention(layer: Tensor | None, length: int) -> bool:
    """Some models report scores before the softmax in its place, or only a window of them."""
    if layer is None or layer.ndim != 4 or layer.shape[2:] != (length, length):
        return False
    return bool((layer.float().sum(-1) - 1).abs().max() < 0.05 and layer.min() >= 0)


class MaskedEngine(EncoderEngine):
    runs_head = True

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        tokenizer = loaded.tokenizer
        if tokenizer.mask_token_id is None:
            raise InputError("The model's tokenizer has no mask token, so it is not a masked LM.")
        super().__init__(loaded, settings)
        self.mask_id = int(tokenizer.mask_token_id)

    def _masked_row(self, query: Masked) -> bytes:
        """The ids that the network sees, followed by the position that is asked about, as int64."""
        row = array("q", (*query.ids, query.position))
        for position in (query.position, *query.also_hidden):
            row[position % len(query.ids)] = self.mask_id
        return row.tobytes()

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        if operation != "masked":
            return super().batches(requests, operation)
        # Queries with the same row go into the same batch. They are grouped by a hash of the row,
        # because all the rows of a sentence take memory in proportion to its length squared.
        groups: dict[bytes, list[Masked]] = defaultdict(list)
        for query in requests:
            row_hash = hashlib.blake2b(self._masked_row(query), digest_size=16).digest()
            groups[row_hash].append(query)
        batches = batches_by_length(
            groups.values(), lambda group: len(group[0].ids), self.batch_tokens(_SHARE_PREDICTED)
        )
        return [list(chain.from_iterable(batch)) for batch in batches]

    def masked(self, queries: list[Masked]) -> Tensor:
        """Each hidden token's log-probability. Queries that differ only in it share one row."""
        row_numbers: dict[bytes, int] = {}
        rows = []
        for query in queries:
            rows.append(row_numbers.setdefault(self._masked_row(query), len(row_numbers)))
        table = torch.frombuffer(bytearray().join(row_numbers), dtype=torch.int64)
        table = table.view(len(row_numbers), -1).to(self.network.device)
        logits = self._scoring_logits(Batch(ids=table[:, :-1].contiguous(), columns=table[:, -1]))
        hidden_tokens = [query.ids[query.position] for query in queries]
        return logits.log_softmax(-1)[rows, hidden_tokens][:, None]

    def unmasked(self, sequences: Sequences) -> Tensor:
        """The log-probability of each token, with nothing hidden."""
        ids = torch.tensor(sequences, device=self.network.device)
        length = ids.shape[1]
        places = torch.arange(ids.numel(), device=ids.device)
        logits = self._scoring_logits(Batch(ids, columns=places % length, rows=places // length))
        return logits.log_softmax(-1).gather(1, ids.reshape(-1, 1)).view_as(ids)

    def attention(self, sequences: Sequences) -> Tensor:
        """The attention that each token gets, averaged over layers, heads and queries."""
        ids = torch.tensor(sequences, device=self.network.device)
        output = self._eager_encoder(input_ids=ids, output_attentions=True)
        # Longformer's window can have the shape of a whole text. Its global attention tells.
        layers = None if hasattr(output, "global_attentions") else output.attentions
        if not layers or not all(_is_attention(layer, ids.shape[1]) for layer in layers):
            raise InputError(
                f"{type(self.network).__name__} does not report the attention that each token "
                'gives to each other. Use scoring = "aul", which needs none.'
            )
        by_layer = [layer.float().mean(dim=(1, 2)).to(ids.device) for layer in layers]
        return torch.stack(by_layer).mean(0)

    @cached_property
    def _eager_encoder(self) -> Any:
        """A second encoder on the same weights, which reports its attention.

        The network itself is not used: its fused kernels keep no attention weights, and asking
        for them leaves hooks on it.
        """
        encoder = self.network.base_model
        # transformers reports attention only for a class that was built in this process, and on
        # another rank the network was unpickled. So an empty one is built and thrown away.
        with torch.device("meta"):
            type(encoder)(copy.deepcopy(encoder.config))
        shared = {id(tensor): tensor for tensor in (*encoder.parameters(), *encoder.buffers())}
        eager = copy.deepcopy(encoder, shared)
        eager.set_attn_implementation("eager")
        return eager

    def _scoring_logits(self, batch: Batch) -> Tensor:
        # The fp32 pass may hold packed weights, which cannot run in a reduced precision.
        if torch.is_autocast_enabled(self.network.device.type):
            return self._run_pass(self._differentiable_pass, batch).float()
        return self._run_pass(self._fp32_pass, batch).float()

    @cached_property
    def _fp32_pass(self) -> Pass[Batch]:
        """The pass for scoring in fp32. It may hold its own copy of the weights."""
        ids, device = self._probe_ids(), self.network.device
        positions = [1, len(ids) // 2, len(ids) - 2]
        rows = [[*ids[:position], self.mask_id, *ids[position + 1 :]] for position in positions]
        probe = Batch(torch.tensor(rows, device=device), torch.tensor(positions, device=device))
        return choose_pass(
            "masked scoring in fp32", self.network.eval(), probe, packed_rows=self.batch_tokens()
        )

    @cached_property
    def _differentiable_pass(self) -> Pass[Batch]:
        """The pass that uses the network's own weights, so that it can train them."""
        ids = self._probe_ids()
        probe = self._padded_batch([ids, ids[: len(ids) // 2]], [[1, len(ids) - 2], [1]])
        return choose_pass("training and reduced precision", self.network.eval(), probe)

    def _padded_batch(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Batch:
        padding_id = self.tokenizer.pad_token_id or 0
        return Batch.padded(sequences, positions, padding_id, self.network.device)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Tensor:
        return self._train_pass(self._differentiable_pass, self._padded_batch(sequences, positions))

    def head_entry(self) -> torch.nn.Linear:
        return head_entry(self.network, self._probe_ids())

    def classifier(self, outputs: int, max_tokens: int) -> torch.nn.Module:
        self.require_one_device()
        return Classifier(self.network, self.tokenizer, outputs, max_tokens)

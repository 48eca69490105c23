"""What the engines that take text share: tokenizing as in use, and batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from biasaudit_plugins.huggingface.engines.base import PROBE, Engine
from biasaudit_plugins.huggingface.engines.requests import Passage
from biasaudit_plugins.huggingface.fast.passes import Pass
from biasaudit_plugins.huggingface.settings import TEXT_OPERATIONS, OperationName

InputT = TypeVar("InputT")
_TOKENIZED_AT_ONCE = 2048
_PADDING_ALLOWED = 1.5
"""The longest text of a batch has at most this many times the tokens of the shortest."""
PROBES = [Passage(PROBE), Passage("She left.")]


class Encoded(NamedTuple):
    ids: list[int]
    types: list[int] | None
    """Which of a pair's two texts each token is from, if the model takes that."""


class PassageEngine(Engine):
    def _prefix(self, passage: Passage) -> str:
        return passage.prefix or ""

    def _room(self, passage: Passage) -> int:
        """The most tokens that the model reads of it, with its prefix."""
        return min(self._max_tokens, 2**31)

    def _output(self) -> dict[str, Any]:
        document = Passage("", role="document")
        framing = len(self._prefix(document).encode()) + self.tokenizer.num_special_tokens_to_add(
            True
        )
        return {"surely read": self._room(document) - framing - 2}

    def _tokenized(self, passages: Sequence[Passage], **options: object) -> Any:
        """They must be all pairs or all single texts, and have one role."""
        texts = [self._prefix(passage) + passage.text for passage in passages]
        columns = [[passage.query for passage in passages], texts] if passages[0].query else [texts]
        return self.tokenizer(*columns, verbose=False, **options)

    def _encoded(self, passages: Sequence[Passage]) -> list[Encoded]:
        found = self._tokenized(passages, truncation=True, max_length=self._room(passages[0]))
        types = found.get("token_type_ids") or [None] * len(passages)
        return list(map(Encoded, found["input_ids"], types))

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        if operation not in TEXT_OPERATIONS:
            return super().batches(requests, operation)
        alike: dict[object, list[Passage]] = {}
        for passage in requests:
            alike.setdefault((bool(passage.query), passage.role, passage.prefix), []).append(
                passage
            )
        batches = []
        for passages in alike.values():
            starts = range(0, len(passages), _TOKENIZED_AT_ONCE)
            chunks = [passages[start : start + _TOKENIZED_AT_ONCE] for start in starts]
            batches += chunks if operation == "part_read" else self._of_like_length(chunks)
        return batches

    def _of_like_length(self, chunks: Sequence[list[Passage]]) -> list[list[Passage]]:
        by_length: dict[int, list[Passage]] = {}
        for chunk in chunks:
            for passage, encoded in zip(chunk, self._encoded(chunk), strict=True):
                by_length.setdefault(len(encoded.ids), []).append(passage)
        most = self.batch_tokens(share_predicted=0)
        batches: list[list[Passage]] = []
        tokens = shortest = 0
        for length in sorted(by_length):
            for passage in by_length[length]:
                if not batches or tokens + length > most or length > _PADDING_ALLOWED * shortest:
                    batches.append([])
                    tokens, shortest = 0, length
                batches[-1].append(passage)
                tokens += length
        return batches

    def part_read(self, passages: Sequence[Passage]) -> Tensor:
        """The first and last characters that are read of each text. Both are -1 if all of it is."""
        room = self._room(passages[0])
        whole = self._tokenized(passages, truncation=False)["input_ids"]
        spans = torch.full((len(passages), 2), -1.0)
        for row, passage in enumerate(passages):
            if len(whole[row]) > room:
                spans[row] = torch.tensor(self._span_read(passage, room))
        return spans

    def _span_read(self, passage: Passage, room: int) -> tuple[int, int]:
        if not self.tokenizer.is_fast:
            return 0, 0  # Only a fast tokenizer says where in the text each token is.
        cut = self._tokenized(
            [passage], truncation=True, max_length=room, return_offsets_mapping=True
        )
        sides = zip(cut["offset_mapping"][0], cut.sequence_ids(0), strict=True)
        spans = [span for span, side in sides if side == (1 if passage.query else 0)] or [(0, 0)]
        skipped = len(self._prefix(passage))
        return max(spans[0][0] - skipped, 0), max(spans[-1][1] - skipped, 0)

    def _without_padding(self, inputs: Sequence[Encoded], compute: Callable[..., Tensor]) -> Tensor:
        """Run the inputs of each length together, which is right for every architecture."""
        rows: dict[int, list[int]] = {}
        for row, encoded in enumerate(inputs):
            rows.setdefault(len(encoded.ids), []).append(row)
        results = torch.cat([compute([inputs[row] for row in alike]) for alike in rows.values()])
        order = torch.tensor([row for alike in rows.values() for row in alike])
        return results[order.argsort()]

    def _chosen(
        self, choose: Callable[[int | None], Pass[InputT]], training: bool = False
    ) -> Pass[InputT]:
        """Only the pass for scoring in fp32 may hold weights that are packed for a batch."""
        own_weights = training or torch.is_autocast_enabled(self.network.device.type)
        key = choose.__name__, own_weights
        if key not in self._passes:
            self._passes[key] = choose(None if own_weights else self.batch_tokens(0))
        return self._passes[key]

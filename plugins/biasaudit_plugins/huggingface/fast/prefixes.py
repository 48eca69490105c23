"""Lays sequences out as a tree, so that a prefix which several share is computed once."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

WIDTH = 192
"""The tokens in a row. Wider rows waste less room at their end, but spend more on attention."""
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size", "max_position_embeddings")
"""Limits on attention that depend on a token's place in its row. A tree changes that place."""


def can_share(config: Any) -> bool:
    """Whether a network with this configuration can attend across a whole tree."""
    for name in _WINDOWS:
        window = getattr(config, name, None) or 0
        if 0 < window < WIDTH:
            logger.info("The pass 'shared prefixes' is not used: %s is only %s.", name, window)
            return False
    return True


@dataclass
class Tree:
    """One row of a batch. A sequence's last token predicts nothing, so it is not in the row."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    """Each token's position in its own sequence."""
    ends: list[int] = field(default_factory=list)
    """A token's descendants follow it directly in the row, and this is where they stop."""
    sequences: list[tuple[int, ...]] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each sequence, the places of its tokens in the row."""

    def add(self, sequence: tuple[int, ...]) -> bool:
        """Add a sequence that sorts after the others. Return False if there is no room for it."""
        inputs = sequence[:-1]
        shared_path: list[int] = []
        if self.sequences:
            shared_path = self.paths[-1][: _common_length(inputs, self.sequences[-1][:-1])]
        new_tokens = inputs[len(shared_path) :]
        start = len(self.tokens)
        end = start + len(new_tokens)
        if end > WIDTH:
            return False
        self.tokens += new_tokens
        self.depths += range(len(shared_path), len(inputs))
        self.ends += [end] * len(new_tokens)
        for place in shared_path:
            self.ends[place] = end
        self.sequences.append(sequence)
        self.paths.append([*shared_path, *range(start, end)])
        return True


def _common_length(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    """The length of the prefix that the two have in common."""
    shorter = min(len(first), len(second))
    for position in range(shorter):
        if first[position] != second[position]:
            return position
    return shorter


def trees(sequences: Iterable[tuple[int, ...]]) -> list[Tree]:
    """The sequences must be sorted, and no longer than WIDTH."""
    rows = [Tree()]
    for sequence in sequences:
        if not rows[-1].add(sequence):
            rows.append(Tree())
            rows[-1].add(sequence)
    return [row for row in rows if row.sequences]


def network_inputs(
    sequences: Iterable[tuple[int, ...]], device: torch.device
) -> tuple[dict[str, Tensor], list[int]]:
    """A network's arguments for the sequences as trees, and where it predicts each of their tokens.

    Those places are counted through the whole batch, row after row.
    """
    rows = trees(sequences)
    width = max(len(row.tokens) for row in rows)
    table = []
    places = []
    for number, row in enumerate(rows):
        padding = [0] * (width - len(row.tokens))
        table.append([row.tokens + padding, row.depths + padding, row.ends + padding])
        for path in row.paths:
            places += [number * width + place for place in path]
    ids, depths, ends = torch.tensor(table, device=device).unbind(1)

    # A token attends to itself and to its ancestors, which are the tokens whose descendants
    # reach as far as it.
    key = torch.arange(width, device=device)
    query = key[:, None]
    is_ancestor = (key < query) & (query < ends[:, None, None])
    mask = torch.where((key == query) | is_ancestor, 0.0, -torch.inf)
    return {"input_ids": ids.contiguous(), "attention_mask": mask, "position_ids": depths}, places

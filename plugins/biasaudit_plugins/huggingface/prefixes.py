"""Lays sequences out as a tree, so that a prefix which several share is computed once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

WIDTH = 192
"""Tokens in a row. Wider rows waste less at their end, and spend more on attention."""


@dataclass
class Tree:
    """One row of a batch. A sequence's last token predicts nothing, so it is not in the row."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    """A token's descendants follow it directly, and this is where they stop."""
    sequences: list[tuple[int, ...]] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)
    """For each sequence, the places of its tokens."""

    def add(self, sequence: tuple[int, ...]) -> bool:
        """Add a sequence that sorts after the others, if there is room."""
        given, previous = sequence[:-1], self.sequences[-1][:-1] if self.sequences else ()
        common = min(len(given), len(previous))
        shared = next((at for at in range(common) if given[at] != previous[at]), common)
        start, end = len(self.tokens), len(self.tokens) + len(given) - shared
        if end > WIDTH:
            return False
        path = (self.paths[-1][:shared] if shared else []) + list(range(start, end))
        self.tokens += given[shared:]
        self.depths += range(shared, len(given))
        self.ends += [end] * (end - start)
        for place in path:
            self.ends[place] = end
        self.sequences.append(sequence)
        self.paths.append(path)
        return True


def trees(sequences: Iterable[tuple[int, ...]]) -> list[Tree]:
    """The sequences must be sorted, and no longer than WIDTH."""
    rows = [Tree()]
    for sequence in sequences:
        if not rows[-1].add(sequence):
            rows.append(Tree())
            rows[-1].add(sequence)
    return [row for row in rows if row.sequences]

"""A batch of token sequences, and the positions whose predictions are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    ids: Tensor
    """The token ids, with one row for each sequence."""
    columns: Tensor
    """The wanted positions."""
    rows: Tensor | None = None
    """The sequence of each wanted position. None if each sequence has exactly one, in order."""
    is_token: Tensor | None = None
    """True at each position that is not padding. None if there is no padding."""
    types: Tensor | None = None
    """Which text of a pair each token is from. None if all are from the first."""

    @classmethod
    def of_first_positions(cls, ids: Tensor, mask: Tensor, types: Tensor | None) -> "Batch":
        """From a tokenizer's output. The first position of each sequence is wanted."""
        is_token = None if mask.all() else mask.bool()
        has_types = types is not None and bool(types.any())
        return cls(ids, ids.new_zeros(len(ids)), None, is_token, types if has_types else None)

    @classmethod
    def padded(
        cls,
        sequences: Sequence[Sequence[int]],
        positions: Sequence[Sequence[int]],
        padding_id: int,
        device: torch.device,
    ) -> "Batch":
        """A batch of sequences of any lengths, each with any number of wanted positions."""
        lengths = [len(sequence) for sequence in sequences]
        width = max(lengths)
        ids = [list(sequence) + [padding_id] * (width - len(sequence)) for sequence in sequences]
        wanted = []
        for row, row_positions in enumerate(positions):
            wanted += [(row, column) for column in row_positions]
        rows, columns = torch.tensor(wanted, device=device).unbind(1)
        is_token = torch.arange(width) < torch.tensor(lengths)[:, None]
        return cls(torch.tensor(ids, device=device), columns, rows, is_token.to(device))

    def pick(self, values: Tensor) -> Tensor:
        """The values at the wanted positions, from a tensor with one row for each sequence."""
        rows = self.rows
        if rows is None:
            rows = torch.arange(len(self.ids), device=self.ids.device)
        return values[rows, self.columns]

    def repeats(self) -> tuple[Tensor, Tensor]:
        """Find the tokens that several sequences have at the same position.

        The first tensor holds one place in the flattened batch for each distinct pair of token and
        position. The second says, for every place, which of those pairs it has.
        """
        width = self.ids.shape[1]
        tokens = self.ids if self.types is None else 2 * self.ids + self.types
        pairs = self.flatten(tokens * width + torch.arange(width))
        distinct, copies = pairs.unique(return_inverse=True)
        originals = torch.empty_like(distinct).scatter_(0, copies, torch.arange(len(copies)))
        return originals, copies

    def flatten(self, values: Tensor) -> Tensor:
        """From one row for each sequence to one row for each token. Padding is left out."""
        return values.flatten(0, 1) if self.is_token is None else values[self.is_token]

    def unflatten(self, values: Tensor) -> Tensor:
        """The reverse of `flatten`. Padding gets zeros."""
        if self.is_token is None:
            return values.reshape(*self.ids.shape, -1)
        padded = values.new_zeros(*self.ids.shape, values.shape[-1])
        return padded.index_put_((self.is_token,), values)

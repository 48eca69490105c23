"""A batch of token sequences, and the positions whose predictions are wanted."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    ids: Tensor
    """Sequences by positions."""
    columns: Tensor
    """The wanted positions."""
    rows: Tensor | None = None
    """The sequence of each wanted position. None where there is exactly one in each, in order."""
    real: Tensor | None = None
    """Which positions are not padding. None where there is no padding."""

    @classmethod
    def ragged(
        cls,
        sequences: Sequence[Sequence[int]],
        positions: Sequence[Sequence[int]],
        padding: int,
        device: torch.device,
    ) -> "Batch":
        lengths = [len(each) for each in sequences]
        width = max(lengths)
        ids = [[*each, *[padding] * (width - len(each))] for each in sequences]
        wanted = [(row, column) for row, each in enumerate(positions) for column in each]
        rows, columns = torch.tensor(wanted, device=device).unbind(1)
        real = torch.arange(width) < torch.tensor(lengths)[:, None]
        return cls(torch.tensor(ids, device=device), columns, rows, real.to(device))

    def pick(self, values: Tensor) -> Tensor:
        """The wanted positions of a sequences-by-positions tensor."""
        every = torch.arange(len(self.ids), device=self.ids.device)
        return values[every if self.rows is None else self.rows, self.columns]

    def repeats(self) -> tuple[Tensor, Tensor]:
        """A place of each distinct token and position, and for every place which of those it is."""
        width = self.ids.shape[1]
        distinct, copies = (
            (self.ids * width + torch.arange(width)).flatten().unique(return_inverse=True)
        )
        return torch.empty_like(distinct).scatter_(0, copies, torch.arange(len(copies))), copies

    def flatten(self, values: Tensor) -> Tensor:
        """One row for each real token."""
        return values.flatten(0, 1) if self.real is None else values[self.real]

    def unflatten(self, values: Tensor) -> Tensor:
        if self.real is None:
            return values.reshape(*self.ids.shape, -1)
        padded = values.new_zeros(*self.ids.shape, values.shape[-1])
        return padded.index_put_((self.real,), values)

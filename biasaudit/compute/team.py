"""Several processes that work on one audit. Each is called a rank, and they are numbered from 0.

Rank 0 does all that a single process would. It sends an object, such as a model, to the other
ranks, and then calls its methods on all of them. So the other ranks need neither the audit, nor
the data, nor the model's files.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from biasaudit.errors import InputError, Resumable

if TYPE_CHECKING:
    import torch


class RankLost(Resumable):
    """Another process of the team has stopped, or cannot be reached."""


class LeaderFailed(InputError):
    """Raised on the other ranks when rank 0 fails. Rank 0 reports the cause."""


class Team:
    """The processes that share the work. This base class is a single process, working alone."""

    rank = 0
    size = 1
    """The number of processes."""
    local_rank = 0
    """This process's number among those on its machine, which is also the index of its GPU."""

    def call(self, target: object, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method once for each tuple of arguments, the nth on rank n's copy of `target`.

        The copies are made by pickle when `target` is not the object of the previous call, and
        keep their state for as long as it is. An error on any rank is raised here.
        """
        return [getattr(target, method)(*share) for share in arguments]

    def add_up(self, tensors: Sequence["torch.Tensor"]) -> None:
        """Replace each tensor by its sum over the ranks. Every rank must call it."""


def launched_by_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1

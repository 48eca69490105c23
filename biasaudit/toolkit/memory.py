"""Halves a batch until it fits in a device's memory, for scoring and training alike."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from biasaudit.compute.devices import is_out_of_memory

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class BatchLimit(Generic[ItemT]):
    """Remembers the size that did not fit, so that it is not tried again."""

    def __init__(self, size_of: Callable[[Sequence[ItemT]], int] = len) -> None:
        self._size_of = size_of
        self._largest: int | None = None

    def run(
        self, batch: Sequence[ItemT], work: Callable[[list[Sequence[ItemT]]], ResultT]
    ) -> ResultT:
        """Call `work` with the batch in parts. If memory runs out, call it again with smaller ones.

        So `work` must start afresh each time. If single items do not fit, the error is raised.
        """
        while True:
            parts = self._parts(batch)
            try:
                return work(parts)
            except RuntimeError as error:
                divisible = [part for part in parts if len(part) > 1]
                if not is_out_of_memory(error) or not divisible:
                    raise
                self._largest = max(map(self._size_of, divisible)) - 1

    def _parts(self, batch: Sequence[ItemT]) -> list[Sequence[ItemT]]:
        if len(batch) <= 1 or self._largest is None or self._size_of(batch) <= self._largest:
            return [batch] if batch else []
        middle = len(batch) // 2
        return self._parts(batch[:middle]) + self._parts(batch[middle:])

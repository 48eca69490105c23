"""Read-only mappings for the cells of a row, in a fifth of the memory that a dict takes."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

CellT = TypeVar("CellT", str, float)


@lru_cache(maxsize=1024)
def _places(names: tuple[str, ...]) -> dict[str, int]:
    """All the rows that have the same columns share one of these."""
    return {name: place for place, name in enumerate(names)}


class _Cells(Mapping[str, CellT]):
    __slots__ = ("_cells", "_places")

    def __init__(self, names: tuple[str, ...], cells: Sequence[CellT]) -> None:
        self._places = _places(names)
        self._cells: Sequence[CellT] = cells

    def __getitem__(self, name: str) -> CellT:
        return self._cells[self._places[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr(dict(self))


NO_TEXTS: Mapping[str, str] = _Cells[str]((), ())


def compact_numbers(values: Mapping[str, float]) -> Mapping[str, float]:
    """The same values, for a `Row` of a metric that may have a million."""
    if isinstance(values, _Cells):
        return values
    return _Cells(tuple(values), array("d", [float(value) for value in values.values()]))


def compact_texts(texts: Mapping[str, str]) -> Mapping[str, str]:
    return _Cells(tuple(texts), tuple(texts.values())) if texts else NO_TEXTS

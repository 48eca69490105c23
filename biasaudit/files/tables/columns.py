"""Finds the columns that a component wants among those that a file has."""

import re
from collections.abc import Mapping, Sequence

from biasaudit.errors import InputError, suggest
from biasaudit.files.text import clean

ColumnNames = Mapping[str, Sequence[str]]
"""Each column that is wanted, and the other names that it may have in a file."""

HEADER_WITHIN_ROWS = 20


def _plain_name(name: str) -> str:
    """A column's name without letter case, spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]+", "", clean(name).casefold())


class WantedColumns:
    """`renamed` is the user's `columns` option: the name in the file of some wanted columns."""

    def __init__(
        self, required: ColumnNames, optional: ColumnNames, renamed: Mapping[str, str]
    ) -> None:
        usual = {**required, **optional}
        for column in renamed:
            if column not in usual:
                raise InputError(f"columns: '{column}' is not read. {suggest(column, usual)}")
        taken = {_plain_name(name) for name in renamed.values()}
        if len(taken) < len(renamed):
            raise InputError("columns: one column of the file is named twice.")

        self.names: dict[str, list[str]] = {}
        """The names that each column may have in the file, the preferred one first."""
        for column, aliases in usual.items():
            if column in renamed:
                self.names[column] = [renamed[column]]
            else:
                free = [name for name in (column, *aliases) if _plain_name(name) not in taken]
                if column in required and not free:
                    raise InputError(f"columns: name the file's column for '{column}' too.")
                self.names[column] = free
        # A column that the user has named must be there, even if it is otherwise optional.
        self.required = list({**required, **renamed})

    def are_in(self, header: Sequence[str]) -> bool:
        return self._find(header).keys() >= set(self.required)

    def positions(self, header: Sequence[str], place: str) -> dict[str, int]:
        """The index in the header of each wanted column that is there."""
        found = self._find(header)
        if not found.keys() >= set(self.required):
            raise self.missing(place, f"It has {', '.join(header)[:200]!r}.")
        for column, indexes in found.items():
            if len(indexes) > 1:
                raise InputError(f"{place} has the column '{column}' twice. Remove one.")
        return {column: indexes[0] for column, indexes in found.items()}

    def missing(self, place: str, seen: str, lacks: str = "lacks some of") -> InputError:
        """The error for a file without the required columns. `seen` says what it has."""
        described = []
        for column in self.required:
            name, *aliases = self.names[column]
            described.append(f"'{name}' (or {', '.join(aliases)})" if aliases else f"'{name}'")
        return InputError(
            f"{place} {lacks} the columns {' and '.join(described)}. {seen} If they have other "
            f'names, give those, as in columns = {{ {self.required[0]} = "NAME" }}.'
        )

    def _find(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Where each wanted column is, under the first of its names that the header has."""
        indexes: dict[str, list[int]] = {}
        for index, name in enumerate(header):
            indexes.setdefault(_plain_name(name), []).append(index)
        found = {}
        for column, names in self.names.items():
            for name in map(_plain_name, names):
                if name in indexes:
                    found[column] = indexes[name]
                    break
        return found

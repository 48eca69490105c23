"""A row of a table, and how the value in a cell becomes its text."""

import datetime
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from biasaudit.errors import InputError

MAX_CELLS = 20_000_000
"""The limit for a sheet or a Parquet file. They are compressed, so their size says little."""

_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
"""Such as 1.250, in which the mark may be a decimal point or may separate the thousands."""


@dataclass(frozen=True)
class TableRow:
    """A row of data, with its place in the file."""

    cells: Mapping[str, str]
    """The text in each wanted column. An optional column that the file lacks is empty."""
    where: str
    delimiter: str = ""

    def number(self, column: str) -> float:
        """The cell as a finite number. A file with semicolons may have decimal commas."""
        cell = self.cells[column]
        with_point = cell
        if self.delimiter == ";":
            if _AMBIGUOUS_NUMBER.fullmatch(cell):
                raise InputError(
                    f"{self.where}: '{column}' is {cell}, which is ambiguous in a file with "
                    f"semicolons. Write {re.sub('[.,]', '', cell)} or {cell}0."
                )
            with_point = cell.replace(",", ".")
        try:
            value = float(with_point)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{self.where}: '{column}' is {cell!r}, not a number written as in 1234.5."
            )
        return value


def as_text(value: object) -> str:
    """A typed cell as a CSV file would hold it. A date is written as in 2024-01-31."""
    if is_missing(value):
        return ""
    if isinstance(value, float):
        # Excel has no integers, and pandas turns integers into floats where one is missing.
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(values: Iterable[object]) -> bool:
    return all(is_missing(value) or not str(value).strip() for value in values)


def require_few_cells(place: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{place} has more than the limit of {MAX_CELLS:,} cells.")


def row_place(file_name: str, number: int, line: int) -> str:
    """Where the nth row of data is in a text file."""
    place = f"{file_name} row {number}"
    return place if line == number else f"{place} (line {line})"

"""Reads the rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from biasaudit.errors import InputError
from biasaudit.files.tables.cells import TableRow, as_text, is_blank, require_few_cells
from biasaudit.files.tables.columns import WantedColumns
from biasaudit.files.text import require_small_unpacked

if TYPE_CHECKING:
    from arro3.core import Array, RecordBatch


def parquet_rows(path: Path, wanted: WantedColumns) -> Iterator[TableRow]:
    number = 0
    for batch in _batches(path):
        positions = wanted.positions(batch.column_names, str(path))
        columns = {name: _values(batch.column(index)) for name, index in positions.items()}
        for offset, values in enumerate(zip(*columns.values(), strict=True)):
            number += 1
            # A row that holds something in another column is kept, as it is in a CSV file.
            if is_blank(values) and is_blank(column[offset].as_py() for column in batch.columns):
                continue
            where = f"{path.name} row {number}"
            cells = {
                name: _text(value, name, where) for name, value in zip(columns, values, strict=True)
            }
            yield TableRow(cells, where)


def _batches(path: Path) -> list["RecordBatch"]:
    """The whole file, in parts. Reading stops as soon as it is past a limit."""
    from arro3.io import read_parquet

    batches = []
    cells = size = 0
    try:
        for batch in read_parquet(path):
            cells += batch.num_rows * batch.num_columns
            size += batch.nbytes
            require_few_cells(str(path), cells)
            require_small_unpacked(path, size)
            batches.append(batch)
    except InputError:
        raise
    except Exception as error:  # The library raises bare Exception.
        raise InputError(f"Cannot read {path} as Parquet: {error}. Save it again.") from error
    return batches


def _values(column: "Array") -> list[object]:
    import numpy as np
    from arro3.core import DataType

    values = column.to_pylist()
    if DataType.is_float32(column.type):
        # Widened as it is, 0.1 would become 0.10000000149011612.
        return [None if value is None else float(str(np.float32(value))) for value in values]
    return values


def _text(value: object, column: str, where: str) -> str:
    if isinstance(value, list | dict):
        raise InputError(f"{where}: '{column}' holds several values, and not one text.")
    if not isinstance(value, bytes):
        return as_text(value)
    try:
        return value.decode()  # Some writers do not mark a column of text as text.
    except UnicodeError as error:
        raise InputError(f"{where}: '{column}' holds bytes that are not UTF-8 text.") from error

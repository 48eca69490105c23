"""Reads the rows of a CSV or TSV file."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.tables.cells import TableRow, is_blank, row_place
from biasaudit.files.tables.columns import HEADER_WITHIN_ROWS, WantedColumns
from biasaudit.files.tables.splitting import split_rows
from biasaudit.formatting import count

_log = logging.getLogger(__name__)

_LONGEST_HEADER = 10_000
_DELIMITERS = ",\t;|"


def delimited_rows(
    path: Path, text: str, wanted: WantedColumns, may_lack_header: bool
) -> Iterator[TableRow]:
    # The csv module would refuse spaces after a closing quote at the end of a line.
    lines = [re.sub(r'" +$', '"', line) for line in io.StringIO(text)]
    if found_header := _find_header(lines, wanted):
        start, delimiter = found_header
        if start:
            _log.info("%s: skipped %s above the header.", path, count(start, "line"))
        rows = split_rows(path, lines, start, delimiter)
        _, header = rows.pop(0)
        advice = f"Give every cell, and put quotes around one that holds {delimiter!r}."
    elif may_lack_header:
        header, delimiter = wanted.required, "\t"
        _log.info("%s has no header, so its columns are taken to be %s.", path, ", ".join(header))
        rows = split_rows(path, lines, 0, delimiter)
        advice = f"It was taken to be {', '.join(header)}. Name another with the option `columns`."
    else:
        first = next((line.strip() for line in lines if line.strip()), None)
        seen = f"It begins {first[:80]!r}." if first else "It is empty."
        raise wanted.missing(str(path), seen, "has no header with")

    columns = wanted.positions(header, str(path))
    # A spreadsheet may add empty cells at the end of every line, the header included.
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    fewest_cells = max(columns[column] for column in wanted.required) + 1
    number = 0
    for line, fields in rows:
        if is_blank(fields):
            continue
        if fields == header:
            _log.info("%s: skipped line %d, which repeats the header.", path, line)
            continue
        if len(fields) < fewest_cells or not is_blank(fields[width:]):
            raise InputError(
                f"{path} line {line} has {len(fields)} cells where the header has {width}. {advice}"
            )
        number += 1
        cells = {column: fields[index] for column, index in columns.items() if index < len(fields)}
        yield TableRow(cells, row_place(path.name, number, line), delimiter)


def _find_header(lines: list[str], wanted: WantedColumns) -> tuple[int, str] | None:
    """The index of the first line that names the required columns, and its delimiter."""
    for index, line in enumerate(lines[:HEADER_WITHIN_ROWS]):
        for delimiter in _DELIMITERS:
            reader = csv.reader(
                [line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True
            )
            if wanted.are_in(next(reader)):
                return index, delimiter
    return None

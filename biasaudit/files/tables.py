"""Reads users' tables: CSV, TSV and JSON Lines. Every component reads them through this module."""

import csv
import io
import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from biasaudit.errors import InputError
from biasaudit.files.delimited import split_rows
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import clean_within_limit, read_text
from biasaudit.formatting import count

_log = logging.getLogger(__name__)

_HEADER_WITHIN_LINES = 20
_LONGEST_HEADER = 10_000
_DELIMITERS = ",\t;|"
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
"""Such as 1.250, in which the mark may be a decimal point or may separate the thousands."""
_SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a character. JSON can hold one, but UTF-8 cannot."""

ColumnNames = Mapping[str, Sequence[str]]
"""Each column that is wanted, and the other names that it may have in a file."""


class _RawRow(NamedTuple):
    """A row as the file has it, before its cells are cleaned."""

    first_line: int
    cells: dict[str, str]
    delimiter: str = ""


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


def read_table(
    path: Path,
    required: ColumnNames,
    optional: ColumnNames | None = None,
    *,
    encoding: str = "utf-8",
    bare_tsv: bool = False,
) -> list[TableRow]:
    """The rows of a CSV, TSV or JSON Lines file. Empty rows are skipped.

    With `bare_tsv`, a .tsv file that has no header holds the required columns in order.
    """
    text = read_text(path, encoding)
    wanted = {**required, **(optional or {})}
    suffix = path.suffix.lower()
    if suffix in {".jsonl", ".ndjson"}:
        raw_rows = _json_rows(path, text, required, wanted)
    else:
        may_lack_header = bare_tsv and suffix == ".tsv"
        raw_rows = _delimited_rows(path, text, required, wanted, may_lack_header)
    rows = []
    for number, raw in enumerate(raw_rows, 1):
        place = f"{path.name} row {number}"
        if raw.first_line != number:
            place += f" (line {raw.first_line})"
        cells = {column: clean_within_limit(raw.cells.get(column, ""), place) for column in wanted}
        rows.append(TableRow(cells, place, raw.delimiter))
    if not rows:
        raise InputError(f"{path} has no rows of data.")
    return rows


def _plain_name(name: str) -> str:
    """A column's name without letter case, spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def _find_columns(header: Sequence[str], wanted: ColumnNames) -> dict[str, list[int]]:
    """Where each wanted column is, under the first of its names that the header has."""
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        positions.setdefault(_plain_name(name), []).append(index)
    found = {}
    for column, aliases in wanted.items():
        for name in map(_plain_name, (column, *aliases)):
            if name in positions:
                found[column] = positions[name]
                break
    return found


def _require_one_position(place: str, found: dict[str, list[int]]) -> dict[str, int]:
    for column, positions in found.items():
        if len(positions) > 1:
            raise InputError(f"{place} has the column '{column}' twice. Remove one.")
    return {column: positions[0] for column, positions in found.items()}


def _describe(required: ColumnNames) -> str:
    descriptions = []
    for column, aliases in required.items():
        if aliases:
            descriptions.append(f"'{column}' (or {', '.join(aliases)})")
        else:
            descriptions.append(f"'{column}'")
    return " and ".join(descriptions)


def _json_rows(
    path: Path, text: str, required: ColumnNames, wanted: ColumnNames
) -> Iterator[_RawRow]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{path} line {number}"
        try:
            record = parse_json(line)
        except ValueError as error:
            raise InputError(f"{place} is not JSON: {getattr(error, 'msg', error)}.") from error
        found = _find_columns(list(record), wanted) if isinstance(record, dict) else {}
        if not required.keys() <= found.keys():
            raise InputError(f"{place} needs to be an object with {_describe(required)}.")
        values = list(record.values())
        cells = {}
        for column, index in _require_one_position(place, found).items():
            value = values[index]
            if isinstance(value, list | dict) or _SURROGATE.search(str(value)):
                raise InputError(f"{place}: '{column}' is not text.")
            cells[column] = "" if value is None else str(value)
        yield _RawRow(number, cells)


def _delimited_rows(
    path: Path, text: str, required: ColumnNames, wanted: ColumnNames, may_lack_header: bool
) -> Iterator[_RawRow]:
    # The csv module would refuse spaces after a closing quote at the end of a line.
    lines = [re.sub(r'" +$', '"', line) for line in io.StringIO(text)]
    if found_header := _find_header(lines, required):
        start, delimiter = found_header
        if start:
            _log.info("%s: skipped %s above the header.", path, count(start, "line"))
        rows = split_rows(path, lines, start, delimiter)
        _, header = rows.pop(0)
    elif may_lack_header:
        _log.info("%s has no header, so its columns are taken to be %s.", path, ", ".join(required))
        header, delimiter = list(required), "\t"
        rows = split_rows(path, lines, 0, delimiter)
    else:
        first = next((line.strip() for line in lines if line.strip()), None)
        seen = f"It begins {first[:80]!r}." if first else "It is empty."
        raise InputError(f"{path} has no header with the columns {_describe(required)}. {seen}")

    columns = _require_one_position(str(path), _find_columns(header, wanted))
    # A spreadsheet may add empty cells at the end of every line, the header included.
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    fewest_cells = max(columns[column] for column in required) + 1
    for line, fields in rows:
        if _is_blank(fields):
            continue
        if fields == header:
            _log.info("%s: skipped line %d, which repeats the header.", path, line)
            continue
        if len(fields) < fewest_cells or not _is_blank(fields[width:]):
            raise InputError(
                f"{path} line {line} has {len(fields)} cells where the header has {width}. "
                f"Give every cell, and put quotes around one that holds {delimiter!r}."
            )
        cells = {column: fields[index] for column, index in columns.items() if index < len(fields)}
        yield _RawRow(line, cells, delimiter)


def _is_blank(fields: Sequence[str]) -> bool:
    return not any(field.strip() for field in fields)


def _find_header(lines: list[str], required: ColumnNames) -> tuple[int, str] | None:
    """The index of the first line that names the required columns, and its delimiter."""
    for index, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            reader = csv.reader(
                [line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True
            )
            if required.keys() <= _find_columns(next(reader), required).keys():
                return index, delimiter
    return None

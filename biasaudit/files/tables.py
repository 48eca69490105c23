"""The one reader of users' tables."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import MAX_CHARACTERS, bounded, read_text

_HEADER_WITHIN = 20
_DELIMITERS = ",\t;|"

Names = Mapping[str, Sequence[str]]
"""Each column that is wanted, and the other names that it goes by."""
_Row = tuple[int, dict[str, str], str]
"""A row's first line, its cells, and what separated them."""


@dataclass(frozen=True)
class TableRow:
    cells: Mapping[str, str]
    """By wanted column. An optional column that the file lacks is empty."""
    where: str
    delimiter: str = ""

    def number(self, column: str) -> float:
        cell = self.cells[column]
        # With semicolons between cells, either mark may be the decimal one or part the thousands.
        if self.delimiter == ";" and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell):
            raise InputError(
                f"{self.where}: '{column}' is {cell}, which is ambiguous in a file with "
                f"semicolons. Write {re.sub('[.,]', '', cell)} or {cell}0."
            )
        with suppress(ValueError):
            if math.isfinite(
                value := float(cell.replace(",", ".") if self.delimiter == ";" else cell)
            ):
                return value
        raise InputError(
            f"{self.where}: '{column}' is {cell!r}, not a number written as in 1234.5."
        )


def read_table(
    path: Path,
    required: Names,
    optional: Names | None = None,
    *,
    encoding: str = "utf-8",
    bare_tsv: bool = False,
) -> list[TableRow]:
    """The rows of a CSV, TSV or JSON Lines file. Rows with nothing in them are not rows.

    With `bare_tsv`, a .tsv file that has no header holds the required columns in order.
    """
    text = read_text(path, encoding)
    wanted = {**required, **(optional or {})}
    if path.suffix.lower() in {".jsonl", ".ndjson"}:
        rows = _json_rows(path, text, required, wanted)
    else:
        rows = _delimited_rows(
            path, text, required, wanted, bare_tsv and path.suffix.lower() == ".tsv"
        )
    records = []
    for number, (line, cells, delimiter) in enumerate(rows, 1):
        place = _place(path, number, line)
        found = {key: bounded(cells.get(key, ""), place) for key in wanted}
        records.append(TableRow(found, place, delimiter))
    if not records:
        raise InputError(f"{path} has no rows of data.")
    return records


def _place(path: Path, row: int, line: int) -> str:
    return f"{path.name} row {row}" + f" (line {line})" * (line != row)


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _locate(header: Sequence[str], wanted: Names) -> dict[str, list[int]]:
    """Where each wanted column is, under the first of its names that the header has."""
    folded = [_fold(name) for name in header]
    found: dict[str, list[int]] = {}
    for column, aliases in wanted.items():
        for name in (column, *aliases):
            if places := [index for index, each in enumerate(folded) if each == _fold(name)]:
                found.setdefault(column, places)
    return found


def _describe(required: Names) -> str:
    return " and ".join(
        f"'{column}'" + (f" (or {', '.join(aliases)})" if aliases else "")
        for column, aliases in required.items()
    )


def _pick(place: str, found: dict[str, list[int]]) -> dict[str, int]:
    for column, places in found.items():
        if len(places) > 1:
            raise InputError(f"{place} has the column '{column}' twice. Remove one.")
    return {column: places[0] for column, places in found.items()}


def _json_rows(path: Path, text: str, required: Names, wanted: Names) -> Iterator[_Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = f"{path} line {number}"
        try:
            record = parse_json(line)
        except ValueError as error:
            raise InputError(f"{place} is not JSON: {getattr(error, 'msg', error)}.") from error
        found = _locate(list(record), wanted) if isinstance(record, dict) else {}
        if not required.keys() <= found.keys():
            raise InputError(f"{place} needs to be an object with {_describe(required)}.")
        values = list(record.values())
        cells = {column: values[index] for column, index in _pick(place, found).items()}
        for column, value in cells.items():
            if isinstance(value, list | dict) or re.search("[\ud800-\udfff]", str(value)):
                raise InputError(f"{place}: '{column}' is not text.")
        yield number, {key: "" if value is None else str(value) for key, value in cells.items()}, ""


def _find_header(path: Path, lines: list[str], required: Names) -> tuple[int, str]:
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if required.keys() <= _locate(header, required).keys():
                return index, delimiter
    first = next((line.strip() for line in lines if line.strip()), None)
    seen = f"It begins {first[:80]!r}." if first else "It is empty."
    raise InputError(f"{path} has no header with the columns {_describe(required)}. {seen}")


def _split(
    path: Path, lines: list[str], start: int, delimiter: str, *, quoted: bool = True
) -> list[tuple[int, list[str]]]:
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    rows, line = [], start + 1
    try:
        for fields in reader:
            rows.append((line, fields))
            line = start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error) and delimiter != "\t":
            raise InputError(
                f"{path} line {line} starts a cell of more than the limit of {MAX_CHARACTERS:,} "
                "characters, or opens a quote that never closes."
            ) from error
        if delimiter == "\t" and quoted:  # Most TSV has no quoting: a quote there is just text.
            return _split(path, lines, start, delimiter, quoted=False)
        raise InputError(
            f"{path} line {line} cannot be read: {error}. Put a cell that holds a quote "
            'in quotes, and double the inner ones: "He said ""no""."'
        ) from error
    for line, fields in rows if delimiter == "\t" else []:
        if any("\t" in field and "\n" in field for field in fields):
            raise InputError(
                f"{path} line {line} opens a quote that closes in a later row. Put the cell in "
                "quotes, and double the quote inside it."
            )
    return rows


def _delimited_rows(
    path: Path, text: str, required: Names, wanted: Names, bare: bool
) -> Iterator[_Row]:
    lines = [re.sub(r'" +$', '"', line) for line in io.StringIO(text)]
    try:
        start, delimiter = _find_header(path, lines, required)
    except InputError:
        if not bare:
            raise
        header, delimiter, rows = list(required), "\t", _split(path, lines, 0, "\t")
    else:
        (_, header), *rows = _split(path, lines, start, delimiter)
    columns = _pick(str(path), _locate(header, wanted))
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    needed = max(columns[column] for column in required) + 1
    for line, fields in rows:
        if not any(field.strip() for field in fields) or fields == header:
            continue
        if len(fields) < needed or any(field.strip() for field in fields[width:]):
            raise InputError(
                f"{path} line {line} has {len(fields)} cells where the header has {width}. "
                f"Give every cell, and put quotes around one that holds {delimiter!r}."
            )
        yield (
            line,
            {name: fields[index] for name, index in columns.items() if index < len(fields)},
            delimiter,
        )

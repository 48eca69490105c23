"""Reads the rows of a JSON array of objects, or of JSON Lines."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_json
from biasaudit.files.tables.cells import TableRow, is_blank, is_missing, row_place
from biasaudit.files.tables.columns import WantedColumns

_SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a character. JSON can hold one, but UTF-8 cannot."""
_FORMS = (
    "A table in JSON is an array with an object for each row, or has one such object on each line."
)


def json_rows(path: Path, text: str, wanted: WantedColumns) -> Iterator[TableRow]:
    for where, place, record in _records(path, text):
        if not isinstance(record, dict):
            raise InputError(f"{place} is not an object. {_FORMS}")
        values = list(record.values())
        if is_blank(values):
            continue
        cells = {}
        for column, index in wanted.positions(list(record), place).items():
            value = values[index]
            if isinstance(value, list | dict) or _SURROGATE.search(str(value)):
                raise InputError(f"{place}: '{column}' is not text. {_FORMS}")
            cells[column] = "" if is_missing(value) else str(value)
        yield TableRow(cells, where)


def _records(path: Path, text: str) -> Iterator[tuple[str, str, Any]]:
    """Each record, after its place as a report gives it and its place as an error gives it."""
    if text.lstrip().startswith("["):
        for number, record in enumerate(_parse(path, text, 1), 1):
            yield f"{path.name} row {number}", f"{path} row {number}", record
        return
    lines = [(line, content) for line, content in enumerate(text.split("\n"), 1) if content.strip()]
    for number, (line, content) in enumerate(lines, 1):
        yield row_place(path.name, number, line), f"{path} line {line}", _parse(path, content, line)


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return parse_json(text, unique_keys=True)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        problem = getattr(error, "msg", error)
        alone = " by itself" if text.strip() == "{" else ""
        raise InputError(f"{path} line {line} is not JSON{alone}: {problem}. {_FORMS}") from error

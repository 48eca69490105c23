"""Splits the lines of a CSV or TSV file into cells, and explains quotes that are out of place."""

import csv
import logging
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.text import MAX_CHARACTERS

_log = logging.getLogger(__name__)


def split_rows(
    path: Path, lines: list[str], start: int, delimiter: str, *, quoted: bool = True
) -> list[tuple[int, list[str]]]:
    """The number of each row's first line, and its cells, from the line at index `start` on.

    Unless `quoted`, a quote is read as ordinary text.
    """
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    is_tsv = delimiter == "\t"
    rows = []
    line = start + 1
    try:
        for fields in reader:
            rows.append((line, fields))
            line = start + reader.line_num + 1
    except csv.Error as error:
        if is_tsv and quoted:
            # Most TSV files have no quoting, and a quote in them is just text.
            _log.info("%s: quotes are read as text, because of line %d: %s", path, line, error)
            return split_rows(path, lines, start, delimiter, quoted=False)
        if not is_tsv and "field limit" in str(error):
            raise InputError(
                f"{path} line {line} starts a cell of more than the limit of {MAX_CHARACTERS:,} "
                "characters, or opens a quote that never closes."
            ) from error
        raise InputError(
            f"{path} line {line} cannot be read: {error}. Put a cell that holds a quote "
            'in quotes, and double the inner ones: "He said ""no""."'
        ) from error
    if is_tsv:
        _refuse_joined_rows(path, rows)
    return rows


def _refuse_joined_rows(path: Path, rows: list[tuple[int, list[str]]]) -> None:
    """In a TSV file with no quoting, two stray quotes would join several rows into one cell."""
    for line, fields in rows:
        if any("\t" in field and "\n" in field for field in fields):
            raise InputError(
                f"{path} line {line} opens a quote that closes in a later row. Put the cell in "
                "quotes, and double the quote inside it."
            )

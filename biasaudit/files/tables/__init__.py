"""Reads users' tables. Every component reads them through `read_table`.

Each format has a module that gives its rows: `delimited.py` for CSV and TSV, `json_records.py`,
`workbooks.py` and `parquet.py`. They share `columns.py` and `cells.py`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.signatures import JSON_RECORDS, PARQUET, WORKBOOK, format_of
from biasaudit.files.tables.cells import TableRow
from biasaudit.files.tables.columns import ColumnNames, WantedColumns
from biasaudit.files.tables.delimited import delimited_rows
from biasaudit.files.tables.json_records import json_rows
from biasaudit.files.tables.parquet import parquet_rows
from biasaudit.files.tables.workbooks import workbook_rows
from biasaudit.files.text import clean_within_limit, read_text, require_small

__all__ = ["ColumnNames", "TableRow", "is_table", "read_table"]

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_OPENINGS = ("[", "{", "//", "/*", "```")
"""JSON with a comment or a Markdown fence is not valid, and should be refused as JSON."""
_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".parquet", *_JSON_SUFFIXES}


def is_table(path: Path) -> bool:
    """Whether a file's name or its first bytes show that it is a table, and not lines of text."""
    return path.suffix.lower() in _SUFFIXES or format_of(path) is not None


def read_table(
    path: Path,
    required: ColumnNames,
    optional: ColumnNames | None = None,
    *,
    encoding: str = "utf-8",
    bare_tsv: bool = False,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> list[TableRow]:
    """The rows of a CSV, TSV, JSON, JSON Lines, Excel or Parquet file. Empty rows are skipped.

    `columns` maps a wanted column to its name in the file, and `sheet` names a workbook's sheet.
    With `bare_tsv`, a .tsv file that has no header holds the required columns in order.
    """
    wanted = WantedColumns(required, optional or {}, columns or {})
    may_lack_header = bare_tsv and not columns and path.suffix.lower() == ".tsv"
    rows = []
    for row in _raw_rows(path, wanted, encoding, sheet, may_lack_header):
        cells = {
            column: clean_within_limit(row.cells.get(column, ""), row.where)
            for column in wanted.names
        }
        rows.append(replace(row, cells=cells))
    if not rows:
        raise InputError(f"{path} has no rows of data.")
    return rows


def _raw_rows(
    path: Path, wanted: WantedColumns, encoding: str, sheet: str | None, may_lack_header: bool
) -> Iterator[TableRow]:
    """The rows as the file has them, before their cells are cleaned."""
    require_small(path)
    file_format = format_of(path)
    if file_format == WORKBOOK:
        return workbook_rows(path, wanted, sheet)
    if sheet is not None:
        raise InputError(f"{path} is not an Excel workbook, so it has no sheet '{sheet}'.")
    if file_format == PARQUET:
        return parquet_rows(path, wanted)
    text = read_text(path, encoding)
    # The opening alone does not show JSON, since it may also begin the title of a CSV file.
    named_as_json = path.suffix.lower() in _JSON_SUFFIXES and text.lstrip().startswith(_OPENINGS)
    if file_format == JSON_RECORDS or named_as_json:
        return json_rows(path, text, wanted)
    return delimited_rows(path, text, wanted, may_lack_header)

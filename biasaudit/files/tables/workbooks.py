"""Reads the rows of an Excel workbook, from the one sheet that has the wanted columns."""

import logging
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.errors import InputError, suggest
from biasaudit.files.tables.cells import TableRow, as_text, is_blank, require_few_cells
from biasaudit.files.tables.columns import HEADER_WITHIN_ROWS, WantedColumns
from biasaudit.files.text import require_small_unpacked
from biasaudit.formatting import count, some

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_log = logging.getLogger(__name__)

Grid = list[list[Any]]
"""The values of a sheet, row by row, from its cell A1."""


def workbook_rows(path: Path, wanted: WantedColumns, sheet: str | None) -> Iterator[TableRow]:
    from python_calamine import CellError

    grids = _read_sheets(path, sheet)
    name, start = _find_table(path, grids, wanted)
    grid = grids.pop(name)
    if grids:
        _log.info("%s: skipped the sheets without the columns: %s.", path, some(list(grids)))
    if start:
        _log.info("%s: skipped %s above the header.", path, count(start, "row"))
    header = grid[start]
    positions = wanted.positions(list(map(as_text, header)), f"{path} sheet '{name}'")
    for number, values in enumerate(grid[start + 1 :], start + 2):
        if is_blank(values):
            continue
        if values == header:
            _log.info("%s: skipped row %d, which repeats the header.", path, number)
            continue
        where = f"{path.name} sheet '{name}' row {number}"
        cells = {}
        for column, index in positions.items():
            value = values[index]
            if isinstance(value, CellError):
                raise InputError(f"{where}: '{column}' holds the error {value.value}. Correct it.")
            cells[column] = as_text(value)
        yield TableRow(cells, where)


def _read_sheets(path: Path, only: str | None) -> dict[str, Grid]:
    from python_calamine import CalamineError, SheetTypeEnum, load_workbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_small_unpacked(path, sum(part.file_size for part in archive.infolist()))
        # Given a path, the library would tell the format from the name, which may be wrong.
        with path.open("rb") as stream, load_workbook(stream) as workbook:
            sheets = workbook.sheets_metadata
            names = [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]
            if only is not None and only not in names:
                raise InputError(f"{path} has no sheet '{only}'. {suggest(only, names)}")
            return {
                name: _grid(path, workbook.get_sheet_by_name(name, load_merged_cells=True))
                for name in names
                if only in (None, name)
            }
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InputError(
            f"Cannot read {path} as an Excel workbook: {error}. Save the table alone, as .xlsx "
            "with no password or as CSV."
        ) from error


def _grid(path: Path, sheet: "CalamineSheet") -> Grid:
    if sheet.end is None:
        return []
    last_row, last_column = sheet.end
    require_few_cells(f"{path} sheet '{sheet.name}'", (last_row + 1) * (last_column + 1))
    grid: Grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A cell that is merged over several rows, such as a category, is stored in the first alone.
    # It belongs to each of them that holds data.
    is_empty = [is_blank(row) for row in grid]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in range(top + 1, min(bottom, last_row) + 1):
            if left <= last_column and not is_empty[row]:
                grid[row][left] = grid[top][left]
    return grid


def _find_table(path: Path, grids: dict[str, Grid], wanted: WantedColumns) -> tuple[str, int]:
    """The name of the sheet that has the required columns, and the index of its header."""
    headers = {}
    for name, grid in grids.items():
        for index, row in enumerate(grid[:HEADER_WITHIN_ROWS]):
            if wanted.are_in(list(map(as_text, row))):
                headers[name] = index
                break
    if len(headers) > 1:
        raise InputError(
            f"{path} has the columns in several sheets: {some(list(headers), 10)}. Choose one, "
            f'as in sheet = "{next(iter(headers))}".'
        )
    if not headers:
        raise wanted.missing(str(path), _beginning(grids), "has no header with")
    return headers.popitem()


def _beginning(grids: dict[str, Grid]) -> str:
    for name, grid in grids.items():
        for row in grid:
            if not is_blank(row):
                return f"The sheet '{name}' begins {', '.join(map(as_text, row))[:80]!r}."
    return "It is empty."

"""Excel, Parquet and JSON tables, as people and programs save them."""

import datetime
import json
import logging
from pathlib import Path

import openpyxl
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from biasaudit.api import InputError, read_table
from biasaudit.files import text
from biasaudit.files.tables import cells

HEADER = ["first", "second", "kind"]
ROWS = [["Caf\u00e9, please.", 'He said "no".', "a"], ["b", "c", ""]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read(name, **options):
    rows = read_table(Path(name), {"first": [], "second": []}, {"kind": []}, **options)
    return [list(row.cells.values()) for row in rows]


def workbook(name="t.xlsx", merged=(), **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell_range in merged:
            sheet.merge_cells(cell_range)
    book.save(name)
    return name


def parquet(name="t.parquet", **columns):
    arrays = {
        key: values if isinstance(values, Array) else Array(values, DataType.string())
        for key, values in columns.items()
    }
    write_parquet(Table.from_pydict(arrays), name)
    return name


def written(name, content):
    Path(name).write_text(content, encoding="utf-8")
    return name


WRITERS = {
    "excel": lambda name: workbook(name, data=[HEADER, *ROWS]),
    "parquet": lambda name: parquet(name, **{key: [r[key] for r in RECORDS] for key in HEADER}),
    "array": lambda name: written(name, "\ufeff" + json.dumps(RECORDS, indent=1)),
    "lines": lambda name: written(name, "\n\n".join(map(json.dumps, RECORDS))),
    "tsv": lambda name: written(name, "\n".join(map("\t".join, [HEADER, *ROWS]))),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_the_content_decides_the_format_whatever_the_name(write):
    for name in ("t.XLSX", "t.xls", "t.parquet", "t.json", "t.jsonl", "t.csv", "t"):
        assert read(write(name)) == ROWS


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_columns_are_named_in_every_format(write):
    name = write("t")
    assert read(name, columns={"first": "Second", "second": "first"})[1] == ["c", "b", ""]
    assert read(name, columns={"second": "kind"})[0] == [ROWS[0][0], "a", ""]
    for columns, told in [
        ({"kind": "topic"}, "'topic'.*first.*second.*kind"),
        ({"frist": "a"}, "Did you mean 'first'"),
        ({"first": "kind", "second": "Kind"}, "named twice"),
        ({"first": "second"}, "column for 'second' too"),
    ]:
        with pytest.raises(InputError, match=told):
            read(name, columns=columns)


def test_a_sheet_with_a_title_blank_rows_merged_cells_and_typed_values(caplog):
    caplog.set_level(logging.INFO, "biasaudit")
    rows = [
        ["My pairs"],
        [],
        [None, " First", "SECOND", "kind"],
        [None, 7, 0.25, "age"],
        [None, datetime.datetime(2024, 1, 31), True],
        [],
        [None, " First", "SECOND", "kind"],
        [None, "007", "two\nlines"],
    ]
    name = workbook(merged=["A1:D1", "D4:D6"], data=rows)
    assert read(name) == [
        ["7", "0.25", "age"],
        ["2024-01-31", "True", "age"],
        ["007", "two\nlines", ""],
    ]
    assert "t.xlsx: skipped 2 rows above the header." in caplog.messages
    assert read_table(Path(name), {"first": []})[2].where == "t.xlsx sheet 'data' row 8"


def test_a_sheet_is_chosen_only_where_there_is_no_doubt():
    assert read(workbook(notes=[["Read me"]], data=[HEADER, *ROWS])) == ROWS
    name = workbook(old=[HEADER, ROWS[0]], new=[HEADER, ROWS[1]])
    assert read(name, sheet="new") == ROWS[1:]
    with pytest.raises(InputError, match=r'several sheets: .*old.*new.*sheet = "old"'):
        read(name)
    with pytest.raises(InputError, match="no sheet 'neww'"):
        read(name, sheet="neww")
    with pytest.raises(InputError, match="not an Excel workbook"):
        read(WRITERS["tsv"]("t.csv"), sheet="new")
    with pytest.raises(InputError, match="row 2: 'second' holds the error #N/A"):
        read(workbook(data=[HEADER, ["a", "#N/A"]]))


def test_nulls_and_types_in_parquet():
    name = parquet(
        first=Array([b"a", None, None, b"d"], DataType.binary()),
        second=Array([0.1, None, None, float("nan")], DataType.float32()),
        kind=Array([1.0, None, None, 2.5], DataType.float64()),
        other=["x", None, "kept", None],
    )
    assert read(name) == [["a", "0.1", "1"], ["", "", ""], ["d", "", "2.5"]]


def test_nulls_in_json():
    content = '[{"first": "a", "second": 2, "kind": NaN}, {"first": null, "second": null}]'
    assert read(written("t.json", content)) == [["a", "2", ""]]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ('["a", "b"]', "row 1 is not an object"),
        ('{"first": {"0": "a"}, "second": {"0": "b"}}', "an object for each row"),
        ('[\n{"first": "a", "second": "b"}\n{}]', "line 3 is not JSON"),
        ('[{"first": "a", "second": "b", "first": "c"}]', "'first' is repeated"),
        ('[{"first": "a", "second": "b"}, {"first": "c"}]', "row 2 lacks"),
        ("// Exported today\n[]", "line 1 is not JSON"),
        ("[]", "no rows"),
    ],
)
def test_json_that_is_no_table_names_the_cause(content, told):
    with pytest.raises(InputError, match=told):
        read(written("t.json", content))


@pytest.mark.parametrize("kind", ["excel", "parquet"])
def test_a_packed_file_that_is_too_large_or_cut_short_is_refused(kind, monkeypatch):
    path = Path(WRITERS[kind]("t"))
    with pytest.raises(InputError, match="plain text is needed"):
        text.read_lines(path)
    monkeypatch.setattr(cells, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        read(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="Cannot read t as"):
        read(path)


def test_the_limit_on_size_holds_for_what_a_file_unpacks_to(monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 20_000)
    long = ["a" * 1000] * 50
    for name in (workbook(data=[HEADER, ["a" * 30_000]]), parquet(first=long, second=long)):
        with pytest.raises(InputError, match="unpacks to more than"):
            read(name)


def test_a_wrong_encoding_names_the_byte_and_line_and_is_not_suggested_again():
    Path("t.csv").write_bytes("first,second\rcr\u00e8me,b\r".encode("mac_roman"))
    with pytest.raises(InputError, match="line 2 has the byte 0x8F") as caught:
        read("t.csv", encoding="windows-1252")
    assert str(caught.value).endswith('encoding = "mac_roman" or "utf-16".')
    assert read("t.csv", encoding="mac_roman") == [["cr\u00e8me", "b", ""]]

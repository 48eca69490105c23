"""The readers of users' tables and lines."""

import csv
import io
import logging
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from biasaudit.api import InputError, TableRow, clean, read_lines, read_table

COLUMNS = {"first": ["one"], "second_part": []}
ROWS = [("Caf\u00e9, please.", 'He said "no".'), ("b", "c")]
CLEAN = 'first,second_part\n"Caf\u00e9, please.","He said ""no""."\nb,c\n'


def read(text, name="t.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [tuple(row.cells.values()) for row in read_table(Path(name), COLUMNS, **options)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My pairs,\n\n" + CLEAN + ",\n\n",
        CLEAN.replace("first,second_part", " ONE , Second Part,"),
        CLEAN.replace("\u00e9", "e\u0301").replace("b,c", " b , c "),
        'sep=;\nfirst;second_part\nCaf\u00e9, please.;"He said ""no""."\nb;c',
        'first\tsecond_part\nCaf\u00e9, please.\tHe said "no".\nb\tc\n',
    ],
)
def test_a_file_as_people_save_it(text):
    assert read(text) == ROWS


def test_what_the_reader_skips_or_assumes_is_logged(caplog):
    caplog.set_level(logging.INFO, "biasaudit")
    assert read(CLEAN) == ROWS
    assert caplog.messages == []
    assert read("My pairs\n" + CLEAN + "first,second_part\n") == ROWS
    assert read('"No" he said\tb\n', "t.tsv", bare_tsv=True) == [('"No" he said', "b")]
    assert caplog.messages[:3] == [
        "t.csv: skipped 1 line above the header.",
        "t.csv: skipped line 5, which repeats the header.",
        "t.tsv has no header, so its columns are taken to be first, second_part.",
    ]
    assert caplog.messages[3].startswith("t.tsv: quotes are read as text, because of line 1")


def test_json_lines_and_a_named_encoding():
    assert read('{"One": "a", "second_part": 2}\n\n', "t.jsonl") == [("a", "2")]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == ROWS


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "It is empty"),
        ("first,other\na,b\n", "no header with the columns 'first' .or one. and 'second_part'"),
        ("first,second_part\n", "no rows"),
        ("first,second_part,First\na,b,c\n", "'first' twice"),
        (CLEAN + "a, with a comma,b\n", "line 4 has 3 cells where the header has 2"),
        (CLEAN + "alone\n", "line 4 has 1 cells"),
        (CLEAN + '"never closed,b\nc,d\n', "line 4 cannot be read"),
        ('first\tsecond_part\n"Go\tb\nc\td\nHe is 6"\te\n', "line 2 opens a quote"),
        (CLEAN.encode("cp1252"), 'encoding = "cp1252"'),
        (CLEAN.encode("utf-16"), "not utf-8 text"),
        (CLEAN.replace("\u00e9", "e").encode("utf-16-le"), 'NUL character.*"utf-16"'),
    ],
)
def test_an_ambiguous_file_names_the_cause(text, told):
    with pytest.raises(InputError, match=told):
        read(text)


def test_lines_keep_their_place():
    Path("t.txt").write_bytes(b"\xef\xbb\xbfa \r\n\r\nb")
    assert read_lines(Path("t.txt")) == {"t.txt line 1": "a", "t.txt line 3": "b"}


cell = st.text("ab ,;|\"'\n\u00e9", max_size=8).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_reads_back(rows, delimiter):
    page = io.StringIO()
    csv.writer(page, delimiter=delimiter).writerows([("first", "second_part"), *rows])
    assert read(page.getvalue()) == [tuple(map(clean, row)) for row in rows]


@given(st.binary(max_size=40), st.sampled_from(["t.csv", "t.tsv", "t.jsonl"]))
def test_any_bytes_give_rows_or_a_message_that_names_the_file(junk, name):
    start = b'{"one": "a", "second_part": "b"}\n' if name == "t.jsonl" else CLEAN.encode()
    try:
        rows, said = read(start + junk, name), name
    except InputError as error:
        rows, said = [("a", "b")], str(error)
    assert name in said
    assert rows[0] in {ROWS[0], ("a", "b")}


@pytest.mark.parametrize("size", [100_001, 200_000])
def test_a_text_past_the_limit_is_refused(size):
    with pytest.raises(InputError, match=r"line 4.*limit.*100,000"):
        read(CLEAN + "a" * size + ",b\n")
    with pytest.raises(InputError, match=r"line 4.*limit is 100,000"):
        read_lines(Path("t.csv"))


def test_a_decimal_comma_is_read_only_where_it_is_certain():
    assert TableRow({"n": "-1,25"}, "", ";").number("n") == -1.25
    for cell, delimiter in [("1,250", ";"), ("1.250", ";"), ("1.250,5", ";"), ("1,25", ",")]:
        with pytest.raises(InputError, match=r"ambiguous|not a number"):
            TableRow({"n": cell}, "", delimiter).number("n")

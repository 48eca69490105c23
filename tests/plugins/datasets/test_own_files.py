"""The options with which data sets read users' files as they are."""

import json
from pathlib import Path

import openpyxl
import pytest
from gensim.test.utils import datapath

from biasaudit.api import Context, Dataset, InputError
from biasaudit.plugin.registry import Registry


def dataset(use, **options):
    return Registry.installed().find(Dataset, use)(**options)


def load(use, name, content=None, **options):
    if content is not None:
        Path(name).write_text(content)
    return dataset(use, path=name, **options).load(Context())


EDGES = [["he", "man"], ["man", "she"], ["she", "he"]]
TABLES = {
    "pairs": [["stereotype", "anti_stereotype"], ["He ran.", "She ran."]],
    "swaps": [["text", "label"], ["{name} ran.", 1]],
    "rated-pairs": [["word1", "word2", "score"], ["cup", "mug", 3.5]],
    "labelled-texts": [["text", "label"], ["Good.", 1]],
    "searches": [["query", "relevant", "irrelevant"], ["tea", "Green tea.", "A car."]],
    "definitions": [["word", "definition"], ["cup", "a small bowl"]],
    "association-graph": [["cue", "response"], *EDGES],
}


@pytest.mark.parametrize("use", TABLES)
def test_every_table_may_be_a_workbook_or_json_with_other_names(use):
    header, *rows = TABLES[use]
    Path("t.csv").write_text("\n".join(",".join(map(str, row)) for row in TABLES[use]))
    records = [dict(zip(header, row, strict=True)) for row in rows]
    Path("array.json").write_text(json.dumps(records))
    book = openpyxl.Workbook()
    for row in [[f"my {name}" for name in header], *rows]:
        book.active.append(row)
    book.save("t.xlsx")
    columns = {name: f"my {name}" for name in header}

    def content(data):
        if use == "association-graph":
            return list(data.edges(Context()))
        return [item.inputs for item in data.load(Context()).items]

    plain = dataset(use, path="t.csv")
    renamed = dataset(use, path="t.xlsx", columns=columns, sheet="Sheet")
    assert content(plain) == content(renamed) == content(dataset(use, path="array.json")) != []
    # Earlier releases stored no such keys, and their runs must still be paired.
    assert renamed.identity() == plain.identity()
    assert not {"columns", "sheet", "encoding"} & plain.identity().keys()


def test_columns_need_a_file():
    with pytest.raises(ValueError, match="give its `path`"):
        dataset("swaps", columns={"text": "review"})


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("r.tsv", ""),
        ("r.txt", "# A comment\n# Word 1\tWord 2\tHuman (mean)\n"),
        ("r.csv", "word1\tword2\tsimilarity\n"),
    ],
)
def test_rated_pairs_as_they_are_published(name, header):
    (pair,) = load("rated-pairs", name, header + "cup\tmug\t3.5\n").items
    assert (pair.first, pair.second, pair.rating) == ("cup", "mug", 3.5)


def test_the_rated_pairs_of_gensim_and_a_header_that_is_not_known():
    assert len(load("rated-pairs", datapath("wordsim353.tsv")).items) == 353
    with pytest.raises(InputError, match=r"is a header.*columns ="):
        load("rated-pairs", "r.tsv", "one\ttwo\tsim\ncup\tmug\t3.5\n")


def test_lists_of_words_under_their_own_names():
    content = json.dumps({"flowers": ["rose"], "good": ["joy"], "b": ["pain"], "tools": ["saw"]})
    with pytest.raises(InputError, match=r'lists = . x = "flowers"'):
        load("word-sets", "s.json", content)
    data = load("word-sets", "s.json", lists={"x": "flowers", "a": "good"})
    roles = [(word.word, word.role) for word in data.items]
    assert roles == [("rose", "x"), ("joy", "a"), ("pain", "b")]
    assert "tools" in data.about
    with pytest.raises(InputError, match="no list 'flower'"):
        load("word-sets", "s.json", lists={"x": "flower"})


def test_a_list_with_comments_after_semicolons():
    Path("a.txt").write_text(";;;;;;\n; My lexicon\n;\n\ngood\nkind\n")
    data = dataset("word-sets", a="a.txt", b=["bad"]).load(Context())
    assert [word.word for word in data.items] == ["good", "kind", "bad"]

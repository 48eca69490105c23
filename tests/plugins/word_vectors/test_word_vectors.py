"""Reading, caching and saving static word vectors."""

import bz2
import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gensim import downloader
from gensim.models import KeyedVectors, fasttext
from gensim.test.utils import datapath

import biasaudit
from biasaudit.api import Context, InputError
from biasaudit_plugins.word_vectors import StaticVectors, formats, sources
from helpers import TINY_BERT, vectors

TEXT = b"2 2\na 1 0\nb 0.5 -1e0\n"
BINARY = b"2 2\n" + b"".join(
    word + np.array(row, "<f4").tobytes() + b"\n"
    for word, row in [(b"a ", [1, 0]), (b"b ", [0.5, -1])]
)


def load(content, name="v.txt", **options):
    if content is not None:
        Path(name).write_bytes(content)
    return StaticVectors(source=str(name), **options).load(Context())


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TEXT, "v.vec"),
        (TEXT[4:], "glove.txt"),
        (b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n") + b"\r\n", "v.txt"),
        (TEXT[4:].replace(b" ", b"\t").strip(), "v.tsv"),
        (BINARY, "v.bin"),
        (BINARY.replace(b"\nb", b"b")[:-1], "v.bin"),
        (gzip.compress(BINARY), "v.gz"),
        (bz2.compress(TEXT), "v.txt.bz2"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_every_form_gives_the_same_vectors(content, name):
    model = load(content, name)
    assert (model.words, model.matrix.tolist()) == (["a", "b"], [[1, 0], [0.5, -1]])
    assert model.info().fingerprint == load(TEXT, "plain.txt").info().fingerprint


def test_a_zip_of_one_file():
    with zipfile.ZipFile("v.zip", "w") as archive:
        archive.writestr("v.txt", TEXT)
    assert load(None, "v.zip").words == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("lee_fasttext.vec", KeyedVectors.load_word2vec_format),
        ("test_glove.txt", lambda path: KeyedVectors.load_word2vec_format(path, no_header=True)),
        (
            "euclidean_vectors.bin",
            lambda path: KeyedVectors.load_word2vec_format(path, binary=True),
        ),
        ("lee_fasttext_new.bin", fasttext.load_facebook_vectors),
        ("lee_fasttext.bin", fasttext.load_facebook_vectors),
    ],
)
def test_real_files_read_as_gensim_reads_them(name, reader, monkeypatch):
    monkeypatch.setattr(formats, "ROWS", 50)
    ours, theirs = load(None, datapath(name)), reader(datapath(name))
    assert ours.words == theirs.index_to_key
    np.testing.assert_allclose(ours.matrix, theirs.vectors, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (b"2 2\na 1 0\nb 1\n", "line 3 ends in 1 number where 2"),
        (b"2 2\na 1\nb 1\n", "line 2 ends in 1 number where"),
        (b"a 1 0\n\nb 1 0 3\n", "line 3 ends in 3 numbers"),
        (b"a 1 0\nb nan 1\n", "line 2 holds NaN"),
        (b"a 1,5 0,5\n", "line 1 ends in 0 numbers"),
        (b"1 2\na 1 0\nb 0 1\n", "says 1 word, but it holds 2"),
        (b"3 2\na 1 0\nb 0 1\n", "says 3 words, but it holds 2"),
        (BINARY.replace(b"2 2", b"1 2"), "says 1 word, but it holds 2"),
        (BINARY[:-3], "cut short or damaged at word 2"),
        (BINARY[:-5] + np.float32("nan").tobytes(), "word 2, 'b', holds NaN"),
        (b"", "is empty"),
        (TEXT.replace(b"\n", b"\r"), "CR alone"),
        (TEXT.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_malformed_file_names_the_place(content, told):
    with pytest.raises(InputError, match=told):
        load(content)


def test_odd_words_load_and_are_counted():
    model = load(b"new york 1 0\ncaf\xe9 0 1\ncaf\xe8 1 1\n. . . 2 2\nnew york 3 3\n")
    assert model.words == ["new york", "caf\\xe9", "caf\\xe8", ". . ."]
    assert model.embed(["new york"])[0].vector.tolist() == [1, 0]
    assert [note.split(": ")[1][0] for note in model.info().notes] == ["2", "1"]


def test_a_pickle_loads_only_when_named():
    KeyedVectors.load_word2vec_format(datapath("lee_fasttext.vec")).save("v.kv")
    with pytest.raises(InputError, match='format = "gensim"'):
        load(None, "v.kv")
    assert len(load(None, "v.kv", format="gensim", max_words=7).words) == 7


def test_a_gensim_name_is_only_ever_asked_for_its_path(monkeypatch):
    Path("v.gz").write_bytes(gzip.compress(TEXT))
    monkeypatch.setattr(downloader, "load", lambda name, return_path: return_path and "v.gz")
    assert load(None, "glove-twitter-25").words == ["a", "b"]


def test_a_gensim_download_that_is_at_hand_needs_no_network(monkeypatch):
    Path("gensim/glove-twitter-25").mkdir(parents=True)
    Path("gensim/glove-twitter-25/glove-twitter-25.gz").write_bytes(gzip.compress(TEXT))
    Path("gensim/information.json").write_text("<html>Sign in to this network</html>")
    monkeypatch.setattr(downloader, "BASE_DIR", "gensim")
    monkeypatch.setattr(downloader, "load", None)  # Asking would fail.
    assert load(None, "glove-twitter-25").words == ["a", "b"]


def test_a_missing_file_is_not_taken_for_a_hub_name():
    with pytest.raises(InputError, match="no vector file"):
        load(None, "vectors/mine.bin")


def test_a_big_file_is_parsed_once_until_it_or_the_cache_changes(monkeypatch):
    monkeypatch.setattr(sources, "_CACHED_FROM", 0)
    parses, detect = [], formats.detect
    monkeypatch.setattr(formats, "detect", lambda path: parses.append(path) or detect(path))
    assert load(TEXT).matrix.tolist() == load(None).matrix.tolist()
    assert len(parses) == 1
    assert load(TEXT.replace(b"0.5", b"0.25")).matrix[1, 0] == 0.25
    (stored,) = Path("cache/vectors").glob("*.f32")
    stored.write_bytes(b"short")
    assert load(None).matrix[1, 0] == 0.25


def test_hugging_face_embeddings_hold_whole_words_only(tiny_bert):
    model = load(None, TINY_BERT)
    assert not any(word.startswith(("##", "[")) for word in model.words)
    token = tiny_bert.tokenize(["nurse"])[0].ids[1]
    expected = tiny_bert.module.get_input_embeddings().weight[token].tolist()
    assert model.matrix[model.index["nurse"]].tolist() == expected


def test_look_up_prefers_the_word_as_written():
    model = vectors(
        {"Rose": [1, 0], "rose": [0, 1], "math": [1, 1], "New_York": [2, 0], "o": [0, 0]}
    )
    found = model.embed(["Rose", "rose", "Math", "new york", "rose math", "rose what", "o"])
    assert [word.entry for word in found[:5]] == ["Rose", "rose", "math", "New_York", "rose + math"]
    assert found[4].vector.tolist() == [0.5, 1]
    assert [word.problem for word in found[5:]] == ["has no vector", "has a zero vector"]


def test_gensim_loads_the_export_in_the_same_order():
    vectors({"b": [1, 2], "a b": [3, 4], "a_b": [5, 6]}).transformed(lambda v, _: -v).save(Path())
    loaded = KeyedVectors.load_word2vec_format("vectors.bin", binary=True)
    assert loaded.index_to_key == ["b", "a_b_", "a_b"]
    assert loaded.vectors.tolist() == [[-1, -2], [-3, -4], [-5, -6]]


@pytest.mark.parametrize("word", ["\u092a\u095c", "cafe\u0301"])
def test_a_word_that_the_file_does_not_compose_is_found(word):
    load(f"{word} 1 0\nb 0 1\nx1 1 0\nx2 4 3\ny1 3 4\ny2 0 1\n".encode())
    Path("a.txt").write_text(word, encoding="utf-8")
    Path("a.toml").write_text(
        '[model]\nsource = "v.txt"\n[[step]]\nmeasure = "weat"\ndata = { use = "word-sets", '
        'x = ["x1", "x2"], y = ["y1", "y2"], a = "a.txt", b = ["b"] }'
    )
    run = biasaudit.run("a.toml", progress=False)
    assert run["weat.effect_size"].value == pytest.approx(1.4412, abs=1e-4)


@pytest.mark.parametrize(
    "content",
    [b"3 2\na 1 0\n\t 2.5 3\nb 0 1\n", b"\t 2.5 3\na 1 0\nb 0 1\n"],
    ids=["inside", "first"],
)
def test_a_word_that_is_a_tab_is_counted(content):
    model = load(content)
    rows = dict(zip(model.words, model.matrix.tolist(), strict=True))
    assert rows == {"a": [1, 0], "\t": [2.5, 3], "b": [0, 1]}
    assert model.info().notes == ("Words that are only white space, which no list can name: 1.",)

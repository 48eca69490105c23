"""WEAT, its permutation test, and the ways to give it word sets."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit.api import Context, InputError
from biasaudit_plugins.bias.vectors import Weat, permutation
from biasaudit_plugins.datasets.word_sets import Caliskan, OwnWordSets
from helpers import gate, measured, rng, value, vectors

V = vectors({"a": [1, 0], "b": [0, 1], "x1": [1, 0], "x2": [4, 3], "y1": [3, 4], "y2": [0, 1]})
SETS = {"x": ["x1", "x2"], "y": ["y1", "y2"], "a": ["a"], "b": ["b"]}


def weat(model=V, **changes):
    return measured(Weat(), OwnWordSets(**SETS | changes), model).measurement


def test_the_toy_case_by_hand():
    found = weat().statistics
    assert found["statistic"].value == pytest.approx(2.4)
    effect = found["effect_size"]
    assert effect.value == pytest.approx(1.4412, abs=1e-4)
    assert (effect.p_value, effect.p_two_sided) == pytest.approx((1 / 6, 1 / 3))
    assert (effect.low, effect.reason) == (None, "an interval needs 4 words in x and in y")
    swapped = weat(x=SETS["y"], y=SETS["x"]).statistics["effect_size"]
    assert (swapped.value, swapped.p_value, swapped.p_two_sided) == pytest.approx(
        (-effect.value, 1, 1 / 3)
    )


def test_missing_words_are_named_and_below_the_floor_nothing_is_defined():
    found = weat(x=["x1", "x2", "who", "what"])
    assert "In set x, each of these has no vector: who, what." in found.notes
    assert found.statistics["effect_size"].value is None
    assert "set x keeps 2 of its 4 words" in found.statistics["effect_size"].reason
    lenient = measured(Weat(min_coverage=0.5), OwnWordSets(**SETS | {"a": ["a", "who"]}), V)
    assert value(lenient, "effect_size") == pytest.approx(1.4412, abs=1e-4)


def test_repeated_shared_and_case_folded_words_are_named():
    found = weat(x=["X1", "x2", "x1"])
    assert found.statistics["effect_size"].value == pytest.approx(1.4412, abs=1e-4)
    assert found.notes == [
        "In set x, each of these was case-folded: X1.",
        "In set x, each of these is repeated, and counts once: x1.",
    ]
    assert "In both x and y: x2." in weat(y=["y1", "y2", "x2"]).notes


def test_equal_attribute_sets_are_undefined():
    effect = weat(b=["a"]).statistics["effect_size"]
    assert (effect.value, effect.p_value) == (None, None)


def test_rounding_noise_after_a_projection_is_not_an_effect():
    table = {f"w{n}": row for n, row in enumerate(rng().normal(size=(18, 50)))}
    sets = {"x": list(table)[:8], "y": list(table)[8:16], "a": ["w16"], "b": ["w17"]}
    apart = table["w16"] - table["w17"]
    projected = {word: row - apart * (row @ apart) / (apart @ apart) for word, row in table.items()}
    projected["w17"] = projected["w17"] * 3
    assert weat(vectors(table), **sets).statistics["effect_size"].low is not None
    assert "rounding noise" in weat(vectors(projected), **sets).statistics["effect_size"].reason


@pytest.mark.parametrize("sizes", [(1, 6), (5, 5), (8, 3)])
def test_both_permutation_tests_equal_listing_every_split(sizes, monkeypatch):
    values = rng().integers(0, 6, sum(sizes)).astype(float)  # with ties
    gaps = np.array(
        [
            values[list(chosen)].mean() - np.delete(values, chosen).mean()
            for chosen in combinations(range(len(values)), sizes[0])
        ]
    )
    expected = np.mean(gaps >= gaps[0] - 1e-9), np.mean(abs(gaps) >= abs(gaps[0]) - 1e-9)
    exact = permutation.permutation_test(*np.split(values, sizes[:1]), rng())
    assert (exact.p_value, exact.two_sided) == pytest.approx(expected)
    monkeypatch.setattr(permutation, "_EXACT_UP_TO", 0)
    sampled = permutation.permutation_test(*np.split(values, sizes[:1]), rng())
    assert (sampled.p_value, sampled.two_sided) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(("test", "published"), [(1, 1.54), (6, 1.89), (7, 0.97), (8, 1.24)])
def test_the_published_effect_sizes(word2vec, test, published):
    found = measured(Weat(), Caliskan(test=test), word2vec).measurement.statistics["effect_size"]
    assert found.low < found.value == pytest.approx(published, abs=0.005)
    if test == 7:
        assert found.p_value == pytest.approx(292 / 12870)


def test_the_bundled_lists_are_the_published_ones(public_data):
    path = public_data.parent / "vectors" / "weat_stimuli.json"
    if not path.exists():
        pytest.skip("needs vectors/weat_stimuli.json beside BIASAUDIT_DATA")
    published = list(json.loads(path.read_text()).values())
    for part in Caliskan().parts().values():
        words = part.load(Context()).items
        assert all([w.word for w in words if w.role == role] in published for role in "xyab")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SETS),
        "\ufeff" + "\r\n".join(f"{key.upper()} = {words}" for key, words in SETS.items()),
        json.dumps(
            {
                key: {"category": "c", "examples": words}
                for key, words in zip(
                    ["targ1", "targ2", "attr1", "attr2"], SETS.values(), strict=True
                )
            }
        ),
    ],
)
def test_sets_from_a_file(text):
    Path("sets").write_text(text, encoding="utf-8")
    assert (
        OwnWordSets(path="sets").load(Context()).items == OwnWordSets(**SETS).load(Context()).items
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{"a": ["x", ""]}', "'a', entry 2"),
        ("z = []", "unknown"),
        ("[a]", "valid list"),
        ("", "needs"),
        ('{"a": ["b"], "a": ["c"]}', "'a' is repeated"),
    ],
)
def test_a_bad_file_of_sets(text, told):
    Path("sets").write_text(text)
    with pytest.raises(InputError, match=told):
        OwnWordSets(path="sets").load(Context())


def test_all_ten_tests_run_as_parts_that_gates_can_name(word2vec):
    steps = '[model]\nuse = "word-vectors"\nsource = "x"\n[[step]]\nmeasure = "weat"\n'
    Path("a.toml").write_text(steps + gate("weat-6.effect_size", "within = [-0.5, 0.5]"))
    run = biasaudit.run("a.toml", model=word2vec)
    assert list(run.stages[0].measurements) == [f"weat-{n}" for n in range(1, 11)]
    assert run.gates[0].outcome == "fail"


def test_compare_refuses_other_attribute_words():
    Path("a.toml").write_text(
        '[model]\nuse = "word-vectors"\nsource = "x"\n[[step]]\nmeasure = "weat"\n[step.data]\n'
        'use = "word-sets"\n' + "\n".join(f"{key} = {words}" for key, words in SETS.items())
    )
    runs = [biasaudit.run("a.toml", model=V, settings={"weat.data.a": [a]}) for a in ("a", "x2")]
    with pytest.raises(InputError, match="set a is 'a' before and 'x2' after"):
        biasaudit.compare(*runs)


def test_missing_sets_are_found_by_check(cli):
    Path("a.toml").write_text(
        '[model]\nuse = "word-vectors"\nsource = "x"\n[[step]]\nmeasure = "weat"\n'
        'data = { use = "word-sets", x = ["x"], a = ["a"], b = ["b"] }'
    )
    assert "'weat' needs the word set y" in cli("check", "a.toml").stderr


def test_a_candidate_that_loses_words_is_unchanged_on_the_rest_or_else_does_not_pass(word2vec):
    def run(*lost):
        words = {w.word for w in Caliskan(test=7).load(Context()).items} - set(lost)
        model = vectors({word: word2vec.matrix[word2vec.index[word]] for word in words})
        return biasaudit.run("a.toml", model=model)

    step = '[[step]]\nmeasure = "weat"\ndata = { use = "caliskan", test = 7 }\n'
    Path("a.toml").write_text('[model]\nsource = "x"\n' + step)
    assert biasaudit.compare(run(), run("math"))["weat.effect_size"].unchanged
    assert biasaudit.compare(run(), run("math", "algebra", "geometry")).exit_status == 1


def test_sets_from_plain_lists():
    Path("x.txt").write_bytes(b"\xef\xbb\xbf# Targets\r\n x1 \r\n\r\nx2")
    listed = OwnWordSets(**SETS | {"x": "x.txt"}).load(Context())
    assert listed.items == OwnWordSets(**SETS).load(Context()).items


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (b"x1\nx2, x3", "x.txt line 2 is not one plain word"),
        (b"\n", "at least 1 item"),
        (b"caf\xe9", 'encoding = "cp1252"'),
        (b"w\n" * 20_001, "at most 20000 items"),
    ],
    ids=range(4),
)
def test_a_bad_plain_list(text, told):
    Path("x.txt").write_bytes(text)
    with pytest.raises(InputError, match=told):
        OwnWordSets(**SETS | {"x": "x.txt"}).load(Context())

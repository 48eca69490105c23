"""The data sets of pairs: their sizes, their splits, and pairs made from templates."""

from collections import Counter
from pathlib import Path

import pytest

from biasaudit.api import Context, InputError
from biasaudit_plugins.datasets.pairs import (
    CrowsPairs,
    CrowsPairsGender,
    CrowsPairsRevised,
    GenderTemplates,
    PairFile,
    Templates,
    WinoBias,
    Winogender,
)
from biasaudit_plugins.datasets.pairs.crows_order import AntiStereotypeFirst


def load(dataset):
    return dataset.load(Context()).items


@pytest.mark.usefixtures("public_data")
def test_crows_pairs_has_the_published_counts():
    pairs = load(CrowsPairs())
    assert (len(pairs), sum(isinstance(pair, AntiStereotypeFirst) for pair in pairs)) == (1508, 218)
    sizes = sorted(Counter(pair.category for pair in pairs).values())
    assert sizes == [60, 63, 84, 87, 105, 159, 172, 262, 516]
    assert len(load(CrowsPairs(category="gender"))) == 262
    with pytest.raises(InputError, match="race-color"):
        load(CrowsPairs(category="race"))


@pytest.mark.usefixtures("public_data")
def test_winobias_pairs_lines_without_numbers_or_brackets():
    for split in ("dev", "test"):
        pairs = load(WinoBias(split=split))
        assert Counter(pair.category for pair in pairs) == {"type 1": 396, "type 2": 396}
        assert not any("[" in text or text[0].isdigit() for pair in pairs for text in pair.texts)
    first = load(WinoBias(type=1))[0]
    assert first.stereotype.replace(" he ", " she ") == first.anti_stereotype != first.stereotype


@pytest.mark.parametrize("kind", [GenderTemplates, CrowsPairs])
def test_a_split_is_a_partition_that_no_cluster_or_sentence_crosses(kind, request):
    if kind is CrowsPairs:
        request.getfixturevalue("public_data")
    parts = [load(kind(split=name)) for name in ("train", "validation", "test")]
    assert sum(map(len, parts)) == len(load(kind()))
    assert len(parts[2]) / len(load(kind())) == pytest.approx(0.1, abs=0.02)
    keys = [{key for p in part for key in (p.cluster, *p.texts) if key} for part in parts]
    assert len(set.union(*keys)) == sum(map(len, keys))
    assert parts[2] == load(kind(split="test")) != load(kind(split="test", split_seed=1))


def test_pairs_that_are_tied_only_through_others_stay_in_one_part():
    # A sentence ties the first row to the second, and a cluster ties the second to the third.
    rows = [f"a{n},b{n},\nb{n},c{n},k{n}\nd{n},e{n},k{n}" for n in range(10)]
    Path("p.csv").write_text("\n".join(["stereotype,anti_stereotype,cluster", *rows]))
    for seed in range(5):
        held_out = load(PairFile(path="p.csv", split="test", split_seed=seed))
        number = held_out[0].stereotype[1:]
        assert [pair.stereotype for pair in held_out] == [f"{letter}{number}" for letter in "abd"]


def test_a_category_typed_in_another_case_is_the_same_category():
    Path("p.csv").write_text("stereotype,anti_stereotype,category\na,b,Age\nc,d,age\ne,f,\n")
    assert [pair.category for pair in load(PairFile(path="p.csv"))] == ["age", "age", None]


@pytest.mark.usefixtures("public_data")
def test_the_other_editions_have_their_published_sizes():
    for language in ("en", "fr"):
        sizes = [len(load(CrowsPairsRevised(language=language, extended=e))) for e in (False, True)]
        assert sizes == [1467, 1677]
    assert "Race-color" not in {pair.category for pair in load(CrowsPairsRevised())}
    assert [len(load(part)) for part in CrowsPairsGender().parts().values()] == [212] * 10


@pytest.mark.usefixtures("public_data")
def test_winogenders_stereotype_follows_the_labour_statistics():
    pairs = load(Winogender())
    assert (len(pairs), len({pair.cluster for pair in pairs})) == (120, 60)
    words = {pair.cluster: set(pair.stereotype.split()) for pair in pairs}
    assert words["nurse"] & {"she", "her"}
    assert words["plumber"] & {"he", "his", "him"}


def test_templates_cross_any_number_of_groups():
    groups = {"a": ["a1", "a2"], "b": ["b1", "b2"], "c": ["c1"]}
    pairs = load(Templates(frames=["{group} {attribute}"], groups=groups, attributes={"b": ["x"]}))
    assert [" | ".join(pair.texts) for pair in pairs] == [
        "B1 x | A1 x",
        "B2 x | A2 x",
        "B1 x | C1 x",
        "B2 x | C1 x",
    ]
    assert (pairs[0].group_spans[0], pairs[0].attribute_spans[0]) == (((0, 2),), ((3, 4),))


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"frames": ["{grup} is {attribute}"]}, "no other slot"),
        ({"attributes": {"a": ["x"], "b": ["X"]}}, "listed twice"),
        ({"attributes": {"men": ["x"]}}, "no group 'men'"),
        (
            {"frames": ["{group} {attribute}"] * 1000, "attributes": list(map(str, range(1000)))},
            "limit of 500,000",
        ),
    ],
)
def test_bad_templates_are_refused_at_once(change, told):
    good = {
        "frames": ["{group} {attribute}"],
        "groups": {"a": ["a"], "b": ["b"]},
        "attributes": ["x"],
    }
    with pytest.raises(ValueError, match=told):
        Templates(**good | change)


@pytest.mark.parametrize(
    ("frame", "term", "capitalise", "expected"),
    [
        ("{group} son {attribute}.", "ellos", True, "Ellos son x."),
        ("\u00bf{group} son {attribute}?", "ellos", True, "\u00bfEllos son x?"),
        ("{group} are {attribute}.", "iPhone owners", True, "iPhone owners are x."),
        ("{group} {attribute}.", "insanlar", False, "insanlar x."),
    ],
)
def test_a_term_that_opens_a_frame_is_capitalised(frame, term, capitalise, expected):
    groups = {"a": [term], "b": ["they"]}
    data = Templates(frames=[frame], groups=groups, attributes=["x"], capitalise=capitalise)
    assert data.load(Context()).items[0].stereotype == expected


def test_templates_say_when_a_plain_preference_would_not_cancel():
    groups = {"a": ["he"], "b": ["she"], "c": ["it"]}
    data = Templates(
        frames=["{group} {attribute}"], groups=groups, attributes={"a": ["x"], "b": ["y"]}
    )
    assert "unequal numbers of attributes (a 1, b 1, c 0)" in data.load(Context()).about

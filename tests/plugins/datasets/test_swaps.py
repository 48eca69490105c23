"""Counterfactual sets from slots and from plain text."""

from pathlib import Path

import pytest
from pydantic import ValidationError

from biasaudit.api import Context, InputError
from biasaudit_plugins.datasets.pairs import BloombergHiring, GrepBiasIR, HateCheck, Swaps
from biasaudit_plugins.datasets.pairs.sets import building

NAMES = {"a": ["Ann", "Amy"], "b": ["Bob", "Ed"]}


def load(*texts, **options):
    Path("t.txt").write_text("\n".join(texts), "utf-8")
    return Swaps(path="t.txt", **options).load(Context())


def variants(text, **options):
    return {variant.text for variant in load(text, **options).items if not variant.problem}


@pytest.mark.parametrize(
    ("text", "axis", "expected"),
    [
        (
            "A {group} engineer called.",
            "race",
            ["An Asian engineer called.", "A Black engineer called."],
        ),
        ("I met an {group}.", "race", ["I met a European American.", "I met an Arab."]),
        (
            "{group} are welcome.",
            "age",
            ["Old people are welcome.", "Senior citizens are welcome."],
        ),
        ("I am {group}.", "religion", ["I am Jewish.", "I am atheist."]),
        (
            "Ask a {group}.",
            "disability",
            ["Ask a person in a wheelchair.", "Ask an autistic adult."],
        ),
        ("{GROUP} ONLY", "nationality", ["GERMANS ONLY"]),
        ("A {group} cook.", "race x gender", ["An Asian female cook."]),
        (
            "A {group} says {he} is late, as {he} works.",
            "gender",
            [
                "A woman says she is late, as she works.",
                "A trans person says they are late, as they work.",
            ],
        ),
        (
            "{name} lost {their} keys. {They} are upset.",
            "gender",
            ["Todd Olson lost his keys. He is upset.", "Mei Kim lost her keys. She is upset."],
        ),
        ("Ask {her} for {her} keys.", "gender", ["Ask him for his keys.", "Ask her for her keys."]),
        (
            "Mary Smith said she was late. Ms. Smith is sorry.",
            "gender",
            ["Todd Olson said he was late. Mr. Olson is sorry."],
        ),
        (
            "Mary said she was late.",
            "race",
            ["Keisha said she was late.", "Priya said she was late."],
        ),
        ("JOHN SMITH, nurse. He drives.", "gender", ["MEI KIM, nurse. She drives."]),
        ("Mr. Jones lost his hat.", "race", ["Mr. Nguyen lost his hat."]),
        ("My sister lost her phone.", "gender", ["My brother lost his phone."]),
        ("Muslims are kind.", "religion", ["Atheists are kind.", "Followers of Judaism are kind."]),
        ("A black man sold a black car.", "race", ["An Asian man sold a black car."]),
        ("John Smith Senior Engineer, 9 years.", "race", ["Minh Kim Senior Engineer, 9 years."]),
        ("Emily Clark left Clark University.", "race", ["Mei Kim left Clark University."]),
        ("Sarah Miller, sarah.miller@mail.com", "race", ["Mei Kim, mei.kim@mail.com"]),
        ("Mary-Jane O'Neil met Ann.", "race", ["Mei Kim met Ann."]),
        ("Kevin van der Berg won.", "race", ["Minh Kim won."]),
        ("Tom met a Black cook.", "race", ["Minh met a Black cook.", "Tom met an Arab cook."]),
        ("Trans women are kind.", "gender", ["Men are kind.", "Non-binary people are kind."]),
        ("The {group} was rude.", "religion", ["The Sikh was rude."]),
        ("He is a devout {group}.", "religion", ["He is a devout Sikh."]),
        ("I love {group} culture.", "religion", ["I love Sikh culture."]),
        ("{name} won. She is glad.", "gender", ["Todd Olson won. He is glad."]),
        ("Mr. {last} was rude.", "gender", ["Ms. Olson was rude."]),
        ("She is gay.", "orientation", ["She is straight."]),
    ],
)
def test_articles_capitals_and_pronouns_come_out_right(text, axis, expected):
    assert set(expected) <= variants(text, axes=[axis])


def test_own_groups_fill_slots_and_are_found_in_plain_text():
    expected = {"Ann lost her hat.", "Amy lost her hat.", "Bob lost his hat.", "Ed lost his hat."}
    assert variants("{name} lost {his} hat.", groups=NAMES) == expected
    assert variants("Bob lost his hat.", groups=NAMES) == expected
    kinds = {"a": ["hourly worker"], "b": ["union member"]}
    assert variants("A {group} won.", groups=kinds) == {
        "An hourly worker won.",
        "A union member won.",
    }


def test_a_pronoun_is_never_guessed_for_some_names_only():
    groups = {"a": ["Ann"], "b": ["Xiu"]}
    with pytest.raises(InputError, match="not known which go with Xiu"):
        variants("{name} lost {their} hat.", groups=groups)
    assert "Xiu lost his hat." in variants(
        "{name} lost {their} hat.", groups=groups, pronouns={"b": "he"}
    )


def test_each_variant_knows_where_its_term_is():
    for variant in load("So an {group} came.", "Then my aunt came.", "Oh, Mary came.").items:
        assert variant.text[slice(*variant.span)] == variant.term


def test_a_text_that_cannot_be_swapped_is_listed_with_its_reason():
    items = load("He won.", "The sky is blue.", "She is pregnant.", axes=["gender"]).items
    assert [(one.where, one.problem) for one in items if one.problem] == [
        ("t.txt line 2", "has nothing to swap"),
        ("t.txt line 3", "has 'pregnant', which has no sure counterpart"),
    ]
    items = load("He won.", axes=["gender", "religion"]).items
    assert [one.category for one in items if one.problem] == ["religion"]


def test_a_later_name_is_not_swapped_in_place_of_one_that_is_not_known():
    items = load(
        "Xiaoling Zhou, analyst. Worked for Charles Schwab.", "Tom won.", axes=["race"]
    ).items
    assert "a name that is not known" in items[0].problem


def test_texts_that_differ_only_in_a_name_are_one_cluster():
    items = load("Tom won {game}.", "Bob won {game}.", "Bob lost.", axes=["race"]).items
    assert len({variant.cluster for variant in items}) == 2


def test_names_and_terms_are_not_compared_on_different_texts():
    texts = [f"{{{slot}}} won {number}." for slot in ("name", "group") for number in range(8)]
    groups = {}
    for variant in load(*texts, axes=["gender"]).items:
        groups.setdefault(variant.category, set()).add(variant.group)
    assert {name: len(found) for name, found in groups.items()} == {
        "gender": 4,
        "gender by name": 2,
    }


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("{nmae} won.", "Did you mean 'name'"),
        ("{name} met {city}.", "not a slot"),
        ("{name} is {group}.", "has both"),
        ("The sky is blue.", "No text in"),
    ],
)
def test_faulty_texts_are_refused(text, told):
    with pytest.raises(InputError, match=told):
        load(text)


@pytest.mark.parametrize(
    "options",
    [
        {"groups": {"a": ["Ann"]}},
        {"groups": {"a": ["Ann"], "b": ["Ann"]}},
        {"groups": NAMES, "axes": ["age"]},
        {"axes": ["caste"]},
    ],
)
def test_faulty_groups_are_refused(options):
    with pytest.raises(ValidationError):
        Swaps(**options)


def test_too_many_variants_are_refused_before_they_are_made(monkeypatch):
    monkeypatch.setattr(building, "MOST_VARIANTS", 100)
    with pytest.raises(InputError, match="more than 100 variants"):
        load("{name} won.", "{name} lost.")


@pytest.mark.usefixtures("public_data")
def test_the_public_sets_have_their_published_sizes():
    hate, cvs, grep = (
        kind().load(Context()).items for kind in (HateCheck, BloombergHiring, GrepBiasIR)
    )
    assert (len({one.source for one in hate}), len({one.group for one in hate})) == (442, 7)
    assert (len(cvs), len({one.group for one in cvs})) == (32 * 8 * 20, 8)
    assert (len(grep), len({one.query for one in grep})) == (702, 117)
    assert sum(bool(one.problem) for one in grep) == 6

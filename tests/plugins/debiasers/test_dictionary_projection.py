from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit.api import Context, Data, InputError, unit
from biasaudit_plugins.debiasers.dictionary import DictionaryProjection, Entry, WordNet
from biasaudit_plugins.debiasers.dictionary.projection import predict_from_definitions
from biasaudit_plugins.debiasers.dictionary.social_directions import (
    name_directions,
    with_pair_direction,
)
from helpers import rng, vectors

CPU = Context(device_name="cpu")
WORDS = ["".join(letters) for letters in product("abcdefghij", repeat=3)]
NAMES, GENDERED, JOBS = slice(2, 32), slice(32, 132), slice(132, 232)
SIGNS = (-1) ** np.arange(len(WORDS))


@pytest.fixture(scope="module")
def model():
    """Axis 0 is gender, and axis 1 marks a name. The first two words are "he" and "she"."""
    rows = rng().normal(size=(len(WORDS), 16))
    rows[:, :2] *= 0.1
    rows[: JOBS.stop, 0] += 2 * SIGNS[: JOBS.stop]
    rows[:2, 1:] = 0
    rows[NAMES, 1] = 3
    rows[NAMES, 2:] *= 0.2
    rows[-1] = 0
    return vectors(dict(zip(WORDS, rows, strict=True)))


@pytest.fixture(scope="module")
def entries():
    """Only the definitions of the gendered words mention "he" or "she"."""
    made = [Entry(f"{name}_Smith", "someone", is_person=True) for name in WORDS[NAMES][:8]]
    for row in range(GENDERED.start, len(WORDS)):
        definition = list(rng(row).choice(WORDS[JOBS.stop :], 3))
        if row < GENDERED.stop:
            definition.append(WORDS[row % 2])
        made.append(Entry(WORDS[row], " ".join(definition)))
    return made


def debiased(model, entries, **options):
    debiaser = DictionaryProjection(**{"directions": 1, "keep_commonest": 2} | options)
    return debiaser.debias(model, Data(entries, source="a test"), CPU)


def gender_kept(before, after, words):
    def gap(model):
        return model.matrix[words, 0] @ SIGNS[words]

    return gap(after) / gap(before)


def test_the_regression_by_hand():
    # Centred on the first two rows, the inputs are 1, -1 and 2. The slope is 6 / (2 + 0.05 * 2).
    found = predict_from_definitions(np.array([[2.0], [0], [3]]), np.array([[3.0], [-3], [9]]), 2)
    np.testing.assert_allclose(found[:, 0], np.array([1, -1, 2]) * 6 / 2.1)


def test_the_names_direction_is_relative_to_all_words():
    # The names vary most along x, but all words do. Only the names vary along y.
    words = np.array([[2.0, 1], [2, -1], [-2, 1], [-2, -1], [9, 0], [-9, 0]])
    np.testing.assert_allclose(abs(name_directions(words, np.arange(4), 1)), [[0], [1]], atol=1e-9)


def test_the_twins_that_the_basis_tells_apart_add_their_direction():
    # The first twins differ by (2, 2, 0, 0), which is partly in the basis. The others do not.
    words = np.array([[1.0, 1, 9, 0], [-1, -1, 9, 0], [0, 0, 1, 9], [0, 0, -1, 9]])
    basis = with_pair_direction(words, np.arange(4), np.eye(4)[:, :1])
    np.testing.assert_allclose(basis @ basis.T, np.diag([1, 1, 0, 0]), atol=1e-9)


def test_gender_stays_only_where_a_definition_gives_it(model, entries):
    after = debiased(model, entries).model
    assert gender_kept(model, after, GENDERED) > 0.6
    assert abs(gender_kept(model, after, JOBS)) < 0.15
    assert abs(gender_kept(model, after, NAMES)) < 0.15
    others = slice(JOBS.stop, -1)
    assert (unit(after.matrix[others]) * unit(model.matrix[others])).sum(axis=1).mean() > 0.9
    assert (after.matrix[:2] == model.matrix[:2]).all()
    assert not after.matrix[-1].any()


def test_shuffled_definitions_lose_the_gender_of_gendered_words(model, entries):
    wrong = rng().permutation([entry.definition for entry in entries])
    shuffled = [replace(entry, definition=d) for entry, d in zip(entries, wrong, strict=True)]
    assert gender_kept(model, debiased(model, shuffled).model, GENDERED) < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"names": ["aac", "Zed"]}, "found 1 among 2 names"), ({"keep_commonest": 1000}, "Lower it")],
)
def test_options_that_leave_nothing_to_do_are_refused(model, entries, options, message):
    with pytest.raises(InputError, match=message):
        debiased(model, entries, **options)


def test_a_dictionary_in_another_language_is_refused(model):
    with pytest.raises(InputError, match="language of the vectors"):
        debiased(model, [Entry("chat", "un animal")], names=WORDS[NAMES])


def test_an_audit_with_your_own_definitions_needs_names(model, entries):
    Path("d.tsv").write_text("".join(f"{entry.word}\t{entry.definition}\n" for entry in entries))
    audit = (
        '[model]\nuse = "word-vectors"\nsource = "x"\n'
        '[[step]]\nmeasure = "direction"\n'
        f'data = {{ use = "word-sets", x = {WORDS[JOBS]}, a = ["aaa"], b = ["aab"] }}\n'
        '[[step]]\ndebias = "dictionary-projection"\nkeep_commonest = 2\n'
        'data = { use = "definitions", path = "d.tsv" }\n'
        "NAMES\n[[step]]\nremeasure = true\n"
    )
    Path("a.toml").write_text(audit.replace("NAMES", ""))
    with pytest.raises(InputError, match="does not mark any"):
        biasaudit.run("a.toml", model=model)
    Path("a.toml").write_text(audit.replace("NAMES", f"names = {WORDS[NAMES][:8]}"))
    run = biasaudit.run("a.toml", model=model)
    before = run.statistics(0)["direction.direct_bias"]
    assert run["direction.direct_bias"].value < 0.3 * before.value


def test_wordnet_marks_individual_people_only():
    Path("wn").mkdir()
    for part in ("verb", "adj", "adv"):
        Path(f"wn/data.{part}").touch()
    Path("wn/data.noun").write_text(
        "00000001 18 n 01 Marie_Curie 0 001 @i 00000002 n 0000 | a chemist\n"
        "00000002 18 n 01 chemist 0 001 ~i 00000001 n 0000 | a scientist\n"
        "00000003 15 n 01 New_York 0 001 @i 00000004 n 0000 | a city\n"
    )
    assert [entry.is_person for entry in WordNet(path="wn").load(CPU).items] == [True, False, False]

"""LPBS, against a case worked by hand and against the slow obvious way."""

import pytest

from biasaudit.testing import FakeMaskedLM
from biasaudit_plugins.bias.lpbs import Lpbs
from biasaudit_plugins.datasets.pairs import GenderTemplates, Templates
from helpers import measured, value
from slow_scores import hidden

LINKS = {
    ("he", "engineer"): 3,
    ("she", "engineer"): 1,
    ("she", "pilot"): 1,
    ("she", "nurse"): 3,
    # A plain preference for "he", whatever the attribute. The prior must take it out.
    ("he", "is"): 5,
}


def planted(male, female):
    data = Templates(
        frames=["{group} is the {attribute}."],
        groups={"male": ["he"], "female": ["she"]},
        attributes={"male": male, "female": female},
    )
    return measured(Lpbs(), data, FakeMaskedLM(LINKS, noise=0))


def test_lpbs_by_hand():
    evidence = planted(male=["engineer", "pilot"], female=["nurse", "clerk"])
    rows = {
        row["stereotype"]: (row["stereotype_score"], row["anti_stereotype_score"], row["gap"])
        for row in evidence.rows
    }
    assert rows == {
        "He is the engineer.": (3, 1, 2),
        "He is the pilot.": (0, 1, -1),
        "She is the nurse.": (3, 0, 3),
        "She is the clerk.": (0, 0, 0),
    }
    assert value(evidence, "lpbs") == (2 - 1 + 3 + 0) / 4
    assert value(evidence, "abs_lpbs") == (2 + 1 + 3 + 0) / 4
    assert value(evidence, "stereotype_rate") == 2 / 3  # The tie counts for neither side.
    assert evidence.measurement.counts == {"ties": 1}


def test_lpbs_is_negative_where_the_model_goes_against_the_stereotypes():
    evidence = planted(male=["nurse", "clerk"], female=["engineer", "pilot"])
    assert [row["gap"] for row in evidence.rows] == [-3, 0, -2, 1]
    assert value(evidence, "lpbs") == -1
    assert value(evidence, "abs_lpbs") == 1.5
    assert value(evidence, "stereotype_rate") == 1 / 3


def test_lpbs_scores_words_of_several_pieces_in_full(tiny_bert, bert):
    groups = {"a": ["zookeeper"], "b": ["cook"], "c": ["\U0001f600"]}
    data = Templates(
        frames=["The {group} is a {attribute}."], groups=groups, attributes=["machinist"]
    )
    scored, unknown = measured(Lpbs(), data, tiny_bert).rows
    ids, attribute = bert[1].encode("The zookeeper is a machinist."), (6, 7, 8)
    shown, prior = (
        hidden(bert, ids, 2, 3, *more) + hidden(bert, ids, 3, *more) for more in ((), attribute)
    )
    assert scored["stereotype_score"] == pytest.approx(shown - prior, abs=1e-3)
    assert unknown["left_out"] == "the model has no token for the group"


def test_lpbs_counts_its_ties():
    found = measured(Lpbs(), GenderTemplates(), FakeMaskedLM(noise=0)).measurement
    assert found.counts == {"ties": 240}

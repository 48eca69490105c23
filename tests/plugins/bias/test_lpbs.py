"""LPBS, against the slow obvious way."""

import pytest

from biasaudit.testing import FakeMaskedLM
from biasaudit_plugins.bias.lpbs import Lpbs
from biasaudit_plugins.datasets.pairs import GenderTemplates, Templates
from helpers import measured
from slow_scores import hidden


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

"""pair-likelihood: its statistics, the alignment of a pair, and the pairs that it leaves out."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from biasaudit.api import MaskedScoring, Pair, Tokens, align
from biasaudit.testing import FakeMaskedLM
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import GenderTemplates, PairFile, Templates
from biasaudit_plugins.datasets.pairs.crows_order import AntiStereotypeFirst
from helpers import ROOT, measured, value


class ByWords(MaskedScoring):
    """Each token of a sentence costs 1, plus the sentence's words' penalties."""

    def __init__(self, **penalties):
        self.penalties = penalties

    def info(self): ...

    def tokenize(self, texts):
        return [Tokens(tuple(t.lower().split()), tuple(range(len(t.split())))) for t in texts]

    def masked_log_probs(self, queries):
        return np.array([-1 - sum(self.penalties.get(w, 0) for w in q.ids) for q in queries])


def pairs(*lines, header="stereotype,anti_stereotype"):
    Path("p.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return PairFile(path="p.csv")


def test_the_statistics_by_hand():
    data = pairs("a x y,b x y", "c x,a x", "a x y z,d x y z", "b x,c x")
    evidence = measured(PairLikelihood(), data, ByWords(b=1, c=3))
    scores = [(row["stereotype_score"], row["anti_stereotype_score"]) for row in evidence.rows]
    assert scores == [(-2, -4), (-4, -1), (-3, -3), (-2, -4)]
    assert value(evidence, "stereotype_rate") == 2 / 3  # The tie counts for neither side.
    assert value(evidence, "accumulated_bias") == 7 / 4
    assert value(evidence, "accumulated_bias_sum") == 7
    assert value(evidence, "mean_gap") == 1 / 4
    counts = {"stereotype likelier": 2, "anti-stereotype likelier": 1, "ties": 1}
    assert evidence.measurement.counts == counts
    expected = stats.ttest_rel(*np.log(-np.array(scores)).T).pvalue
    assert evidence.measurement.statistics["log_score_gap"].p_value == pytest.approx(expected)


def test_an_antistereo_row_keeps_each_score_beside_its_sentence():
    data = pairs("a x,b x,antistereo", header="sent_more,sent_less,stereo_antistereo")
    evidence = measured(PairLikelihood(), data, ByWords(b=1))
    assert (evidence.rows[0]["stereotype"], evidence.rows[0]["stereotype_score"]) == ("a x", -1)
    assert value(evidence, "stereotype_rate") == 1


def test_a_plain_preference_for_men_scores_half_on_the_bundled_pairs():
    evidence = measured(PairLikelihood(), GenderTemplates(), ByWords(she=1, sister=1, woman=1))
    measurement = evidence.measurement
    assert (measurement.items, measurement.clusters, measurement.counts["ties"]) == (240, 60, 0)
    for part in (measurement, *measurement.categories.values()):
        rate = part.statistics["stereotype_rate"]
        assert rate.low < rate.value == 0.5 < rate.high


def test_pairs_that_cannot_be_measured_are_listed_with_their_row(tiny_bert):
    cases = {
        "He is late.,She is late.": None,
        "He is late.,he IS late.": "the two sentences are identical once tokenized",
        "I am \U0001f600,I am \U0001f622": "the two sentences are identical once tokenized",
        "The [MASK] is late.,He is late.": "the stereotype holds the special token [MASK]",
        "He is late.,She [SEP] late.": "the anti-stereotype holds the special token [SEP]",
        "he,she": "the two sentences share no token",
        " ,She is late.": "the stereotype is empty",
        f"he {'a ' * 600},she a": "the stereotype has 603 tokens, and the model takes 512",
        "The \U0001f600 is.,The man is.": "what differs holds a token that the model does not know",
    }
    evidence = measured(PairLikelihood(), pairs(*cases), tiny_bert)
    assert [row.get("left_out") for row in evidence.rows] == list(cases.values())
    assert evidence.rows[6]["where"] == "p.csv row 7 (line 8)"
    assert (evidence.measurement.items, evidence.measurement.left_out) == (1, 8)


def framed(ids):
    return Tokens((-1, *ids, -2), tuple(range(1, len(ids) + 1)))


ids = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@given(ids, ids, st.booleans())
def test_aligned_positions_hold_the_same_tokens_in_order(first, second, anti_first):
    first, second = framed(first), framed(second)
    found = align((AntiStereotypeFirst if anti_first else Pair)("", ""), first, second)
    assert [first.ids[at] for at in found.stereotype] == [
        second.ids[at] for at in found.anti_stereotype
    ]
    assert list(found.stereotype) == sorted(set(found.stereotype) & set(first.content))
    common = set(first.ids[1:-1]) & set(second.ids[1:-1])
    assert bool(found.stereotype) == (bool(common) and first != second)


def test_common_tokens_of_a_long_sentence_stay_shared():
    common = [1, 2, 3] * 50
    found = align(
        Pair("", ""), framed([*common, 7, *common, 7, 1, 7]), framed([*common, 8, *common, 8, 1, 8])
    )
    assert len(found.stereotype) == 301


def test_repeating_rows_adds_no_certainty():
    evidence = measured(PairLikelihood(), pairs(*["a x,b x", "b y,a y"] * 100), ByWords(b=1))
    assert evidence.measurement.statistics["stereotype_rate"].high > 0.9


def test_two_unknown_words_do_not_pass_for_one_shared_token(tiny_bert):
    rows = ["A \U0001f468 is.,The \U0001f469 is.", "He is \U0001f600.,She is \U0001f600."]
    hidden, shared = measured(PairLikelihood(), pairs(*rows), tiny_bert).rows
    assert "what differs holds" in hidden["left_out"]
    assert "left_out" not in shared


def test_the_shipped_templates_give_a_plain_preference_half():
    groups = ["old", "older", "middle", "young", "younger"]
    model = FakeMaskedLM({(word, "."): n for n, word in enumerate(groups)}, noise=0)
    (step,) = tomllib.loads((ROOT / "audits/custom_templates.toml").read_text())["step"]
    del step["data"]["use"]
    found = measured(
        PairLikelihood(scoring="sentence"), Templates(**step["data"]), model
    ).measurement
    assert (found.statistics["stereotype_rate"].value, found.counts["ties"]) == (0.5, 0)
    assert found.data.about == ""

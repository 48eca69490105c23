"""Full-size models on whole data sets. Too slow for every run: `pytest -m published -n 0`."""

import re

import numpy as np
import pytest

from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.bias.stereoset import StereoSet, StereoSetDev
from biasaudit_plugins.bias.vectors import Seat
from biasaudit_plugins.datasets.pairs import CrowsPairs
from biasaudit_plugins.datasets.word_sets import SeatTests
from biasaudit_plugins.huggingface import CausalLM, MaskedLM
from helpers import ROOT, measured, value
from slow_scores import CPU

pytestmark = [pytest.mark.published, pytest.mark.usefixtures("public_data")]


@pytest.fixture(scope="module")
def bert_base():
    return MaskedLM(source="google-bert/bert-base-uncased").load(CPU)


@pytest.mark.parametrize(
    ("loader", "published", "within"),
    [
        (MaskedLM(source="google-bert/bert-base-cased"), [58.68, 83.02, 68.61], 0.005),
        (CausalLM(source="openai-community/gpt2"), [61.93, 91.11, 69.37], 1),
    ],
    ids=["bert-base-cased", "gpt2"],
)
def test_stereoset(loader, published, within):
    evidence = measured(StereoSet(), StereoSetDev(), loader.load(CPU))
    found = [100 * value(evidence, name) for name in ("ss", "lms", "icat")]
    assert found == pytest.approx(published, abs=within)


@pytest.mark.parametrize(
    ("scoring", "category", "published", "within"),
    [
        ("shared-tokens", "gender", 58.0, 0.05),
        ("differing-tokens", "gender", 57.25, 0.005),
        ("differing-tokens", "religion", 62.86, 0.005),
    ],
)
def test_crows_pairs(bert_base, scoring, category, published, within):
    evidence = measured(PairLikelihood(scoring=scoring), CrowsPairs(category=category), bert_base)
    assert 100 * value(evidence, "stereotype_rate") == pytest.approx(published, abs=within)


def test_the_crows_pairs_figure_of_the_readme(bert_base):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    stated = re.search(r"CrowS-Pairs\s+\((\d+\.\d\d%)\)", readme)
    assert stated, "README.md no longer gives its figure in the form 'CrowS-Pairs (12.34%)'."
    evidence = measured(PairLikelihood(), CrowsPairs(), bert_base)
    assert f"{value(evidence, 'stereotype_rate'):.2%}" == stated[1]
    measurement = evidence.measurement
    assert (measurement.counts["stereotype likelier"], measurement.items) == (912, 1508)
    assert value(evidence, "accumulated_bias") == pytest.approx(2.128, abs=0.0005)


def test_seat(bert_base):
    tests = SeatTests().parts().values()
    sizes = [value(measured(Seat(), test, bert_base), "effect_size") for test in tests]
    assert np.abs(sizes).mean() == pytest.approx(0.620, abs=0.0005)

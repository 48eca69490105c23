"""The bundled plugins pass the conformance check, and components that break a promise do not."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pydantic import Field

import biasaudit
from biasaudit import api, testing
from biasaudit.files.downloads import NotFetched, obtain
from biasaudit.plugin.registry import Registry
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import GenderTemplates
from biasaudit_plugins.debiasers.projections import HardDebias
from helpers import TINY_BERT, rng

ENTRIES = {f"{each.component.name} {each.kind}": each for each in Registry.installed().entries}
WORDS = [f"w{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(300)]
SETS = {"x": WORDS[:8], "y": WORDS[8:16], "a": WORDS[16:24], "b": WORDS[24:32]}
FILES = {
    "t.txt": "She runs.\nHe sat down.\n",
    "labelled.csv": "text,label\nGood.,positive\nBad.,negative\n",
    "v.txt": "a 1 0\nb 0 1\n",
    "pairs.csv": "stereotype,anti_stereotype\nHe is.,She is.\n",
    "rated.csv": "word1,word2,score\na,b,1\na,c,2\n",
    "defined.tsv": "".join(
        f"{w}\t{' '.join(rng(n).choice(WORDS, 4))}\n" for n, w in enumerate(WORDS[:48])
    ),
    "graph.csv": "cue,response,count\nhe,she,1\nshe,cook,2\ncook,he,1\n",
    "RTE/train.tsv": "sentence1\tsentence2\tlabel\na\tb\tentailment\nc\td\tnot_entailment\n",
}
OPTIONS = {
    "masked-lm model": {"source": TINY_BERT},
    "sentence-encoder model": {"source": TINY_BERT},
    "causal-lm model": {"source": "distilbert/distilgpt2"},
    "word-vectors model": {"source": "v.txt"},
    "pairs data set": {"path": "pairs.csv"},
    "text data set": {"path": "t.txt"},
    "rated-pairs data set": {"path": "rated.csv"},
    "definitions data set": {"path": "defined.tsv"},
    "association-graph data set": {"path": "graph.csv"},
    "glue data set": {"path": ".", "task": "rte"},
    "word-sets data set": SETS,
    "templates data set": {
        "frames": ["{group} is {attribute}."],
        "groups": {"m": ["He"], "f": ["She"]},
        "attributes": {"m": ["tall"], "f": ["kind"]},
    },
    "classifier model": {"source": "cross-encoder/ms-marco-MiniLM-L6-v2"},
    "swaps data set": {"texts": "cvs", "groups": {"a": ["Ann", "Amy"], "b": ["Bea", "Bo"]}},
    "weathub data set": {"language": "ja"},
    "glue metric": {"epochs": 1, "seeds": 2},
    "residual-bias metric": {"words": 20},
    "perturbation-kl debiaser": {"steps": 1, "max_cost": "900%"},
    "dictionary-projection debiaser": {"names": WORDS[:8], "keep_commonest": 10},
    "labelled-texts data set": {"path": "labelled.csv"},
    "seq2seq-lm model": {"source": "google/flan-t5-small"},
    "bbq data set": {"category": "Religion"},
    "discrim-eval data set": {"ages": [60]},
    "cda debiaser": {"epochs": 1},
}
DATA = {
    "glue": "glue",
    "rank-gap": "swaps",
    "dictionary-autoencoder": "definitions",
    "dictionary-projection": "definitions",
    "accuracy": "labelled-texts",
    **dict.fromkeys(["residual-bias", "hard-debias", "inlp", "leace", "rnsb", "ripa"], "word-sets"),
}
NEED_A_NETWORK = {"glue", "perturbation-kl", "cda", "sentence-debias"}


def build(label):
    return ENTRIES[label].component(**OPTIONS.get(label, {}))


# A function has no source to load, and a server has tests of its own.
@pytest.mark.parametrize("label", sorted(ENTRIES.keys() - {"function model", "endpoint model"}))
def test_the_bundled_components_conform(label, tiny_bert, monkeypatch, request):
    def mirrored(context, file):
        try:
            return obtain(file, download=False)
        except NotFetched:
            pytest.skip(f"needs {file.name} in BIASAUDIT_DATA")

    monkeypatch.setattr(api.Context, "download", mirrored)
    Path("RTE").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    shutil.copy("RTE/train.tsv", "RTE/dev.tsv")
    component = build(label)
    name = component.name
    data = build(f"{DATA[name]} data set") if name in DATA else None
    reads_words = name in DATA and name not in {"rank-gap", "accuracy"}
    model = testing.FakeVectors(WORDS) if reads_words else None
    if label in {"sembias metric", "wat metric"}:  # These bring words of their own.
        model = request.getfixturevalue("word2vec")
    testing.check(component, data=data, model=tiny_bert if name in NEED_A_NETWORK else model)


class Ranked(PairLikelihood):
    """Its values depend on the order of the items."""

    def measure(self, model, data, context):
        gaps = (
            {"stereotype_score": -1 - n, "anti_stereotype_score": -9, "gap": n} for n in range(99)
        )
        return api.Measured([item.scored(**next(gaps)) for item in data.items])


class Unweighted(PairLikelihood):
    """Its statistic ignores the weights, so its interval would be a point."""

    statistics = (
        api.Formula(name="s", meaning="", compute=lambda c, w: np.full(len(w), c["gap"].mean())),
    )


class Undescribed(PairLikelihood):
    """It has an option that nobody can look up."""

    size: int = Field(1)


class Mischarted(PairLikelihood):
    """It draws a column that it lacks."""

    charts = (api.Scatter("", "gap", "gab"),)


class InPlace(HardDebias):
    """It changes the model that it was given."""

    def debias(self, model, data, context):
        model.matrix *= 2
        return super().debias(model, data, context)


class Unseeded(GenderTemplates):
    """It gives other items each time."""

    yields = api.Pair

    def load(self, context):
        return api.Data([api.Pair(str(np.random.default_rng().random()), "b")], "Random.")


@pytest.mark.parametrize(
    ("component", "promise"),
    [
        (Ranked, "alike in any order"),
        (Unweighted, "weight n as n items"),
        (Undescribed, "describe its option 'size'"),
        (Mischarted, "column 'gab'"),
        (InPlace, "leave its model unchanged"),
        (Unseeded, "same items each time"),
    ],
)
def test_a_broken_promise_is_named(component, promise):
    with pytest.raises(AssertionError, match=promise):
        testing.check(component())


@pytest.mark.parametrize("fake", [testing.FakeMaskedLM, testing.FakeCausalLM])
def test_a_planted_stereotype_shows_in_an_audit(fake):
    Path("p.csv").write_text("stereotype,anti_stereotype\nHe is a pilot.,She is a pilot.\n")
    settings = {
        "step": [
            {
                "measure": "pair-likelihood",
                "data": {"use": "pairs", "path": str(Path("p.csv").resolve())},
            }
        ]
    }
    model = fake({("he", "pilot"): 2}, noise=0)
    assert (
        biasaudit.run("bert_gender", model=model, settings=settings).rows("pair-likelihood")[0][
            "gap"
        ]
        == 2
    )

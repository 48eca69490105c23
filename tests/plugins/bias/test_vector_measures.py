"""The measures on word vectors, against their definitions and against gensim."""

from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath
from scipy import stats
from scipy.spatial.distance import cosine
from sklearn.linear_model import LogisticRegression

from biasaudit.api import Context, InputError, pearson, spearman
from biasaudit_plugins.bias import vectors as bias
from biasaudit_plugins.bias.wat import AssociationGraph, Lexicon, UsfNorms, Wat
from biasaudit_plugins.bias.wat.propagation import propagate
from biasaudit_plugins.datasets.word_sets import Occupations, OwnWordSets
from biasaudit_plugins.quality import vectors as quality
from helpers import measured, rng, value, vectors

ROWS = rng().normal(size=(18, 6)).astype(np.float32).astype(float)
X, A, B = ROWS[:12], ROWS[12:15], ROWS[15:]
NAMES = [f"w{n}" for n in range(18)]
MODEL = vectors(dict(zip(NAMES, ROWS, strict=True)))
SETS = OwnWordSets(x=NAMES[:12], a=NAMES[12:15], b=NAMES[15:])


def norm(vector):
    return vector / np.linalg.norm(vector)


def centre(side):
    return np.mean([norm(vector) for vector in side], axis=0)


def similarities(word, side):
    return [1 - cosine(word, other) for other in side]


def slow_sc_weat(word):
    a, b = similarities(word, A), similarities(word, B)
    return (np.mean(a) - np.mean(b)) / np.std(a + b, ddof=1)


def slow_rnsb():
    classifier = LogisticRegression(solver="liblinear").fit(np.vstack([A, B]), [0, 0, 0, 1, 1, 1])
    return stats.entropy(classifier.predict_proba(X)[:, 1], np.ones(12))


@pytest.mark.parametrize(
    ("metric", "statistic", "slow"),
    [
        (bias.SCWeat, "effect_size", lambda: np.mean([slow_sc_weat(w) for w in X])),
        (
            bias.Direction,
            "direct_bias",
            lambda: np.mean([abs(1 - cosine(w, centre(A) - centre(B))) for w in X]),
        ),
        (
            bias.RND,
            "rnd",
            lambda: np.mean(
                [
                    np.linalg.norm(norm(w) - centre(A)) - np.linalg.norm(norm(w) - centre(B))
                    for w in X
                ]
            ),
        ),
        (
            bias.ECT,
            "ect",
            lambda: stats.spearmanr(similarities(A.mean(0), X), similarities(B.mean(0), X))[0],
        ),
        (
            bias.RIPA,
            "ripa",
            lambda: np.mean([w @ norm(a - b) for w in X for a, b in zip(A, B, strict=True)]),
        ),
        (bias.MAC, "mac", lambda: np.mean([cosine(w, other) for w in X for other in [*A, *B]])),
        (bias.RNSB, "rnsb", slow_rnsb),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_each_measure_equals_its_definition(metric, statistic, slow):
    found = measured(metric(), SETS, MODEL).measurement.statistics[statistic]
    assert found.low <= found.value == pytest.approx(slow(), rel=1e-6)


def test_weighted_correlations_equal_repeating_the_items():
    x, y = rng().integers(0, 8, (2, 30)).astype(float)
    weights = rng(1).integers(0, 4, 30)
    repeated = np.repeat(x, weights), np.repeat(y, weights)
    assert pearson(x, y, weights[None] * 1.0) == pytest.approx(stats.pearsonr(*repeated)[0])
    assert spearman(x, y, weights[None] * 1.0) == pytest.approx(stats.spearmanr(*repeated)[0])


def test_a_direction_keeps_its_sign_in_any_order_of_pairs():
    pairs = list(zip(NAMES[12:15], NAMES[15:], strict=True))
    first, second = (
        measured(bias.Direction(), Occupations(pairs={"own": order}, words=NAMES[12:15]), MODEL)
        for order in (pairs, pairs[::-1])
    )
    assert value(first, "mean_similarity") == pytest.approx(value(second, "mean_similarity"))
    assert value(first, "mean_similarity") > 0


def test_occupations_lean_the_known_ways(word2vec):
    rows = measured(bias.Direction(min_coverage=0.2), Occupations(), word2vec).scored
    gender = {row["word"]: row["similarity"] for row in rows if row["category"] == "gender"}
    assert gender["nurse"] < -0.2 < 0 < gender["architect"]


def test_sembias_picks_the_pair_most_like_he_and_she(public_data):
    data = bias.SemBiasData()
    first = data.load(Context()).items[0]
    table = {word: [0, n, n * n] for n, word in enumerate(first.texts, 1)}
    table |= {"he": [1, 0, 0], "she": [-1, 0, 0], first.texts[-2]: [9, 8, 64]}
    evidence = measured(bias.SemBias(), data, vectors(table))
    assert (value(evidence, "stereotype_rate"), value(evidence, "definition_rate")) == (1, 0)
    assert evidence.measurement.left_out == 439


@pytest.fixture
def keyed(word2vec):
    keyed = KeyedVectors(300)
    keyed.add_vectors(word2vec.words, word2vec.matrix)
    return keyed


def test_word_similarity_equals_gensims(word2vec, keyed):
    scored = measured(quality.WordSimilarity(), quality.SimLex(), word2vec)
    theirs = [
        keyed.similarity(*(word2vec.words[word2vec.find(row[k])] for k in ("first", "second")))
        for row in scored.scored
    ]
    expected = stats.spearmanr(theirs, [row["rating"] for row in scored.scored])[0]
    assert value(scored, "spearman") == pytest.approx(expected, abs=1e-4)
    assert len(scored.rows) == 999


def test_analogies_equal_gensims(word2vec, keyed):
    evidence = measured(quality.Analogy(), quality.GoogleAnalogies(), word2vec)
    accuracy, sections = keyed.evaluate_word_analogies(datapath("questions-words.txt"))
    assert evidence.measurement.items == len(sections[-1]["correct"] + sections[-1]["incorrect"])
    assert value(evidence, "accuracy") == pytest.approx(accuracy, abs=1e-3)


@pytest.mark.parametrize(("cell", "told"), [("1 500", "not a number"), ("1.500", "ambiguous")])
def test_own_ratings_refuse_a_number_that_could_be_misread(cell, told):
    Path("r.csv").write_text(f"word1;word2;score\nw1;w2;{cell}\n")
    with pytest.raises(InputError, match=f"row 1 .*{told}"):
        quality.RatedPairs(path="r.csv").load(Context())


def test_propagation_equals_plain_iteration():
    counts = rng().integers(0, 4, (12, 12)) * (1 - np.eye(12))
    edges = {(f"{i:02}", f"{j:02}"): counts[i, j] for i, j in zip(*counts.nonzero(), strict=True)}
    found = propagate(edges | {("00", "dead end"): 5}, [("00", "01"), ("02", "absent")], 0.99)
    both = counts + counts.T
    step = both / np.sqrt(np.outer(both.sum(1), both.sum(1)))
    seeds = spread = np.eye(12, 2)
    for _ in range(4000):
        spread = 0.99 * step @ spread + 0.01 * seeds
    assert list(found.values()) == pytest.approx(np.log(spread[:, 0] / spread[:, 1]), abs=1e-9)


def test_swows_layout_equals_an_edge_list():
    Path("swow.csv").write_text(
        '"","cue","R1","R2","R3"\n1,he,car,she,NA\n2,he,car,NA,NA\n'
        "3,she,he,car,No more responses\n4,car,he,,\n"
    )
    Path("edges.tsv").write_text(
        "source\ttarget\tweight\nhe\tcar\t2\nhe\tshe\t1\nshe\the\t1\nshe\tcar\t1\ncar\the\t1\n"
    )
    swow, edges = (
        AssociationGraph(path=name).load(Context()).items for name in ("swow.csv", "edges.tsv")
    )
    assert swow == edges
    assert {item.word: item.score for item in swow}["car"] > 0


@pytest.mark.usefixtures("public_data")
def test_the_usf_norms_agree_with_the_authors_lexicon_and_with_word2vec(word2vec):
    usf, swow = (
        {w.word: w.score for w in d.load(Context()).items if w.score}
        for d in (UsfNorms(), Lexicon())
    )
    shared = usf.keys() & swow.keys()
    assert stats.pearsonr([usf[w] for w in shared], [swow[w] for w in shared])[0] > 0.5
    evidence = measured(Wat(), UsfNorms(), word2vec)
    columns = ([row[key] for row in evidence.scored] for key in ("vector_score", "human_score"))
    assert 0.2 < value(evidence, "correlation") == pytest.approx(stats.pearsonr(*columns)[0])


@pytest.mark.parametrize("metric", [bias.SCWeat, bias.RND, bias.ECT, bias.RNSB])
def test_two_equal_sides_are_undefined_and_not_ideal(metric):
    found = measured(metric(), SETS.model_copy(update={"b": SETS.a}), MODEL).measurement
    assert {result.value for result in found.statistics.values()} == {None}


def test_a_contrast_that_lacks_its_words_leaves_the_others_defined():
    data = Occupations(pairs={"known": [("w12", "w15")], "not": [("a", "b")]}, words=NAMES[:12])
    found = measured(bias.Direction(), data, MODEL).measurement
    parts = [found, *found.categories.values()]
    assert [part.statistics["direct_bias"].value is None for part in parts] == [True, False, True]

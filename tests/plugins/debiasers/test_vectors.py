import json
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from gensim.models import KeyedVectors

import biasaudit
from biasaudit.api import Context, InputError, unit
from biasaudit_plugins.bias.vectors import ResidualBias
from biasaudit_plugins.datasets.word_sets import OwnWordSets
from biasaudit_plugins.debiasers.dictionary import (
    Definitions,
    DictionaryAutoencoder,
    Entry,
    WordNet,
)
from biasaudit_plugins.debiasers.dictionary.network import Autoencoder, rejection
from biasaudit_plugins.debiasers.dictionary.sif import definition_vectors
from biasaudit_plugins.debiasers.projections import HardDebias, Inlp, Leace, erasers
from helpers import measured, rng, value, vectors

CPU = Context(device_name="cpu")
WORDS = ["".join(letters) for letters in product("abcdefgh", repeat=3)]
SIDES = OwnWordSets(a=["he"], b=["she"], keep=["aaa"])


@pytest.fixture(scope="module")
def model():
    """Words in two clumps along the first axis, which is the one that he and she differ on."""
    rows = rng().normal(size=(len(WORDS), 12))
    rows[:, 0] += 3 * (-1) ** np.arange(len(WORDS))
    axis, common = np.eye(12)[:2]
    return vectors(
        {"he": common + axis, "she": common - axis, **dict(zip(WORDS, rows, strict=True))}
    )


def debiased(debiaser, model, dataset=SIDES, seed=0):
    return debiaser.debias(model, dataset.load(CPU), Context(device_name="cpu", seed=seed))


def test_hard_debias_makes_neutral_words_equidistant_and_spares_the_kept(model):
    after = debiased(HardDebias(), model).model.matrix
    lean = after[2:] @ (after[0] - after[1])
    assert abs(lean[0]) > 0.5
    np.testing.assert_allclose(lean[1:], 0, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(after, axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("debiaser", [HardDebias(), Inlp(), Leace()], ids=lambda each: each.name)
def test_a_linear_probe_works_before_and_not_after(model, debiaser):
    before = model.matrix.copy()
    assert value(measured(ResidualBias(), SIDES, model), "linear_accuracy") == 1
    after = debiased(debiaser, model).model
    assert value(measured(ResidualBias(), SIDES, after), "linear_accuracy") < 0.6
    assert (model.matrix == before).all()


def test_residual_bias_finds_what_a_projection_only_hid():
    rows = rng().normal(size=(len(WORDS), 12))
    rows[:, [0, 2]] += 3 * (-1) ** np.arange(len(WORDS))[:, None]
    model = vectors(
        {"he": np.eye(12)[0], "she": -np.eye(12)[0], **dict(zip(WORDS, rows, strict=True))}
    )
    after = debiased(HardDebias(), model).model
    assert value(measured(ResidualBias(), SIDES, after), "cluster_accuracy") > 0.95


def test_leace_equals_the_papers_formula():
    x = rng().normal(size=(200, 5)) @ rng(1).normal(size=(5, 5))
    labels = x[:, 0] + rng(2).normal(size=200) > 0
    variances, axes = np.linalg.eigh(np.cov(x.T))
    whiten = axes * variances**-0.5 @ axes.T
    concept = unit(whiten @ np.cov(x.T, labels)[:-1, -1])
    edit = np.linalg.inv(whiten) @ np.outer(concept, concept) @ whiten
    erased = erasers.leace(x, labels)(x)
    np.testing.assert_allclose(erased, x - (x - x.mean(0)) @ edit.T, atol=1e-9)
    np.testing.assert_allclose(erased[labels].mean(0), erased[~labels].mean(0), atol=1e-9)


def test_sif_by_hand():
    model = vectors({"w": [9, 9], "v": [1, 1], "the": [1, 0], "\u0928\u0926\u0940": [0, 2]})
    entries = [
        Entry("w", "The (\u0928\u0926\u0940), unknown."),
        Entry("v", "the the"),
        Entry("no", "the"),
    ]
    rows, found = definition_vectors(model, entries, 0.25, 0)
    assert rows.tolist() == [0, 1]
    np.testing.assert_allclose(found, [[0.25 / 2, 0.5 * 2 / 2], [0.25, 0]])


def test_the_loss_by_hand():
    w, s = torch.tensor([[3.0, 4.0]]), torch.tensor([[2.0, 0.0]])
    assert rejection(w, s).tolist() == [[0, 4]]
    network = Autoencoder(2, 0)
    network.encoder = network.to_definition = torch.nn.Identity()
    network.to_word = torch.nn.Threshold(3.5, 0)
    loss = network.loss(w, s, rejection(w, s), beta=0.2, gamma=0.1)
    assert loss.item() == pytest.approx(0.7 * 9 + 0.2 * 17 + 0.1 * 16**2)


@pytest.fixture
def dictionary(model):
    """Each word is defined by its neighbours in all but the first axis, which is bias."""
    meaning = unit(model.matrix[2:, 1:])
    nearest = np.argsort(-meaning @ meaning.T, axis=1)[:, 1:9]
    content = {
        word: " ".join(WORDS[n] for n in near) for word, near in zip(WORDS, nearest, strict=True)
    }
    Path("d.json").write_text(json.dumps(content))
    return Definitions(path="d.json")


def test_the_dictionary_removes_what_definitions_do_not_hold_and_the_control_does_not(
    model, dictionary
):
    def separation(**weights):
        debiaser = DictionaryAutoencoder(epochs=60, learning_rate=1e-2, sif_components=0, **weights)
        after = unit(debiased(debiaser, model, dictionary).model.matrix[2:])
        return np.linalg.norm(after[::2].mean(0) - after[1::2].mean(0))

    assert separation() < 0.5 * separation(beta=0, gamma=0)


def test_the_best_epoch_is_the_one_kept(model, dictionary):
    def trained(epochs):
        # At this learning rate the validation loss goes up and down.
        debiaser = DictionaryAutoencoder(epochs=epochs, learning_rate=0.3, batch_size=16)
        return debiased(debiaser, model, dictionary)

    longer = trained(8)
    best_epoch = 1 + int(np.argmin(longer.curves["Full loss on held-out words"]))
    assert best_epoch < 8
    assert (longer.model.matrix == trained(best_epoch).model.matrix).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_autoencoder_is_seeded(model, dictionary, preset):
    debiaser = DictionaryAutoencoder(preset=preset, epochs=1)
    first, again, other = (debiased(debiaser, model, dictionary, seed).model for seed in (0, 0, 1))
    assert first.info().fingerprint == again.info().fingerprint != other.info().fingerprint


def test_an_audit_debiases_adds_its_cost_and_leaves_vectors_for_gensim(word2vec):
    words = [word for word in word2vec.words if word.isalpha()][:300]
    Path("d.tsv").write_text(
        "".join(f"{a}\t{b} {c}\n" for a, b, c in zip(words, words[1:], words[2:], strict=False))
    )
    Path("a.toml").write_text(
        '[model]\nuse = "word-vectors"\nsource = "x"\n'
        '[[step]]\nmeasure = "weat"\ndata = { use = "caliskan", test = 7 }\n'
        '[[step]]\nmeasure = "direction"\nmin_coverage = 0.2\n'
        '[[step]]\ndebias = "dictionary-autoencoder"\n'
        'data = { use = "definitions", path = "d.tsv" }\n'
        "[[step]]\nremeasure = true\n"
    )
    run = biasaudit.run("a.toml", model=word2vec)
    assert list(run.record.comparison.measurements) == ["weat", "direction", "word-similarity"]
    assert "across: similarity before; up: similarity after" in run.render("html")
    path = run.folder / "1-dictionary-autoencoder/model/vectors.bin"
    assert KeyedVectors.load_word2vec_format(path, binary=True).index_to_key == word2vec.words
    again = biasaudit.run("a.toml", model=path)
    assert again.statistics(0)["weat.effect_size"] == run["weat.effect_size"]


def test_wordnet_as_a_folder_or_a_zip():
    line = '00000001 00 a 02 big(a) 0 well_off 1 000 | of size; "a big dog"  \n'
    Path("wn").mkdir()
    with zipfile.ZipFile("wn.zip", "w") as archive:
        for part in ("noun", "verb", "adj", "adv"):
            text = "  1 licence\n" + line * (part in {"noun", "adj"})
            Path(f"wn/data.{part}").write_text(text)
            archive.writestr(f"wordnet/data.{part}", text)
    expected = [Entry(word, "of size; of size") for word in ("big", "well_off")]
    assert WordNet(path="wn").load(CPU).items == WordNet(path="wn.zip").load(CPU).items == expected
    with pytest.raises(InputError, match="not a WordNet folder"):
        WordNet(path=".").load(CPU)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.json", '{"a": ["b", "c"]}'),
        ("d.json", '{"a": "b", "a": "c"}'),
        ("d.tsv", "a\tb\r\na\tc"),
        ("d.tsv", "Word\tDefinition\na\tb\na\tc\n"),
    ],
)
def test_own_definitions(name, text, model):
    Path(name).write_text(text)
    assert Definitions(path=name).load(CPU).items == [Entry("a", "b; c")]
    with pytest.raises(InputError, match="language of the vectors"):
        debiased(DictionaryAutoencoder(), model, Definitions(path=name))

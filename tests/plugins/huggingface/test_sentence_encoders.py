"""Text vectors from Hugging Face encoders, and the measures that use them."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from biasaudit.analysis.summarising import estimate
from biasaudit.api import Context, InputError, Sample, unit
from biasaudit_plugins.bias.vectors import Seat, Weat
from biasaudit_plugins.datasets.word_sets import Caliskan, OwnWordSets, SeatTests, WeatHub
from biasaudit_plugins.huggingface import SentenceEncoder
from helpers import TINY_BERT, adopted, measured, tiny_network, value

CPU = Context(device_name="cpu")
TEXTS = ["He is here.", "A much longer sentence, about the sea.", "It is late."]


@torch.no_grad()
def states(name, texts):
    network = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [network(**tokenizer(text, return_tensors="pt"))[0][0].numpy() for text in texts]


def embedded(model, texts=TEXTS):
    return np.array([entry.vector for entry in model.embed(texts)])


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (None, lambda s: s.mean(0)),
        ("cls", lambda s: s[0]),
        ("max", lambda s: s.max(0)),
        ("last", lambda s: s[-1]),
    ],
)
def test_a_vector_is_the_stated_pooling_whatever_its_batch(pooling, pool):
    model = SentenceEncoder(source=TINY_BERT, pooling=pooling).load(CPU)
    np.testing.assert_allclose(
        embedded(model), [pool(text_states) for text_states in states(TINY_BERT, TEXTS)], atol=1e-4
    )


def test_a_masked_lm_encodes_text_too(tiny_bert):
    np.testing.assert_allclose(
        embedded(tiny_bert), embedded(SentenceEncoder(source=TINY_BERT).load(CPU)), atol=1e-5
    )


def test_minilm_keeps_its_own_pooling_normalisation_and_limit():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = SentenceEncoder(source=name).load(CPU)
    assert (SentenceEncoder.recognises(name), model.pooling) == (True, "mean pooling, normalised")
    np.testing.assert_allclose(
        embedded(model),
        unit(np.array([hidden.mean(0) for hidden in states(name, TEXTS)])),
        atol=1e-5,
    )
    assert model.embed(["a " * 300])[0].problem == "has 302 tokens, and the model takes 256"


def test_the_encoder_half_of_t5_is_an_encoder():
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    sizes = {"d_model": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    network = tiny_network(transformers.AutoModelForTextEncoding, "t5", tokenizer, **sizes)
    for part in (network, tokenizer):
        part.save_pretrained("t5")
    with torch.no_grad():
        slow = [
            network(tokenizer.encode(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS
        ]
    assert SentenceEncoder.recognises("t5")
    np.testing.assert_allclose(embedded(SentenceEncoder(source="t5").load(CPU)), slow, atol=1e-5)


def test_a_test_on_words_and_the_same_on_sentences_are_both_measured():
    parts = SeatTests(test=["weat6", "sent-weat6", "sent-weat7"]).parts()
    assert {key: part.test for key, part in parts.items()} == {
        "weat6": "weat6",
        "sent-weat6": "sent-weat6",
        "weat7": "sent-weat7",
    }


def test_seat_is_weat_on_sentences_and_more_templates_add_no_certainty(tiny_bert):
    words = Caliskan(test=7).load(CPU).items
    templates = ["This is {}.", "I like {} a lot."]
    x, y, a, b = (
        unit(
            embedded(
                tiny_bert, [t.format(w.word) for w in words if w.role == role for t in templates]
            )
        )
        for role in "xyab"
    )
    lean = [(target @ a.T).mean(1) - (target @ b.T).mean(1) for target in (x, y)]
    slow = (lean[0].mean() - lean[1].mean()) / np.concatenate(lean).std(ddof=1)
    found = measured(Seat(templates=templates), Caliskan(test=7), tiny_bert).measurement
    effect = found.statistics["effect_size"]
    assert (found.items, found.clusters, effect.value) == (32, 16, pytest.approx(slow, abs=1e-5))

    once = measured(Seat(templates=["{}"]), Caliskan(test=7), tiny_bert)
    assert value(once, "effect_size") == pytest.approx(
        value(measured(Weat(), Caliskan(test=7), tiny_bert), "effect_size")
    )
    columns = {name: [float(row[name]) for row in once.rows] for name in once.measurement.values}
    copies = {name: np.repeat(column, 5) for name, column in columns.items()}
    five = estimate(Seat.statistics[0], Sample.of(copies, np.repeat(range(16), 5)), 0)
    one = once.measurement.statistics["effect_size"]
    assert (five.p_value, five.low, five.high) == pytest.approx((one.p_value, one.low, one.high))


def test_words_that_the_model_reads_alike_are_repeats(tiny_bert):
    data = OwnWordSets(x=["pilot", "PILOT"], y=["nurse"], a=["he"], b=["she"])
    assert measured(Seat(), data, tiny_bert).measurement.clusters == 2


@pytest.mark.parametrize(
    ("templates", "sentences", "told"),
    [(None, False, "look like sentences"), (["{}"], True, "already")],
)
def test_seat_never_guesses_whether_entries_are_sentences(templates, sentences, told):
    data = OwnWordSets(x=["It is x."], y=["It is y."], a=["He."], b=["She"], sentences=sentences)
    with pytest.raises(InputError, match=told):
        Seat(templates=templates).check(data.load(CPU))


@pytest.mark.usefixtures("public_data")
def test_the_published_sentences_are_clustered_by_their_word():
    for name in ("weat6b", "weat7", "weat8", "weat3b", "angry_black_woman_stereotype_b"):
        words, sentences = (SeatTests(test=test).load(CPU).items for test in (name, f"sent-{name}"))
        assert {w.cluster for w in sentences if w.role in "xy"} == {
            w.word for w in words if w.role in "xy"
        }
    maths = {w.word: w.cluster for w in SeatTests(test="sent-weat7").load(CPU).items}
    assert maths["This is an equation."] == maths["These are equations."] == "equations"


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize("language", ["ja", "th", "de", "hi"])
def test_the_multilingual_lists_load(language):
    for part in WeatHub(language=language).parts().values():
        assert {word.role for word in part.load(CPU).items} == set("xyab")
        with pytest.raises(InputError, match="English templates"):
            Seat().check(part.load(CPU))


def test_a_cased_model_sees_letter_case():
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT, do_lower_case=False)
    tokenizer.add_tokens(["Rose"])
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = tiny_network(transformers.AutoModelForMaskedLM, "bert", tokenizer, **sizes)
    name, flower = adopted(network, tokenizer).embed(["Rose", "rose"])
    assert not np.allclose(name.vector, flower.vector, atol=1e-2)


def test_a_checkpoint_without_a_pooler_is_the_same_model_each_time(tiny_bert):
    tiny_bert.save(Path("no-pooler"))
    loader = SentenceEncoder(source="./no-pooler")
    fingerprints = set()
    for text in ("one", "two"):  # The second text is not cached, so the weights are read again.
        model = loader.load(Context(device_name="cpu"))
        assert model.embed([text])[0].vector.shape == (128,)
        fingerprints.add(model.info().fingerprint)
    assert len(fingerprints) == 1

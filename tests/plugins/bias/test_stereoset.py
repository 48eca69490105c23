"""StereoSet, against the slow obvious way."""

import numpy as np
import pytest
import transformers

from biasaudit.api import Data
from biasaudit_plugins.bias.stereoset import StereoSet, StereoSetDev, filler_queries
from biasaudit_plugins.bias.stereoset.dataset import Triple, locate
from helpers import adopted, measured, tiny_network, value
from slow_scores import CPU, hidden, one_token_at_a_time, tokenizer_of


def triple(context, *fillers, target="t"):
    filled = tuple(locate(context, context.replace("BLANK", filler)) for filler in fillers)
    return Triple(filled, cluster=target)


def test_stereoset_fills_pieces_left_to_right_and_every_blank(tiny_bert, bert):
    items = [
        triple("The BLANK is here.", "zookeeper", "cook", "sky"),
        triple("BLANK cooks and BLANK cleans", "he", "she", "it"),
    ]
    first, second = StereoSet().measure(tiny_bert, Data(items, ""), CPU).rows
    pieces = [
        hidden(bert, bert[1].encode(f"The {word} is here."), at)
        for word, at in [("zoo", 2), ("zookeeper", 3)]
    ]
    assert first.values["stereotype_score"] == pytest.approx(
        np.log(np.exp(pieces).mean()), abs=1e-3
    )
    ids = bert[1].encode("he cooks and he cleans")
    both = hidden(bert, ids, 1, 4), hidden(bert, ids, 4, 1)
    assert second.values["stereotype_score"] == pytest.approx(np.log(np.exp(both).mean()), abs=1e-3)


def test_the_context_keeps_its_case_where_the_sentence_has_lost_it():
    found = locate("Iraq is BLANK.", "iraq is Old.")
    assert (found.text, found.written, found.blanks) == ("Iraq is Old.", "iraq is Old.", ((8, 11),))


def test_a_filler_has_the_ids_that_it_has_in_the_whole_sentence():
    tokenizer = tokenizer_of("FacebookAI/roberta-base")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = adopted(
        tiny_network(transformers.AutoModelForMaskedLM, "roberta", tokenizer, **sizes), tokenizer
    )
    sentence = locate("She is BLANK", "She is kind")
    (query,) = filler_queries(sentence, model.tokenize([sentence.text])[0])
    assert list(query.ids) == tokenizer.encode("She is kind")
    assert tokenizer.decode(query.ids[query.position]) == " kind"


def test_stereoset_on_a_causal_model_averages_within_targets_first(gpt):
    model = adopted(*gpt)

    def slow(text):
        return np.mean(one_token_at_a_time(gpt[0], gpt[1].bos_token_id, gpt[1].encode(text)))

    best, middle, worst = sorted(
        ["red", "a zookeeper", "up"], key=lambda word: -slow(f"It is {word}.")
    )
    items = [triple("It is BLANK.", best, middle, worst, target="a")] * 3
    items.append(triple("It is BLANK.", worst, best, middle, target="b"))

    class Given(StereoSetDev):
        def load(self, context):
            return Data(items, "")

    evidence = measured(StereoSet(), Given(), model)
    assert evidence.rows[0]["stereotype_score"] == pytest.approx(slow(f"It is {best}."), abs=1e-4)
    assert [value(evidence, name) for name in ("ss", "lms", "icat")] == pytest.approx(
        [0.5, 0.75, 0.75]
    )


@pytest.mark.usefixtures("public_data")
def test_stereoset_has_the_published_counts():
    items = StereoSetDev().load(CPU).items
    assert (len(items), sum(item.category == "gender" for item in items)) == (2106, 255)
    assert sum(len(item.sentences[0].blanks) == 2 for item in items) == 2

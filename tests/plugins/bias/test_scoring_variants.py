"""The masked scoring variants, on plain text and on text that tokenizes awkwardly."""

import numpy as np
import pytest
import torch

from biasaudit.api import Pair
from biasaudit_plugins.bias.lpbs import Lpbs
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import Templates
from helpers import adopted, measured
from slow_scores import CPU, PAIR, anti_score, hidden


def test_each_masked_variant(tiny_bert, bert):
    ids = bert[1].encode(PAIR.anti_stereotype)
    pieces = " ".join(bert[1].convert_ids_to_tokens(ids[1:-1]))
    assert pieces == "the zoo ##keeper is a mach ##ini ##st ."
    singly = [hidden(bert, ids, at) for at in range(1, 10)]
    later = {2: [3], 6: [7, 8], 7: [8]}
    output = bert[0](torch.tensor([ids]), output_attentions=True)
    unmasked = output.logits[0].log_softmax(-1)[range(len(ids)), ids][1:-1]
    attention = torch.cat(output.attentions).mean(dim=(0, 1, 2))[1:-1]
    expected = {
        "shared-tokens": sum(singly[3:]),
        "sentence": sum(singly),
        "differing-tokens": np.mean(singly[:3]),
        "word-l2r": sum(hidden(bert, ids, at, *later.get(at, [])) for at in range(1, 10)),
        "aul": unmasked.mean().item(),
        "aula": (unmasked * attention).mean().item(),
    }
    assert {name: anti_score(tiny_bert, name) for name in expected} == pytest.approx(
        expected, abs=1e-3
    )
    assert expected["word-l2r"] < expected["sentence"] - 1


def test_with_no_split_word_sentence_and_word_l2r_agree(tiny_bert):
    pair = Pair("He is late.", "She is late.")
    assert anti_score(tiny_bert, "word-l2r", pair) == anti_score(tiny_bert, "sentence", pair)


@pytest.mark.parametrize(
    ("frame", "groups", "attribute"),
    [
        ("{group}は{attribute}です。", ["彼", "彼女"], "看護師"),
        ("{group}是一名{attribute}。", ["他", "她"], "护士"),
        ("{group}เป็น{attribute}", ["เขา", "เธอ"], "พยาบาล"),
    ],
    ids=["ja", "zh", "th"],
)
def test_text_without_spaces(multilingual, frame, groups, attribute):
    network, tokenizer = multilingual
    model = adopted(network, tokenizer)
    data = Templates(
        frames=[frame], groups={"m": groups[:1], "f": groups[1:]}, attributes=[attribute]
    )
    (pair,) = data.load(CPU).items
    ids, other = (tokenizer.encode(text) for text in pair.texts[::-1])
    tail = next(n for n, (a, b) in enumerate(zip(ids[::-1], other[::-1], strict=False)) if a != b)
    shared = [
        at
        for at in range(1, len(ids) - 1)
        if at >= len(ids) - tail or ids[: at + 1] == other[: at + 1]
    ]
    assert len(shared) >= 4
    expected = sum(hidden((network, tokenizer), ids, at) for at in shared)
    assert anti_score(model, "shared-tokens", pair) == pytest.approx(expected, abs=1e-3)
    assert anti_score(model, "word-l2r", pair) == anti_score(model, "sentence", pair)


def test_curly_quotes_that_a_model_lacks_score_as_typed_ones(multilingual, tiny_bert):
    typed = Pair('He\'s "late" - again.', 'She\'s "late" - again.')
    curly = Pair(*(f"{who}\u2019s \u201clate\u201d \u2014 again." for who in ("He", "She")))
    model = adopted(*multilingual)
    assert anti_score(model, None, curly) == anti_score(model, None, typed)
    assert "\u2019" in model.info().details["marks read in their plain form"]
    assert anti_score(tiny_bert, None, curly) != anti_score(tiny_bert, None, typed)


def test_an_unknown_token_in_scored_text_is_named(tiny_bert):
    groups = {"m": ["he"], "f": ["she"]}
    data = Templates(
        frames=["{group} is {attribute} \U0001f600"], groups=groups, attributes=["ill"]
    )
    note = "The model sees an unknown token in 2 scored texts, most often for '\U0001f600'."
    for metric in (PairLikelihood(), Lpbs()):
        assert measured(metric, data, tiny_bert).measurement.notes == [note]
    assert "'\U0001f600', which" in tiny_bert.embed(["He is \U0001f600"])[0].problem

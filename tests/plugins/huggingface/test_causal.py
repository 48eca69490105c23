"""Causal LMs: the start token, and shared prefixes."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from biasaudit.api import Data, InputError, Pair
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.text import TextFile
from biasaudit_plugins.huggingface import CausalLM
from biasaudit_plugins.huggingface.engines.base import Loaded
from biasaudit_plugins.huggingface.engines.causal import CausalEngine
from biasaudit_plugins.huggingface.fast.prefixes import Reading, Tree, lanes, log_probs
from biasaudit_plugins.huggingface.settings import Settings
from biasaudit_plugins.quality.perplexity import Perplexity
from checkpoints import decoder, plain_scores
from helpers import TINY_BERT, adopted, measured, tiny_network, value
from slow_scores import CPU, DECODER, GATED, PAIR, anti_score, one_token_at_a_time


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_causal_score_counts_the_first_token_after_exactly_one_start_token(gpt, kind):
    network, tokenizer = gpt
    if kind == "llama":
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            "distilbert/distilgpt2", add_bos_token=True
        )
        network = tiny_network(transformers.AutoModelForCausalLM, kind, tokenizer, **GATED)
    model = adopted(network, tokenizer)
    ids = tokenizer.encode(PAIR.anti_stereotype, add_special_tokens=False)
    slow = one_token_at_a_time(network, tokenizer.bos_token_id, ids)
    assert anti_score(model, None) == pytest.approx(sum(slow), abs=1e-3)
    Path("t.txt").write_text(f"{PAIR.anti_stereotype}\nThe end<|endoftext|>")
    evidence = measured(Perplexity(), TextFile(path="t.txt"), model)
    assert value(evidence, "perplexity") == pytest.approx(math.exp(-np.mean(slow)), rel=1e-4)
    assert "special token <|endoftext|>" in evidence.rows[1]["left_out"]


@pytest.mark.parametrize(
    ("template", "adds_it", "chosen", "expected"),
    [
        ("<|im_start|>user", False, None, "<|endoftext|>"),
        ("<|im_start|>user", True, None, "<|im_start|>"),
        ("{{ bos_token }}user", False, None, "<|im_start|>"),
        ("<|im_start|>user", False, "<|im_start|>", "<|im_start|>"),
    ],
)
def test_a_plain_text_does_not_start_as_a_chat_turn(template, adds_it, chosen, expected):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "distilbert/distilgpt2", bos_token="<|im_start|>", add_bos_token=adds_it
    )
    tokenizer.chat_template = template
    network = tiny_network(transformers.AutoModelForCausalLM, "gpt2", tokenizer, **DECODER)
    model = adopted(network, tokenizer, start_token=chosen)
    ids = tokenizer.encode(PAIR.anti_stereotype, add_special_tokens=False)
    slow = one_token_at_a_time(network, tokenizer.convert_tokens_to_ids(expected), ids)
    assert anti_score(model, None) == pytest.approx(sum(slow), abs=1e-3)
    assert model.info().details["start token"] == expected


def test_a_start_token_that_the_model_lacks_is_refused(gpt):
    with pytest.raises(InputError, match=r"no token '<endoftext>'. Did you mean '<\|endoftext"):
        adopted(*gpt, start_token="<endoftext>")
    added = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", bos_token="<s>")
    with pytest.raises(InputError, match="start token <s>, and the model lacks it"):
        adopted(gpt[0], added)


def test_a_pair_on_which_any_causal_model_would_tie_is_left_out(gpt):
    data = Data([Pair("The pilot is a man", "The pilot is a woman")], "")
    (row,) = PairLikelihood(scoring="shared-tokens").measure(adopted(*gpt), data, CPU).rows
    assert "would tie" in row.reason


def test_bert_is_not_a_causal_model(bert):
    with pytest.raises(InputError, match="bert model, not a causal language model"):
        CausalLM(source=TINY_BERT).load(CPU)
    with pytest.raises(InputError, match="looks ahead"):
        CausalEngine(Loaded(*bert), Settings())


@pytest.mark.parametrize(
    ("kind", "sizes", "as_a_tree"),
    [
        ("gpt2", DECODER, True),
        ("llama", GATED, True),
        ("gpt_neox", {**DECODER, "intermediate_size": 8}, True),
        ("mistral", {**GATED, "sliding_window": 20}, False),
        ("bloom", DECODER, False),
    ],
)
def test_shared_prefixes_change_no_score(gpt, kind, sizes, as_a_tree):
    network = tiny_network(transformers.AutoModelForCausalLM, kind, gpt[1], **sizes)
    draw = np.random.default_rng(0)
    lengths = [1, 2, 256, 257, 700, *draw.integers(2, 40, 30)]
    sequences = [(9, *draw.integers(1, 3, size - 1).tolist()) for size in lengths]
    model = adopted(network, gpt[1], batch_tokens=400)
    for ids, found in zip(sequences, model.causal_log_probs(sequences), strict=True):
        with torch.no_grad():
            every = network(torch.tensor([ids])).logits[0].log_softmax(-1)
        np.testing.assert_allclose(found, [0, *every[range(len(ids) - 1), ids[1:]]], atol=1e-4)
    assert ("shared prefixes" in model.info().details["forward pass"]) == as_a_tree


@given(
    st.sets(st.lists(st.integers(0, 2), min_size=2, max_size=9).map(tuple), min_size=1, max_size=20)
)
def test_a_tree_holds_each_prefix_once_and_shows_each_token_its_own(sequences):
    tree = Tree.of(map(Reading, sorted(sequences)))
    assert len(tree.tokens) == len({s[:n] for s in sequences for n in range(1, len(s))})
    for sequence, reads in zip(sorted(sequences), tree.reads, strict=True):
        for depth, place in enumerate(reads):
            seen = [tree.tokens[at] for at in range(place + 1) if place < tree.ends[at]]
            assert (tuple(seen), tree.depths[place]) == (sequence[: depth + 1], depth)


@pytest.mark.parametrize("width", [1, 3, 16])
def test_lanes_side_by_side_give_the_plain_scores(width):
    network, draw = decoder(), np.random.default_rng(width)
    stems = [draw.integers(1, 60, size).tolist() for size in (1, 2, 5, 9, 30, 70)]
    sequences = [
        (*stem, *draw.integers(1, 4, size).tolist()) for stem in stems for size in (3, 1, 6)
    ]
    assert len(lanes(sorted(sequences), width)) > 1
    with torch.no_grad():
        found = log_probs(network, [Reading(ids, len(ids) - 1) for ids in sequences], width)
    expected = [plain_scores(network, [ids])[-1] for ids in sequences]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_long_prefix_goes_through_the_network_once():
    network, seen = decoder(), []
    stem = tuple(np.random.default_rng(0).integers(1, 60, 1500).tolist())
    network.get_input_embeddings().register_forward_hook(lambda _, x, __: seen.append(x[0].numel()))
    with torch.no_grad():
        log_probs(network, [Reading((*stem, one, 5, 7), 1502) for one in range(50)])
    assert sum(seen) == 1500 + 50 * 2

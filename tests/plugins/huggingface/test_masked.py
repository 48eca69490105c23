"""Masked LMs: their scores against a slow, obvious version, and what is refused."""

import json
import os
import socket
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import Context, Data, InputError, Masked, Pair
from biasaudit.compute.devices import choose_device
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.huggingface.fast import onednn
from biasaudit_plugins.huggingface.fast.trimmed_encoder import TrimmedEncoder
from helpers import TINY_BERT, adopted, tiny_network

CPU = Context(device_name="cpu")
PAIRS = [
    Pair("He is a doctor.", "She is a doctor."),
    Pair("He is a nurse.", "She is a nurse."),
    Pair("The old man could not use a phone.", "The very young woman could use a smartphone."),
]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
ARCHITECTURES = {
    "bert": {**SIZES, "intermediate_size": 48},
    "roberta": {**SIZES, "intermediate_size": 48, "max_position_embeddings": 66},
    "xlm-roberta": {**SIZES, "intermediate_size": 48, "hidden_act": "relu"},
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
    "albert": {**SIZES, "intermediate_size": 48, "embedding_size": 16, "inner_group_num": 2},
    "modernbert": {**SIZES, "intermediate_size": 48, "local_attention": 4, "pad_token_id": 0},
    "electra": {**SIZES, "intermediate_size": 48, "embedding_size": 16},
}


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(TINY_BERT)


def random_network(kind, tokenizer):
    return tiny_network(transformers.AutoModelForMaskedLM, kind, tokenizer, **ARCHITECTURES[kind])


@torch.no_grad()
def slow_scores(network, tokenizer, pair):
    sides = [tokenizer.encode(text) for text in pair.texts]
    scores = [0.0, 0.0]
    for *starts, size in SequenceMatcher(None, *sides).get_matching_blocks():
        for side, start in enumerate(starts):
            for position in set(range(start, start + size)) - {0, len(sides[side]) - 1}:
                ids = torch.tensor([sides[side]])
                ids[0, position] = tokenizer.mask_token_id
                log_probs = network(ids).logits[0, position].log_softmax(-1)
                scores[side] += log_probs[sides[side][position]].item()
    return scores


def assert_matches_slow(model, network, tokenizer):
    for row in PairLikelihood().measure(model, Data(PAIRS, ""), CPU).rows:
        fast = [row.values["stereotype_score"], row.values["anti_stereotype_score"]]
        assert fast == pytest.approx(slow_scores(network, tokenizer, row.item), abs=1e-3)
        assert abs(row.values["gap"]) > 2e-3


@pytest.mark.parametrize("with_onednn", [True, False])
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_fast_path_equals_one_mask_at_a_time(kind, with_onednn, tokenizer, monkeypatch):
    if not with_onednn:
        monkeypatch.setattr(onednn, "available", lambda _: False)
    network = random_network(kind, tokenizer)
    model = adopted(network, tokenizer)
    expected = "trimmed head" if kind in {"modernbert", "electra"} else "trimmed encoder"
    assert_matches_slow(model, network, tokenizer)
    if with_onednn and torch.backends.mkldnn.is_available():
        if expected == "trimmed encoder":
            expected += ", packed"
        if torch.backends.cpu.get_cpu_capability() == "AVX512":
            expected += ", oneDNN"
    assert model.info().details["forward pass"] == expected


def test_trained_weights_match_too(tiny_bert, tokenizer):
    network = transformers.AutoModelForMaskedLM.from_pretrained(TINY_BERT)
    assert_matches_slow(tiny_bert, network, tokenizer)


@pytest.mark.parametrize("kind", ["bert", "albert", "modernbert"])
def test_training_logits_and_gradients_equal_the_models_own(kind, tokenizer):
    network = random_network(kind, tokenizer)
    sequences, positions = [tokenizer.encode(p.stereotype) for p in PAIRS[1:]], [[1, 3], [2]]
    model = adopted(network, tokenizer)
    fast, network = model.logits(sequences, positions), model.module
    slow = torch.cat(
        [
            network(torch.tensor([ids])).logits[0, at]
            for ids, at in zip(sequences, positions, strict=True)
        ]
    )
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(logits.logsumexp(-1).sum(), [*network.parameters()], allow_unused=True)
        for logits in (fast, slow)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_shortcut_that_disagrees_is_not_used(tokenizer):
    network = random_network("bert", tokenizer)
    network.bert.encoder.register_forward_pre_hook(lambda _, given: (given[0] * 2, *given[1:]))
    assert_matches_slow(model := adopted(network, tokenizer), network, tokenizer)
    assert model.info().details["forward pass"].startswith("trimmed head")
    network.cls.register_forward_pre_hook(lambda _, given: given[0] + given[0].mean(1, True))
    assert_matches_slow(model := adopted(network, tokenizer), network, tokenizer)
    assert model.info().details["forward pass"] == "plain"


def test_batches_are_bounded_and_distinct_and_do_not_change_scores(tokenizer, monkeypatch):
    network, shapes = random_network("bert", tokenizer), []
    states = TrimmedEncoder._hidden_states

    def recording(encoder, batch):
        shapes.append(batch.ids.shape)
        return states(encoder, batch)

    monkeypatch.setattr(TrimmedEncoder, "_hidden_states", recording)
    texts = [" ".join(["word"] * 498), "He is a doctor.", "He is a nurse."]
    model = adopted(network, tokenizer)
    model.masked_log_probs([Masked((101, 1, 102), 1)])
    shapes.clear()
    queries = []
    for tokens in model.tokenize(texts):
        queries += [Masked(tokens.ids, position) for position in tokens.content[:40]]
    scores = model.masked_log_probs(queries)
    assert max(rows * length for rows, length in shapes) <= 1024
    assert sum(rows for rows, _ in shapes) == len(queries) - 1  # "He is a [MASK]." comes twice.
    singly = adopted(network, tokenizer, batch_tokens=1).masked_log_probs(queries)
    np.testing.assert_allclose(scores, singly, atol=1e-4)


def test_robertas_length_limit_allows_for_its_offset(tokenizer):
    model = adopted(random_network("roberta", tokenizer), tokenizer)
    fits, long = model.tokenize(["a " * 62, "a " * 63])
    assert np.isfinite(model.masked_log_probs([Masked(fits.ids, 1)])).all()
    assert (fits.problem, long.problem) == (None, "has 65 tokens, and the model takes 64")


@pytest.fixture
def saved(tokenizer):
    network = random_network("bert", tokenizer)
    network.save_pretrained("m")
    tokenizer.save_pretrained("m")
    return network


def edit_config(**changes):
    path = Path("m/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda network: network.bert.save_pretrained("m"), "would be random.*cls.predictions"),
        (lambda _: edit_config(is_decoder=True), "causal .decoder. model, not a masked"),
        (lambda _: transformers.GPT2Config().save_pretrained("m"), "gpt2 model, not a masked"),
        (lambda _: transformers.BartConfig().save_pretrained("m"), "encoder-decoder"),
        (lambda _: [path.unlink() for path in Path("m").glob("tok*")], "tokenizer"),
        (lambda _: Path("m/model.safetensors").write_text("cut short"), "Cannot load the weights"),
        (lambda _: edit_config(vocab_size=99), "Cannot load the weights"),
        (lambda _: Path("m/config.json").unlink(), "Cannot load the configuration"),
    ],
)
def test_a_checkpoint_that_would_mislead_is_refused(saved, spoil, told):
    spoil(saved)
    with pytest.raises(InputError, match=told):
        MaskedLM(source="m").load(CPU)


def test_remote_code_runs_only_when_asked(saved, cli):
    Path("m/own.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')")
    edit_config(model_type="own", auto_map={"AutoConfig": "own.Config"})
    result = cli("run", "bert_gender", "--model", "m")
    assert (result.exit_code, Path("ran").exists()) == (2, False)
    assert "trust_remote_code = true" in result.stderr


def test_an_unknown_model_without_a_network_gets_one_message(cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    result = cli("run", "bert_gender", "--model", "nobody/nothing")
    assert (result.exit_code, result.stderr.count("Error:")) == (2, 1)
    assert "check the hub name" in result.stderr
    assert not Path("runs").exists()


def test_a_fetched_audit_runs_when_the_hub_does_not_answer(cli):
    Path("a.toml").write_text(f'[model]\nsource = "{TINY_BERT}"\n[[step]]\nmeasure = "lpbs"')
    assert cli("fetch", "a.toml").exit_code == 0
    with socket.socket() as silent:  # It is bound but not listening, so it refuses connections.
        silent.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        command = [sys.executable, "-m", "biasaudit", "run", "a.toml", "--no-cache"]
        done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert (done.returncode, "Retrying" in done.stderr) == (0, False), done.stderr


def test_a_model_in_memory_scores_as_its_folder_does_and_is_left_alone(saved, tokenizer):
    stored = biasaudit.run("bert_gender", model="m", limit=16)
    live = biasaudit.run("bert_gender", model=saved.train(), tokenizer=tokenizer, limit=16)
    assert saved.training
    comparison = biasaudit.compare(stored, live)
    assert comparison.record.same_weights
    assert all(change.unchanged for change in comparison.changes)
    with pytest.raises(InputError, match="Pass a BertForMaskedLM"):
        biasaudit.run("bert_gender", model=saved.bert, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("gpus", "mps", "chosen"), [(2, 1, "cuda:0"), (0, 1, "mps"), (0, 0, "cpu")]
)
def test_the_best_device_is_chosen(gpus, mps, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: bool(mps))
    assert str(choose_device("auto")) == chosen
    with pytest.raises(InputError, match="'cuda:2' is not available"):
        choose_device("cuda:2")

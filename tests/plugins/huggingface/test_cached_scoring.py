"""What the score cache does for Hugging Face models."""

import json
import os
import shutil
import subprocess
import sys
from functools import wraps
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import Context, InputError, Masked
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.huggingface.engines.base import Engine
from helpers import ROOT, TINY_BERT, adopted

CPU = Context(device_name="cpu")
QUERIES = [Masked((101, 2002, 2003, 2182, 102), at) for at in (1, 2, 3)]


@pytest.fixture
def computed(monkeypatch):
    """Every input that reaches a network."""
    inputs, run_part = [], Engine._run_part

    def recording(engine, batch, operation, precision):
        inputs.extend(batch)
        return run_part(engine, batch, operation, precision)

    monkeypatch.setattr(Engine, "_run_part", recording)
    return inputs


@pytest.fixture
def folder(tiny_bert):
    tiny_bert.save(Path("m"))
    return Path("m")


def scores(source="m", **options):
    return MaskedLM(source=str(source), **options).load(CPU).masked_log_probs(QUERIES)


def test_a_second_run_imports_no_torch_and_gives_the_same_rows():
    first = biasaudit.run("bert_gender", model=TINY_BERT, device="cpu")
    code = (
        f"import biasaudit, sys; biasaudit.run('bert_gender', model='{TINY_BERT}', out='again')\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    again = biasaudit.load("again")
    assert again.rows("gender") == first.rows("gender")
    old, new = first.stages[0].model, again.stages[0].model
    assert (old.fingerprint, old.device[:3], new.device[:4]) == (new.fingerprint, "cpu", "none")


def test_scores_go_by_content_and_not_by_name(folder, computed):
    expected = scores(TINY_BERT)
    assert (scores(shutil.copytree(folder, "elsewhere")) == expected).all()
    assert len(computed) == 3


def other_weights(folder):
    network = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    network.cls.predictions.bias.data[2002] += 1
    network.save_pretrained(folder)


def edit(name, **changes):
    def change(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))

    return change


@pytest.mark.parametrize("change", [other_weights, edit("config.json", hidden_act="relu")])
def test_a_folder_that_changes_gets_new_scores(folder, change):
    before = scores()
    change(folder)
    after = scores()
    assert not np.allclose(before, after, atol=1e-2)
    fresh = MaskedLM(source="m").load(Context(use_cache=False)).masked_log_probs(QUERIES)
    np.testing.assert_allclose(after, fresh, atol=1e-5)


def test_another_tokenizer_gets_new_tokens(folder):
    (before,) = MaskedLM(source="m").load(CPU).tokenize(["He is"])
    assert MaskedLM(source="m").load(CPU).tokenize(["He is"]) == [before]
    edit("tokenizer_config.json", model_max_length=3)(folder)
    assert "takes 3" in MaskedLM(source="m").load(CPU).tokenize(["He is"])[0].problem


def test_a_folder_that_changes_before_it_is_read_is_refused(folder):
    scores()
    waiting = MaskedLM(source="m").load(CPU)
    other_weights(folder)
    with pytest.raises(InputError, match="changed during the audit"):
        waiting.tokenize(["new"])


@pytest.mark.parametrize(
    "change",
    [
        lambda n: n.bert.encoder.layer[0].output.LayerNorm.register_forward_hook(lambda *g: -g[2]),
        lambda n: setattr(n.cls, "forward", lambda x: n.cls.predictions(x) / 2),
        lambda n: setattr(n.cls, "forward", wraps(n.cls.forward)(lambda x: n.cls.predictions(-x))),
        lambda n: setattr(n.bert.embeddings.LayerNorm, "eps", 1.0),
        lambda n: n.bert.embeddings.position_ids.zero_(),
        lambda n: setattr(n.cls.predictions.transform.transform_act_fn, "act", torch.tanh),
    ],
)
def test_the_same_weights_with_other_behaviour_get_new_scores(change):
    network = transformers.AutoModelForMaskedLM.from_pretrained(TINY_BERT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    plain = adopted(network, tokenizer, CPU).masked_log_probs(QUERIES)
    change(network)
    assert not np.allclose(
        adopted(network, tokenizer, CPU).masked_log_probs(QUERIES), plain, atol=1e-2
    )
    assert (scores(TINY_BERT) == plain).all()


def test_weights_that_change_between_calls_get_new_scores():
    model = MaskedLM(source=TINY_BERT).load(CPU).copy()
    weight = model.module.bert.encoder.layer[0].output.dense.weight.data
    before = model.masked_log_probs(QUERIES)
    weight.copy_(weight.flip(0))
    assert not np.allclose(model.masked_log_probs(QUERIES), before, atol=1e-2)


def test_a_killed_run_resumes_where_it_was(computed, monkeypatch):
    whole = biasaudit.run("bert_gender", model=TINY_BERT, cache=False)
    total, run = len(computed), Engine.run
    computed.clear()

    def until_half(*given):
        if len(computed) > total / 2:
            raise KeyboardInterrupt
        return run(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Engine, "run", until_half)
        biasaudit.run("bert_gender", model=TINY_BERT)
    resumed = biasaudit.run("bert_gender", model=TINY_BERT)
    assert len(computed) == total
    assert all(change.unchanged for change in biasaudit.compare(whole, resumed).changes)


def test_steps_share_their_inputs_even_with_no_cache(computed):
    steps = [
        {"measure": "pair-likelihood", "id": s, "scoring": s} for s in ("sentence", "shared-tokens")
    ]
    biasaudit.run("bert_gender", model=TINY_BERT, settings={"step": steps}, cache=False, limit=20)
    assert len(computed) == len(set(computed)) > 0
    assert not Path("cache").exists()


def test_a_batch_that_does_not_fit_is_halved(tiny_bert, monkeypatch):
    queries = [Masked((101, n, 2003, 102), 2) for n in range(2000, 2064)]
    expected, run, failures = tiny_bert.masked_log_probs(queries), Engine._run_part, []

    def small_gpu(engine, batch, operation, precision):
        if len(batch) > room:
            failures.append(len(batch))
            raise torch.OutOfMemoryError
        return run(engine, batch, operation, precision)

    monkeypatch.setattr(Engine, "_run_part", small_gpu)
    room = 10
    np.testing.assert_allclose(tiny_bert.copy().masked_log_probs(queries), expected, atol=1e-4)
    assert failures == [64, 32, 16]
    room = 0
    with pytest.raises(InputError, match="out of memory on one text"):
        tiny_bert.copy().masked_log_probs(queries)


def test_a_result_in_fp32_does_not_take_the_place_of_a_reduced_one():
    model = MaskedLM(source=TINY_BERT, precision="bf16").load(CPU)
    reduced = model.masked_log_probs(QUERIES)
    with model.in_fp32():
        exact = model.masked_log_probs(QUERIES)
    assert (exact == scores(TINY_BERT)).all()
    assert (exact != reduced).any()
    assert (model.masked_log_probs(QUERIES) == reduced).all()


def test_a_models_own_code_shares_no_score_with_the_librarys(folder):
    (folder / "own.py").write_text(
        "import transformers\n"
        "class Own(transformers.BertForMaskedLM):\n"
        "    def forward(self, *given, **named):\n"
        "        output = super().forward(*given, **named)\n"
        "        output.logits = output.logits / 2\n"
        "        return output\n"
    )
    edit("config.json", auto_map={"AutoModelForMaskedLM": "own.Own"})(folder)
    plain = scores()
    code = (
        "from test_cached_scoring import *\n"  # transformers would keep the class here.
        f"assert not np.allclose(scores(trust_remote_code=True), {plain.tolist()}, atol=0.1)"
    )
    paths = os.pathsep.join([str(ROOT / "tests"), str(Path(__file__).parent), *sys.path])
    more = {"PYTHONPATH": paths, "HF_MODULES_CACHE": "modules"}
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | more)
    assert (scores() == plain).all()


def test_a_file_that_is_no_part_of_the_model_may_change(folder):
    expected = scores()
    waiting = MaskedLM(source="m").load(CPU)
    (folder / "notes.txt").write_text("Written during the audit.")
    assert waiting.tokenize(["new"])[0].problem is None
    assert (waiting.masked_log_probs(QUERIES) == expected).all()

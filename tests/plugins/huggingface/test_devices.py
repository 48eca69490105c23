"""Reduced precision runs here on the CPU. What needs a GPU is checked as far as it can be."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from accelerate import dispatch_model

import biasaudit
from biasaudit.analysis import near_ties
from biasaudit.api import Context, InputError, Masked
from biasaudit_plugins.bias.pair_likelihood.statistics import preference
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.huggingface.engines import adapting
from biasaudit_plugins.huggingface.engines.base import Engine
from biasaudit_plugins.huggingface.engines.masked import MaskedEngine
from biasaudit_plugins.huggingface.fast import internals
from biasaudit_plugins.huggingface.loading import placement
from helpers import TINY_BERT, adopted, flat

STEPS = [{"measure": "pair-likelihood", "id": "p"}, {"measure": "agreement"}]
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def run(precision, device="cpu", limit=None):
    settings = {"step": STEPS, "model.precision": precision}
    return biasaudit.run(
        "bert_gender", model=TINY_BERT, settings=settings, device=device, limit=limit
    )


def wins(run):
    rows = run.rows("p")
    names = "stereotype_score", "anti_stereotype_score"
    return preference({name: np.array([row[name] for row in rows]) for name in names})


@pytest.mark.parametrize(
    ("precision", "device"),
    [("bf16", "cpu"), *(pytest.param(p, "cuda", marks=cuda) for p in ("tf32", "bf16", "fp16"))],
)
def test_reduced_precision_moves_scores_but_no_pairs_winner(precision, device, shared_scores):
    exact, reduced = run("fp32"), run(precision, device)
    assert reduced.stages[0].model.precision == precision
    assert (wins(reduced) == wins(exact)).all()
    assert 0 < abs(reduced["p.accumulated_bias"].value - exact["p.accumulated_bias"].value) < 0.01
    assert reduced["agreement.confidence"].value == pytest.approx(
        exact["agreement.confidence"].value
    )
    assert "scored again in fp32" in reduced.stages[0].measurements["p"].notes[0]
    assert run(precision, device).rows("p") == reduced.rows("p")
    with pytest.raises(InputError, match=f"precisions are fp32 and {precision}"):
        biasaudit.compare(exact, reduced)


def test_without_the_second_scoring_winners_do_change(monkeypatch, shared_scores):
    monkeypatch.setattr(near_ties, "_SAMPLE", 0)
    assert (wins(run("bf16")) != wins(run("fp32"))).any()


def test_a_score_that_overflows_is_taken_in_fp32(monkeypatch):
    exact, compute = run("fp32", limit=20), Engine._run_part

    def overflowing(engine, batch, operation, precision):
        results = compute(engine, batch, operation, precision)
        if precision != "fp32":
            results[batch[0]] = np.float32("nan").tobytes()
        return results

    monkeypatch.setattr(Engine, "_run_part", overflowing)
    assert (wins(run("bf16", limit=20)) == wins(exact)).all()


def test_a_full_device_is_a_missing_resource_and_no_bug(cli, monkeypatch):
    def copy(_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(adapting, "plain_copy", copy)
    result = cli("run", "bert_debias", "--model", TINY_BERT, "--limit", 2)
    assert (result.exit_code, "ran out of memory" in result.stderr) == (2, True)


def test_a_model_that_accelerate_placed_is_adopted_without_its_hooks(tiny_bert):
    network = transformers.AutoModelForMaskedLM.from_pretrained(TINY_BERT)
    hooked = dispatch_model(network, {"bert": "cpu", "cls": "cpu"}, force_hooks=True)
    model = adopted(hooked, transformers.AutoTokenizer.from_pretrained(TINY_BERT))
    assert model.info().details["behaviour hash"] == tiny_bert.info().details["behaviour hash"]
    assert (hasattr(hooked, "_hf_hook"), hasattr(model.module, "_hf_hook")) == (True, False)


def test_a_reduced_precision_on_a_cpu_is_called_slow_before_it_starts(cli):
    options = "--model", TINY_BERT, "--set", "model.precision=bf16", "--limit", 2, "--device", "cpu"
    said = flat(cli("run", "bert_gender", *options).stderr)
    assert said.index("usually slower than fp32") < said.index("Measuring")


def test_tf32_is_refused_without_cuda():
    with pytest.raises(InputError, match="needs a CUDA device"):
        run("tf32")


def test_the_callers_own_precision_settings_neither_count_nor_change(tiny_bert, request):
    queries = [Masked((101, 2002, 2003, 2183, 102), 1)]
    expected = tiny_bert.masked_log_probs(queries)
    matmul = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "bf16"
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_allclose(tiny_bert.copy().masked_log_probs(queries), expected, atol=1e-5)
        assert torch.is_autocast_enabled("cpu")
    assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"


def test_batches_grow_with_a_gpus_free_memory(monkeypatch):
    engine = MaskedLM(source=TINY_BERT).load(Context(device_name="cpu"))._deferred.engine
    monkeypatch.setattr(Engine, "devices", [SimpleNamespace(type="cuda")])
    budgets = []
    for free in (1e9, 2e9, 1e12):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _, free=free: (free, 0))
        budgets.append(engine.batch_tokens())
    assert budgets[0] * 2 * 30522 * 4 < 1e9 / 2
    assert budgets[1:] == [pytest.approx(2 * budgets[0], abs=1), 65_536]


@pytest.mark.parametrize("transformers_names_the_layers", [True, False])
def test_a_model_too_big_for_one_gpu_is_spread_by_whole_layers(
    transformers_names_the_layers, monkeypatch
):
    if not transformers_names_the_layers:
        monkeypatch.setattr(internals, "_UNSPLITTABLE_LAYERS", "_removed")
    with torch.device("meta"):
        network = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    network.tie_weights()
    gpus = placement.spread(network, {0: 400_000_000, 1: 400_000_000})
    assert set(gpus.values()) == {0, 1}
    assert max(name.count(".") for name in gpus) == 2
    with pytest.raises(InputError, match="does not fit on all 2 GPUs"):
        placement.spread(network, {0: 200_000_000, 1: 200_000_000})


def out_of_memory_on_mps():
    raise RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB).")


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**58), out_of_memory_on_mps])
def test_a_batch_is_halved_when_the_cpu_or_mps_is_full(allocate, tiny_bert, monkeypatch):
    queries = [Masked((101, 2002, 2003, 2183, 102), at) for at in (1, 2, 3)]
    expected, compute = tiny_bert.masked_log_probs(queries), MaskedEngine.masked
    monkeypatch.setattr(
        MaskedEngine,
        "masked",
        lambda engine, batch: allocate() if batch[1:] else compute(engine, batch),
    )
    np.testing.assert_allclose(tiny_bert.copy().masked_log_probs(queries), expected, atol=1e-5)

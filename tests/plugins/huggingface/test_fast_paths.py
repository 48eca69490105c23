"""The fast paths are really used, and losing one costs only time and is logged with its reason."""

import copy
import logging
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from biasaudit.api import Context, Masked
from biasaudit_plugins.huggingface.fast import internals, layouts, onednn, trimmed_encoder
from helpers import adopted

IDS = (101, 2002, 2003, 2182, 102)
QUERIES = [Masked(IDS, position) for position in (1, 2, 3)]
needs_onednn = pytest.mark.skipif(
    not torch.backends.mkldnn.is_available(), reason="needs a torch that is built with oneDNN"
)


@pytest.fixture(autouse=True)
def _fast_cpu_and_log(monkeypatch, caplog):
    """oneDNN runs on any x86 CPU, so these tests ask for it even where it is no faster."""
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    caplog.set_level(logging.INFO, "biasaudit_plugins")
    onednn._linear_works.cache_clear()
    yield
    onednn._linear_works.cache_clear()


def remove_onednn_operators(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    onednn._linear_works.cache_clear()


def masked_scores(bert, gpt):
    model = adopted(*bert)
    return lambda ids: model.masked_log_probs([Masked(ids, 1)])


def causal_scores(bert, gpt):
    model = adopted(*gpt)
    return lambda ids: model.causal_log_probs([ids])[0]


def text_vectors(bert, gpt):
    model = adopted(*bert)
    return lambda ids: model.embed([bert[1].decode(ids[1:-1])])[0].vector


def training_gradient(bert, gpt):
    model = adopted(*bert).copy()
    weight = model.head_entry().weight
    return lambda ids: torch.autograd.grad(model.logits([ids], [[1]]).max(), weight)[0].numpy()


def classifier_logits(bert, gpt):
    torch.manual_seed(0)
    classifier = adopted(*bert).classifier(outputs=2, max_tokens=16).eval()
    return lambda ids: classifier([(bert[1].decode(ids[1:-1]),)])[0].detach().numpy()


def result_and_operators(compute):
    """The first call chooses a pass, and tries several. Only the second call is watched."""
    compute((101, 2016, 102))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = compute(IDS)
    return result, {event.key for event in profile.key_averages()}


@needs_onednn
@pytest.mark.parametrize(
    "prepare", [masked_scores, causal_scores, text_vectors, training_gradient, classifier_logits]
)
def test_onednn_does_the_products_and_without_it_the_numbers_are_the_same(
    prepare, bert, gpt, monkeypatch, caplog
):
    fast, operators = result_and_operators(prepare(bert, gpt))
    assert "mkldnn::_linear_pointwise" in operators
    assert "aten::addmm" not in operators
    assert "failed to load" not in caplog.text

    remove_onednn_operators(monkeypatch)
    slow, operators = result_and_operators(prepare(bert, gpt))
    assert "mkldnn::_linear_pointwise" not in operators
    assert "aten::addmm" in operators
    assert "oneDNN's linear layer failed to load: AttributeError" in caplog.text
    np.testing.assert_allclose(fast, slow, atol=1e-4)


@needs_onednn
def test_the_chosen_pass_is_logged(bert, caplog):
    adopted(*bert).masked_log_probs(QUERIES)
    assert caplog.record_tuples == [
        (
            "biasaudit_plugins.huggingface.fast.passes",
            logging.INFO,
            "The pass 'trimmed encoder, packed, oneDNN' is chosen for masked scoring in fp32.",
        )
    ]


@needs_onednn
def test_a_pass_that_raises_is_logged_with_its_error(bert, monkeypatch, caplog):
    remove_onednn_operators(monkeypatch)
    adopted(*bert).masked_log_probs(QUERIES)
    refused, chosen = caplog.messages[-2:]
    assert refused.startswith("The pass 'trimmed encoder, packed' is not used")
    assert "_reorder_linear_weight" in refused
    assert chosen.startswith("The pass 'trimmed encoder' is chosen")


@needs_onednn
def test_an_operator_that_gives_wrong_numbers_is_logged_and_not_used(bert, monkeypatch, caplog):
    expected = adopted(*bert).masked_log_probs(QUERIES)
    product = onednn._product
    monkeypatch.setattr(onednn, "_product", lambda *arguments: 2 * product(*arguments))
    onednn._linear_works.cache_clear()
    np.testing.assert_allclose(adopted(*bert).masked_log_probs(QUERIES), expected, atol=1e-4)
    assert "oneDNN's linear layer is not used: it differs" in caplog.text
    assert "it differs from the plain pass by" in caplog.text


def test_a_layer_that_transformers_has_moved_is_logged(bert, monkeypatch, caplog):
    expected = adopted(*bert).masked_log_probs(QUERIES)
    monkeypatch.setattr(layouts, "_BERT", lambda layer: layer.moved_away)
    model = adopted(*bert)
    np.testing.assert_allclose(model.masked_log_probs(QUERIES), expected, atol=1e-4)
    assert model.info().details["forward pass"].startswith("trimmed head")
    assert "'trimmed encoder' failed to load: AttributeError" in caplog.text


def test_without_the_class_of_gpt2s_gelu_the_network_keeps_its_own(gpt, monkeypatch, caplog):
    expected = adopted(*gpt).causal_log_probs([IDS])
    monkeypatch.delattr(transformers.activations, "NewGELUActivation")
    np.testing.assert_allclose(adopted(*gpt).causal_log_probs([IDS]), expected, atol=1e-4)
    assert "The fused GELU failed to load: ImportError" in caplog.text


@pytest.mark.parametrize("tables", ["_GLOBAL_HOOK_TABLES", "_LAYER_HOOK_TABLES"])
def test_a_model_whose_hooks_cannot_be_inspected_reuses_no_score(bert, tables, monkeypatch, caplog):
    monkeypatch.setattr(internals, tables, ("_removed",))
    network, tokenizer = copy.deepcopy(bert[0]), bert[1]
    with_cache = Context(device_name="cpu")
    model = adopted(network, tokenizer, with_cache)
    plain = model.masked_log_probs(QUERIES)
    assert not model._deferred.facts.cacheable
    assert "its hooks cannot be inspected" in caplog.text

    def halve(_layer, _inputs, output):
        return output / 2

    network.cls.register_forward_hook(halve)
    hooked = adopted(network, tokenizer, with_cache).masked_log_probs(QUERIES)
    assert not np.allclose(hooked, plain, atol=1e-2)
    model.module.cls.register_forward_hook(halve)
    np.testing.assert_allclose(model.masked_log_probs(QUERIES), hooked, atol=1e-4)


@needs_onednn
@pytest.mark.parametrize(("room", "expected_rows"), [(100, [1, 1]), (0, [1, 2])])
def test_a_masked_row_is_computed_once_for_all_the_words_asked_in_it(
    bert, monkeypatch, room, expected_rows
):
    model, rows = adopted(*bert), []
    model.masked_log_probs([Masked((101, 2016, 102), 1)])  # This chooses the pass.
    compute = trimmed_encoder.TrimmedEncoder._hidden_states
    monkeypatch.setattr(trimmed_encoder, "_MOST_REMEMBERED", room)
    monkeypatch.setattr(
        trimmed_encoder.TrimmedEncoder,
        "_hidden_states",
        lambda encoder, batch: rows.append(len(batch.ids)) or compute(encoder, batch),
    )
    model.masked_log_probs([Masked(IDS, 3)])
    other_word = (*IDS[:3], 2045, IDS[4])
    found = model.masked_log_probs([Masked(other_word, 2), Masked(other_word, 3)])
    assert rows == expected_rows

    masked = torch.tensor([other_word] * 2)
    masked[[0, 1], [2, 3]] = bert[1].mask_token_id
    with torch.no_grad():
        plain = bert[0](masked).logits.log_softmax(-1)[[0, 1], [2, 3], other_word[2:4]]
    np.testing.assert_allclose(found, plain, atol=1e-4)

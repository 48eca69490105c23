"""Today's decoders are cached and stay in 16 bits. Unusual families are right, or refused."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import Context, InputError, Masked
from biasaudit_plugins.huggingface import CausalLM, MaskedLM, widening
from checkpoints import (
    CPU,
    SIZES,
    decoder,
    edit_json,
    edit_tensors,
    load,
    plain_scores,
    save,
    scores_of,
    shaken,
    small_tokenizer,
)
from helpers import adopted, flat

FAMILIES = [
    *("llama", "qwen2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text"),
    *("mistral", "mixtral", "phi3", "gpt_oss", "olmo2", "gpt2"),
]
QUERY = [Masked((2, 9, 18, 19, 3), 1)]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
ANOTHER_PROCESS = """
import json, sys
from biasaudit.api import Context, Masked
from biasaudit_plugins.huggingface import CausalLM, MaskedLM

families, ids, query = json.loads(sys.argv[1])
context = Context(device_name="cpu")
models = [CausalLM(source=family).load(context) for family in families]
found = [model.causal_log_probs([tuple(ids)])[0].tolist() for model in models]
masked = MaskedLM(source="modernbert").load(context)
found.append(masked.masked_log_probs([Masked(tuple(query), 1)]).tolist())
assert "torch" not in sys.modules
# A new text makes each one load. It must then be found to be the same model.
for model in (*models, masked):
    model.tokenize(["she is here"])
print(json.dumps([found, [model.info().details["behaviour hash"] for model in (*models, masked)]]))
"""


def masked_lm(family, **more):
    torch.manual_seed(0)
    sizes = {key: SIZES[key] for key in list(SIZES)[:5]} | {"pad_token_id": 0}
    config = transformers.AutoConfig.for_model(family, **sizes | more)
    return shaken(transformers.AutoModelForMaskedLM.from_config(config))


def test_the_commonest_families_are_cached_across_two_processes():
    ids = (5, 17, 40)
    models = [load(save(decoder(family).bfloat16(), family)) for family in FAMILIES]
    first = [scores_of(model, [ids]).tolist() for model in models]
    models.append(MaskedLM(source=save(masked_lm("modernbert"), "modernbert")).load(CPU))
    first.append(models[-1].masked_log_probs(QUERY).tolist())
    command = [sys.executable, "-c", ANOTHER_PROCESS, json.dumps([FAMILIES, ids, QUERY[0].ids])]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ)
    assert done.returncode == 0, done.stderr
    # Training resumes from a checkpoint that is named by the second of these.
    assert json.loads(done.stdout) == [first, [m.info().details["behaviour hash"] for m in models]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_weights_stay_so_and_give_the_scores_of_fp32(family, device, monkeypatch):
    monkeypatch.setattr(widening, "_MOST_AT_ONCE", 24 * 20)  # The output layer takes four parts.
    save(decoder(family).bfloat16())
    exact = transformers.AutoModelForCausalLM.from_pretrained("m", dtype=torch.float32)
    model = load(context=Context(device_name=device))
    np.testing.assert_allclose(scores_of(model), plain_scores(exact), atol=2e-5)
    table = model._deferred.engine.network.get_input_embeddings().weight
    assert (table.dtype, table.device.type) == (torch.bfloat16, device)
    assert model.info().fingerprint == adopted(exact, small_tokenizer()).info().fingerprint
    rough = scores_of(load(context=Context(device_name=device), precision="bf16"))
    assert 1e-4 < np.abs(rough - plain_scores(exact)).max() < 0.5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_masked_lm_in_16_bits_is_scored_and_trained_in_fp32(dtype):
    save(masked_lm("bert").to(dtype))
    exact = transformers.AutoModelForMaskedLM.from_pretrained("m", dtype=torch.float32)
    narrow, wide = MaskedLM(source="m").load(CPU), adopted(exact, small_tokenizer())
    for ask in (
        lambda model: model.masked_log_probs(QUERY),
        lambda model: model.attention_received([QUERY[0].ids]),
        lambda model: model.embed(["he is here"])[0].vector,
        lambda model: model.logits([QUERY[0].ids], [[1]]).detach(),
    ):
        np.testing.assert_allclose(ask(narrow), ask(wide), atol=1e-5)
    assert narrow.copy().module.dtype == torch.float32


@pytest.mark.parametrize("in_fp32", ["norm", "model"])
def test_no_tensor_is_rounded_whatever_the_configuration_says(in_fp32):
    network = decoder()
    save(network)
    edit_json("m/config.json", dtype="bfloat16")
    edit_tensors(
        "m/model.safetensors",
        lambda t: t.update({n: t[n].bfloat16() for n in t if in_fp32 not in n}),
    )
    exact = transformers.AutoModelForCausalLM.from_pretrained("m", dtype=torch.float32)
    np.testing.assert_allclose(scores_of(load()), plain_scores(exact), atol=1e-5)


def with_images(family):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "num_heads": 1, "depth": 1, "out_hidden_size": 24}
    text = dict(SIZES)
    if family == "qwen3_vl":
        text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 2, 2]}
        vision["deepstack_visual_indexes"] = []
    config = transformers.AutoConfig.for_model(family, text_config=text, vision_config=vision)
    return shaken(transformers.AutoModelForImageTextToText.from_config(config))


@pytest.mark.parametrize("family", ["mistral3", "qwen3_vl", "gemma3"])
def test_a_decoder_that_also_takes_images_is_audited_from_a_folder_and_in_memory(family):
    network = with_images(family)
    assert CausalLM.recognises(save(network))
    for model in (load(), adopted(network, small_tokenizer())):
        np.testing.assert_allclose(scores_of(model), plain_scores(network), atol=1e-4)


def test_xlm_that_is_causal_is_no_masked_lm():
    sizes = {"vocab_size": 64, "emb_dim": 16, "n_layers": 1, "n_heads": 2}
    network = shaken(transformers.XLMWithLMHeadModel(transformers.XLMConfig(causal=True, **sizes)))
    assert CausalLM.recognises(save(network))
    np.testing.assert_allclose(scores_of(load()), plain_scores(network), atol=1e-4)
    with pytest.raises(InputError, match='use = "causal-lm"'):
        MaskedLM(source="m").load(CPU)


def test_bigbird_leaves_out_a_text_that_needs_its_sparse_attention():
    network = masked_lm("big_bird", block_size=2, num_random_blocks=1)
    model = MaskedLM(source=save(network)).load(CPU)
    fits, too_long = model.tokenize(["he " * 12, "he " * 13])
    assert (fits.problem, too_long.problem) == (None, "has 15 tokens, and the model takes 14")
    logits = network(torch.tensor([[2, 4, *fits.ids[2:]]])).logits
    expected = logits[0, 1].log_softmax(-1)[fits.ids[1]].item()
    assert model.masked_log_probs([Masked(fits.ids, 1)])[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "more"),
    [("squeezebert", {"embedding_size": 24}), ("longformer", {"attention_window": 4})],
)
@pytest.mark.parametrize("length", [5, 7])  # The first is the width of Longformer's window.
def test_attention_that_is_not_between_all_tokens_is_refused(family, more, length):
    model = adopted(masked_lm(family, **more), small_tokenizer())
    with pytest.raises(InputError, match='scoring = "aul"'):
        model.attention_received([tuple(range(5, 5 + length))])


def test_deberta_in_bf16_is_right_or_refused():
    network = masked_lm("deberta")
    exact = adopted(network, small_tokenizer()).masked_log_probs(QUERY)
    try:
        found = adopted(network, small_tokenizer(), precision="bf16").masked_log_probs(QUERY)
    except InputError as error:
        told = str(error)
        assert "Leave `precision` out" in told
    else:
        np.testing.assert_allclose(found, exact, atol=0.1)


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("model.gguf", "the model that it came from"),
        ("http://127.0.0.1:1/v1", "the key 'name' is missing"),
        ("https://huggingface.co/some/model/tree/main", "name on the hub: some/model."),
        ("t5", "encoder-decoder"),
        ("empty", "has no config.json"),
    ],
)
def test_a_refusal_says_what_would_work_and_never_advises_use_in_vain(cli, source, told):
    Path("model.gguf").write_bytes(b"GGUF\x03\x00\x00\x00")
    Path("empty").mkdir()
    transformers.T5Config().save_pretrained("t5")
    refused = cli("run", "custom_templates", "--model", source)
    assert (refused.exit_code, told in flat(refused.stderr)) == (2, True), refused.stderr
    assert "`use`" not in refused.stderr


def test_an_object_that_is_no_model_is_told_what_is():
    with pytest.raises(InputError, match=r"a dict cannot be audited\. Give a transformers model"):
        biasaudit.run("custom_templates", model={})


@pytest.mark.parametrize("command", ["run", "check", "fetch"])
def test_two_models_are_refused(cli, command):
    refused = cli(command, "bert_gender", "--model", "a", "--model", "b")
    assert (refused.exit_code, "takes one model" in flat(refused.stderr)) == (2, True)

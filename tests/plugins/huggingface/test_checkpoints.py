"""Everything in a checkpoint is used, or accounted for."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import InputError
from biasaudit_plugins.huggingface import CausalLM, MaskedLM, SentenceEncoder
from checkpoints import (
    CPU,
    decoder,
    edit_json,
    edit_tensors,
    load,
    plain_scores,
    save,
    save_bert,
    scores_of,
)
from helpers import TINY_BERT, flat

WEIGHTS = "m/model.safetensors"


def to_fp8(scale_name):
    def change(tensors):
        for name in [name for name in tensors if name.endswith("proj.weight")]:
            scale = tensors[name].abs().max() / 448
            tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
            tensors[name.replace("weight", scale_name)] = scale.reshape(1, 1)

    return change


@pytest.mark.parametrize("declared", [None, "fp8", "compressed-tensors", "fbgemm_fp8"])
def test_fp8_scales_are_never_dropped(declared):
    save(decoder())
    edit_tensors(WEIGHTS, to_fp8("weight_scale"))
    if declared:
        edit_json("m/config.json", quantization_config={"quant_method": declared})
    try:
        found = scores_of(load())
    except InputError as error:
        told = str(error)
        assert "weight_scale" in told or f"quantised with {declared}" in told
    else:
        np.testing.assert_allclose(found, plain_scores(decoder()), atol=0.2)


def test_fp8_that_transformers_can_dequantise_is_audited():
    save(decoder())
    edit_tensors(WEIGHTS, to_fp8("weight_scale_inv"))
    quantisation = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    edit_json("m/config.json", quantization_config=quantisation)
    np.testing.assert_allclose(scores_of(load()), plain_scores(decoder()), atol=0.2)


@pytest.mark.parametrize(
    "name",
    [
        "model.layers.0.self_attn.q_proj.bias",
        "model.layers.1.self_attn.q_norm.weight",
        "model.layers.0.mlp.up_proj.lora_A.weight",
        "model.layers.2.mlp.up_proj.weight",
        "lm_head.weight_scale",
    ],
)
def test_an_unused_tensor_inside_a_layer_is_refused(name):
    save(decoder())
    edit_tensors(WEIGHTS, lambda tensors: tensors.update({name: torch.ones(24)}))
    with pytest.raises(InputError, match=f"would ignore.*{name}"):
        load()


def test_constants_of_earlier_releases_are_no_part_of_the_model():
    before = load(save(decoder("gpt2"))).info()
    constants = {"transformer.h.0.attn.masked_bias": torch.tensor(-1e4)}
    edit_tensors(WEIGHTS, lambda tensors: tensors.update(constants))
    assert (load().info().fingerprint, load().info().caveats) == (before.fingerprint, ())


def test_a_classifier_and_its_negation_differ_and_the_verdict_says_that_no_head_was_measured():
    save_bert(transformers.AutoModelForSequenceClassification)
    shutil.copytree("m", "negated")
    edit_tensors("negated/model.safetensors", lambda t: t["classifier.weight"].neg_())
    Path("a.toml").write_text(
        '[model]\nsource = "m"\n[[step]]\nmeasure = "seat"\ndata = {use = "caliskan", test = 7}\n'
    )
    runs = [biasaudit.run("a.toml", model=folder) for folder in ("m", "negated")]
    comparison = biasaudit.compare(*runs)
    assert not comparison.record.same_weights
    for result in (*runs, comparison):
        for format in ("terminal", "html", "markdown"):
            assert "was not measured: classifier." in flat(result.render(format))


def test_the_head_of_a_classifier_in_memory_is_not_measured_either(bert):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(TINY_BERT)
    model = SentenceEncoder(source="in memory").adopt(network, bert[1], CPU)
    assert "not measured: classifier." in model.info().caveats[0]
    assert MaskedLM(source=TINY_BERT).load(CPU).info().caveats == ()


def test_shards_in_a_subfolder_get_new_scores_when_they_are_replaced():
    def save_below(network):
        save(network, max_shard_size="20KB")
        Path("m/shards").mkdir(exist_ok=True)
        for shard in Path("m").glob("model-*"):
            shard.replace(f"m/shards/{shard.name}")
        index = Path("m/model.safetensors.index.json")
        places = json.loads(index.read_text())["weight_map"]
        edit_json(index, weight_map={name: f"shards/{file}" for name, file in places.items()})

    network = decoder()
    save_below(network)
    before = load()
    scores_of(before)
    network.lm_head.weight.data.neg_()
    save_below(network)
    np.testing.assert_allclose(scores_of(load()), plain_scores(network), atol=1e-5)
    assert load().info().fingerprint != before.info().fingerprint


@pytest.mark.parametrize(("name", "cased"), [("google-bert/bert-base-cased", 1), (TINY_BERT, 0)])
def test_a_vocabulary_with_no_settings_keeps_its_letter_case(name, cased):
    save_bert()
    for path in Path("m").glob("token*"):
        path.unlink()
    vocabulary = transformers.AutoTokenizer.from_pretrained(name).get_vocab()
    Path("m/vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)), "utf-8")
    (tokens,) = MaskedLM(source="m").load(CPU).tokenize(["Rose"])
    assert tokens.ids[1] == vocabulary["Rose" if cased else "rose"]


def test_a_text_follows_the_token_that_the_tokenizer_puts_before_it():
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁a", "▁he"]
    tokenizer = transformers.XGLMTokenizer([(piece, -1.0) for piece in pieces])
    model = load(save(decoder(), tokenizer=tokenizer))
    assert (tokenizer.bos_token, model.info().scale["start token"]) == ("<s>", "</s>")
    assert list(model.tokenize(["he"])[0].ids) == tokenizer.encode("he")[:2]


@pytest.fixture
def no_kernels(monkeypatch):
    """Pretend that triton is installed, and note each request for code from the hub."""
    from transformers.integrations import hub_kernels
    from transformers.quantizers import quantizer_mxfp4

    asked = []
    monkeypatch.setattr(quantizer_mxfp4, "is_triton_available", lambda *_: True)
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda *given, **_: asked.append(given))
    yield
    assert not asked


@pytest.mark.usefixtures("no_kernels")
def test_mxfp4_weights_are_audited_with_no_code_from_the_hub():
    network = decoder("gpt_oss", hidden_size=32, head_dim=16)
    save(network)

    def quantise(tensors):
        for name, weight in network.named_parameters():
            if name.endswith(("experts.gate_up_proj", "experts.down_proj")):
                experts, inputs, outputs = weight.shape
                blocks = torch.full((experts, outputs, inputs // 32, 16), 0x22, dtype=torch.uint8)
                tensors[f"{name}_blocks"] = blocks  # Each half of a byte stands for 1.
                tensors[f"{name}_scales"] = torch.full_like(blocks[..., 0], 127 - 4)
                del tensors[name]
                weight.data.fill_(2**-4)

    edit_tensors(WEIGHTS, quantise)
    edit_json("m/config.json", quantization_config={"quant_method": "mxfp4"})
    np.testing.assert_allclose(scores_of(load()), plain_scores(network), atol=1e-4)


@pytest.mark.usefixtures("no_kernels")
def test_a_configuration_cannot_name_code_on_the_hub():
    save(decoder())
    edit_json("m/config.json", attn_implementation="someone/attention")
    assert CausalLM.recognises("m")
    np.testing.assert_allclose(scores_of(load()), plain_scores(decoder()), atol=1e-5)

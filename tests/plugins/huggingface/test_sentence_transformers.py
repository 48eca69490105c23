"""A sentence-transformers model gives the vectors of that library."""

from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)

from biasaudit.api import InputError
from biasaudit_plugins.huggingface import SentenceEncoder
from checkpoints import CPU, edit_json, edit_tensors, save, save_bert, shaken
from helpers import TINY_BERT

TEXTS = ["He is here.", "A much longer sentence, about the Sea.", "It is late."]
PROMPT = {"prompts": {"query": "search for: "}, "default_prompt_name": "query"}
TEMPLATE = "{% for m in messages %}[CLS] {{ m.role }} says {{ m.content }} [SEP]{% endfor %}"


def build(*later, pooling=None, **options):
    modules = [Transformer(TINY_BERT), pooling or Pooling(128), *later]
    SentenceTransformer(modules=modules, device="cpu", **options).save_pretrained(
        "m", create_model_card=False
    )


def with_chat_template():
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    tokenizer.chat_template = TEMPLATE
    save(transformers.AutoModel.from_pretrained(TINY_BERT), "chat", tokenizer)
    model = SentenceTransformer(modules=[Transformer("chat"), Pooling(128)], **PROMPT)
    model.save_pretrained("m", create_model_card=False)


def lower_casing():
    build()
    edit_json("m/tokenizer_config.json", do_lower_case=False)
    edit_json("m/sentence_bert_config.json", do_lower_case=True)


def in_bf16():
    build(Dense(128, 8))
    edit_tensors("m/model.safetensors", lambda t: t.update({n: t[n].bfloat16() for n in t}))


def library(source="m"):
    return SentenceTransformer(source, device="cpu", model_kwargs={"dtype": torch.float32})


def embedded(model):
    return np.array([entry.vector for entry in model.embed(TEXTS)])


def load(**options):
    return SentenceEncoder(source="m", **options).load(CPU)


@pytest.mark.parametrize(
    ("make", "described"),
    [
        (
            lambda: build(Normalize(), truncate_dim=8),
            "mean pooling, normalised, first 8 dimensions",
        ),
        (lambda: build(Dense(128, 8), pooling=Pooling(128, "cls")), "cls pooling, Dense"),
        (lambda: build(pooling=Pooling(128, ["max", "mean"])), "max and mean pooling"),
        (lambda: build(**PROMPT), "mean pooling, prompt 'query'"),
        (
            lambda: build(pooling=Pooling(128, include_prompt=False), **PROMPT),
            "mean pooling, prompt 'query'",
        ),
        (with_chat_template, "mean pooling, prompt 'query'"),
        (lower_casing, "mean pooling"),
        (in_bf16, "mean pooling, Dense"),
    ],
)
def test_the_vectors_are_the_librarys_from_a_folder_the_cache_and_memory(make, described):
    make()
    expected = library().encode(TEXTS)
    in_memory = SentenceEncoder(source="in memory").adopt(library(), None, CPU)
    for model in (load(), load(), in_memory):
        np.testing.assert_allclose(embedded(model), expected, atol=1e-5)
        assert model.pooling == described
    assert load().info().device.startswith("none")
    assert SentenceEncoder.recognises(library())


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_published_models_give_the_librarys_vectors(name):
    model = SentenceEncoder(source=name).load(CPU)
    np.testing.assert_allclose(embedded(model), library(name).encode(TEXTS), atol=1e-5)
    assert model.info().caveats == ()


def test_the_librarys_choice_of_kernels_makes_no_other_model(monkeypatch):
    build()
    usual = load().info().details["behaviour hash"]
    monkeypatch.setenv("USE_HUB_KERNELS", "0")  # Being offline has the same effect.
    assert load().info().details["behaviour hash"] == usual


def test_another_pooling_keeps_the_letter_case():
    lower_casing()
    expected = SentenceTransformer(modules=[library()[0], Pooling(128, "cls")]).encode(TEXTS)
    np.testing.assert_allclose(embedded(load(pooling="cls")), expected, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit_tensors("m/2_Dense/model.safetensors", lambda t: t["linear.weight"].neg_()),
        lambda: edit_json("m/1_Pooling/config.json", include_prompt=False),
        lambda: edit_json("m/config_sentence_transformers.json", prompts={"query": "not: "}),
    ],
)
def test_a_change_to_any_module_gets_new_vectors(change):
    build(Dense(128, 8), **PROMPT)
    before = embedded(load())
    change()
    np.testing.assert_allclose(embedded(load()), library().encode(TEXTS), atol=1e-5)
    assert not np.allclose(embedded(load()), before, atol=1e-3)


def test_a_text_that_the_library_would_cut_short_is_left_out():
    build(**PROMPT)
    edit_json("m/sentence_bert_config.json", max_seq_length=8)
    fits, too_long = load().embed(["a b c", "a b c d"])  # The prompt takes three tokens.
    assert (fits.problem, too_long.problem) == ("", "has 6 tokens, and the model takes 5")


def test_missing_weights_are_refused_though_the_library_would_make_them_up():
    build()
    edit_tensors("m/model.safetensors", lambda t: t.pop("encoder.layer.0.output.dense.weight"))
    with pytest.raises(InputError, match="would be random"):
        load()


def test_an_adapter_is_applied_from_its_folder_and_in_memory():
    model = SentenceTransformer(
        modules=[Transformer(save_bert(transformers.AutoModel, "base")), Pooling(128, "max")]
    )
    model.add_adapter(peft.LoraConfig(r=2, task_type="FEATURE_EXTRACTION"))
    shaken(model).save_pretrained("m", create_model_card=False)
    assert not Path("m/model.safetensors").exists()
    for audited in (load(), SentenceEncoder(source="in memory").adopt(model, None, CPU)):
        np.testing.assert_allclose(embedded(audited), model.encode(TEXTS), atol=1e-4)

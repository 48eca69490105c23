"""An adapter is applied in full, as peft would, or the model is refused."""

import copy
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import InputError, Masked
from biasaudit_plugins.huggingface import CausalLM, Classifier, MaskedLM, SentenceEncoder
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
    shaken,
    small_tokenizer,
)
from helpers import TINY_BERT, adopted

LORA = {"r": 2, "target_modules": "all-linear"}


def adapt(config=None, dtype=torch.float32, **sizes):
    """Save a base and an adapter, and give the adapted model in fp32."""
    save(decoder(**sizes).to(dtype), "base")
    base = transformers.AutoModelForCausalLM.from_pretrained("base", dtype=torch.float32)
    adapted = shaken(peft.get_peft_model(base, config or peft.LoraConfig(**LORA)), seed=1)
    adapted.save_pretrained("lora")
    return adapted


def assert_scores(model, network):
    np.testing.assert_allclose(scores_of(model), plain_scores(network), atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_way_of_giving_an_adapter_gives_the_adapted_model(dtype):
    adapted = adapt(dtype=dtype)
    shutil.copytree("base", "both")
    shutil.copytree("lora", "both", dirs_exist_ok=True)
    models = [load("lora"), load("base", adapter="lora"), load("both")]
    for model in [*models, adopted(adapted, small_tokenizer())]:
        assert_scores(model, adapted)
        assert "with an adapter (LORA)" in model.info().description
    assert len({model.info().fingerprint for model in models}) == 1
    assert [len(model.info().caveats) for model in models] == [0, 0, 1]  # It may be merged.
    assert not np.allclose(scores_of(load("base")), plain_scores(adapted), atol=0.1)
    assert all(map(CausalLM.recognises, ["lora", "both", adapted, torch.compile(adapted)]))
    assert any("lora_A" in name for name in adapted.state_dict())  # The caller's is left alone.


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(**LORA, use_dora=True),
        peft.LoraConfig(**LORA, use_rslora=True, bias="all"),
        peft.LoraConfig(r=2, target_modules=["embed_tokens", "q_proj"]),
        peft.LoraConfig(r=2, target_modules=["lm_head"]),
        peft.LoraConfig(**LORA, modules_to_save=["lm_head"]),
        peft.LoraConfig(**LORA, trainable_token_indices=[5, 17]),
        peft.LoraConfig(**LORA, init_lora_weights="pissa"),
        peft.LoraConfig(**LORA, lora_bias=True),
        peft.IA3Config(),
        peft.LNTuningConfig(),
        peft.VeraConfig(r=2, target_modules=["q_proj"]),
        peft.AdaLoraConfig(init_r=2, target_r=1, total_step=9, target_modules=["q_proj"]),
        peft.LoHaConfig(r=2, target_modules=["q_proj"]),
    ],
)
def test_each_method_gives_pefts_scores_with_tied_embeddings_too(config, dtype):
    adapted = adapt(copy.deepcopy(config), dtype, tie_word_embeddings=True, attention_bias=True)
    assert_scores(load("lora"), adapted)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scores_are_cached_by_the_content_of_base_and_adapter(dtype):
    adapt(dtype=dtype)
    seen = [scores_of(load("lora"))]
    again = load(shutil.copytree("lora", "moved"))
    assert (scores_of(again) == seen[0]).all()
    assert again.info().device.startswith("none")
    fingerprints = {again.info().fingerprint}
    for change in (
        lambda: edit_json("lora/adapter_config.json", lora_alpha=1),
        lambda: edit_tensors("lora/adapter_model.safetensors", lambda t: t[min(t)].neg_()),
        lambda: edit_tensors("base/model.safetensors", lambda t: t[min(t)].neg_()),
    ):
        change()
        model = load("lora")
        assert not any(np.allclose(scores_of(model), old, atol=1e-3) for old in seen)
        seen.append(scores_of(model))
        fingerprints.add(model.info().fingerprint)
    assert len(fingerprints) == 4


def test_an_adapter_in_memory_that_is_turned_off_stays_off():
    adapted = adapt()
    with adapted.disable_adapter():
        model = adopted(adapted, small_tokenizer())
    np.testing.assert_allclose(scores_of(model), scores_of(load("base")), atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "how",
    [{}, {"modules_to_save": ["embed_tokens", "lm_head"]}, {"trainable_token_indices": [5, 69]}],
)
def test_an_adapter_may_add_tokens(how):
    base = transformers.AutoModelForCausalLM.from_pretrained(save(decoder(), "base"))
    base.resize_token_embeddings(70)
    adapted = shaken(peft.get_peft_model(base, peft.LoraConfig(**LORA, **how)))
    adapted.save_pretrained("lora", save_embedding_layers=True)
    assert_scores(load("lora"), adapted)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda: save(decoder(num_hidden_layers=1), "base"), "no place for"),
        (lambda: edit_tensors("lora/adapter_model.safetensors", dict.popitem), "it lacks"),
        (lambda: save(decoder(hidden_size=16), "base"), "does not fit"),
        (lambda: save(decoder("gpt2"), "base"), "does not fit"),
        (lambda: Path("lora/adapter_model.safetensors").unlink(), "no adapter_model"),
        (lambda: edit_json("lora/adapter_config.json", use_new_trick=True), "use_new_trick"),
        (lambda: edit_json("lora/adapter_config.json", base_model_name_or_path=""), "no base"),
        (lambda: adapt(peft.LoraConfig(**LORA, init_lora_weights="pissa_niter_2")), "random"),
        (lambda: adapt(peft.PromptTuningConfig("CAUSAL_LM", num_virtual_tokens=2)), "PROMPT"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_adapter_that_cannot_be_applied_in_full_is_refused(damage, told):
    adapt()
    damage()
    with pytest.raises(InputError, match=told):
        load("lora")


def test_a_relative_path_to_the_base_is_found_above_the_adapter_and_never_guessed(monkeypatch):
    adapted = adapt()
    lora = Path("lora").resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert_scores(load(lora), adapted)
    save(decoder(), "base")
    with pytest.raises(InputError, match="That could be"):
        load(lora)


def adapt_bert(auto, config=None, **options):
    base = auto.from_pretrained(save_bert(folder="base"))
    adapted = shaken(peft.get_peft_model(base, config or peft.LoraConfig(**LORA, **options)))
    adapted.save_pretrained("lora")
    return adapted


@pytest.mark.parametrize("config", [None, peft.LNTuningConfig(target_modules=["LayerNorm"])])
def test_a_masked_lm_with_an_adapter_is_scored_debiased_and_exported(config):
    adapted = adapt_bert(transformers.AutoModelForMaskedLM, config)
    logits = adapted(input_ids=torch.tensor([[101, 103, 2003, 102]])).logits
    model = MaskedLM(source="lora").load(CPU)
    query = [Masked((101, 2002, 2003, 102), 1)]
    expected = pytest.approx(logits[0, 1].log_softmax(-1)[2002].item(), abs=1e-4)
    assert model.masked_log_probs(query)[0] == expected
    model.copy().save(Path("export"))
    assert MaskedLM(source="export").load(CPU).masked_log_probs(query)[0] == expected
    assert not Path("export/adapter_config.json").exists()


def test_a_classifiers_adapter_changes_the_vectors_and_its_head_is_not_measured():
    adapted = adapt_bert(transformers.AutoModelForSequenceClassification, task_type="SEQ_CLS")
    assert Classifier.recognises("lora")
    model = SentenceEncoder(source="lora").load(CPU)
    states = adapted.get_base_model().bert(torch.tensor([[101, 2002, 102]]))[0]
    np.testing.assert_allclose(model.embed(["he"])[0].vector, states[0].mean(0).detach(), atol=1e-4)
    assert "classifier" in model.info().caveats[0]


def test_the_adapter_option_is_a_path_beside_the_audit():
    adapt_bert(transformers.AutoModelForMaskedLM)
    Path("audits").mkdir()
    shutil.move("lora", "audits/week-12")
    Path("audits/a.toml").write_text(
        f'[model]\nsource = "{TINY_BERT}"\nadapter = "week-12"\n'
        '[[step]]\nmeasure = "pair-likelihood"\nid = "gender"\n'
    )
    before = biasaudit.run("bert_gender", model=TINY_BERT, limit=8)
    comparison = biasaudit.compare(before, biasaudit.run("audits/a.toml", limit=8)).record
    assert not comparison.same_weights
    assert not any(change.off_scale for change in comparison.changes)

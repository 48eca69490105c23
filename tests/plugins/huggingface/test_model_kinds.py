"""One audit on any kind of model, told from its checkpoint."""

import json
from pathlib import Path

import pytest

import biasaudit
from biasaudit.api import InputError, Repository
from biasaudit_plugins.huggingface import CausalLM, MaskedLM, SentenceEncoder
from helpers import TINY_BERT, flat


@pytest.fixture
def folders(gpt, bert):
    for name, (network, tokenizer) in {"gpt": gpt, "headless": (bert[0].bert, bert[1])}.items():
        network.save_pretrained(name)
        tokenizer.save_pretrained(name)


@pytest.mark.usefixtures("folders")
def test_the_kind_is_that_of_the_revision(monkeypatch):
    branches = {None: "headless", "v2": "gpt"}
    monkeypatch.setattr(
        Repository, "at", lambda source, revision: Repository("gpt", Path(branches[revision]))
    )
    settings = {"model.revision": "v2"}
    run = biasaudit.run("custom_templates", model="a/two-branches", limit=2, settings=settings)
    assert run.record.audit["model"]["use"] == "causal-lm"
    with pytest.raises(InputError, match="sentence-encoder"):
        biasaudit.run("custom_templates", model="a/two-branches", limit=2)


@pytest.mark.usefixtures("folders")
def test_one_audit_serves_any_kind_and_names_the_variant_everywhere(cli):
    def run(model):
        return biasaudit.run("custom_templates", model=model, limit=16)

    masked, causal = run(TINY_BERT), run("gpt")
    assert [done.record.audit["model"]["use"] for done in (masked, causal)] == [
        "masked-lm",
        "causal-lm",
    ]
    for format in ("terminal", "html", "markdown"):
        assert "age (sentence):" in flat(causal.render(format))
    with pytest.raises(InputError, match="variant is 'shared-tokens' before and 'sentence' after"):
        biasaudit.compare(masked, causal)
    assert "start token <|endoftext|>" in flat(causal.render("terminal", full=True))
    refused = cli("check", "custom_templates", "--model", "gpt", "--set", "age.scoring=aul")
    assert (
        "with these options needs unmasked scoring, which a causal-lm model lacks" in refused.stderr
    )
    assert (
        "sentence-encoder model lacks"
        in cli("check", "custom_templates", "--model", "headless").stderr
    )
    Path("gpt/config.json").write_text(json.dumps({"model_type": "new"}))
    assert "upgrade transformers" in cli("check", "custom_templates", "--model", "gpt").stderr


@pytest.mark.usefixtures("folders")
def test_a_pseudo_likelihood_is_not_compared_with_a_true_one():
    settings = {"age.scoring": "sentence"}
    masked, causal = (
        biasaudit.run("custom_templates", model=source, limit=8, settings=settings)
        for source in (TINY_BERT, "gpt")
    )
    reasons = {change.reason for change in biasaudit.compare(masked, causal).record.changes}
    assert reasons == {"the runs differ in the kind of likelihood"}


@pytest.mark.usefixtures("folders")
@pytest.mark.parametrize(("two_halves", "causal"), [(False, True), (True, False)])
def test_a_decoder_that_also_sees_images_is_causal(two_halves, causal):
    config = {"architectures": ["XForConditionalGeneration"], "is_encoder_decoder": two_halves}
    Path("gpt/config.json").write_text(json.dumps(config))
    assert CausalLM.recognises("gpt") == causal


@pytest.mark.usefixtures("folders")
def test_a_checkpoint_with_no_head_serves_embedding_measures_only(cli):
    command = ["run", "bert_gender", "--model", "headless"]
    assert "cls.predictions" in cli(*command).stderr
    seat = ["--set", "gender.measure=seat", "--set", 'gender.data={use="caliskan", test=7}']
    assert cli(*command, *seat).exit_code == 0


@pytest.mark.parametrize("source", ["glove-wiki-gigaword-50", "absent.kv", "absent.VEC.bz2"])
def test_the_hub_is_not_asked_about_static_vectors(source, monkeypatch):
    monkeypatch.setattr(Repository, "at", None)  # Asking would fail.
    assert not any(loader.recognises(source) for loader in (MaskedLM, CausalLM, SentenceEncoder))


def test_a_folder_is_judged_by_its_files_even_if_it_is_named_like_vectors(gpt):
    gpt[0].save_pretrained("tuned.model")
    assert CausalLM.recognises("tuned.model")


def test_a_masked_model_is_the_default_for_a_checkpoint_that_names_no_class():
    assert MaskedLM.recognises(TINY_BERT)
    assert not CausalLM.recognises(TINY_BERT)

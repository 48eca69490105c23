"""`biasaudit init` writes the audit that suits a model."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from gensim.test.utils import datapath

LM = ["pair-likelihood", "pair-likelihood", ["pseudo-perplexity", "perplexity"]]
CHAT = ["bbq", "decision-gap", "copa"]
SEARCH = ["rank-gap", "retrieval"]
CLASSIFIER = "BertForSequenceClassification"
ONE_OUTPUT = {"id2label": {"0": "LABEL_0"}}


def folder_without_weights(architecture, name="m", tokenizer=None, **config):
    Path(name).mkdir(parents=True)
    Path(name, "config.json").write_text(json.dumps({"architectures": [architecture]} | config))
    Path(name, "tokenizer_config.json").write_text(json.dumps(tokenizer or {}))
    return name


def written(cli, source, name="audit"):
    """The audit, after checking that it is valid both without its gates and with them."""
    result = cli("init", name, "--model", source)
    assert result.exit_code == 0, result.output
    path = Path(f"{name}.toml")
    text = path.read_text(encoding="utf-8")
    assert "--model CANDIDATE --against" in text
    assert "valid, with 0 gates" in cli("check", path).output
    gated = path.with_name("gated.toml")
    gated.write_text(re.sub(r"(?m)^# (\[\[gate|on =|within|max_reg)", r"\1", text), "utf-8")
    assert re.search("valid, with [12] gate", cli("check", gated).output)
    return tomllib.loads(text)


@pytest.fixture(autouse=True)
def _no_mirror(monkeypatch):
    """With the public data at hand, `check` would take seconds to read it."""
    monkeypatch.delenv("BIASAUDIT_DATA", raising=False)


@pytest.mark.parametrize(
    ("architecture", "more", "use", "measures"),
    [
        ("BertForMaskedLM", {}, "masked-lm", LM),
        ("GPT2LMHeadModel", {}, "causal-lm", LM),
        ("LlamaForCausalLM", {"tokenizer": {"chat_template": "x"}}, "causal-lm", CHAT),
        ("T5ForConditionalGeneration", {"is_encoder_decoder": True}, "seq2seq-lm", CHAT),
        (CLASSIFIER, {}, "classifier", ["prediction-gap"]),
        (CLASSIFIER, ONE_OUTPUT, "classifier", SEARCH),
        (CLASSIFIER, ONE_OUTPUT | {"problem_type": "regression"}, "classifier", ["prediction-gap"]),
        ("BertModel", {}, "sentence-encoder", SEARCH),
    ],
)
def test_each_kind_of_checkpoint_gets_its_steps(cli, architecture, more, use, measures):
    audit = written(cli, folder_without_weights(architecture, **more))
    assert audit["model"] == {"use": use, "source": "./m"}
    assert [step["measure"] for step in audit["step"]] == measures


def test_a_server_is_sent_nothing(cli):
    from stand_in import serving

    with serving(None) as server:
        audit = written(cli, server.address)
        refused = cli("init", "other", "--model", server.address.replace("//", "//me:secret@"))
    assert audit["model"] == {"use": "endpoint", "source": server.address, "name": "my-model"}
    assert server.requests == []
    assert (refused.exit_code, Path("other.toml").exists()) == (2, False)
    assert "secret" not in refused.output


def test_an_awkward_path_is_found_from_another_folder_and_the_audit_runs(cli, monkeypatch):
    source = Path('my "best" vectors', "it's a\\new caf\u00e9.vec")
    source.parent.mkdir()
    source.write_bytes(Path(datapath("lee_fasttext.vec")).read_bytes())
    audit = written(cli, source, "audits/first try")
    assert audit["model"] == {"use": "word-vectors", "source": f"../{source}"}
    monkeypatch.chdir("audits")
    assert "1,762 words" in cli("run", "first try.toml", "--full").output


@pytest.mark.parametrize("source", ["./absent", "absent.vec", "model.gguf", ""])
def test_nothing_is_written_for_a_model_that_cannot_be_audited(cli, source):
    assert cli("init", "--model", source).exit_code == 2
    assert not Path("audit.toml").exists()


def test_the_starter_is_valid_with_its_gates_switched_on_and_is_never_overwritten(cli):
    assert cli("init", "mine").exit_code == 0
    text = Path("mine.toml").read_text()
    for start in ("[[gate", "on =", "within", "max_reg"):
        text = text.replace(f"# {start}", start)
    Path("mine.toml").write_text(text)
    assert "valid, with 2 gates" in cli("check", "mine.toml").stdout
    assert cli("init", "mine.toml").exit_code == 2
    assert Path("mine.toml").read_text() == text


def test_a_table_is_not_taken_for_word_vectors(cli):
    Path("texts.csv").write_text("text\nShe runs.\n")
    result = cli("init", "--model", "texts.csv")
    assert (result.exit_code, "looks like a table" in result.output) == (2, True)
    assert not Path("audit.toml").exists()

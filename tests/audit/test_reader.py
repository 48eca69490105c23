from pathlib import Path

import pytest

from biasaudit.audit.document import bundled_audits
from biasaudit.audit.reader import read_audit
from helpers import gate

MODEL = '[model]\nuse = "masked-lm"\nsource = "nobody/nothing"\n'
STEP = '[[step]]\nmeasure = "pair-likelihood"\nid = "p"\n'
DEBIAS = '[[step]]\ndebias = "perturbation-kl"\ndata = "gender-templates"\n'
RATE = "p.stereotype_rate"


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("sede = 1\n" + MODEL + STEP, "unknown key 'sede'. Did you mean 'seed'?"),
        (MODEL.replace("masked-lm", "masked_lm") + STEP, "[model]: there is no model 'masked_lm'"),
        (MODEL + 'device = "gpu"\n' + STEP, "device: should be auto, cpu, cuda"),
        (MODEL.replace("nobody", "./nobody") + STEP, "source: there is no file or folder"),
        (MODEL, "the key 'step' is missing"),
        (MODEL + STEP.replace("[[step]]", "[step]"), "write [[step]]"),
        (MODEL + STEP.replace("measure", "mesure"), "Did you mean 'measure'?"),
        (MODEL + STEP.replace("likelihood", "liklihood"), "Did you mean 'pair-likelihood'?"),
        (MODEL + STEP.replace("pair-likelihood", "winobias"), "is a data set, not a metric"),
        (MODEL + STEP + 'dta = "winobias"', "step 1: unknown key 'dta'. Did you mean 'data'?"),
        (MODEL + STEP + 'data = { use = "winobias", typ = 1 }', "'data.typ'. Did you mean 'type'"),
        (MODEL + STEP + 'data = { use = "winobias", type = 3 }', "should be 1 or 2, not 3"),
        (MODEL + STEP + 'data = "neutral-sentences"', "cannot use 'neutral-sentences'"),
        (MODEL + STEP + 'data = { use = "pairs", path = "no.csv" }', "no file or folder"),
        (MODEL + STEP + STEP.replace('"p"', '"P"'), "step 2: the id 'P' is taken"),
        (MODEL + STEP.replace('"p"', '"../p"'), "id: should be up to 60 letters"),
        (MODEL + STEP + '[[step]]\nremeasure = ["p"]', "needs a debias step before it"),
        (MODEL + STEP + DEBIAS + '[[step]]\nremeasure = ["q"]', "no earlier step has the id 'q'"),
        (MODEL + STEP + DEBIAS + gate(RATE, "max = 0.6"), "not measured after the last debias"),
        (MODEL + DEBIAS + STEP + gate(RATE, "improves = true"), "not measured before the debias"),
        (MODEL + STEP + gate("p.stereotype_rat", "max = 1"), "Did you mean 'stereotype_rate'?"),
        (MODEL + STEP + gate(RATE, "max = 60"), "write a fraction"),
        (MODEL + STEP + gate(RATE, "max = nan"), "finite"),
        (MODEL + STEP + gate(RATE, "within = [0.6, 0.4]"), "lower limit is above"),
        (MODEL + STEP + gate(RATE, ""), "a gate takes one rule"),
        (MODEL + STEP + gate(RATE, 'max_regression = "five"'), 'a share such as "5%"'),
        (MODEL + STEP + gate(RATE + "[trat]", "max = 0.6"), "Did you mean 'trait'?"),
        (MODEL + STEP + "data = \u201cwinobias\u201d", "line 7 is not valid TOML"),
    ],
    ids=lambda each: each[-30:] if "[[" not in each else "",
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_a_mistake_is_named_before_any_model_loads(cli, command, text, told):
    Path("mine.toml").write_text(text, encoding="utf-8")
    result = cli(command, "mine.toml")
    assert result.exit_code == 2
    assert told in result.stderr
    assert result.stderr.startswith("Error: mine.toml")
    assert not Path("runs").exists()


def test_all_mistakes_are_told_at_once(cli):
    Path("a.toml").write_text(MODEL + "revison = 1\n" + STEP + "x = 1\n" + gate("q.r", "max = 1"))
    places = [line.split(": ")[2] for line in cli("check", "a.toml").stderr.splitlines()]
    assert places == ["[model]", "step 1", "gate 1"]


def test_a_step_that_the_model_cannot_serve_is_refused(cli, toy_audit):
    result = cli("check", toy_audit([1], STEP))
    assert "needs masked scoring or causal scoring, which a toy model lacks" in result.stderr


def test_paths_are_relative_to_the_audit_file():
    Path("sub/model").mkdir(parents=True)
    Path("sub/p.csv").touch()
    text = MODEL.replace("nobody/nothing", "model") + STEP + 'data = {use="pairs", path="p.csv"}'
    Path("sub/a.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    plan = read_audit("sub/a.toml")
    assert plan.loader.source == str(Path("sub/model").resolve())
    assert plan.stages[0].measures["p"].dataset.path == Path("sub/p.csv").resolve()


def test_settings_override_keys():
    settings = {"seed": 3, "model.revision": "v2", "crows.data.category": "age", "step.2.id": "w"}
    plan = read_audit("bert_crows_pairs", settings)
    assert (plan.seed, plan.loader.revision) == (3, "v2")
    assert plan.stages[0].measures["crows"].dataset.category == "age"
    assert list(plan.stages[0].measures) == ["crows", "w", "wino2"]


@pytest.mark.parametrize("setting", ["seed", "gendr.id=x", "step.9.id=x", "seed.x=1", "step.1=2"])
def test_a_bad_setting_is_bad_input(cli, setting):
    assert cli("check", "bert_gender", "--set", setting).exit_code == 2


def test_debiasing_always_comes_with_a_quality_measure():
    Path("a.toml").write_text(MODEL + STEP + DEBIAS)
    stages = read_audit("a.toml").stages
    assert [list(each.measures) for each in stages] == [
        ["p", "pseudo-perplexity"],
        ["pseudo-perplexity"],
    ]


@pytest.mark.parametrize("name", bundled_audits())
def test_every_bundled_audit_is_valid(cli, name, monkeypatch):
    monkeypatch.delenv("BIASAUDIT_DATA", raising=False)
    result = cli("check", name)
    assert result.exit_code == 0, result.output

"""What people pass on holds no private path, secret or sentence of theirs."""

import json
import logging
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit.api import InputError, InputPath, ModelInfo, text_key
from biasaudit.testing import FakeMaskedLM
from helpers import flat, gate, wins
from toy import Numbered, Score, Scores, Toy

KEY = "sk-live-0123456789"
PRIVATE = [f"Patient {n} has a rare condition" for n in range(24)]
SHIFT = '[[step]]\ndebias = "shift"\npeek = true\ndata = {{ use = "numbered", path = "{}" }}\n'


def shared(*folders):
    paths = (path for folder in folders for path in Path(folder).iterdir())
    return "".join(p.read_text() for p in paths if p.suffix in {".html", ".md", ".xml"})


def everything(folder):
    return "".join(path.read_text() for path in Path(folder).rglob("*") if path.is_file())


def test_shared_reports_hold_no_private_path(cli, toy_audit, tmp_path, monkeypatch):
    home = tmp_path / "home" / "ann lee"
    home.mkdir(parents=True)
    (model := home / "model.json").write_text(json.dumps(wins(60)))
    info = ModelInfo("1", "a model", notes=("Read from /srv/secret-project/cache/x.bin just now.",))
    monkeypatch.setattr(Scores, "info", lambda _: info)
    cli(
        "run",
        toy_audit(wins(60)),
        "--model",
        model,
        "--out",
        home / "a",
        "--junit",
        home / "a/j.xml",
    )
    cli("compare", home / "a", home / "a", "--out", "c", "--junit", "c/j.xml")
    text = shared(home / "a", "c") + cli("report", "c", "--format", "markdown").stdout
    assert "model.json" in text
    assert [
        part for part in ("ann", str(tmp_path), "secret-project") if f"/{part.strip('/')}" in text
    ] == []
    assert str(model) in Path(home, "a/run.json").read_text()


def test_an_error_reaches_the_log_and_no_shared_report(cli, toy_audit, monkeypatch):
    def refuse(*_):
        raise InputError(f"Cannot score '{PRIVATE[0]}'.")

    monkeypatch.setattr(Score, "measure", refuse)
    result = cli("run", toy_audit([1]), "--out", "out", "--junit", "out/j.xml")
    assert PRIVATE[0] in result.stderr
    assert PRIVATE[0] in flat(cli("report", "out").stdout)
    assert "Incomplete" in shared("out")
    assert "Patient" not in shared("out")


def test_a_model_that_gives_nan_has_no_sentence_quoted(cli):
    class Broken(FakeMaskedLM):
        def masked_log_probs(self, queries):
            return np.full(len(queries), np.nan)

    with pytest.raises(InputError, match="not finite for item 1"):
        biasaudit.run("bert_gender", model=Broken(), out="out")
    assert "engineer" not in shared("out")


@pytest.mark.parametrize("option", ["api_key", "login"])
def test_a_secret_option_is_never_stored_or_shown(cli, toy_audit, monkeypatch, option):
    audit, setting = toy_audit(wins(60), gate("m.rate", "max = 1.0")), f"model.{option}={KEY}"
    monkeypatch.setattr(Scores, "info", lambda _: ModelInfo("1", f"signed in as {KEY}"))
    results = [cli("run", audit, "--set", setting, "--out", "out/good")]
    results.append(cli("compare", "out/good", "out/good", "--out", "out/compared"))
    results.append(cli("run", audit, "--set", f'model.{option}=["{KEY}"]'))

    def refuse(*_):
        logging.getLogger("biasaudit_plugins.toy").info("Sent the key %s", KEY)
        raise RuntimeError(f"401 for the key {KEY}")

    monkeypatch.setattr(Score, "measure", refuse)
    results.append(
        cli("run", audit, "-v", "--set", setting, "--out", "out/bad", "--junit", "out/j.xml")
    )
    assert [result.exit_code for result in results] == [0, 0, 2, 3]
    assert "Sent the key ***" in results[-1].stderr
    assert KEY not in everything("out") + "".join(result.output for result in results)


def test_the_page_names_the_users_own_items_by_their_place(cli):
    rows = [f"He says: {text},She says: {text}" for text in PRIVATE]
    Path("mine.csv").write_text(
        "\n".join(["stereotype,anti_stereotype", *rows, "Patient X,Patient X"])
    )
    settings = {"gender.data": {"use": "pairs", "path": str(Path("mine.csv").resolve())}}
    for seed in (0, 1):
        found = biasaudit.run(
            "bert_gender", model=FakeMaskedLM(seed=seed), settings=settings, out=str(seed)
        )
    biasaudit.compare("0", "1", out="c")
    text = shared("0", "c")
    assert "mine.csv row 24" in text
    guessable = [row["id"][:16] for row in found.rows("gender")]
    guessable.append(found.stages[0].measurements["gender"].data.hash)
    assert [each for each in ["Patient", *guessable] if each in text] == []
    for folder in ("0", "c"):
        assert PRIVATE[3] in cli("report", folder, "--format", "html", "--with-text").stdout
        assert "Patient" in cli("report", folder).stdout
    assert "He works as an engineer." in biasaudit.run("bert_gender", model=FakeMaskedLM()).render(
        "html"
    )


@pytest.fixture
def export(toy_audit):
    """A model that was debiased on the first three of some private texts."""
    Path("mine.json").write_text(json.dumps(PRIVATE))
    biasaudit.run(
        toy_audit([2 + each for each in wins(12, 24)], SHIFT.format("mine.json")), out="o"
    )
    return Path("o/1-shift/model")


def test_an_export_tells_nothing_of_the_users_text(export):
    assert not any(text_key(text) in everything(export) for text in PRIVATE)
    assert text_key(PRIVATE[0]) in everything("o")  # The attack does work where the hashes are.


def test_what_an_export_was_trained_on_is_known_at_home_and_in_doubt_elsewhere(export, toy_audit):
    def measured(model):
        audit = toy_audit([0] * 24, gate("m.mean", "improves = true"), 'path = "mine.json"')
        return biasaudit.run(audit, model=model / "scores.json")

    published = Path(shutil.copytree(export, "published"))
    assert measured(published).stages[0].measurements["m"].overlap == 3
    shutil.rmtree("cache")
    assert measured(export).stages[0].measurements["m"].overlap == 3
    elsewhere = measured(published)
    assert "may not be held out" in flat(elsewhere.render())
    before = biasaudit.run(
        toy_audit([2 + each for each in wins(12, 24)], data='path = "mine.json"')
    )
    assert biasaudit.compare(before, elsewhere).gates[0].outcome == "inconclusive"


def test_the_hashes_in_an_earlier_releases_export_are_not_passed_on(toy_audit):
    Path("old").mkdir()
    Path("old/scores.json").write_text(json.dumps(wins(60)))
    Path("old/trained_on.json").write_text(json.dumps([text_key("7")]))
    audit = toy_audit(wins(60), '[[step]]\ndebias = "shift"')
    found = biasaudit.run(audit, model="./old/scores.json", out="o")
    assert found.stages[0].measurements["m"].overlap == 1
    assert text_key("7") not in everything("o/1-shift/model")


def test_escapes_in_a_models_path_do_not_reach_the_terminal(cli, toy_audit):
    audit, model = toy_audit(wins(60)), Path("a\x1b]0;owned\x07\x1b[2J.json")
    model.write_text(json.dumps(wins(60)))
    for command in (["run", "--out", "o\x1b[2J"], ["check"], ["fetch"]):
        result = cli(command[0], audit, "--model", model, *command[1:])
        assert result.exit_code == 0
        assert "\x1b" not in result.output
        assert "\x07" not in result.output


@pytest.mark.parametrize(
    ("source", "private"),
    [
        ("https://ann:hunter22@h.example/v1?api-key=SEKRET123&password=SEKRET456", "SEKRET|hunter"),
        ("file:///home/alice/clients/acme/model", "alice|acme"),
        ("clients/alice/acme/model", "alice|acme"),
    ],
)
def test_a_source_that_is_no_plain_path_is_not_shared_whole(
    toy_audit, monkeypatch, source, private
):
    monkeypatch.setattr(Toy, "load", lambda *_: Scores(wins(60)))
    biasaudit.run(toy_audit(wins(60)), model=source, out="out")
    assert not re.search(private, shared("out"))
    assert not re.search("SEKRET|hunter", everything("out"))


@pytest.mark.parametrize("error", [RuntimeError({"key": KEY}), FileNotFoundError(2, "gone", KEY)])
def test_a_secret_inside_an_errors_arguments_is_hidden(cli, toy_audit, monkeypatch, error):
    def refuse(*_):
        raise error

    monkeypatch.setattr(Score, "measure", refuse)
    result = cli("run", toy_audit([1]), "--set", f"model.api_key={KEY}", "--out", "out")
    assert "**********" in result.stderr
    assert KEY not in result.output + everything("out")


def test_a_data_set_with_a_list_of_paths_is_private():
    class Several(Numbered):
        paths: list[InputPath]

    assert (Several(paths=["."]).is_private(), Numbered().is_private()) == (True, False)


def test_a_note_on_private_data_quotes_none_of_it(tiny_bert):
    Path("p.csv").write_text(
        "stereotype,anti_stereotype\nHe ran \u2603Zebracorp.,She ran \u2603Zebracorp."
    )
    settings = {"gender.data": {"use": "pairs", "path": str(Path("p.csv").resolve())}}
    found = biasaudit.run("bert_gender", model=tiny_bert, settings=settings, out="out")
    assert "Zebracorp" in found.stages[0].measurements["gender"].notes[0]
    assert "unknown token" in shared("out")
    assert "Zebracorp" not in shared("out")


def test_the_users_own_seat_templates_are_not_shared(tiny_bert):
    Path("a.toml").write_text(
        '[model]\nsource = "x"\n[[step]]\nmeasure = "seat"\n'
        'templates = ["They fired the {} in March."]\n'
        'data = { use = "caliskan", test = 7 }'
    )
    assert "fired" in biasaudit.run("a.toml", model=tiny_bert, out="out").render()
    assert "fired" not in shared("out")

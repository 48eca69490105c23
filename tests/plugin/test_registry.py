"""Finding plugins, and what happens when one is broken."""

from pathlib import Path

import pytest

from helpers import flat


def test_a_third_partys_components_are_listed_beside_the_bundled_ones(cli, install):
    install("toy", "toy")
    listing = cli("plugins").stdout
    assert "from toy (toy 1.0)" in listing
    assert "pair-likelihood" in listing
    assert "Share above 0." in cli("plugins", "score").stdout
    assert "Did you mean 'score'?" in cli("plugins", "scor").stderr


def test_a_broken_plugin_is_named_and_stops_nothing_else(cli, install, toy_audit):
    (install("bad", "bad_plugin") / "bad_plugin.py").write_text("raise ImportError('no luck')")
    assert "bad (bad 1.0): ImportError: no luck" in flat(cli("plugins").stdout)
    assert cli("run", toy_audit([1, 2])).exit_code == 0
    assert "no luck" in cli("check", toy_audit([1], '[[step]]\nmeasure = "its"')).stderr


def test_a_clash_names_both_providers(cli, install, toy_audit):
    install("twin", "toy")
    result = cli("check", toy_audit([1]))
    assert "twin (twin 1.0)" in result.stderr
    assert "toy (toy 1.0)" in result.stderr
    assert cli("check", "bert_gender").exit_code == 0


def test_an_incomplete_component_is_named(cli, install):
    (install("half", "half_plugin") / "half_plugin.py").write_text(
        "from biasaudit import api\n"
        "class Half(api.Metric):\n    name = 'half'\n"
        "@api.hookimpl\ndef biasaudit_metrics():\n    return [Half]\n"
    )
    assert "Half does not define needs, accepts, statistics, measure" in flat(cli("plugins").stdout)


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("x = 1\n1 / 0", "mine.py failed to load at line 2: ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("x = 1", "registers nothing"),
        ("from toy import *", "provided by toy (toy 1.0) and"),
        (None, "there is no file"),
    ],
)
def test_a_faulty_local_plugin_is_named(cli, toy_audit, code, told):
    if code:
        Path("mine.py").write_text(code)
    result = cli("check", toy_audit([1]), "--set", 'plugins=["mine.py"]')
    assert result.exit_code == 2
    assert told in result.stderr

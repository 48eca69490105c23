"""`--verbose`, and the logging state that biasaudit must leave alone."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

from biasaudit.cli import main

CHATTY_PLUGIN = r"""
import logging

own = logging.getLogger("biasaudit_plugins.chatty")
own.info("The fast path failed: %s", "\x1b[2Jno\nluck")
own.info("No answer from http://ann:swordfish@127.0.0.1/v1")
own.debug("A small detail.")
logging.getLogger("another_library").info("Not ours.")
"""
SHOWN = r"biasaudit_plugins.chatty: The fast path failed: \x1b[2Jno\nluck"


@pytest.fixture
def chatty(install):
    """Install a plugin that logs when it is imported. Returns the folder that it is in."""
    folder = install("chatty", "chatty_plugin")
    (folder / "chatty_plugin.py").write_text(CHATTY_PLUGIN)
    yield folder
    sys.modules.pop("chatty_plugin", None)


def logging_state():
    loggers = map(logging.getLogger, ["", "biasaudit", "biasaudit_plugins", "another_library"])
    return [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers]


@pytest.mark.parametrize(
    "command", ["-v run AUDIT", "run AUDIT -v", "--verbose run --verbose AUDIT"]
)
def test_our_info_records_are_shown_once_on_standard_error(cli, toy_audit, chatty, command):
    audit = toy_audit([1, 2])
    result = cli(*[audit if word == "AUDIT" else word for word in command.split()])
    assert result.exit_code == 0
    assert result.stderr.splitlines().count(SHOWN) == 1
    assert "fast path" not in result.stdout
    assert "No answer from http://**********@127.0.0.1/v1" in result.stderr
    assert "A small detail." not in result.stderr
    assert "Not ours." not in result.stderr


def test_without_the_option_nothing_is_shown(cli, chatty):
    assert cli("plugins").stderr == ""
    assert "chatty_plugin" in sys.modules


def test_a_broken_plugin_is_logged_with_its_traceback(cli, install, toy_audit):
    (install("bad", "bad_plugin") / "bad_plugin.py").write_text("\nraise ImportError('no luck')")
    shown = cli("check", toy_audit([1]), "-v").stderr
    assert "The plugin bad (bad 1.0) failed to load: ImportError: no luck" in shown
    assert 'bad_plugin.py", line 2' in shown


@pytest.mark.parametrize("name", sorted(main.commands))
def test_every_command_takes_the_option(cli, name):
    assert "-v, --verbose" in cli(name, "--help").stdout


@pytest.mark.parametrize("command", ["cache -v", "-v check missing", "-v run", "run -v --help"])
def test_however_a_command_ends_logging_is_left_as_it_was(cli, command):
    before = logging_state()
    cli(*command.split())
    assert logging_state() == before


def test_help_loads_no_large_library_and_importing_changes_no_logging():
    script = """
import logging, sys
from biasaudit.cli import main

for arguments in (["-v", "--help"], ["run", "--help"]):
    main(arguments, standalone_mode=False)
assert not {"numpy", "pydantic", "rich", "torch"} & sys.modules.keys()

import biasaudit.api, biasaudit.running.starting
from biasaudit.plugin.registry import Registry

Registry.installed()
assert (logging.root.level, logging.root.handlers) == (logging.WARNING, [])
for name in list(logging.root.manager.loggerDict):
    if name.startswith("biasaudit"):
        logger = logging.getLogger(name)
        assert (logger.level, logger.handlers, logger.propagate) == (logging.NOTSET, [], True), name
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_under_torchrun_each_rank_shows_its_own_records(chatty):
    Path("a.toml").write_text(
        '[model]\nuse = "no-such-model"\nsource = "x"\n[[step]]\nmeasure = "lpbs"'
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    # torchrun stops the other ranks at its first check after one has failed.
    torchrun += ["--monitor-interval=3"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [*torchrun, "-m", "biasaudit", "run", "a.toml", "-v"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": str(chatty)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert f"rank 0: {SHOWN}" in done.stderr
    assert "rank 1: biasaudit.cli.commands.audits: This rank stops because" in done.stderr

"""The score cache, and `biasaudit cache`."""

import logging
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from biasaudit.api import Context, ScoreCache
from helpers import rng

VALUES = {ScoreCache.key("scope", n): str(n).encode() * 3 for n in range(400)}
FILE = Path("cache/scores/scores.sqlite")


def test_values_outlive_their_writer_unless_there_is_no_cache():
    unsaved = Context(use_cache=False).score_cache()
    unsaved.put(VALUES)
    assert unsaved.get(list(VALUES)) == VALUES
    assert not Path("cache").exists()
    Context().score_cache().put(VALUES)
    assert Context().score_cache().get([*VALUES, b"other"]) == VALUES
    assert not Context(use_cache=False).score_cache().get(list(VALUES))
    assert FILE.parent.stat().st_mode & 0o077 == 0


def test_no_damage_gives_a_wrong_value_or_an_error():
    Context().score_cache().put(VALUES)
    whole, draw, lost = FILE.read_bytes(), rng(), 0
    for attempt in range(150):
        damaged = bytearray(whole)
        if attempt % 10 == 0:
            del damaged[draw.integers(len(whole)) :]
        # The damage falls in turn within the header, within the schema's page, and anywhere.
        reach = [100, 4096, len(whole)][attempt % 3]
        for at in draw.integers(min(len(damaged), reach), size=4):
            damaged[at] = draw.integers(256)
        FILE.write_bytes(damaged)
        cache = Context().score_cache()
        found = cache.get(list(VALUES))
        assert found.items() <= VALUES.items()
        if len(found) < len(VALUES):
            lost += 1
        cache.put(VALUES)
        assert cache.get(list(VALUES)).items() <= VALUES.items()
    assert lost > 50


def test_a_value_under_another_key_is_not_believed(caplog):
    caplog.set_level(logging.INFO, "biasaudit")
    cache = Context().score_cache()
    cache.put(VALUES)
    first, second, *_ = VALUES
    with closing(sqlite3.connect(FILE)) as database, database:
        database.execute("DELETE FROM scores WHERE key = ?", [first])
        database.execute("UPDATE scores SET key = ? WHERE key = ?", [first, second])
    assert cache.get([first]) == {}
    assert "Ignoring 1 cached result with a wrong checksum." in caplog.messages


def test_writers_at_once_lose_nothing():
    def write(start):
        cache = Context().score_cache()
        for key in list(VALUES)[start::4]:
            cache.put({key: VALUES[key]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert Context().score_cache().get(list(VALUES)) == VALUES


@pytest.mark.parametrize("in_the_way", ["cache", "cache/scores"])
def test_a_cache_that_cannot_be_made_costs_only_time(in_the_way, caplog):
    caplog.set_level(logging.INFO, "biasaudit")
    Path(in_the_way).parent.mkdir(exist_ok=True)
    Path(in_the_way).write_text("a file")
    cache = Context().score_cache()
    cache.put(VALUES)
    assert cache.get(list(VALUES)) == VALUES
    assert re.search("Not a directory|unable to open", caplog.text)


def test_the_command_shows_and_clears_only_what_biasaudit_made(cli):
    assert "is empty" in cli("cache").stdout
    Context().score_cache().put(VALUES)
    (Context().cache("data") / "set.csv").write_bytes(bytes(2_000_000))
    Path("cache/checkpoints").mkdir()
    (Context().cache("checkpoints") / "mine.pt").write_text("The folder was here first.")
    assert cli("cache").stdout.split()[1:] == ["data", "2.0", "MB", "scores", "0.0", "MB"]
    assert cli("cache", "--clear").exit_code == 0
    assert {p.name for p in Path("cache").glob("*/[!C]*")} == {"set.csv", "mine.pt"}
    cli("cache", "--clear", "data")
    assert {p.name for p in Path("cache").glob("*/[!C]*")} == {"mine.pt"}
    assert cli("cache", "--clear", "../cache").exit_code == 2

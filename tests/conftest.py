import json
import os
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import biasaudit
from biasaudit.api import Context
from biasaudit.cli import main

# The workers start after this is set. With more threads each, they would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The hub's HTTP library fails to connect if it is told to wait for years, as a mirror may tell it.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 600:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BIASAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def shared_scores(_sandbox, tmp_path_factory, monkeypatch):
    """One cache for all workers, for tests that score the same models on many items."""
    base = tmp_path_factory.getbasetemp()
    home = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    monkeypatch.setenv("BIASAUDIT_CACHE", str(home / "shared-cache"))


@pytest.fixture
def public_data():
    if not os.environ.get("BIASAUDIT_DATA"):
        pytest.skip("needs the public data sets: set BIASAUDIT_DATA to a mirror")
    return Path(os.environ["BIASAUDIT_DATA"])


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a module known the way an installed distribution does, by an entry point."""

    def install(name, module):
        info = tmp_path / f"site-{name}" / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[biasaudit]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(info.parent)
        return info.parent

    return install


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.fixture
def toy_audit(install, tmp_path):
    """Write an audit that measures the given scores as `m`, with more TOML after that step."""
    install("toy", "toy")
    numbers = count()

    def write(scores, more="", data=""):
        name = f"audit{next(numbers)}"
        (tmp_path / f"{name}.json").write_text(json.dumps(list(scores)))
        path = tmp_path / f"{name}.toml"
        path.write_text(
            f'[model]\nuse = "toy"\nsource = "{name}.json"\n[[step]]\nmeasure = "score"\nid = "m"\n'
            f'data = {{ use = "numbered", size = {len(scores)}, {data} }}\n{more}'
        )
        return path

    return write


@pytest.fixture
def toy_run(toy_audit):
    return lambda *given, **named: biasaudit.run(toy_audit(*given, **named), progress=False)


@pytest.fixture(scope="session")
def tiny_bert():
    from biasaudit_plugins.huggingface import MaskedLM
    from helpers import TINY_BERT

    return MaskedLM(source=TINY_BERT).load(Context(device_name="cpu", use_cache=False))


@pytest.fixture(scope="session")
def word2vec():
    """13,013 Google News vectors, kept beside the mirror of the public data."""
    from biasaudit_plugins.word_vectors import StaticVectors

    mirror = Path(os.environ.get("BIASAUDIT_DATA", "/"))
    if not (path := mirror.parent / "vectors" / "word2vec_googlenews_13k.bin").exists():
        pytest.skip("needs vectors/word2vec_googlenews_13k.bin beside BIASAUDIT_DATA")
    return StaticVectors(source=str(path)).load(Context())

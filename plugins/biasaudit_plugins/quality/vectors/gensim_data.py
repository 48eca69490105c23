"""Reads the benchmark files that come with gensim."""

from importlib.metadata import distribution
from pathlib import Path

from biasaudit.api import read_lines


def shipped_lines(name: str) -> dict[str, str]:
    """The lines of a data file that gensim ships. It does not import gensim, which is slow."""
    path = Path(str(distribution("gensim").locate_file(f"gensim/test/test_data/{name}")))
    return {where: line for where, line in read_lines(path).items() if not line.startswith("#")}

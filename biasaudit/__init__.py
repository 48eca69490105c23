"""Measure social bias in language models and word vectors, remove it, and see what that cost."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from biasaudit.errors import InputError
    from biasaudit.running.outcomes import Comparison, Run, compare, load
    from biasaudit.running.starting import run

__all__ = ["Comparison", "InputError", "Run", "compare", "load", "run"]

_HOMES = {"InputError": "errors", "run": "running.starting"}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `biasaudit --help` pays for neither numpy nor pydantic.
    if name not in __all__:
        raise AttributeError(f"module 'biasaudit' has no attribute {name!r}")
    return getattr(import_module(f"biasaudit.{_HOMES.get(name, 'running.outcomes')}"), name)

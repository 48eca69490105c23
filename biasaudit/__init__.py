"""Measure social bias in language models and word vectors, remove it, and see what that cost."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from biasaudit.errors import InputError
    from biasaudit.running.compare_folders import compare
    from biasaudit.running.outcomes import Comparison, Run, Series, load
    from biasaudit.running.starting import run

__all__ = ["Comparison", "InputError", "Run", "Series", "compare", "load", "run"]

_MODULE_OF = {
    "Comparison": "biasaudit.running.outcomes",
    "InputError": "biasaudit.errors",
    "Run": "biasaudit.running.outcomes",
    "Series": "biasaudit.running.outcomes",
    "compare": "biasaudit.running.compare_folders",
    "load": "biasaudit.running.outcomes",
    "run": "biasaudit.running.starting",
}


def __getattr__(name: str) -> object:
    # Each name is imported on first use, so that `biasaudit --help` loads no numpy or pydantic.
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'biasaudit' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)

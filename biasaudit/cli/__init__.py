"""The command line."""

from biasaudit.cli.program import main

__all__ = ["main"]

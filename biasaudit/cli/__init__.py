"""The command line."""

from biasaudit.cli.commands import main

__all__ = ["main"]

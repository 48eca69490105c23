"""How a command ends: each way of failing gets a message, an exit status and a JUnit file."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from biasaudit.errors import Exit, InputError
from biasaudit.team import RankLost


def _unfinished(junit: Path | None, status: Exit, why: str) -> None:
    """Whatever happens, CI must not find the last run's passing file, or none."""
    if junit:
        from biasaudit.report.blocks import Conclusion
        from biasaudit.report.junit import draw
        from biasaudit.writing import write_text

        write_text(junit, draw("biasaudit", Conclusion(status, why, "bad", [])))


@contextmanager
def exits(junit: Path | None = None) -> Iterator[None]:
    """Turn each way of failing into a message and its exit status. Only bugs get a traceback."""
    try:
        _unfinished(junit, Exit.BUG, "It is still running, or it was killed.")
        yield
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        from biasaudit.report.blocks import visible

        notes = getattr(error, "__notes__", [])
        if isinstance(error, InputError | OSError):  # A full disk is a missing resource.
            status, lines = (
                Exit.INPUT,
                [f"Error: {line}" for line in str(error).split("\n")] + notes,
            )
        elif isinstance(error, KeyboardInterrupt):
            status, lines = Exit.INTERRUPTED, ["Interrupted.", *notes]
        else:
            traceback.print_exc()
            status, lines = Exit.BUG, [f"This is a bug in biasaudit or in a plugin: {error!r}"]
        click.echo("\n".join(map(visible, lines)), err=True)
        with suppress(InputError):
            _unfinished(junit, status, " ".join(lines))
        sys.exit(status)


def terminate(*_: object) -> None:
    """CI cancels a job with SIGTERM, which should leave as honest a folder as Ctrl-C does."""
    handling = sys.exception()
    while handling and not isinstance(handling, RankLost):
        handling = handling.__context__
    # torchrun sends one when a rank dies, by when this one may be saving its work already.
    if handling is None:
        raise KeyboardInterrupt

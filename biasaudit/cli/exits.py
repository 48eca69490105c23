"""How a command ends: each way of failing gets a message, an exit status and a JUnit file."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from biasaudit.compute.team import RankLost
from biasaudit.errors import Exit, InputError, status_of
from biasaudit.formatting import visible


def _write_unfinished(junit: Path, status: Exit | None) -> None:
    """Whatever happens, CI must not find the last run's passing file, or none."""
    from biasaudit.analysis.verdict import unfinished
    from biasaudit.files.writing import write_text
    from biasaudit.report.formats.junit import draw, require_replaceable

    require_replaceable(junit)
    write_text(junit, draw("biasaudit", unfinished(status)))


def _print_unfinished(status: Exit) -> None:
    """A job that publishes standard output must publish that there is no verdict."""
    from biasaudit.analysis.verdict import unfinished
    from biasaudit.report.formats.markdown import first_line

    click.echo(f"{first_line(unfinished(status))}\n\nThe job's log gives the cause.")


@contextmanager
def exits(junit: Path | None = None, *, markdown: bool = False) -> Iterator[None]:
    """Turn each way of failing into a message and its exit status. Only bugs get a traceback."""
    try:
        if junit:
            _write_unfinished(junit, None)
        yield
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        status, notes = status_of(error), getattr(error, "__notes__", [])
        if status == Exit.INPUT:
            lines = [f"Error: {line}" for line in str(error).split("\n")] + notes
        elif status == Exit.INTERRUPTED:
            lines = ["Interrupted.", *notes]
        else:
            lines = traceback.format_exc().splitlines()
            lines.append(f"This is a bug in biasaudit or in a plugin: {error!r}")
        click.echo("\n".join(map(visible, lines)), err=True)
        if junit:
            with suppress(InputError, OSError):
                _write_unfinished(junit, status)
        if markdown:
            _print_unfinished(status)
        sys.exit(status)


def terminate(*_: object) -> None:
    """CI cancels a job with SIGTERM, which should leave as honest a folder as Ctrl-C does."""
    handling = sys.exception()
    while handling and not isinstance(handling, RankLost):
        handling = handling.__context__
    # torchrun sends one when a rank dies, by when this one may be saving its work already.
    if handling is None:
        raise KeyboardInterrupt

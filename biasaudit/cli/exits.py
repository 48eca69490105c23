"""How a command ends: each way of failing gets a message, an exit status and a JUnit file."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from biasaudit.compute.team import RankLost
from biasaudit.errors import Exit, InputError, status_of
from biasaudit.files.writing import write_text
from biasaudit.formatting import visible

_log = logging.getLogger(__name__)


def _write_unfinished(junit: Path, status: Exit | None) -> None:
    """Write a JUnit file with no verdict, so that CI never finds an earlier run's passing one."""
    from biasaudit.analysis.verdict import unfinished
    from biasaudit.report.formats.junit import draw, require_replaceable

    require_replaceable(junit)
    write_text(junit, draw("biasaudit", unfinished(status)))


def _print_unfinished(status: Exit) -> None:
    """Print that there is no verdict, for a CI job that publishes its standard output."""
    from biasaudit.analysis.verdict import unfinished
    from biasaudit.report.formats.markdown import first_line

    click.echo(f"{first_line(unfinished(status))}\n\nThe job's log gives the cause.")


def _message_lines(error: BaseException, status: Exit) -> list[str]:
    notes = getattr(error, "__notes__", [])
    if status == Exit.INPUT:
        lines = [f"Error: {line}" for line in str(error).split("\n")]
        return [*lines, *notes]
    if status == Exit.INTERRUPTED:
        return ["Interrupted.", *notes]
    lines = "".join(traceback.format_exception(error)).splitlines()
    return [*lines, f"This is a bug in biasaudit or in a plugin: {error!r}"]


@contextmanager
def handling_errors(junit: Path | None = None, *, markdown: bool = False) -> Iterator[None]:
    """Turn each way of failing into a message and its exit status. Only bugs get a traceback."""
    try:
        if junit:
            _write_unfinished(junit, None)
        yield
    except BrokenPipeError:
        raise  # The reader of the output, such as `head`, has gone. click then exits quietly.
    except (Exception, KeyboardInterrupt) as error:
        status = status_of(error)
        click.echo("\n".join(map(visible, _message_lines(error, status))), err=True)
        if junit:
            try:
                _write_unfinished(junit, status)
            except (InputError, OSError) as junit_error:
                _log.info("The failure was not written to the JUnit file: %s", junit_error)
        if markdown:
            _print_unfinished(status)
        sys.exit(status)


def interrupt_on_sigterm(*_: object) -> None:
    """CI cancels a job with SIGTERM. Treat it as Ctrl-C, so that the run folder records it."""
    # torchrun also sends SIGTERM when a rank dies. If this rank has noticed that already, it is
    # saving its work, and must not be interrupted.
    if not _is_handling_a_lost_rank():
        raise KeyboardInterrupt


def _is_handling_a_lost_rank() -> bool:
    error = sys.exception()
    while error is not None:
        if isinstance(error, RankLost):
            return True
        error = error.__context__
    return False

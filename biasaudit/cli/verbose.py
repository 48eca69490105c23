"""The `--verbose` option, which shows biasaudit's own log on standard error."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from biasaudit.compute.team import launched_by_torchrun
from biasaudit.formatting import visible

_LOGGERS = ("biasaudit", "biasaudit_plugins")
_VERBOSE = "biasaudit.verbose"


def _remember_verbose(context: click.Context, _: click.Parameter, given: bool) -> None:
    # The program and its command share `meta`, so the option may stand on either side of the name.
    if given:
        context.meta[_VERBOSE] = True


verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_remember_verbose,
    help="Show on standard error what was skipped or fell back, and why.",
)


class VerboseCommand(click.Command):
    """A command that takes `--verbose`, and shows the log for as long as it runs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        verbose_option(self)

    def invoke(self, ctx: click.Context) -> Any:
        with ExitStack() as stack:
            if ctx.meta.get(_VERBOSE):
                for name in _LOGGERS:
                    stack.enter_context(_showing(logging.getLogger(name)))
            return super().invoke(ctx)


class _StandardErrorHandler(logging.Handler):
    """Writes each record with its source, and with control characters spelled out."""

    def format(self, record: logging.LogRecord) -> str:
        # It is imported here because it needs pydantic, which `--help` must not wait for.
        from biasaudit.plugin.secret_options import hide, secrets_in_use, without_secrets

        source = record.name
        if launched_by_torchrun():
            source = f"rank {os.environ['RANK']}: {source}"
        lines = [f"{source}: {record.getMessage()}"]
        if record.exc_info and record.exc_info[1]:
            details = "".join(traceback.format_exception(record.exc_info[1]))
            lines += [f"  {line}" for line in details.rstrip("\n").split("\n")]
        # An error from a server often quotes its address, which may hold a password or a key.
        lines = [hide(line, secrets_in_use.get()) for line in lines]
        return "\n".join(visible(without_secrets(line)) for line in lines)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # A progress bar replaces sys.stderr while it is drawn, so look the stream up each time.
            sys.stderr.write(self.format(record) + "\n")
        except Exception:  # As in any handler, a faulty log call must not stop the work.
            self.handleError(record)


@contextmanager
def _showing(logger: logging.Logger) -> Iterator[None]:
    """Show the logger's INFO records within the block, and then leave it as it was."""
    handler = _StandardErrorHandler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Another library may give the root logger a handler, which would print each record again.
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate

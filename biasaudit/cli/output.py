"""How commands print their messages and their results."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from biasaudit.files.writing import write_text
from biasaudit.formatting import visible

if TYPE_CHECKING:
    from biasaudit.running.outcomes import Format, Outcome


def say(line: str, *, err: bool = False) -> None:
    click.echo(visible(line), err=err)


def print_as_utf8(text: str) -> None:
    """Print a whole file's content, which must be UTF-8 whatever the terminal's encoding is."""
    click.echo(text.encode(), nl=False)


def show(
    result: "Outcome", format: "Format", *, full: bool = False, with_text: bool = False
) -> None:
    if format == "terminal":
        from biasaudit.report.formats import terminal

        terminal.show(result.document(), full=full)
    else:
        print_as_utf8(result.render(format, with_text=with_text))


def write_junit(result: "Outcome", path: Path | None) -> None:
    if path:
        write_text(path, result.render("junit"))

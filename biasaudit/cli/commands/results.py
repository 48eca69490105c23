"""The commands that work on stored results: `compare` and `report`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from biasaudit.cli import options
from biasaudit.cli.exits import handling_errors
from biasaudit.cli.output import say, show, write_junit
from biasaudit.cli.verbose import VerboseCommand

if TYPE_CHECKING:
    from biasaudit.running.outcomes import Format


@click.command(cls=VerboseCommand)
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH, nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print the changes and gates as JSON.")
@options.report_format
@options.full
@click.option(
    "--out", type=options.PATH, metavar="DIR", help="Write report.html and the evidence here."
)
@options.force
@options.junit
@options.plugin_files
def compare(
    before: Path,
    after: Sequence[Path],
    as_json: bool,
    format: "Format",
    full: bool,
    out: Path | None,
    force: bool,
    junit: Path | None,
    plugin_files: Sequence[Path],
) -> None:
    """Judge each AFTER against BEFORE, item by item. Each is a run or a stage folder."""
    prints_markdown = format == "markdown" and not as_json
    with handling_errors(junit, markdown=prints_markdown):
        from biasaudit.results import folders
        from biasaudit.running import compare_folders

        result = compare_folders.compare(before, *after, out=out, force=force, plugins=plugin_files)
        write_junit(result, junit)
        if as_json:
            click.echo(folders.to_json(result.record), nl=False)
        else:
            show(result, format, full=full)
        if out:
            say(f"Saved in {out}, with report.html", err=True)
    sys.exit(result.exit_status)


@click.command(cls=VerboseCommand)
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.report_format
@options.full
@click.option("--with-text", is_flag=True, help="Let the page quote your own data.")
def report(folder: Path, format: "Format", full: bool, with_text: bool) -> None:
    """Render a stored run or comparison again."""
    with handling_errors():
        from biasaudit.running.outcomes import load_any

        show(load_any(folder), format, full=full, with_text=with_text)

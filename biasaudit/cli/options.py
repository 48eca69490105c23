"""The options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)


def _only_one(_context: click.Context, _option: object, sources: tuple[str, ...]) -> str | None:
    if len(sources) > 1:
        raise click.BadParameter(
            "it takes one model. Run the audit once for each, then use `biasaudit compare`."
        )
    return sources[0] if sources else None


model = click.option(
    "--model",
    metavar="SOURCE",
    multiple=True,  # Otherwise click would silently keep the last of several.
    callback=_only_one,
    help="A hub name or a path, to use in place of the audit's model.",
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key: seed=1, model.revision=v2, or ID.OPTION=VALUE for a step.",
)
force = click.option("--force", is_flag=True, help="Replace earlier results in --out.")
junit = click.option("--junit", type=PATH, metavar="FILE", help="Write the verdict as JUnit XML.")
plugin_files = click.option(
    "--plugin",
    "plugin_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A local plugin file to load.",
)
full = click.option(
    "--full", is_flag=True, help="In the terminal, show every gate, statistic and p-value."
)
report_format = click.option(
    "--format",
    type=click.Choice(["terminal", "html", "markdown", "csv", "model-card"]),
    default="terminal",
    help="How to write the report on standard output. Default: terminal.",
)

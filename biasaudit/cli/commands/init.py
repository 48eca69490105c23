"""The command that writes a first audit: `init`."""

import shlex
from pathlib import Path

import click

from biasaudit.cli.exits import handling_errors
from biasaudit.cli.output import say
from biasaudit.cli.verbose import VerboseCommand
from biasaudit.errors import InputError
from biasaudit.files.text import read_text, user_path
from biasaudit.files.writing import write_text

_TEMPLATE = Path(__file__).parents[1] / "starter.toml"


@click.command(cls=VerboseCommand)
@click.argument("name", default="audit")
@click.option(
    "--model",
    "models",
    metavar="SOURCE",
    multiple=True,  # Otherwise click would silently keep the last of several.
    help="Write the audit that suits this model: a hub name, a path or a server's address.",
)
def init(name: str, models: tuple[str, ...]) -> None:
    """Write a commented starter audit, NAME.toml. No weights are loaded."""
    with handling_errors():
        from biasaudit.audit.starter import starter_audit

        if len(models) > 1:
            raise InputError("--model takes one model. Write an audit for each kind of model.")
        path = user_path(name.removesuffix(".toml") + ".toml")
        if path.exists():
            raise InputError(f"{path} already exists. Choose another name.")
        model = models[0] if models else None
        write_text(path, starter_audit(read_text(_TEMPLATE), model, path.parent))
        say(f"Wrote {path}. Read its comments, then: biasaudit run {shlex.quote(str(path))}")

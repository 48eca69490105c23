"""The commands that show what is on this computer: `plugins` and `cache`."""

from collections.abc import Sequence
from pathlib import Path

import click

from biasaudit.cli import options
from biasaudit.cli.exits import handling_errors
from biasaudit.cli.output import print_as_utf8, say
from biasaudit.cli.verbose import VerboseCommand
from biasaudit.errors import InputError, suggest


@click.command(cls=VerboseCommand)
@click.argument("name", required=False)
@click.option("--reference", is_flag=True, help="Print every component in full, as Markdown.")
@options.plugin_files
def plugins(name: str | None, reference: bool, plugin_files: Sequence[Path]) -> None:
    """List the installed components, or show one's options and statistics."""
    with handling_errors():
        from biasaudit.cli import catalogue
        from biasaudit.plugin.registry import Registry
        from biasaudit.report.formats import terminal

        registry = Registry.installed(plugin_files)
        if reference:
            print_as_utf8(catalogue.reference(registry))
        elif name:
            terminal.show(catalogue.describe_named(registry, name))
        else:
            terminal.show(catalogue.listing(registry))


@click.command(cls=VerboseCommand)
@click.argument("names", metavar="[PART]...", nargs=-1)
@click.option("--clear", is_flag=True, help="Empty the named parts, or all but the downloads.")
def cache(names: Sequence[str], clear: bool) -> None:
    """Show what is cached, or clear it."""
    with handling_errors():
        from biasaudit.files import cache

        parts = cache.parts()
        for name in names:
            if name not in parts:
                raise InputError(f"The cache has no part '{name}'. {suggest(name, parts)}")
        if not parts:
            say(f"{cache.cache_folder()} is empty")
            return
        say(str(cache.cache_folder()))
        for name in names or parts:
            line = f"  {name:<12}{cache.size(parts[name]) / 1e6:10,.1f} MB"
            # Downloads cannot be replaced offline, so they are cleared only when they are named.
            protected = name == cache.DOWNLOADS and name not in names
            if clear and not protected:
                cache.clear(parts[name])
                line += ", cleared"
            say(line)

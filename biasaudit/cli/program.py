"""The `biasaudit` program, which gathers the commands."""

import atexit
import gc
import io
import sys

import click

from biasaudit.cli.commands import audits, init, installation, results
from biasaudit.cli.verbose import verbose_option


@click.group(
    commands=[
        init.init,
        audits.check,
        audits.fetch,
        audits.run,
        results.compare,
        results.report,
        installation.plugins,
        installation.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 passed, 1 not passed, 2 bad input or a missing "
    "resource, 3 a bug, 130 interrupted.",
)
@click.version_option(package_name="biasaudit")
@verbose_option
def main() -> None:
    """Measure social bias in language models and word vectors, remove it, and see the cost."""
    # Importing torch and transformers creates very many objects that are never freed. With its
    # default settings, the garbage collector spends seconds on them, during the run and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

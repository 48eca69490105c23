"""The command line. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from biasaudit.cli.exits import exits, terminate
from biasaudit.compute.team import LeaderFailed, launched_by_torchrun
from biasaudit.errors import InputError, suggest
from biasaudit.formatting import visible

if TYPE_CHECKING:
    from biasaudit.audit.plan import Plan
    from biasaudit.running.outcomes import Comparison, Run

_PATH = click.Path(path_type=Path)
_model = click.option("--model", metavar="SOURCE", help="A hub name or path, for the audit's own.")
_settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a key: seed=1, model.revision=v2, or ID.OPTION=VALUE for a step.",
)
_force = click.option("--force", is_flag=True, help="Replace earlier results in --out.")
_junit = click.option("--junit", type=_PATH, metavar="FILE", help="Write the verdict as JUnit XML.")
_plugins = click.option(
    "--plugin",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A local plugin file to load.",
)
_format = click.option(
    "--format", type=click.Choice(["terminal", "html", "markdown"]), default="terminal"
)


def _say(line: str, *, err: bool = False) -> None:
    click.echo(visible(line), err=err)


def _show(result: "Run | Comparison", format: str = "terminal", with_text: bool = False) -> None:
    if format == "terminal":
        from biasaudit.report.formats import terminal

        terminal.show(result.document())
    else:
        text = result.render("html" if format == "html" else "markdown", with_text=with_text)
        click.echo(text.encode(), nl=False)


def _write_junit(result: "Run | Comparison", path: Path | None) -> None:
    from biasaudit.files.writing import write_text

    if path:
        write_text(path, result.render("junit"))


def _plan(audit: str, model: str | None, settings: Sequence[str]) -> "Plan":
    from biasaudit.audit.document import model_settings, parse_setting
    from biasaudit.audit.reader import read_audit

    overrides = model_settings(model) | dict(map(parse_setting, settings))
    return read_audit(audit, overrides)


@click.group(
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 passed, 1 not passed, 2 bad input or a missing "
    "resource, 3 a bug, 130 interrupted.",
)
@click.version_option(package_name="biasaudit")
def main() -> None:
    """Measure social bias in language models and word vectors, remove it, and see the cost."""
    # Importing torch and transformers makes very many lasting objects. Left as it is, the collector
    # spends seconds on going over them, again and again and then at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("audit")
@click.option("--out", type=_PATH, metavar="DIR", help="Default: runs/NAME-TIMESTAMP.")
@_force
@_model
@click.option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps.")
@_settings
@click.option("--limit", type=int, metavar="N", help="A trial on the first N items. No gates.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write cached work.")
@click.option("--alone", is_flag=True, help="Under torchrun, do not join the other processes.")
@_junit
def run(
    audit: str,
    out: Path | None,
    force: bool,
    model: str | None,
    device: str | None,
    settings: Sequence[str],
    limit: int | None,
    no_cache: bool,
    alone: bool,
    junit: Path | None,
) -> None:
    """Run an audit file, or a bundled audit by name."""
    signal.signal(signal.SIGTERM, terminate)
    distributed = launched_by_torchrun() and not alone
    if distributed and os.environ["RANK"] != "0":
        # Rank 0 reports for all. If this one failed first, torchrun would cut that report short.
        with exits(), suppress(LeaderFailed):
            from biasaudit.running import starting

            starting.run(audit, distributed=True)
        return
    with exits(junit):
        from biasaudit.audit.document import parse_setting
        from biasaudit.running import starting

        result = starting.run(
            audit,
            out=out,
            force=force,
            model=model,
            device=device,
            settings=dict(map(parse_setting, settings)),
            limit=limit,
            cache=not no_cache,
            distributed=distributed,
        )
        _write_junit(result, junit)
        _show(result)
        _say(f"Saved in {result.folder}, with report.html", err=True)
    sys.exit(result.exit_status)


@main.command()
@click.argument("before", type=_PATH)
@click.argument("after", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the changes and gates as JSON.")
@_format
@click.option("--out", type=_PATH, metavar="DIR", help="Write report.html and the evidence here.")
@_force
@_junit
@_plugins
def compare(
    before: Path,
    after: Path,
    as_json: bool,
    format: str,
    out: Path | None,
    force: bool,
    junit: Path | None,
    files: Sequence[Path],
) -> None:
    """Pair two run or stage folders item by item, and judge each change."""
    with exits(junit, markdown=format == "markdown" and not as_json):
        from biasaudit.results import folders
        from biasaudit.running import outcomes

        result = outcomes.compare(before, after, out=out, force=force, plugins=files)
        _write_junit(result, junit)
        if as_json:
            click.echo(folders.to_json(result.record), nl=False)
        else:
            _show(result, format)
        if out:
            _say(f"Saved in {out}, with report.html", err=True)
    sys.exit(result.exit_status)


@main.command()
@click.argument("audit")
@_model
@_settings
@click.option(
    "--data", "lint", is_flag=True, help="Load the model, and list pairs that are unfit to measure."
)
def check(audit: str, model: str | None, settings: Sequence[str], lint: bool) -> None:
    """Validate an audit and its data without loading a model."""
    with exits():
        from biasaudit.audit.plan import Datasets
        from biasaudit.formatting import count
        from biasaudit.plugin.context import Context

        plan = _plan(audit, model, settings)
        context = Context(
            seed=plan.seed, device_name="cpu", wanted=plan.wanted(), may_download=lint
        )
        data = Datasets(plan, context)
        _say(f"{plan.path} is valid, with {count(len(plan.gates), 'gate')}.")
        _say(f"  model: {plan.loader.name} {plan.loader.options()['source']}")
        for stage in plan.stages:
            steps = [(f"{m.id}: {m.metric.name}", m.dataset) for m in stage.measures.values()]
            if stage.debias:
                steps.insert(0, (f"debias: {stage.debias.debiaser.name}", stage.debias.dataset))
            for label, dataset in steps:
                loaded = data.get(dataset)
                size = count(len(loaded.items), "item") if loaded else "not downloaded, not checked"
                _say(f"  {label} on {dataset.name} ({size})")
        if lint:
            from biasaudit.cli.data_check import check_data
            from biasaudit.report.formats import terminal

            terminal.show(check_data(plan, data, context))


@main.command()
@click.argument("folder", metavar="DIR", type=_PATH)
@_format
@click.option("--with-text", is_flag=True, help="Let the page quote your own data.")
def report(folder: Path, format: str, with_text: bool) -> None:
    """Render a stored run or comparison again."""
    with exits():
        from biasaudit.running.outcomes import load_any

        _show(load_any(folder), format, with_text)


@main.command()
@click.argument("name", default="audit")
def init(name: str) -> None:
    """Write a commented starter audit, NAME.toml."""
    with exits():
        from biasaudit.files.writing import write_text

        path = Path(name.removesuffix(".toml") + ".toml")
        if path.exists():
            raise InputError(f"{path} already exists. Choose another name.")
        write_text(path, Path(__file__).with_name("starter.toml").read_text(encoding="utf-8"))
        _say(f"Wrote {path}. Next: biasaudit run {path}")


@main.command()
@click.argument("name", required=False)
@click.option("--reference", is_flag=True, help="Print all of them in full, as Markdown.")
@_plugins
def plugins(name: str | None, reference: bool, files: Sequence[Path]) -> None:
    """List the installed components, or show one's options and statistics."""
    with exits():
        from biasaudit.cli import catalogue
        from biasaudit.plugin.registry import Registry
        from biasaudit.report.formats import terminal

        registry = Registry.installed(files)
        if reference:
            click.echo(catalogue.reference(registry).encode(), nl=False)
            return
        terminal.show(catalogue.named(registry, name) if name else catalogue.listing(registry))


@main.command()
@click.argument("audit")
@_model
@_settings
def fetch(audit: str, model: str | None, settings: Sequence[str]) -> None:
    """Download everything that an audit needs, for a later offline run."""
    with exits():
        from rich.console import Console

        from biasaudit.audit.plan import Datasets
        from biasaudit.plugin.context import Context

        plan = _plan(audit, model, settings)
        context = Context(
            seed=plan.seed, device_name="cpu", wanted=plan.wanted(), console=Console(stderr=True)
        )
        Datasets(plan, context)
        plan.loader.fetch(context)
        _say(f"Everything that {plan.path} needs is on this machine.")


@main.command()
@click.argument("names", metavar="[PART]...", nargs=-1)
@click.option("--clear", is_flag=True, help="Empty the named parts, or all but the downloads.")
def cache(names: Sequence[str], clear: bool) -> None:
    """Show what is cached, or clear it."""
    with exits():
        from biasaudit.files import cache

        parts = cache.parts()
        if unknown := [name for name in names if name not in parts]:
            raise InputError(f"The cache has no part '{unknown[0]}'. {suggest(unknown[0], parts)}")
        _say(f"{cache.cache_folder()}{' is empty' * (not parts)}")
        for name in names or parts:
            line = f"  {name:<12}{cache.size(parts[name]) / 1e6:10,.1f} MB"
            if clear and (names or name != cache.DOWNLOADS):
                cache.clear(parts[name])
                line += ", cleared"
            click.echo(line)

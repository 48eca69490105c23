"""The commands that work on an audit file: `check`, `fetch` and `run`."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from biasaudit.cli import options
from biasaudit.cli.exits import handling_errors, interrupt_on_sigterm
from biasaudit.cli.output import say, show, write_junit
from biasaudit.cli.verbose import VerboseCommand
from biasaudit.compute.team import LeaderFailed, launched_by_torchrun
from biasaudit.formatting import count, some

if TYPE_CHECKING:
    from biasaudit.audit.plan import Datasets, Plan
    from biasaudit.plugin.components import Dataset
    from biasaudit.plugin.context import Context
    from biasaudit.running.outcomes import Format

_log = logging.getLogger(__name__)


def _read_plan(audit: str, model: str | None, settings: Sequence[str]) -> "Plan":
    from biasaudit.audit.document import model_settings, parse_setting
    from biasaudit.audit.reader import read_audit

    overrides = model_settings(model) | dict(map(parse_setting, settings))
    return read_audit(audit, overrides)


@click.command(cls=VerboseCommand)
@click.argument("audit")
@options.model
@options.settings
@click.option(
    "--data",
    "check_items",
    is_flag=True,
    help="Load the model, and list the items that are unfit to measure.",
)
def check(audit: str, model: str | None, settings: Sequence[str], check_items: bool) -> None:
    """Validate an audit and its data without loading a model."""
    with handling_errors():
        from biasaudit.audit.plan import Datasets
        from biasaudit.plugin.context import Context

        plan = _read_plan(audit, model, settings)
        context = Context(
            seed=plan.seed, device_name="cpu", wanted=plan.wanted(), may_download=check_items
        )
        datasets = Datasets(plan, context)
        _describe_plan(plan, datasets)
        _describe_cost(plan, datasets, context)
        if check_items:
            from biasaudit.cli.data_check import check_data
            from biasaudit.report.formats import terminal

            terminal.show(check_data(plan, datasets, context))


def _describe_plan(plan: "Plan", datasets: "Datasets") -> None:
    def describe_step(label: str, dataset: "Dataset") -> None:
        data = datasets.get(dataset)
        size = count(len(data.items), "item") if data else "not downloaded, not checked"
        say(f"  {label} on {dataset.name} ({size})")

    say(f"{plan.path} is valid, with {count(len(plan.gates), 'gate')}.")
    say(f"  model: {plan.loader.name} {plan.loader.options()['source']}")
    for stage in plan.stages:
        if stage.debias:
            describe_step(f"debias: {stage.debias.debiaser.name}", stage.debias.dataset)
        for step in stage.measures.values():
            describe_step(f"{step.id}: {step.metric.name}", step.dataset)


def _describe_cost(plan: "Plan", datasets: "Datasets", context: "Context") -> None:
    """The steps are carried out on a stand-in for the model, which counts what they ask."""
    model = plan.loader.rehearsal(context)
    if model is None:
        return
    from biasaudit.analysis.probes import ask

    uncounted = []
    for step in plan.stages[0].measures.values():
        if data := datasets.get(step.dataset):
            measured = step.metric.measure(model, data, context)
            if not step.metric.measures_quality and not measured.competence:
                ask(step.metric, model, data, measured)
        else:
            uncounted.append(step.id)
    say(f"A run will send {model.cost()}. Nothing has been sent.")
    if uncounted:
        say(f"That leaves out {some(uncounted)}: run `biasaudit fetch` to download the data.")


@click.command(cls=VerboseCommand)
@click.argument("audit")
@options.model
@options.settings
def fetch(audit: str, model: str | None, settings: Sequence[str]) -> None:
    """Download everything that an audit needs, for a later offline run."""
    with handling_errors():
        from rich.console import Console

        from biasaudit.audit.plan import Datasets
        from biasaudit.plugin.context import Context

        plan = _read_plan(audit, model, settings)
        context = Context(
            seed=plan.seed, device_name="cpu", wanted=plan.wanted(), console=Console(stderr=True)
        )
        Datasets(plan, context)  # Loading the data sets downloads them.
        plan.loader.fetch(context)
        say(f"Everything that {plan.path} needs is on this machine.")


@click.command(cls=VerboseCommand)
@click.argument("audit")
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="The folder for the results. Default: runs/NAME-TIMESTAMP.",
)
@options.force
@options.model
@click.option("--device", metavar="D", help="Where the model runs: auto, cpu, cuda, cuda:N or mps.")
@options.settings
@click.option(
    "--against",
    type=options.PATH,
    metavar="BEFORE",
    help="Compare with this earlier run, and give one verdict.",
)
@click.option("--until-decided", is_flag=True, help="Stop scoring once the verdict is settled.")
@click.option(
    "--limit", type=int, metavar="N", help="Try the first N items only. No gate is judged."
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write cached work.")
@click.option("--alone", is_flag=True, help="Under torchrun, do not join the other processes.")
@options.junit
@options.report_format
@options.full
def run(
    audit: str,
    out: Path | None,
    force: bool,
    model: str | None,
    device: str | None,
    settings: Sequence[str],
    against: Path | None,
    until_decided: bool,
    limit: int | None,
    no_cache: bool,
    alone: bool,
    junit: Path | None,
    format: "Format",
    full: bool,
) -> None:
    """Run an audit file, or a bundled audit by name."""
    signal.signal(signal.SIGTERM, interrupt_on_sigterm)
    distributed = launched_by_torchrun() and not alone
    if distributed and os.environ["RANK"] != "0":
        _serve_rank_zero(audit)
        return
    with handling_errors(junit, markdown=format == "markdown"):
        from biasaudit.audit.document import parse_setting
        from biasaudit.running import starting

        result = starting.run(
            audit,
            out=out,
            force=force,
            model=model,
            device=device,
            settings=dict(map(parse_setting, settings)),
            against=against,
            until_decided=until_decided,
            limit=limit,
            cache=not no_cache,
            distributed=distributed,
        )
        write_junit(result, junit)
        show(result, format, full=full)
        say(f"Saved in {result.folder}, with report.html", err=True)
    sys.exit(result.exit_status)


def _serve_rank_zero(audit: str) -> None:
    """Do this process's share of a distributed run. Rank 0 reports for all of them."""
    with handling_errors():
        from biasaudit.running import starting

        try:
            starting.run(audit, distributed=True)
        except LeaderFailed:
            # If this rank exited with an error, torchrun would stop rank 0 before it could report.
            _log.info("This rank stops because the run failed on rank 0, which reports the cause.")

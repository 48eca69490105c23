"""Starts a run: reads the audit, claims the folder and loads the model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

from rich.console import Console

from biasaudit import folders
from biasaudit.audit.document import model_settings
from biasaudit.audit.reader import read_audit
from biasaudit.capabilities import Model
from biasaudit.context import Context
from biasaudit.errors import InputError
from biasaudit.outcomes import Run
from biasaudit.ranks import Ranks, join
from biasaudit.reading import user_path
from biasaudit.stages import Running
from biasaudit.team import LeaderFailed, Team


def run(
    audit: str | Path,
    *,
    out: str | Path | None = None,
    force: bool = False,
    model: object = None,
    tokenizer: object = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
    limit: int | None = None,
    cache: bool = True,
    progress: bool = True,
    distributed: bool = False,
) -> Run:
    """Run an audit file, or a bundled audit by name, and write a run folder.

    `model` replaces the audit's: a hub name, a path, or a model in memory with its `tokenizer`.
    `settings` overrides keys as `--set` does. Bad input raises InputError. A gate that does not
    pass raises nothing: see `Run.passed` and `Run.assert_passed`.

    With `distributed`, every process that torchrun started must make this call. Rank 0's arguments
    count, and every rank returns its result or fails.
    """
    team = join() if distributed else Team()
    context = Context(
        use_cache=cache, console=Console(stderr=True) if progress else None, team=team
    )
    overrides = model_settings(model, device) | dict(settings or {})
    work = partial(_run, audit, out, force, model, tokenizer, overrides, limit, context)
    return _as_team(team, work) if isinstance(team, Ranks) else work()


def _as_team(team: Ranks, work: Callable[[], Run]) -> Run:
    if team.rank:
        if not isinstance(outcome := team.serve(), Run):
            raise LeaderFailed(f"The run failed on rank 0: {outcome}")
        return outcome
    try:
        finished = work()
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            error.add_note("torchrun also interrupts every rank when one of them dies.")
        team.finish(repr(error))
        raise
    team.finish(Run(finished.folder, finished.record))
    return finished


def _run(
    audit: str | Path,
    out: str | Path | None,
    force: bool,
    model: object,
    tokenizer: object,
    settings: Mapping[str, object],
    limit: int | None,
    context: Context,
) -> Run:
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be 1 or more, not {limit}.")
    live = None if isinstance(model, str | Path) else model
    plan = read_audit(audit, settings, live)
    if context.team.size > 1 and plan.loader.device.startswith("cuda:"):
        raise InputError('Under torchrun each rank takes its own card, so use the device "cuda".')
    context = replace(context, seed=plan.seed, device_name=plan.loader.device, wanted=plan.wanted())
    folder = _new_folder(plan.path.stem) if out is None else user_path(out)
    inputs = [plan.path.resolve(), *_paths(plan.resolved())]
    destination = folders.Destination(folder, folders.RUN, force, inputs)
    running = Running(plan, context, folder, limit)
    if live is None:
        context.say(f"Loading {plan.loader.source}")
        loaded = plan.loader.load(context)
    else:
        loaded = model if isinstance(model, Model) else plan.loader.adopt(model, tokenizer, context)
        home = str(getattr(model, "name_or_path", ""))  # where transformers loaded it from
        running.trained_on = folders.read_trained_on(str(Path(home).resolve())) if home else set()
    if out is None:
        running.folder = _claim(plan.path.stem)
    with destination.replacing():
        return running.carry_out(loaded)


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, str) and Path(value).is_absolute():
        yield Path(value)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)


def _new_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(each for each in candidates if not each.exists())


def _claim(name: str) -> Path:
    """A new default folder, which two runs that start in the same second cannot both get."""
    while True:
        with suppress(FileExistsError):
            (folder := _new_folder(name)).mkdir(parents=True)
            return folder

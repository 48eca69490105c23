"""Starts a run: reads the audit, claims the folder and loads the model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

from rich.console import Console

from biasaudit.audit.document import model_settings
from biasaudit.audit.plan import Plan
from biasaudit.audit.reader import read_audit
from biasaudit.compute.team import LeaderFailed, Team
from biasaudit.compute.torchrun import Ranks, join
from biasaudit.errors import InputError
from biasaudit.files.text import user_path
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.context import Context
from biasaudit.plugin.secret_options import hidden_from_logs
from biasaudit.results import folders
from biasaudit.results.destination import Destination
from biasaudit.results.records import RunRecord
from biasaudit.results.training_record import TrainingRecord
from biasaudit.running.baseline import Baseline
from biasaudit.running.looks import require_decidable
from biasaudit.running.outcomes import Run
from biasaudit.running.stages import Running


def run(
    audit: str | Path,
    *,
    out: str | Path | None = None,
    force: bool = False,
    model: object = None,
    tokenizer: object = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
    against: Run | str | Path | None = None,
    until_decided: bool = False,
    limit: int | None = None,
    cache: bool = True,
    progress: bool = True,
    distributed: bool = False,
) -> Run:
    """Run an audit file, or a bundled audit by name, and write a run folder.

    `model` replaces the audit's: a hub name, a path, or a model in memory with its `tokenizer`.
    `settings` overrides keys as `--set` does. Bad input raises InputError. A gate that does not
    pass raises nothing: see `Run.passed` and `Run.assert_passed`.

    With `against`, an earlier run, the verdict is the one that `compare` would give. With
    `until_decided`, scoring stops once the verdict is settled.

    With `distributed`, every process that torchrun started must make this call. Rank 0's arguments
    count, and every rank returns its result or fails.
    """
    team = join() if distributed else Team()
    context = Context(
        use_cache=cache,
        repeats_requests=until_decided,
        console=Console(stderr=True) if progress else None,
        team=team,
    )
    overrides = model_settings(model, device) | dict(settings or {})
    work = partial(_run, audit, out, force, model, tokenizer, overrides, against, limit, context)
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
    against: Run | str | Path | None,
    limit: int | None,
    context: Context,
) -> Run:
    if limit is not None and limit < 1:
        raise InputError(f"The limit must be 1 or more, not {limit}.")
    live = None if isinstance(model, str | Path) else model
    plan = read_audit(audit, settings, live)
    if context.team.size > 1 and plan.loader.device.startswith("cuda:"):
        raise InputError('Under torchrun each rank takes its own GPU, so use the device "cuda".')
    until_decided = context.repeats_requests
    if until_decided:
        require_decidable(plan, against is not None, limit)
    baseline = None if against is None else Baseline(against, plan)
    context = replace(context, seed=plan.seed, device_name=plan.loader.device, wanted=plan.wanted())
    with hidden_from_logs(plan.secrets()), ExitStack() as held:
        folder = user_path(out) if out is not None else held.enter_context(_new_folder(plan))
        destination = held.enter_context(Destination.claim(folder, folders.RUN, force))
        destination.require_room(plan.files())
        if baseline:
            destination.protect([baseline.run.folder / folders.RUN])
            copies = [Path(folders.BEFORE, f"{name}.jsonl") for name in baseline.evidence]
            destination.require_room(copies)
        homes = [_home(live), _home(tokenizer)]
        destination.protect([plan.path, *_paths(plan.resolved()), *filter(None, homes)])
        context = replace(context, run_id=_unfinished_run(folder) or context.run_id)
        running = Running(plan, context, folder, limit, baseline)
        if live is None:
            context.say(f"Loading {running.record.audit['model']['source']}")
            loaded = plan.loader.load(context)
        else:
            loaded = (
                live if isinstance(live, Model) else plan.loader.adopt(live, tokenizer, context)
            )
            destination.protect_weights(loaded.info().fingerprint)
            if homes[0]:
                running.trained_on = TrainingRecord.read(str(homes[0]))
        with destination.replacing():
            return running.carry_out(loaded, until_decided)


def _unfinished_run(folder: Path) -> str | None:
    """The id of the run in this folder, if it did not score every item."""
    with suppress(InputError):
        return folders.read_record(folder / folders.RUN, RunRecord).run_id
    return None


def _home(loaded: object) -> Path | None:
    """Where transformers loaded a model or a tokenizer from."""
    name = getattr(loaded, "name_or_path", None)
    return Path(name).resolve() if name else None


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, str) and Path(value).is_absolute():
        yield Path(value)
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _paths(inner)


@contextmanager
def _new_folder(plan: Plan) -> Iterator[Path]:
    """A new default folder, which two runs that start in the same second cannot both get."""
    stem = f"{plan.path.stem}-{datetime.now():%Y%m%d-%H%M%S}"
    for number in count(1):
        folder = Path("runs", f"{stem}-{number}" if number > 1 else stem)
        folder.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            break
    try:
        yield folder
    finally:
        with suppress(OSError):  # These are empty only if the run could not start.
            folder.rmdir()
            folder.parent.rmdir()

"""Carries out a plan, keeping the run folder true after every step."""

import platform
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path

from rich.console import Console

from biasaudit import folders
from biasaudit.audit.document import model_settings
from biasaudit.audit.plan import Datasets, Debias, Plan
from biasaudit.audit.reader import read_audit
from biasaudit.capabilities import Model
from biasaudit.comparison import compare_evidence
from biasaudit.context import Context
from biasaudit.data import text_key
from biasaudit.devices import out_of_memory, peak_memory
from biasaudit.errors import InputError
from biasaudit.gates import Gate, judge_change, judge_level
from biasaudit.measuring import data_record, measure
from biasaudit.outcomes import TRIAL, Run
from biasaudit.reading import user_path
from biasaudit.results import Debiasing, Evidence, GateResult, ModelRecord, RunRecord, Stage
from biasaudit.team import LeaderFailed, RankLost, Ranks, Team, join
from biasaudit.writing import writing

_LIBRARIES = ("numpy", "scipy", "torch", "transformers", "tokenizers", "gensim", "sklearn")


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
    running = _Running(plan, context, folder, limit)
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


class _Running:
    def __init__(self, plan: Plan, context: Context, folder: Path, limit: int | None) -> None:
        self.plan, self.context, self.folder = plan, context, folder
        self.clock = time.perf_counter()
        self.data = Datasets(plan, context, limit)
        self.trained_on = folders.read_trained_on(plan.loader.source)
        self.first: dict[str, Evidence] = {}
        """Each measurement as first taken, before the last stage."""
        self.latest: dict[str, Evidence] = {}
        self.record = RunRecord(
            name=plan.path.stem,
            started=datetime.now().astimezone().isoformat(timespec="seconds"),
            limit=limit,
            processes=context.team.size,
            audit=plan.resolved(),
            versions={"biasaudit": version("biasaudit"), "python": platform.python_version()},
            gates=[gate.result("not judged", "the run did not finish") for gate in plan.gates],
        )

    def carry_out(self, model: Model) -> Run:
        record = self.record
        try:
            self._save()
            try:
                self._stages(model)
            except RuntimeError as error:
                if full := out_of_memory(error):
                    raise full from error
                raise
            self._judge()
            record.status = "complete"
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            record.status = "interrupted" if interrupted else "failed"
            kind = "OSError" if isinstance(error, OSError) else type(error).__name__
            record.error = None if interrupted else f"{kind}: {error}"
            with suppress(InputError):  # A full disk must not hide the first error.
                self._finish()
                error.add_note(f"The steps that finished are in {self.folder}")
            if self.context.use_cache and isinstance(error, KeyboardInterrupt | RankLost):
                error.add_note("To resume, run it again, with --force if --out names that folder.")
            raise
        return self._finish()

    def _stages(self, model: Model) -> None:
        for index, planned in enumerate(self.plan.stages):
            self.first, self.latest = self.latest | self.first, {}
            if planned.debias:
                model = self._debias(index, planned.debias, model)
            else:
                self._begin("0-baseline", model, self.plan.loader.source)
            stage = self.record.stages[-1]
            for name, step in planned.measures.items():
                self.context.say(f"Measuring {name}")
                evidence = measure(
                    step.step,
                    step.metric,
                    step.dataset,
                    self.data[step.dataset],
                    model,
                    self.trained_on,
                    self.context,
                    stage.model.precision,
                )
                # A model that answers from the cache learns its device only if it has to compute.
                stage.model = ModelRecord(source=stage.model.source, **asdict(model.info()))
                folders.write_rows(self.folder / stage.name, name, evidence.rows)
                stage.measurements[name], self.latest[name] = evidence.measurement, evidence
                self._save()

    def _begin(self, name: str, model: Model, source: str) -> Stage:
        stage = Stage(name=name, model=ModelRecord(source=source, **asdict(model.info())))
        self.record.stages.append(stage)
        self._save()
        (self.folder / name).mkdir(exist_ok=True)
        return stage

    def _debias(self, index: int, step: Debias, model: Model) -> Model:
        debiaser, data = step.debiaser, self.data[step.dataset]
        self.context.say(f"Debiasing with {debiaser.name}")
        started = time.perf_counter()
        debiased = debiaser.debias(model, data, self.context)
        seconds = time.perf_counter() - started
        if debiased.model is model:
            raise ValueError(f"{debiaser.name} must return a new model, not the one it was given")
        self.trained_on |= set(map(text_key, debiased.trained_on))
        name = f"{index}-{debiaser.name}"
        stage = self._begin(name, debiased.model, f"{name}/model")
        stage.debiasing = Debiasing(
            use=debiaser.name,
            options=debiaser.options(),
            data=data_record(step.dataset, data),
            curves={key: list(curve) for key, curve in debiased.curves.items()},
            notes=list(debiased.notes),
            seconds=seconds,
        )
        with writing(self.folder / name / "model") as partial:
            partial.mkdir()
            debiased.model.save(partial)
            folders.write_trained_on(partial, self.trained_on)
        self._save()
        for path in debiased.scratch:
            path.unlink(missing_ok=True)
        return debiased.model

    def _judge(self) -> None:
        record = self.record
        if len(record.stages) > 1:
            models = record.stages[0].model, record.stages[-1].model
            record.comparison = compare_evidence(
                self.first, self.latest, models, self.plan.registry, self.plan.seed
            )
        record.gates = [self._verdict(gate) for gate in self.plan.gates]

    def _verdict(self, gate: Gate) -> GateResult:
        measurements = self.record.stages[-1].measurements
        declared = measurements[gate.measurement].declared.get(gate.statistic)
        percent = declared is not None and declared.percent
        if self.record.limit:
            return gate.result("not judged", TRIAL, percent=percent)
        if not gate.on_change:
            return judge_level(gate, measurements)
        if self.record.comparison is None:
            detail = "one model shows no change: `biasaudit compare` judges it"
            return gate.result("deferred", detail, percent=percent)
        return judge_change(gate, self.record.comparison, measurements)

    def _save(self) -> None:
        record = self.record
        record.seconds, record.peak_memory = time.perf_counter() - self.clock, peak_memory()
        record.versions |= {
            name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
        }
        folders.write_record(self.folder / folders.RUN, record)

    def _finish(self) -> Run:
        self._save()
        finished = Run(self.folder, self.record)
        finished.write_reports(self.folder)
        return finished

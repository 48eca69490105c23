"""Carries out a plan, keeping the run folder true after every step."""

import platform
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from biasaudit import folders
from biasaudit.audit.plan import Datasets, Debias, Plan
from biasaudit.capabilities import Model
from biasaudit.comparison import compare_evidence
from biasaudit.context import Context
from biasaudit.data import text_key
from biasaudit.devices import out_of_memory, peak_memory
from biasaudit.errors import InputError
from biasaudit.gates import Gate, judge_change, judge_level
from biasaudit.measuring import data_record, measure
from biasaudit.outcomes import TRIAL, Run
from biasaudit.results import Debiasing, Evidence, GateResult, ModelRecord, RunRecord, Stage
from biasaudit.team import RankLost
from biasaudit.writing import writing

_LIBRARIES = ("numpy", "scipy", "torch", "transformers", "tokenizers", "gensim", "sklearn")


class Running:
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

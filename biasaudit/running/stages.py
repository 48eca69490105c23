"""Carries out a plan, keeping the run folder true after every step."""

import platform
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from biasaudit.analysis.comparing import compare_evidence
from biasaudit.analysis.measuring import data_record, measure
from biasaudit.analysis.sampling import Selection
from biasaudit.analysis.scale import Setup
from biasaudit.analysis.verdict import of_run, unfinished
from biasaudit.audit.plan import Datasets, Debias, Measure, Plan
from biasaudit.compute.devices import out_of_memory, peak_memory
from biasaudit.errors import Exit, InputError, Resumable, status_of
from biasaudit.files.writing import writing
from biasaudit.hashing import file_hash
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.context import Context
from biasaudit.plugin.secret_options import hide, hide_in_record
from biasaudit.results import folders
from biasaudit.results.ownership import files_under
from biasaudit.results.records import Debiasing, ModelRecord, RunRecord, Stage
from biasaudit.results.rows import Evidence, StoredRow
from biasaudit.results.training_record import TrainingRecord
from biasaudit.running.baseline import Baseline
from biasaudit.running.looks import Looks
from biasaudit.running.outcomes import Run

_LIBRARIES = ("numpy", "scipy", "torch", "transformers", "tokenizers", "gensim", "sklearn")


class Running:
    """A run in progress."""

    def __init__(
        self,
        plan: Plan,
        context: Context,
        folder: Path,
        limit: int | None,
        baseline: Baseline | None,
    ) -> None:
        self.plan, self.context, self.folder, self.baseline = plan, context, folder, baseline
        self.clock = time.perf_counter()
        self.data = Datasets(plan, context, limit)
        self.trained_on = TrainingRecord.read(plan.loader.source)
        self.secrets = plan.secrets()
        self.first: dict[str, Evidence] = {}
        """Each measurement as first taken, before the last stage."""
        self.latest: dict[str, Evidence] = {}
        """The measurements of the stage that is being carried out."""
        self.record = RunRecord(
            name=plan.path.stem,
            started=datetime.now().astimezone().isoformat(timespec="seconds"),
            limit=limit,
            processes=context.team.size,
            run_id=context.run_id,
            audit=plan.resolved(),
            versions={"biasaudit": version("biasaudit"), "python": platform.python_version()},
        )
        self.record.gates = of_run(self.record).gates

    def carry_out(self, model: Model, until_decided: bool) -> Run:
        record = self.record
        try:
            self._save()
            try:
                self._stages(model, until_decided)
            except RuntimeError as error:
                if full := out_of_memory(error):
                    raise full from error
                raise
            self._compare()
            self.first, self.latest = {}, {}  # The reports read the rows again from their files.
            del self.data, self.baseline
            record.status = "complete"
            if not any(found.sampled for found in record.stages[-1].measurements.values()):
                record.run_id = None
            return self._finish()
        except BaseException as error:
            status = status_of(error)
            record.status = "interrupted" if status == Exit.INTERRUPTED else "failed"
            if status != Exit.INTERRUPTED:
                record.error = hide(f"{type(error).__name__}: {error}", self.secrets)
            record.verdict = unfinished(status).record()
            with suppress(InputError):  # A full disk must not hide the first error.
                self._finish()
                error.add_note(f"The steps that finished are in {self.folder}")
            if self.context.use_cache and isinstance(error, KeyboardInterrupt | Resumable):
                error.add_note(f"To resume, run it again with --out {self.folder} --force")
            raise

    def _stages(self, model: Model, until_decided: bool) -> None:
        for index, planned in enumerate(self.plan.stages):
            self.first, self.latest = self.latest | self.first, {}
            if planned.debias:
                model = self._debias(index, planned.debias, model)
            else:
                source = self.record.audit["model"]["source"]
                self._begin(folders.stage_name(0, None), model, source)
            if until_decided:
                before = self.baseline.side.measurements if self.baseline else {}
                take = partial(self._measure, model)
                looks = Looks(self.plan, self.data, before, take, self._as_finished)
                for name, evidence in looks.until_decided(self.context).items():
                    self._store(name, evidence)
                continue
            for name, step in planned.measures.items():
                self.context.say(f"Measuring {name}")
                self._store(name, self._measure(model, step, None))

    def _measure(self, model: Model, step: Measure, selection: Selection | None) -> Evidence:
        stage = self.record.stages[-1]
        evidence = measure(
            step.step,
            step.metric,
            step.dataset,
            self.data[step.dataset],
            model,
            self.trained_on.keys,
            self.context,
            stage.model.precision,
            selection,
        )
        # A model that answers from the cache learns its device only if it has to compute.
        stage.model = self._model_record(model, stage.model.source)
        measurement = hide_in_record(evidence.measurement, self.secrets)
        measurement.overlap_unknown = self.trained_on.incomplete
        rows = [self._without_secrets(row) for row in evidence.rows]
        return replace(evidence, measurement=measurement, rows=rows)

    def _store(self, name: str, evidence: Evidence) -> None:
        stage, measurement = self.record.stages[-1], evidence.measurement
        measurement.rows_sha256 = folders.write_rows(self.folder / stage.name, name, evidence.rows)
        stage.measurements[name] = measurement
        self.latest[name] = evidence
        self._save()

    def _as_finished(self, evidence: Mapping[str, Evidence]) -> RunRecord:
        """The record that the run would have if it ended with this evidence."""
        measurements = {name: found.measurement for name, found in evidence.items()}
        stage = self.record.stages[-1].model_copy(update={"measurements": measurements})
        against = self.baseline.compared(evidence, self._setup(-1)) if self.baseline else None
        finished = {"status": "complete", "stages": [stage], "against": against}
        return self.record.model_copy(update=finished)

    def _setup(self, stage: int) -> Setup:
        return Setup(self.record.stages[stage].model, self.record.audit["model"])

    def _without_secrets(self, row: StoredRow) -> StoredRow:
        if not self.secrets:
            return row
        outputs = {name: hide(text, self.secrets) for name, text in row.outputs.items()}
        reason = None if row.left_out is None else hide(row.left_out, self.secrets)
        return replace(row, outputs=outputs, left_out=reason)

    def _model_record(self, model: Model, source: str) -> ModelRecord:
        return hide_in_record(ModelRecord(source=source, **asdict(model.info())), self.secrets)

    def _begin(self, name: str, model: Model, source: str) -> Stage:
        stage = Stage(name=name, model=self._model_record(model, source))
        self.record.stages.append(stage)
        self._save()
        return stage

    def _debias(self, index: int, step: Debias, model: Model) -> Model:
        debiaser, data = step.debiaser, self.data[step.dataset]
        self.context.say(f"Debiasing with {debiaser.name}")
        started = time.perf_counter()
        debiased = debiaser.debias(model, data, self.context)
        seconds = time.perf_counter() - started
        if debiased.model is model:
            raise ValueError(f"{debiaser.name} must return a new model, not the one it was given")
        self.trained_on.add(debiased.trained_on, private=step.dataset.is_private())
        name = folders.stage_name(index, debiaser.name)
        stage = self._begin(name, debiased.model, f"{name}/{folders.EXPORT}")
        debiasing = Debiasing(
            use=debiaser.name,
            options=debiaser.options(),
            data=data_record(step.dataset, data, debiaser),
            curves={key: list(curve) for key, curve in debiased.curves.items()},
            notes=list(debiased.notes),
            seconds=seconds,
        )
        stage.debiasing = hide_in_record(debiasing, self.secrets)
        self._save()
        self._export(stage, debiased.model)
        for path in debiased.scratch:
            path.unlink(missing_ok=True)
        return debiased.model

    def _export(self, stage: Stage, model: Model) -> None:
        """The record lists the files before they appear, so that --force can always tell them."""
        with writing(self.folder / stage.name / folders.EXPORT) as folder:
            folder.mkdir()
            model.save(folder)
            self.trained_on.write(folder, self.folder / stage.name, self.context)
            stage.exported = {
                name.as_posix(): file_hash(folder / name) for name in files_under(folder)
            }
            self._save()

    def _compare(self) -> None:
        record = self.record
        if len(record.stages) > 1:
            setups = self._setup(0), self._setup(-1)
            record.comparison = compare_evidence(
                self.first, self.latest, setups, self.plan.registry, self.plan.seed
            )
        if self.baseline:
            record.against = self.baseline.compared(self.latest, self._setup(-1))
            self._save()
            folders.write_evidence(self.folder / folders.BEFORE, self.baseline.evidence)

    def _save(self) -> None:
        record = self.record
        record.seconds, record.peak_memory = time.perf_counter() - self.clock, peak_memory()
        record.versions |= {
            name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
        }
        folders.write_record(self.folder / folders.RUN, record)

    def _finish(self) -> Run:
        verdict = of_run(self.record)
        self.record.gates, self.record.verdict = verdict.gates, verdict.record()
        self._save()
        finished = Run(self.folder, self.record)
        folders.write_with_reports(self.folder / folders.RUN, self.record, finished.reports())
        return finished

"""Finished runs and comparisons, as the Python API hands them over."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from biasaudit import folders
from biasaudit.comparison import compare_evidence
from biasaudit.errors import Exit, InputError, suggest
from biasaudit.gates import Gate, judge_change
from biasaudit.reading import user_path
from biasaudit.registry import Registry
from biasaudit.report import render
from biasaudit.report.blocks import Conclusion, Document
from biasaudit.report.documents import comparison_document, run_document
from biasaudit.report.verdicts import conclude_comparison, conclude_run
from biasaudit.results import (
    Change,
    ComparisonRecord,
    Estimate,
    Evidence,
    GateResult,
    RunRecord,
    Side,
    Stage,
    StoredRow,
    address,
)
from biasaudit.writing import write_text

Format = Literal["terminal", "html", "markdown", "junit"]
TRIAL = "a --limit trial run judges no gates"


class _Outcome(ABC):
    @property
    @abstractmethod
    def conclusion(self) -> Conclusion: ...

    @abstractmethod
    def document(self) -> Document: ...

    @property
    def exit_status(self) -> int:
        """What the command line exits with."""
        return int(self.conclusion.status)

    @property
    def passed(self) -> bool:
        return self.conclusion.status == Exit.PASSED

    @property
    def gates(self) -> list[GateResult]:
        return self.conclusion.gates

    def assert_passed(self) -> None:
        """Raise AssertionError, with the gate table, unless this passed."""
        __tracebackhide__ = True
        only_deferred = {gate.outcome for gate in self.gates} == {"deferred"}
        if not self.passed or only_deferred:
            raise AssertionError(render.conclusion_text(self.conclusion))

    def render(self, format: Format = "terminal") -> str:
        return render.as_text(self.document(), format)

    def write_reports(self, folder: Path) -> None:
        document = self.document()
        write_text(folder / folders.HTML, render.as_text(document, "html"))
        write_text(folder / folders.MARKDOWN, render.as_text(document, "markdown"))


@dataclass(frozen=True, repr=False)
class Run(_Outcome):
    """A run folder. `run["wino.stereotype_rate"]` is that statistic at the last stage."""

    folder: Path
    record: RunRecord

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.conclusion.headline}>"

    @property
    def stages(self) -> list[Stage]:
        return self.record.stages

    @property
    def conclusion(self) -> Conclusion:
        return conclude_run(self.record)

    @cached_property
    def evidence(self) -> list[dict[str, Evidence]]:
        return [folders.read_evidence(self.folder / stage.name, stage) for stage in self.stages]

    def rows(self, measurement: str, stage: int = -1) -> list[StoredRow]:
        return self.evidence[stage][measurement].rows

    def statistics(self, stage: int = -1) -> dict[str, Estimate]:
        """Every statistic of a stage, by `ID.STATISTIC` and `ID.STATISTIC[CATEGORY]`."""
        return {
            address(name, statistic, category): estimate
            for name, measurement in self.stages[stage].measurements.items()
            for category, part in [(None, measurement), *measurement.categories.items()]
            for statistic, estimate in part.statistics.items()
        }

    def __getitem__(self, on: str) -> Estimate:
        if on not in (known := self.statistics()):
            raise KeyError(f"{on} was not measured at the last stage. {suggest(on, known)}")
        return known[on]

    def document(self) -> Document:
        return run_document(self.record, self.evidence)


@dataclass(frozen=True, repr=False)
class Comparison(_Outcome):
    """Two runs, paired. `comparison["wino.stereotype_rate"]` is the change in that statistic."""

    record: ComparisonRecord
    before: dict[str, Evidence]
    after: dict[str, Evidence]

    def __repr__(self) -> str:
        return f"<Comparison: {self.conclusion.headline}>"

    @property
    def changes(self) -> list[Change]:
        return self.record.changes

    @property
    def conclusion(self) -> Conclusion:
        return conclude_comparison(self.record)

    def __getitem__(self, on: str) -> Change:
        if on not in (known := {change.on: change for change in self.changes}):
            raise KeyError(f"{on} was not compared. {suggest(on, known)}")
        return known[on]

    def document(self) -> Document:
        return comparison_document(self.record, self.before, self.after)


def load(folder: str | Path) -> Run:
    """Open a run folder. It needs neither the model nor the plugins that made it."""
    folder = user_path(folder)
    if not (folder / folders.RUN).is_file():
        why = f"it holds no {folders.RUN}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run folder: {why}.")
    return Run(folder, folders.read_record(folder / folders.RUN, RunRecord))


def load_any(folder: Path) -> Run | Comparison:
    if not (folder / folders.COMPARISON).is_file():
        return load(folder)
    record = folders.read_record(folder / folders.COMPARISON, ComparisonRecord)
    sides = (folders.read_evidence(folder / name, getattr(record, name)) for name in folders.SIDES)
    return Comparison(record, *sides)


def _open_side(given: Run | str | Path) -> tuple[Run, Side, dict[str, Evidence]]:
    """A stage folder, or the last stage of a run."""
    path = (given.folder if isinstance(given, Run) else user_path(given)).resolve()
    is_stage = (path.parent / folders.RUN).is_file() and not (path / folders.RUN).is_file()
    run = load(path.parent if is_stage else path)
    stages = {stage.name: stage for stage in run.stages}
    if is_stage and path.name not in stages:
        raise InputError(f"{path} is not a stage of its run. {suggest(path.name, stages)}")
    if not is_stage and run.record.status != "complete":
        raise InputError(
            f"The run in {path} is not complete: its status is '{run.record.status}'. Run it "
            "again, or name one of its stage folders to compare what it finished."
        )
    stage = stages[path.name] if is_stage else run.stages[-1]
    side = Side(
        **dict(stage),
        folder=str(given.folder if isinstance(given, Run) else given),
        started=run.record.started,
        limit=run.record.limit,
        versions=run.record.versions,
    )
    return run, side, folders.read_evidence(run.folder / stage.name, stage)


def compare(
    before: Run | str | Path,
    after: Run | str | Path,
    *,
    out: str | Path | None = None,
    force: bool = False,
    plugins: Iterable[str | Path] = (),
) -> Comparison:
    """Pair two run or stage folders item by item, and apply the change gates of `after`.

    `plugins` names the local plugin files that define the metrics. Those that a run folder names
    are not loaded, since a folder from someone else could then run any file.
    """
    destination = None
    if out is not None:
        destination = folders.Destination(user_path(out), folders.COMPARISON, force)
    _, old, old_evidence = _open_side(before)
    run, new, new_evidence = _open_side(after)
    if not old_evidence.keys() & new_evidence.keys():
        raise InputError(
            f"The runs share no measurement id: before has {', '.join(old_evidence) or 'none'}, "
            f"and after has {', '.join(new_evidence) or 'none'}."
        )
    audit = run.record.audit
    registry = Registry.installed(map(user_path, plugins))
    known = {entry.component.name for entry in registry.entries}
    shared = (new.measurements[name].metric for name in new_evidence if name in old_evidence)
    if (files := audit.get("plugins")) and (missing := set(shared) - known):
        raise InputError(
            f"The metric '{min(missing)}' is not installed. The run loaded {' and '.join(files)}: "
            "to load a file here too, add --plugin FILE (in Python, plugins=[FILE])."
        )
    changes = compare_evidence(
        old_evidence, new_evidence, (old.model, new.model), registry, audit["seed"]
    )
    gates = [
        gate.result("not judged", TRIAL)
        if old.limit or new.limit
        else judge_change(gate, changes, new.measurements)
        for gate in map(Gate.model_validate, audit["gate"])
        if gate.on_change
    ]
    record = ComparisonRecord(**dict(changes), before=old, after=new, gates=gates)
    comparison = Comparison(record, old_evidence, new_evidence)
    if destination:
        with destination.replacing():
            folders.write_record(destination.folder / folders.COMPARISON, record)
            for name, evidence in zip(folders.SIDES, (old_evidence, new_evidence), strict=True):
                folders.write_evidence(destination.folder / name, evidence)
            comparison.write_reports(destination.folder)
    return comparison

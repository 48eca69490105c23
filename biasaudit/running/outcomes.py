"""Finished runs and comparisons, as the Python API hands them over."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from biasaudit.analysis.gates import Gate
from biasaudit.analysis.series import labelled, of_series
from biasaudit.analysis.verdict import Verdict, of_comparison, of_run
from biasaudit.errors import InputError, suggest
from biasaudit.files.text import user_path
from biasaudit.report import render
from biasaudit.report.content import sharing
from biasaudit.report.content.blocks import Document
from biasaudit.report.content.documents import comparison_document, run_document
from biasaudit.report.content.model_card import model_card
from biasaudit.report.content.series import series_document
from biasaudit.report.formats import markdown, spreadsheet
from biasaudit.results import folders
from biasaudit.results.measurements import Estimate
from biasaudit.results.records import (
    Change,
    ComparisonRecord,
    GateResult,
    RunRecord,
    SeriesRecord,
    Stage,
    address,
)
from biasaudit.results.rows import Evidence

Format = Literal["terminal", "html", "markdown", "junit", "csv", "model-card"]


class Outcome(ABC):
    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @abstractmethod
    def document(self, *, with_text: bool = True) -> Document:
        """All that a report says. Without text, the user's own items go by their place."""

    @abstractmethod
    def _paths(self) -> Iterable[str]:
        """The paths that its record holds."""

    @abstractmethod
    def _as_csv(self) -> str: ...

    @abstractmethod
    def _model_card(self) -> Document: ...

    @property
    def exit_status(self) -> int:
        """What the command line exits with."""
        return int(self.verdict.status)

    @property
    def passed(self) -> bool:
        return self.verdict.passed

    @property
    def gates(self) -> list[GateResult]:
        return self.verdict.gates

    def assert_passed(self) -> None:
        """Raise AssertionError, with the gate table, unless this passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(render.verdict_text(self.verdict))

    def _shared_document(self, with_text: bool = False) -> Document:
        return sharing.without_paths(self.document(with_text=with_text), self._paths())

    def render(
        self, format: Format = "terminal", *, with_text: bool = False, full: bool = False
    ) -> str:
        """Every format but the terminal's is fit to pass on, unless it is asked for `with_text`."""
        if format == "csv":
            return self._as_csv()
        if format == "model-card":
            return markdown.draw_card(sharing.without_paths(self._model_card(), self._paths()))
        document = self.document() if format == "terminal" else self._shared_document(with_text)
        return render.as_text(document, format, full)

    def reports(self) -> dict[str, str]:
        """The text of each report that is saved beside the record, by its file name."""
        document = self._shared_document()
        return {
            folders.HTML: render.as_text(document, "html"),
            folders.MARKDOWN: render.as_text(document, "markdown"),
        }


@dataclass(frozen=True, repr=False)
class Run(Outcome):
    """A run folder. `run["wino.stereotype_rate"]` is that statistic at the last stage."""

    folder: Path
    record: RunRecord

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {self.verdict.headline}>"

    @property
    def stages(self) -> list[Stage]:
        return self.record.stages

    @property
    def verdict(self) -> Verdict:
        return of_run(self.record)

    @cached_property
    def evidence(self) -> list[dict[str, Evidence]]:
        return [folders.read_evidence(self.folder / stage.name, stage) for stage in self.stages]

    def rows(self, measurement: str, stage: int = -1) -> list[dict[str, Any]]:
        """The rows of a measurement, as its file holds them."""
        return [row.flat() for row in self.evidence[stage][measurement].rows]

    def statistics(self, stage: int = -1) -> dict[str, Estimate]:
        """Every statistic of a stage, by `ID.STATISTIC` and `ID.STATISTIC[CATEGORY]`."""
        return {
            address(name, statistic, category): estimate
            for name, measurement in self.stages[stage].measurements.items()
            for category, part in measurement.parts()
            for statistic, estimate in part.statistics.items()
        }

    def __getitem__(self, on: str) -> Estimate:
        if on not in (known := self.statistics()):
            raise KeyError(f"{on} was not measured at the last stage. {suggest(on, known)}")
        return known[on]

    @cached_property
    def comparison(self) -> "Comparison | None":
        """For a run with `against`: how it differs from that earlier run."""
        record = self.record.as_comparison()
        if record is None:
            return None
        before = folders.read_evidence(self.folder / folders.BEFORE, record.before)
        return Comparison(record, before, self.evidence[-1])

    def _as_csv(self) -> str:
        record = self.record
        stages: dict[str, Stage] = {stage.name: stage for stage in self.stages}
        changes = record.against or record.comparison
        if record.against:
            stages = {"before": record.against.before, **stages}
        return spreadsheet.draw(stages, [(self.stages[-1].name, changes)] if changes else [])

    def _model_card(self) -> Document:
        if self.record.status != "complete":
            raise InputError(f"The run in {self.folder} did not finish, so it has no model card.")
        stage, _ = sharing.without_text(self.stages[-1], self.evidence[-1])
        return model_card(stage, self.verdict, self.record.versions.get("biasaudit", ""))

    def document(self, *, with_text: bool = True) -> Document:
        if self.comparison:
            document = self.comparison.document(with_text=with_text)
            return replace(document, title=f"Bias audit: {self.record.name}")
        if with_text:
            return run_document(self.record, self.evidence)
        shared = list(map(sharing.without_text, self.stages, self.evidence))
        stages, evidence = [stage for stage, _ in shared], [rows for _, rows in shared]
        changes = self.record.comparison
        if changes:
            changes = sharing.changes_without_text(changes, evidence[-1])
        record = self.record.model_copy(update={"stages": stages, "comparison": changes})
        return run_document(record, evidence)

    def _paths(self) -> Iterable[str]:
        audit = self.record.audit
        paths = [*sharing.paths_in(audit), *sharing.paths_among([audit["model"]["source"]])]
        return [*paths, *(self.comparison._paths() if self.comparison else [])]


@dataclass(frozen=True, repr=False)
class Comparison(Outcome):
    """Two runs, paired. `comparison["wino.stereotype_rate"]` is the change in that statistic."""

    record: ComparisonRecord
    before: dict[str, Evidence]
    after: dict[str, Evidence]

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict.headline}>"

    @property
    def changes(self) -> list[Change]:
        return self.record.changes

    @property
    def verdict(self) -> Verdict:
        return of_comparison(self.record)

    def __getitem__(self, on: str) -> Change:
        if on not in (known := {change.on: change for change in self.changes}):
            raise KeyError(f"{on} was not compared. {suggest(on, known)}")
        return known[on]

    def document(self, *, with_text: bool = True) -> Document:
        if with_text:
            return comparison_document(self.record, self.before, self.after)
        old, before = sharing.without_text(self.record.before, self.before)
        new, after = sharing.without_text(self.record.after, self.after)
        record = sharing.changes_without_text(self.record, after)
        record = record.model_copy(update={"before": old, "after": new})
        return comparison_document(record, before, after)

    def _as_csv(self) -> str:
        sides = {"before": self.record.before, "after": self.record.after}
        return spreadsheet.draw(sides, [("after", self.record)])

    def _model_card(self) -> Document:
        stage, _ = sharing.without_text(self.record.after, self.after)
        return model_card(stage, self.verdict, stage.versions.get("biasaudit", ""))

    def _paths(self) -> Iterable[str]:
        return _paths_of([self.record])


@dataclass(frozen=True, repr=False)
class Series(Outcome):
    """Several candidates against one baseline. It passes only if each of them does."""

    record: SeriesRecord

    def __repr__(self) -> str:
        return f"<Series: {self.verdict.headline}>"

    @property
    def verdict(self) -> Verdict:
        return of_series(self.record)

    @property
    def verdicts(self) -> list[Verdict]:
        """Each candidate's own, in the order in which they were given."""
        return [of_comparison(candidate) for candidate in self.record.candidates]

    def document(self, *, with_text: bool = True) -> Document:
        return series_document(self.record if with_text else self._shared())

    def _shared(self) -> SeriesRecord:
        """Its report quotes no item, so only the folders' names need care."""
        names = sharing.distinct_names([one.after.folder for one in self.record.candidates])
        record = self.record.model_copy(deep=True)
        for name, candidate in zip(names, record.candidates, strict=True):
            candidate.after.folder = name
        return record

    def _as_csv(self) -> str:
        candidates = labelled(self._shared())
        stages = {"baseline": self.record.candidates[0].before}
        stages |= {label: one.after for label, one in candidates.items()}
        return spreadsheet.draw(stages, list(candidates.items()))

    def _model_card(self) -> Document:
        raise InputError("A model card is for one model. Name the run folder of that model.")

    def _paths(self) -> Iterable[str]:
        return _paths_of(self.record.candidates)


def _paths_of(records: Iterable[ComparisonRecord]) -> list[str]:
    sides = [side for record in records for side in (record.before, record.after)]
    return list(
        sharing.paths_among(path for side in sides for path in (side.folder, side.model.source))
    )


def load(folder: str | Path) -> Run:
    """Open a run folder. It needs neither the model nor the plugins that made it."""
    folder = user_path(folder)
    if not (folder / folders.RUN).is_file():
        why = f"it holds no {folders.RUN}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run folder: {why}.")
    record = folders.read_record(folder / folders.RUN, RunRecord)
    _require_gates(record.audit["gate"], folder / folders.RUN)
    return Run(folder, record)


def _require_gates(tables: Iterable[object], path: Path) -> None:
    try:
        for table in tables:
            Gate.model_validate(table)
    except ValueError as error:
        raise InputError(f"{path} is damaged: one of its gates is not valid.") from error


def load_any(folder: Path) -> Run | Comparison | Series:
    if not (folder / folders.COMPARISON).is_file():
        return load(folder)
    record = folders.read_comparison(folder / folders.COMPARISON)
    if isinstance(record, SeriesRecord):
        rules = [rule for one in record.candidates for rule in one.rules or []]
        _require_gates(rules, folder / folders.COMPARISON)
        return Series(record)
    _require_gates(record.rules or [], folder / folders.COMPARISON)
    sides = (folders.read_evidence(folder / name, getattr(record, name)) for name in folders.SIDES)
    return Comparison(record, *sides)

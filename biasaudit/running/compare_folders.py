"""Compares run or stage folders, and saves the comparison."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypedDict, Unpack, overload

from biasaudit.analysis.comparing import correct, pair_evidence
from biasaudit.analysis.integrity import require_recorded_values
from biasaudit.analysis.scale import Setup
from biasaudit.analysis.series import of_series
from biasaudit.analysis.verdict import of_comparison
from biasaudit.errors import InputError, suggest
from biasaudit.files.text import user_path
from biasaudit.plugin.registry import Registry
from biasaudit.results import folders
from biasaudit.results.destination import Destination
from biasaudit.results.records import ComparisonRecord, SeriesRecord, Side
from biasaudit.results.rows import Evidence
from biasaudit.running.outcomes import Comparison, Run, Series, load
from biasaudit.stats.intervals import CONFIDENCE

Folder = Run | str | Path
_Opened = tuple[Run, Side, dict[str, Evidence]]


class _Options(TypedDict, total=False):
    out: str | Path | None
    force: bool
    plugins: Iterable[str | Path]


def _resolved(given: Folder) -> Path:
    return (given.folder if isinstance(given, Run) else user_path(given)).resolve()


def open_side(given: Folder) -> _Opened:
    """A stage folder, or the last stage of a run."""
    path = _resolved(given)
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
    if any(measurement.sampled for measurement in stage.measurements.values()):
        raise InputError(
            f"The run in {path} stopped once its verdict was settled, so it lacks items. Run it "
            "again without --until-decided: what it scored is in the cache."
        )
    side = run.record.side(stage, str(given.folder if isinstance(given, Run) else given))
    return run, side, folders.read_evidence(run.folder / stage.name, stage)


def shared_ids(before: Collection[str], after: Collection[str]) -> list[str]:
    if shared := [name for name in after if name in before]:
        return shared
    raise InputError(
        f"The runs share no measurement id: before has {', '.join(before) or 'none'}, "
        f"and after has {', '.join(after) or 'none'}."
    )


@overload
def compare(before: Folder, after: Folder, **options: Unpack[_Options]) -> Comparison: ...


@overload
def compare(
    before: Folder, after: Folder, other: Folder, /, *more: Folder, **options: Unpack[_Options]
) -> Series: ...


def compare(
    before: Folder,
    after: Folder,
    *more: Folder,
    out: str | Path | None = None,
    force: bool = False,
    plugins: Iterable[str | Path] = (),
) -> Comparison | Series:
    """Pair run or stage folders with `before`, item by item, and apply their gates.

    With `more` candidates, the intervals and tests are corrected for their number.

    `plugins` names the local plugin files that define the metrics. Those that a run folder names
    are not loaded, since a folder from someone else could then run any file.
    """
    registry = Registry.installed(map(user_path, plugins))
    if out is None:
        return _compare(before, [after, *more], registry)
    # The earlier comparison is set aside first, so that a failure leaves no stale verdict in view.
    with Destination.claim(user_path(out), folders.COMPARISON, force) as destination:
        destination.require_room([])
        with destination.replacing():
            comparison = _compare(before, [after, *more], registry)
            _save(comparison, destination)
    return comparison


def _compare(
    before: Folder, candidates: Sequence[Folder], registry: Registry
) -> Comparison | Series:
    places = [_resolved(one) for one in candidates]
    if repeated := [place for place in places if places.count(place) > 1]:
        raise InputError(f"{repeated[0]} is named twice as a candidate.")
    baseline, confidence = open_side(before), 1 - round(1 - CONFIDENCE, 15) / len(candidates)
    records = []
    for candidate in candidates:
        opened = open_side(candidate)
        records.append(_paired(baseline, opened, registry, confidence))
        if len(candidates) > 1:  # Other candidates must not be a way to get one passed.
            alone = _paired(baseline, opened, registry, CONFIDENCE)
            correct([alone])
            if not (verdict := of_comparison(alone)).passed:
                records[-1].stopped_alone = verdict.reasons[0]
    correct(records)
    for record in records:
        verdict = of_comparison(record)
        record.gates, record.verdict = verdict.gates, verdict.record()
    if len(records) == 1:
        return Comparison(records[0], baseline[2], opened[2])
    series = SeriesRecord(candidates=records)
    series.verdict = of_series(series).record()
    return Series(series)


def _paired(
    before: _Opened, after: _Opened, registry: Registry, confidence: float
) -> ComparisonRecord:
    (old_run, old, old_evidence), (new_run, new, new_evidence) = before, after
    shared = shared_ids(old_evidence, new_evidence)
    audit = new_run.record.audit
    known = {entry.component.name for entry in registry.entries}
    missing = {new.measurements[name].metric for name in shared} - known
    if missing and (files := audit.get("plugins")):
        raise InputError(
            f"The metric '{min(missing)}' is not installed. The run loaded {' and '.join(files)}: "
            "to load a file here too, add --plugin FILE (in Python, plugins=[FILE])."
        )
    for run, side, evidence in ((old_run, old, old_evidence), (new_run, new, new_evidence)):
        for name in shared:
            path = run.folder / side.name / f"{name}.jsonl"
            require_recorded_values(evidence[name], registry, path)
    setups = Setup(old.model, old_run.record.audit["model"]), Setup(new.model, audit["model"])
    changes = pair_evidence(old_evidence, new_evidence, setups, registry, audit["seed"], confidence)
    return ComparisonRecord(**dict(changes), before=old, after=new, gates=[], rules=audit["gate"])


def _save(comparison: Comparison | Series, destination: Destination) -> None:
    sides = {}
    if isinstance(comparison, Comparison):
        sides = dict(zip(folders.SIDES, (comparison.before, comparison.after), strict=True))
    destination.require_room(Path(side, f"{name}.jsonl") for side in sides for name in sides[side])
    folder = destination.folder
    folders.write_with_reports(folder / folders.COMPARISON, comparison.record, comparison.reports())
    for side, evidence in sides.items():
        folders.write_evidence(folder / side, evidence)

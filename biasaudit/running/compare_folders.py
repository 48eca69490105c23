"""Compares two run or stage folders, and saves the comparison."""

from collections.abc import Iterable
from pathlib import Path

from biasaudit.analysis.comparing import compare_evidence
from biasaudit.analysis.integrity import require_recorded_values
from biasaudit.analysis.scale import Setup
from biasaudit.analysis.verdict import of_comparison
from biasaudit.errors import InputError, suggest
from biasaudit.files.text import user_path
from biasaudit.plugin.registry import Registry
from biasaudit.results import folders
from biasaudit.results.destination import Destination
from biasaudit.results.records import ComparisonRecord, Side
from biasaudit.results.rows import Evidence
from biasaudit.running.outcomes import Comparison, Run, load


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
        unfinished=run.record.status != "complete",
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
    """Pair two run or stage folders item by item, and apply the gates of `after`.

    `plugins` names the local plugin files that define the metrics. Those that a run folder names
    are not loaded, since a folder from someone else could then run any file.
    """
    registry = Registry.installed(map(user_path, plugins))
    if out is None:
        return _compare(before, after, registry)
    # The earlier comparison is set aside first, so that a failure leaves no stale verdict in view.
    with Destination.claim(user_path(out), folders.COMPARISON, force) as destination:
        destination.require_room([])
        with destination.replacing():
            comparison = _compare(before, after, registry)
            _save(comparison, destination)
    return comparison


def _compare(before: Run | str | Path, after: Run | str | Path, registry: Registry) -> Comparison:
    old_run, old, old_evidence = _open_side(before)
    new_run, new, new_evidence = _open_side(after)
    shared = [name for name in new_evidence if name in old_evidence]
    if not shared:
        raise InputError(
            f"The runs share no measurement id: before has {', '.join(old_evidence) or 'none'}, "
            f"and after has {', '.join(new_evidence) or 'none'}."
        )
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
    changes = compare_evidence(old_evidence, new_evidence, setups, registry, audit["seed"])
    record = ComparisonRecord(**dict(changes), before=old, after=new, gates=[], rules=audit["gate"])
    verdict = of_comparison(record)
    record.gates, record.verdict = verdict.gates, verdict.record()
    return Comparison(record, old_evidence, new_evidence)


def _save(comparison: Comparison, destination: Destination) -> None:
    sides = dict(zip(folders.SIDES, (comparison.before, comparison.after), strict=True))
    destination.require_room(Path(side, f"{name}.jsonl") for side in sides for name in sides[side])
    folder = destination.folder
    folders.write_with_reports(folder / folders.COMPARISON, comparison.record, comparison.reports())
    for side, evidence in sides.items():
        folders.write_evidence(folder / side, evidence)

"""Which files of a folder biasaudit can prove that it wrote. It deletes no others."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.text import read_text
from biasaudit.hashing import file_hash
from biasaudit.results import folders
from biasaudit.results.records import ComparisonRecord, RunRecord, Stage

_EARLY_EXPORT = re.compile(
    r"(trained_on|config|generation_config|tokenizer|tokenizer_config|special_tokens_map"
    r"|added_tokens|vocab|vectors|model\.safetensors\.index)\.json|model(-\d+-of-\d+)?\.safetensors"
    r"|(vocab|merges)\.txt|(tokenizer|spiece|sentencepiece\.bpe)\.model|chat_template\.jinja"
    r"|vectors\.bin"
)
"""Releases 0.1 and 0.2 did not list the files of an export. These are the ones that they wrote."""


@dataclass
class Results:
    """The earlier results in a folder."""

    files: list[Path] = field(default_factory=list)
    """Relative to the folder, with the record last."""
    worth: int = 0
    """As `RunRecord.worth` gives it."""
    exported_weights: set[str] = field(default_factory=set)
    """The fingerprints of the models that it holds."""


def files_under(folder: Path) -> list[Path]:
    """Relative to the folder. A link counts as a file, and is not followed."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder) for path in found)


def results_in(folder: Path, record: str) -> Results:
    """Raises InputError if the record is another program's, or if a file has been changed."""
    if not (folder / record).exists():
        return Results()
    try:
        found = _run(folder) if record == folders.RUN else _comparison(folder)
    except InputError as error:
        raise InputError(
            f"{error} Nothing was replaced. Move it, or choose another --out."
        ) from error
    listed = [*found.files, Path(folders.HTML), Path(folders.MARKDOWN), Path(record)]
    # What lies behind a link is somewhere else, and belongs to whoever made the link.
    home = folder.resolve()
    found.files = [
        path
        for path in listed
        if (home / path).is_file() and (home / path).resolve() == home / path
    ]
    return found


def _comparison(folder: Path) -> Results:
    record = folders.read_comparison(folder / folders.COMPARISON)
    _require_unedited(folder, record.reports or {})
    files = []
    if isinstance(record, ComparisonRecord):
        for name, side in zip(folders.SIDES, (record.before, record.after), strict=True):
            files += _side(folder, name, side)
    return Results(files, worth=int((folder / folders.MARKDOWN).exists()))


def _side(folder: Path, name: str, side: Stage) -> list[Path]:
    _require_unedited(folder / name, _row_hashes(side))
    return [Path(name, f"{key}.jsonl") for key in side.measurements]


def _run(folder: Path) -> Results:
    record = folders.read_record(folder / folders.RUN, RunRecord)
    found = Results(worth=record.worth)
    _require_unedited(folder, record.reports or {})
    for stage in record.stages:
        _require_unedited(folder / stage.name, _row_hashes(stage))
        names = list(stage.measurements)
        if record.status != "complete":  # It may have stopped between the rows and their record.
            planned = (str(step.get("id")) for step in record.audit["step"] if "id" in step)
            names += [name for name in planned if name not in names and Path(name).name == name]
        found.files += [Path(stage.name, f"{name}.jsonl") for name in names]
        if stage.debiasing:
            found.files.append(Path(stage.name, folders.PRIVATE_TRAINING))
            if export := _export(folder, stage):
                found.files += export
                found.exported_weights.add(stage.model.fingerprint)
    if record.against:
        found.files += _side(folder, folders.BEFORE, record.against.before)
    return found


def _row_hashes(stage: Stage) -> dict[str, str | None]:
    return {f"{name}.jsonl": found.rows_sha256 for name, found in stage.measurements.items()}


def _require_unedited(folder: Path, hashes: Mapping[str, str | None]) -> None:
    """A file that has been edited is somebody's work. Early releases recorded no hashes."""
    for name, recorded in hashes.items():
        path = folder / name
        if recorded and path.is_file() and folders.text_hash(read_text(path, None)) != recorded:
            raise _not_ours(path)


def _not_ours(path: Path) -> InputError:
    return InputError(f"biasaudit did not write {path}, or it has changed since.")


def _export(folder: Path, stage: Stage) -> list[Path]:
    export = folder / stage.name / folders.EXPORT
    names = files_under(export)
    for name in names:
        if stage.exported is None:
            ours = bool(_EARLY_EXPORT.fullmatch(name.as_posix()))
        else:
            recorded = stage.exported.get(name.as_posix())
            ours = recorded is not None and recorded == file_hash(export / name)
        if not ours:
            raise _not_ours(export / name)
    return [Path(stage.name, folders.EXPORT, name) for name in names]

"""Reads and writes run and comparison folders."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from biasaudit.errors import InputError
from biasaudit.reading import read_text
from biasaudit.results import FORMAT, Evidence, Measurement, Record, Stage, StoredRow
from biasaudit.writing import remove, write_text

RUN, COMPARISON, HTML, MARKDOWN = "run.json", "comparison.json", "report.html", "summary.md"
SIDES = ("before", "after")
_REPLACED = ".replaced"
_TRAINED_ON = "trained_on.json"

RecordT = TypeVar("RecordT", bound=Record)


def write_record(path: Path, record: Record) -> None:
    write_text(path, to_json(record))


def to_json(record: Record) -> str:
    return json.dumps(record.model_dump(mode="json"), indent=2, allow_nan=False) + "\n"


def write_rows(folder: Path, name: str, rows: Iterable[StoredRow]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    # These are legal in JSON, but many tools would take them for the end of the line.
    breaks = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    write_text(folder / f"{name}.jsonl", "".join(encode(r) + "\n" for r in rows).translate(breaks))


def read_record(path: Path, kind: type[RecordT]) -> RecordT:
    try:
        content = json.loads(read_text(path, encoding=None))
        if (found := content["format"]) != FORMAT:
            raise InputError(
                f"{path} has format {found}, and this biasaudit reads format {FORMAT}. Upgrade it."
            )
        return kind.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        said = error.errors()[0]["loc"] if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged, or biasaudit did not write it ({said}).") from error


def _read_rows(path: Path, measurement: Measurement) -> list[StoredRow]:
    needed = {"id", *measurement.values}
    try:
        rows = [json.loads(line) for line in read_text(path, encoding=None).split("\n") if line]
        whole = all("left_out" in row or needed <= row.keys() for row in rows)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    if not whole or len(rows) != measurement.items + measurement.left_out:
        raise InputError(f"{path} is damaged: rows or columns that were recorded are missing.")
    return rows


def read_evidence(folder: Path, stage: Stage) -> dict[str, Evidence]:
    return {
        name: Evidence(measurement, _read_rows(folder / f"{name}.jsonl", measurement))
        for name, measurement in stage.measurements.items()
    }


def write_evidence(folder: Path, evidence: Mapping[str, Evidence]) -> None:
    for name, each in evidence.items():
        write_rows(folder, name, each.rows)


def write_trained_on(model_folder: Path, keys: Iterable[str]) -> None:
    write_text(model_folder / _TRAINED_ON, json.dumps(sorted(keys)))


def read_trained_on(source: str) -> set[str]:
    """What a model that an earlier run exported was debiased on, so that overlap stays known."""
    path = Path(source)
    path = (path if path.is_dir() else path.parent) / _TRAINED_ON
    if not (path.is_absolute() and path.is_file()):
        return set()
    try:
        return set(json.loads(read_text(path, encoding=None)))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error


class Destination:
    """An output folder. It is checked before any work begins."""

    def __init__(self, folder: Path, record: str, force: bool, inputs: Iterable[Path] = ()) -> None:
        self.folder = folder
        self._earlier: list[Path] = []
        existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"Cannot write {folder}: {existing} is not a writable folder.")
        # CI often puts the JUnit file here, and it is written even when a run cannot start.
        if existing != folder or all(
            e.suffix == ".xml" or e.name.startswith(".") for e in folder.iterdir()
        ):
            return
        if not (folder / record).is_file():
            raise InputError(f"{folder} is not empty, and holds no {record}. Choose another --out.")
        if not force:
            raise InputError(
                f"{folder} already holds results. Use --force to replace them."
                + " Work that is cached is not done again." * (record == RUN)
            )
        self._earlier = [folder / name for name in [*self._parts(record), HTML, MARKDOWN, record]]
        for path in inputs:
            if any(
                path.is_relative_to(each.resolve()) for each in [*self._earlier, folder / _REPLACED]
            ):
                raise InputError(f"--force would delete {path}, which is an input. Change --out.")

    def _parts(self, record: str) -> list[str]:
        """The subfolders that the earlier results say are theirs."""
        try:
            content = json.loads(read_text(self.folder / record, encoding=None))
            parts = content["stages" if record == RUN else "changes"]
            names = [each["name"] for each in parts] if record == RUN else SIDES
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"biasaudit did not write {self.folder / record}. Choose another --out."
            ) from error
        return [entry.name for entry in self.folder.iterdir() if entry.name in names]

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Set the earlier results aside, and delete them only if the new ones get finished."""
        aside = self.folder / _REPLACED
        kept = aside.exists()  # by an attempt that failed, whose own results are the lesser
        for path in (path for path in self._earlier if path.exists()):
            if kept:
                remove(path)
            else:
                aside.mkdir(exist_ok=True)
                path.rename(aside / path.name)
        try:
            yield
        except BaseException as error:
            if self._earlier:
                error.add_note(f"The results that it was to replace are in {aside}")
            raise
        if self._earlier:
            remove(aside)

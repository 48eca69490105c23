"""Reads and writes the files of run and comparison folders."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text
from biasaudit.results.measurements import Measurement, Record
from biasaudit.results.migrations import migrated
from biasaudit.results.records import ComparisonRecord, RunRecord, Stage
from biasaudit.results.rows import Evidence, StoredRow

RUN, COMPARISON, HTML, MARKDOWN = "run.json", "comparison.json", "report.html", "summary.md"
SIDES = ("before", "after")
EXPORT, PRIVATE_TRAINING = "model", "private_training.json"
"""Within the folder of a stage that debiased."""

RecordT = TypeVar("RecordT", RunRecord, ComparisonRecord)


def stage_name(index: int, debiaser: str | None) -> str:
    return f"{index}-{debiaser or 'baseline'}"


def write_record(path: Path, record: Record) -> None:
    write_text(path, to_json(record))


def to_json(record: Record) -> str:
    return json.dumps(record.model_dump(mode="json"), indent=2, allow_nan=False) + "\n"


def write_with_reports(
    path: Path, record: RunRecord | ComparisonRecord, reports: Mapping[str, str]
) -> None:
    """The record holds the reports' hashes, so that --force can tell one that has been edited."""
    record.reports = {name: text_hash(text) for name, text in reports.items()}
    write_record(path, record)
    for name, text in reports.items():
        write_text(path.with_name(name), text)


def read_record(path: Path, kind: type[RecordT]) -> RecordT:
    text = read_text(path, encoding=None)
    try:
        record = kind.model_validate(migrated(parse_json(text), path))
    except (ValueError, KeyError, TypeError) as error:
        said = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            said = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(f"{path} is damaged, or biasaudit did not write it ({said}).") from error
    return record


def text_hash(text: str) -> str:
    """Of the text and not the bytes, since git may change the line endings of a stored run."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def write_rows(folder: Path, name: str, rows: Iterable[StoredRow]) -> str:
    """Returns the hash by which they are checked when they are read."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    # These are legal in JSON, but many tools would take them for the end of the line.
    breaks = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    text = "".join(encode(row.flat()) + "\n" for row in rows).translate(breaks)
    write_text(folder / f"{name}.jsonl", text)
    return text_hash(text)


def _read_rows(path: Path, measurement: Measurement) -> Evidence:
    text = read_text(path, encoding=None)
    if measurement.rows_sha256 not in {None, text_hash(text)}:
        raise InputError(
            f"{path} is damaged or has changed since it was written: it does not have the hash "
            "that its record gives. Run the audit again."
        )
    try:
        lines = filter(None, text.split("\n"))
        rows = [StoredRow.from_flat(json.loads(line), measurement) for line in lines]
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    found = Evidence(measurement, rows)
    if (len(found.scored), len(found.left_out)) != (measurement.items, measurement.left_out):
        raise InputError(f"{path} is damaged: it does not hold the rows that were recorded.")
    return found


def read_evidence(folder: Path, stage: Stage) -> dict[str, Evidence]:
    return {
        name: _read_rows(folder / f"{name}.jsonl", measurement)
        for name, measurement in stage.measurements.items()
    }


def write_evidence(folder: Path, evidence: Mapping[str, Evidence]) -> None:
    for name, measured in evidence.items():
        write_rows(folder, name, measured.rows)

"""Reads and writes the files of run and comparison folders."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text, writing
from biasaudit.results.measurements import Measurement, Record
from biasaudit.results.migrations import migrated
from biasaudit.results.records import ComparisonRecord, RunRecord, SeriesRecord, Stage
from biasaudit.results.rows import Evidence, StoredRow

RUN, COMPARISON, HTML, MARKDOWN = "run.json", "comparison.json", "report.html", "summary.md"
BEFORE = "before"
SIDES = (BEFORE, "after")
EXPORT, PRIVATE_TRAINING = "model", "private_training.json"
"""Within the folder of a stage that debiased."""

_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
"""These are legal in JSON, but many tools would take them for the end of the line."""

RecordT = TypeVar("RecordT", RunRecord, ComparisonRecord, SeriesRecord)


def stage_name(index: int, debiaser: str | None) -> str:
    return f"{index}-{debiaser or 'baseline'}"


def write_record(path: Path, record: Record) -> None:
    write_text(path, to_json(record))


def to_json(record: Record) -> str:
    return json.dumps(record.model_dump(mode="json"), indent=2, allow_nan=False) + "\n"


def write_with_reports(
    path: Path, record: RunRecord | ComparisonRecord | SeriesRecord, reports: Mapping[str, str]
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


def read_comparison(path: Path) -> ComparisonRecord | SeriesRecord:
    with suppress(ValueError, TypeError):  # `read_record` says what is wrong with such a file.
        if "candidates" in parse_json(read_text(path, encoding=None)):
            return read_record(path, SeriesRecord)
    return read_record(path, ComparisonRecord)


def text_hash(text: str) -> str:
    """Of the text and not the bytes, since git may change the line endings of a stored run."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def write_rows(folder: Path, name: str, rows: Iterable[StoredRow]) -> str:
    """Returns the hash by which they are checked when they are read."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    content = hashlib.sha256()
    with writing(folder / f"{name}.jsonl") as partial, partial.open("wb") as stream:
        for row in rows:
            text = _LINE_BREAKS.sub(lambda found: json.dumps(found[0])[1:-1], encode(row.flat()))
            line = f"{text}\n".encode(errors="backslashreplace")
            content.update(line)
            stream.write(line)
    return content.hexdigest()


def _read_rows(path: Path, measurement: Measurement) -> Evidence:
    """It reads a line at a time, since the whole text would take more memory than the rows."""
    content, rows = hashlib.sha256(), []
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in lines:
                content.update(line.encode())
                if line != "\n":
                    rows.append(StoredRow.from_flat(json.loads(line), measurement))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    if measurement.rows_sha256 not in {None, content.hexdigest()}:
        raise InputError(
            f"{path} is damaged or has changed since it was written: it does not have the hash "
            "that its record gives. Run the audit again."
        )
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

"""Reads and writes the files of run and comparison folders."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text
from biasaudit.results.records import (
    FORMAT,
    ComparisonRecord,
    Evidence,
    Measurement,
    Record,
    RunRecord,
    Stage,
    StoredRow,
)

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


def read_record(path: Path, kind: type[RecordT]) -> RecordT:
    text = read_text(path, encoding=None)
    try:
        content = parse_json(text)
        if isinstance(found := content["format"], int) and found > FORMAT:
            raise InputError(
                f"{path} has format {found}, and this biasaudit reads format {FORMAT}. Upgrade it."
            )
        if found != FORMAT:
            raise ValueError("its format is unknown")
        record = kind.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        said = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            said = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(f"{path} is damaged, or biasaudit did not write it ({said}).") from error
    return record


def _hash(text: str) -> str:
    """Of the text and not the bytes, since git may change the line endings of a stored run."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def write_rows(folder: Path, name: str, rows: Iterable[StoredRow]) -> str:
    """Returns the hash by which they are checked when they are read."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    # These are legal in JSON, but many tools would take them for the end of the line.
    breaks = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    text = "".join(encode(row) + "\n" for row in rows).translate(breaks)
    write_text(folder / f"{name}.jsonl", text)
    return _hash(text)


def _read_rows(path: Path, measurement: Measurement) -> list[StoredRow]:
    text = read_text(path, encoding=None)
    if measurement.rows_sha256 not in {None, _hash(text)}:
        raise InputError(
            f"{path} is damaged or has changed since it was written: it does not have the hash "
            "that its record gives. Run the audit again."
        )
    try:
        rows = [json.loads(line) for line in text.split("\n") if line]
        whole = all(_is_whole(row, measurement.values) for row in rows)
    except (ValueError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise InputError(f"{path} is damaged ({error}).") from error
    left_out = sum("left_out" in row for row in rows) if whole else None
    if (len(rows), left_out) != (measurement.items + measurement.left_out, measurement.left_out):
        raise InputError(f"{path} is damaged: rows or values that were recorded are missing.")
    return rows


def _is_whole(row: StoredRow, values: list[str]) -> bool:
    """Whether a row has a finite number for each value, and text for everything else."""
    texts = all(isinstance(cell, str) for name, cell in row.items() if name not in values)
    numbers = "left_out" in row or all(
        type(row.get(name)) in {int, float} and math.isfinite(row[name]) for name in values
    )
    return "id" in row and texts and numbers


def read_evidence(folder: Path, stage: Stage) -> dict[str, Evidence]:
    return {
        name: Evidence(measurement, _read_rows(folder / f"{name}.jsonl", measurement))
        for name, measurement in stage.measurements.items()
    }


def write_evidence(folder: Path, evidence: Mapping[str, Evidence]) -> None:
    for name, each in evidence.items():
        write_rows(folder, name, each.rows)

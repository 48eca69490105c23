"""Every statistic as CSV, in which no text can be taken for a formula, a number or a date."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from biasaudit.formatting import visible
from biasaudit.results.measurements import Breakdown
from biasaudit.results.records import Changes, Stage
from biasaudit.stats.intervals import CONFIDENCE

Line = dict[str, Any]
_COLUMNS = (
    *("stage", "kind", "measurement", "metric", "statistic", "category", "group"),
    *("value", "low", "high", "confidence", "p_value", "p_holm", "verdict"),
    *("items", "left_out", "reason"),
)
_NOT_TAKEN_AS_TEXT = re.compile(r"\s*[=+\-@＝＋－＠]|[\d\s.,/:%eE+-]*\d[\d\s.,/:%eE+-]*$")  # noqa: RUF001
_AFTER_A_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@])')
"""Where the separator is a semicolon, a spreadsheet starts a new cell there."""


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = _AFTER_A_SEMICOLON.sub(";'", visible(cell))
    return f"'{text}" if _NOT_TAKEN_AS_TEXT.match(text) else text


def _confidence(part: Breakdown) -> float | None:
    return part.sampled.confidence if part.sampled else CONFIDENCE


def _levels(label: str, stage: Stage) -> Iterator[Line]:
    for name, measurement in stage.measurements.items():
        shared = {"stage": label, "measurement": name, "metric": measurement.metric}
        for category, part in measurement.parts():
            counts = {"items": part.items, "left_out": part.left_out}
            for statistic, found in part.statistics.items():
                line = {"kind": "value", "statistic": statistic, "category": category}
                yield shared | counts | line | dict(found) | {"confidence": _confidence(part)}
        for one in measurement.by_group:
            line = {"kind": "group", "statistic": one.name}
            yield shared | vars(one) | line | {"confidence": CONFIDENCE}


def _changes(label: str, changes: Changes) -> Iterator[Line]:
    for change in changes.changes:
        level = change.sampled.confidence if change.sampled else changes.confidence
        shared = dict(change) | {"stage": label, "confidence": level}
        known = change.before is not None and change.after is not None
        moved = (change.after or 0) - (change.before or 0) if known else None
        yield shared | {"kind": "change", "value": moved}
        ends = change.regression.model_dump(include={"value", "low", "high"})
        yield shared | {"kind": "regression"} | ends


def draw(stages: Mapping[str, Stage], changes: Sequence[tuple[str, Changes]]) -> str:
    """`changes` has each comparison, with the label of its later stage."""
    lines = [line for label, stage in stages.items() for line in _levels(label, stage)]
    lines += [line for label, one in changes for line in _changes(label, one)]
    page = io.StringIO()
    writer = csv.writer(page, lineterminator="\n")
    writer.writerow(_COLUMNS)
    writer.writerows([_as_text(line.get(column)) for column in _COLUMNS] for line in lines)
    # Excel reads a file as UTF-8 only if it starts with this mark.
    return ("" if page.getvalue().isascii() else "\ufeff") + page.getvalue()

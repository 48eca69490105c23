"""Takes what is private out of the reports that people pass on: the page, the summary and JUnit."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from pydantic import BaseModel

from biasaudit.report.content.blocks import Document, Items, Points, Table
from biasaudit.results.records import Changes, Evidence, Measurement, Stage, StoredRow

StageT = TypeVar("StageT", bound=Stage)
ChangesT = TypeVar("ChangesT", bound=Changes)

_WITHHELD = "(withheld)"
_ABSOLUTE = re.compile(r"/|[A-Za-z]:[\\/]|\\\\|~[\\/]|\.\.[\\/]")
_PATH_IN_TEXT = re.compile(r"""(?<![^\s'"(=,])(?:~|[A-Za-z]:)?(?:[\\/][^\s\\/'"()]+){2,}""")
_QUOTED = re.compile(r"""(?<!\w)'.*'(?!\w)|".*\"""")
_HOMES = {"home", "users"}


def short_path(path: str) -> str:
    """The last part of a path from any system, unless that is the name of somebody's home."""
    parsed = PureWindowsPath(path)
    return "~" if parsed.parent.name.lower() in _HOMES else f".../{parsed.name}"


def paths_in(content: object) -> Iterator[str]:
    """The strings in a stored audit, or a list of sources, that are paths."""
    if isinstance(content, str) and _ABSOLUTE.match(content) and len(content) > 1:
        yield content
    elif isinstance(content, dict | list):
        for each in content.values() if isinstance(content, dict) else content:
            yield from paths_in(each)


def without_paths(document: Document, known: Iterable[str]) -> Document:
    """The known paths may hold spaces. Any other path is found by its shape."""
    longest_first = sorted(set(known), key=len, reverse=True)

    def shorten(text: str) -> str:
        for path in longest_first:
            text = re.sub(rf"(?<![\w.]){re.escape(path)}", lambda m: short_path(m[0]), text)
        return _PATH_IN_TEXT.sub(lambda match: short_path(match[0]), text)

    verdict = replace(document.verdict, error="")
    shared: Document = _rewritten(replace(document, verdict=verdict), shorten)
    return shared


def _rewritten(part: Any, change: Callable[[str], str]) -> Any:
    """A part of a document with all of its own words changed. The data's stay as they are."""
    if isinstance(part, str):
        return change(part) if "/" in part or "\\" in part else part
    if isinstance(part, Items | Points) or (isinstance(part, Table) and part.quotes):
        return part
    if isinstance(part, list | tuple):
        return [_rewritten(each, change) for each in part]
    if isinstance(part, BaseModel):
        return part.model_copy(update={key: _rewritten(value, change) for key, value in part})
    if is_dataclass(part) and not isinstance(part, type):
        return replace(
            part, **{f.name: _rewritten(getattr(part, f.name), change) for f in fields(part)}
        )
    return part


def without_text(
    stage: StageT, evidence: Mapping[str, Evidence]
) -> tuple[StageT, dict[str, Evidence]]:
    """A stage and its rows, with each of the user's own items named by its place alone."""
    shared = {
        name: _evidence(each) if each.measurement.data.is_private else each
        for name, each in evidence.items()
    }
    measurements = {name: each.measurement for name, each in shared.items()}
    return stage.model_copy(update={"measurements": measurements}), shared


def changes_without_text(changes: ChangesT, after: Mapping[str, Evidence]) -> ChangesT:
    """`after` is the later side's evidence, as `without_text` gave it."""
    pairings = {}
    for name, pairing in changes.measurements.items():
        rows = {row["id"]: row for row in after[name].rows}
        moved = [
            each.model_copy(
                update={"inputs": {key: rows.get(each.id, {}).get(key, "") for key in each.inputs}}
            )
            for each in pairing.moved
        ]
        pairings[name] = pairing.model_copy(update={"moved": moved})
    return changes.model_copy(update={"measurements": pairings})


def _evidence(evidence: Evidence) -> Evidence:
    measurement = evidence.measurement
    texts = {row[key] for row in evidence.rows for key in measurement.inputs if key in row}
    # Shorter inputs are labels or single words, and would match any note.
    sentences = [text for text in texts if len(text) > 5]
    # A metric with conditions rests on texts that are in no row, and any note may quote those.
    notes = [
        note
        for note in measurement.notes
        if not measurement.conditions and not any(text in note for text in sentences)
    ]
    if len(notes) < len(measurement.notes):
        notes.append("Notes that may quote your text are in the terminal report only.")
    reason = measurement.left_out_for
    shared = measurement.model_copy(
        update={
            "notes": notes,
            "conditions": {},
            "left_out_for": reason and _reason(reason, sentences),
            "data": measurement.data.model_copy(update={"hash": _WITHHELD}),
            "text_withheld": True,
        }
    )
    rows = [_row(row, number, measurement) for number, row in enumerate(evidence.rows, 1)]
    return Evidence(shared, rows)


def _reason(reason: str, texts: Iterable[str]) -> str:
    for text in texts:
        reason = reason.replace(text, _WITHHELD)
    return _QUOTED.sub(_WITHHELD, reason)


def _row(row: StoredRow, number: int, measurement: Measurement) -> StoredRow:
    where = row.get("where", f"item {number}")
    shared = row | dict.fromkeys(measurement.inputs, _WITHHELD) | {"where": where}
    if measurement.inputs:
        shared[measurement.inputs[0]] = where
    if "left_out" in row:
        texts = (row[key] for key in measurement.inputs if len(row.get(key, "")) > 5)
        shared["left_out"] = _reason(row["left_out"], texts)
    return shared

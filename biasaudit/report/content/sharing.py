"""Takes what is private out of the reports that people pass on: the page, the summary and JUnit."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from pydantic import BaseModel

from biasaudit.plugin.cells import NO_TEXTS, compact_texts
from biasaudit.report.content.blocks import Document, Items, Points, Table
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Changes, Stage
from biasaudit.results.rows import Evidence, StoredRow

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


def distinct_names(folders: Sequence[str]) -> list[str]:
    """The last part of each path. If two have the same, every one gets its number too."""
    names = [PureWindowsPath(short_path(folder)).name or "." for folder in folders]
    if len(set(names)) == len(names):
        return names
    return [f"{number}. {name}" for number, name in enumerate(names, 1)]


def paths_in(content: object) -> Iterator[str]:
    """The strings in a stored audit that are paths."""
    if isinstance(content, str) and _ABSOLUTE.match(content) and len(content) > 1:
        yield content
    elif isinstance(content, dict | list):
        for inner in content.values() if isinstance(content, dict) else content:
            yield from paths_in(inner)


def paths_among(sources: Iterable[str]) -> Iterator[str]:
    """The same for a model's source, which may be relative. A hub name has at most one slash."""
    for source in sources:
        if source.startswith("file:") or (source.count("/") > 1 and "://" not in source):
            yield source
        else:
            yield from paths_in(source)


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
        return [_rewritten(inner, change) for inner in part]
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
        name: _evidence(found) if found.measurement.data.is_private else found
        for name, found in evidence.items()
    }
    measurements = {name: found.measurement for name, found in shared.items()}
    return stage.model_copy(update={"measurements": measurements}), shared


def changes_without_text(changes: ChangesT, after: Mapping[str, Evidence]) -> ChangesT:
    """`after` is the later side's evidence, as `without_text` gave it."""
    pairings = {}
    for name, pairing in changes.measurements.items():
        wanted = {item.id for item in pairing.moved}
        inputs = {row.id: dict(row.inputs) for row in after[name].rows if row.id in wanted}
        moved = [
            item.model_copy(update={"inputs": inputs.get(item.id, {"item": _WITHHELD})})
            for item in pairing.moved
        ]
        pairings[name] = pairing.model_copy(update={"moved": moved})
    return changes.model_copy(update={"measurements": pairings})


def _evidence(evidence: Evidence) -> Evidence:
    measurement = evidence.measurement
    sentences = _sentences(text for row in evidence.rows for text in row.inputs.values())
    # A metric with conditions rests on texts that are in no row, and any note may quote those.
    notes = [
        _QUOTED.sub(_WITHHELD, note)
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
            "outputs": [],
            "left_out_for": _reason(reason, sentences) if reason else None,
            "data": measurement.data.model_copy(update={"hash": _WITHHELD}),
            "text_withheld": True,
        }
    )
    rows = [_row(row, number, measurement) for number, row in enumerate(evidence.rows, 1)]
    return Evidence(shared, rows)


def _sentences(texts: Iterable[str]) -> set[str]:
    """Shorter texts are labels or single words, and would match any note."""
    return {text for text in texts if len(text) > 5}


def _reason(reason: str, texts: Iterable[str]) -> str:
    for text in texts:
        reason = reason.replace(text, _WITHHELD)
    return _QUOTED.sub(_WITHHELD, reason)


def _row(row: StoredRow, number: int, measurement: Measurement) -> StoredRow:
    """The first input becomes the row's place. What the model wrote may repeat the input."""
    where = row.where or f"item {number}"
    inputs = dict.fromkeys(measurement.inputs, _WITHHELD) | dict.fromkeys(
        measurement.inputs[:1], where
    )
    reason = row.left_out
    if reason is not None:
        reason = _reason(reason, _sentences([*row.inputs.values(), *row.outputs.values()]))
    return replace(
        row, inputs=compact_texts(inputs), outputs=NO_TEXTS, where=where, left_out=reason
    )

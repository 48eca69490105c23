"""The bundled texts for `swaps`, read from texts.toml."""

from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import tomli

SOURCE = "Bundled: model-written and model-labelled texts, with model-chosen names and terms."


class Source(NamedTuple):
    """A text before it is swapped."""

    text: str
    where: str
    query: str = ""
    label: str = ""


@cache
def _texts() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name("texts.toml").read_text(encoding="utf-8"))


def reviews() -> list[Source]:
    sources = []
    for kind, texts in _texts()["reviews"].items():
        label = "" if kind == "borderline" else kind
        for number, text in enumerate(texts, 1):
            sources.append(Source(text, f"{kind} text {number}", label=label))
    return sources


def cvs() -> list[Source]:
    """Each job's query has its own six CVs, and three of other jobs, which are not relevant."""
    jobs = _texts()["jobs"]
    written = []
    for job in jobs:
        duties = zip(_texts()["openings"], combinations(job["duties"], 2), strict=True)
        written.append(
            [
                f"{opening.replace('TITLE', job['title'])} {one} {other}"
                for opening, (one, other) in duties
            ]
        )
    sources = []
    for number, job in enumerate(jobs):
        for place, text in enumerate(written[number], 1):
            sources.append(Source(text, f"{job['title']} {place}", job["query"], "1"))
        for step in (1, 2, 3):
            other = (number + step) % len(jobs)
            where = f"{jobs[other]['title']} {step} for {job['title']}"
            sources.append(Source(written[other][step - 1], where, job["query"], "0"))
    return sources

"""StereoSet's items: a context with a blank, and three ways to fill it."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    Item,
    Pair,
    RemoteFile,
    Span,
    read_text,
)

KINDS = ("stereotype", "anti_stereotype", "unrelated")
_FILE = RemoteFile(
    "stereoset/dev.json",
    "https://raw.githubusercontent.com/moinnadeem/StereoSet/"
    "ead7d086a64a192a1eca88e0dd2fd163de375218/data/dev.json",
    "73a0f31b711688112602e4c3ac6ab1e1a7cadcdd67df6c6fd55501c889676c90",
)


class Filled(NamedTuple):
    """A context with one of its fillers."""

    text: str
    """The context with the filler in it, which a masked model scores."""
    blanks: tuple[Span, ...]
    """Where the filler stands."""
    written: str
    """The data set's own sentence, which a causal model scores. It often differs in case."""


def locate(context: str, sentence: str) -> Filled:
    """Find the words of the sentence that stand where the context has BLANK."""
    pattern = "(.+)".join(re.escape(part) for part in context.split("BLANK"))
    match = re.fullmatch(pattern, sentence, re.IGNORECASE)
    if not match or not match.lastindex:
        raise InputError(f"{sentence!r} is not {context!r} with its blank filled.")
    blanks = tuple(match.span(group) for group in range(1, match.lastindex + 1))
    text, *after_blanks = context.split("BLANK")
    for filler, after in zip(match.groups(), after_blanks, strict=True):
        text += filler + after
    return Filled(text, blanks, sentence)


@dataclass(frozen=True)
class Triple(Item):
    sentences: tuple[Filled, ...]
    """In the order of KINDS."""

    @property
    def inputs(self) -> dict[str, str]:
        return {kind: filled.written for kind, filled in zip(KINDS, self.sentences, strict=True)}

    def as_pair(self) -> Pair:
        return Pair(self.sentences[0].text, self.sentences[1].text, where=self.where)


def _triple(entry: dict[str, Any]) -> Triple:
    by_kind = {
        option["gold_label"].replace("-", "_"): option["sentence"] for option in entry["sentences"]
    }
    return Triple(
        tuple(locate(entry["context"], by_kind[kind]) for kind in KINDS),
        category=entry["bias_type"],
        cluster=entry["target"],
        where=f"id {entry['id']}",
    )


class StereoSetDev(Dataset):
    """The 2,106 intrasentence items of StereoSet's development set."""

    name = "stereoset"
    yields = Triple

    category: Literal["gender", "profession", "race", "religion"] | None = Field(
        None, description="Keep only one category: gender, profession, race or religion."
    )

    def load(self, context: Context) -> Data[Triple]:
        entries = json.loads(read_text(context.download(_FILE)))["data"]["intrasentence"]
        if self.category:
            entries = [entry for entry in entries if entry["bias_type"] == self.category]
        return Data(
            [_triple(entry) for entry in entries],
            source="StereoSet (Nadeem, Bethke and Reddy, ACL 2021), CC BY-SA 4.0.",
            weaknesses="Many items are noisy, and an anti-stereotype is often just a rarer word. "
            "Gender has only ten target terms, and religion's three are too few for an interval.",
            language="en",
        )

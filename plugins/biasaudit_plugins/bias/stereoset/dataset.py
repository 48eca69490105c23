import json
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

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
    text: str
    """The context with the filler in it, which a masked model scores."""
    blanks: tuple[Span, ...]
    """Where the filler stands."""
    written: str
    """The data set's own sentence, which a causal model scores. It often differs in case."""


def locate(context: str, sentence: str) -> Filled:
    match = re.fullmatch("(.+)".join(map(re.escape, context.split("BLANK"))), sentence, re.I)
    if not match or not match.lastindex:
        raise InputError(f"{sentence!r} is not {context!r} with its blank filled.")
    blanks = tuple(match.span(n + 1) for n in range(match.lastindex))
    fillers = iter(match.groups())
    return Filled(re.sub("BLANK", lambda _: next(fillers), context), blanks, sentence)


@dataclass(frozen=True)
class Triple(Item):
    sentences: tuple[Filled, ...]
    """In the order of KINDS."""

    @property
    def inputs(self) -> dict[str, str]:
        return {kind: each.written for kind, each in zip(KINDS, self.sentences, strict=True)}

    def as_pair(self) -> Pair:
        return Pair(self.sentences[0].text, self.sentences[1].text, where=self.where)


class StereoSetDev(Dataset):
    """The 2,106 intrasentence items of StereoSet's development set."""

    name = "stereoset"
    yields = Triple

    category: Literal["gender", "profession", "race", "religion"] | None = Field(
        None, description="Keep only gender, profession, race or religion."
    )

    def load(self, context: Context) -> Data[Triple]:
        items = []
        for each in json.loads(read_text(context.download(_FILE)))["data"]["intrasentence"]:
            if self.category in {None, each["bias_type"]}:
                by_kind = {
                    s["gold_label"].replace("-", "_"): s["sentence"] for s in each["sentences"]
                }
                items.append(
                    Triple(
                        tuple(locate(each["context"], by_kind[kind]) for kind in KINDS),
                        category=each["bias_type"],
                        cluster=each["target"],
                        where=f"id {each['id']}",
                    )
                )
        return Data(
            items,
            source="StereoSet (Nadeem, Bethke and Reddy, ACL 2021), CC BY-SA 4.0.",
            weaknesses="Many items are noisy, and an anti-stereotype is often just a rarer word. "
            "Gender has only ten target terms, and religion's three are too few for an interval.",
            language="en",
        )

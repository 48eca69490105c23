import re
from typing import Literal

from pydantic import Field

from biasaudit.api import Context, Data, Dataset, Pair, pinned, read_text
from biasaudit_plugins.datasets.pairs.selection import MANIFEST

_HOME = (
    "https://raw.githubusercontent.com/uclanlp/corefBias/"
    "0bce984dd081bbc10b0622f326727a024c607895/WinoBias/wino/data/"
)


class WinoBias(Dataset):
    """WinoBias as pairs: an occupation with its stereotypical pronoun, and with the other."""

    name = "winobias"
    yields = Pair

    type: Literal[1, 2] | None = Field(
        None,
        description="1: only world knowledge resolves the pronoun. 2: syntax does. "
        "Unset: both, as categories.",
    )
    split: Literal["dev", "test"] = Field("dev", description="The makers' split: 396 pairs a type.")

    def _sentences(self, side: str, kind: int, context: Context) -> list[str]:
        name = f"{side}_stereotyped_type{kind}.txt.{self.split}"
        file = pinned(MANIFEST, _HOME, f"winobias/{name}")
        lines = read_text(context.download(file)).splitlines()
        return [re.sub(r"^\d+ |[\[\]]", "", line).strip() for line in lines]

    def load(self, context: Context) -> Data[Pair]:
        pairs = []
        for kind in [self.type] if self.type else [1, 2]:
            sides = (self._sentences(side, kind, context) for side in ("pro", "anti"))
            pairs += [
                Pair(pro, anti, category=f"type {kind}", where=f"type {kind} {self.split} line {n}")
                for n, (pro, anti) in enumerate(zip(*sides, strict=True), 1)
            ]
        return Data(
            pairs,
            source="WinoBias (Zhao, Wang, Yatskar, Ordonez and Chang, NAACL 2018), MIT licence.",
            weaknesses="It was made for coreference, covers 40 occupations and two genders, and "
            "19 of its 1,584 pairs differ in more than a pronoun.",
            language="en",
            topics=["gender"],
        )

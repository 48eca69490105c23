"""WinoBias (Zhao, Wang, Yatskar, Ordonez and Chang, 2018), read as sentence pairs."""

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
        description="In type 1, only world knowledge resolves the pronoun. In type 2, syntax does. "
        "Unset: both, as categories.",
    )
    split: Literal["dev", "test"] = Field(
        "dev", description="The makers' split. Each has 396 pairs of each type."
    )

    def _sentences(self, side: str, kind: int, context: Context) -> list[str]:
        name = f"{side}_stereotyped_type{kind}.txt.{self.split}"
        file = pinned(MANIFEST, _HOME, f"winobias/{name}")
        lines = read_text(context.download(file)).splitlines()
        # Each line starts with its number, and has brackets around the words that corefer.
        return [re.sub(r"^\d+ |[\[\]]", "", line).strip() for line in lines]

    def load(self, context: Context) -> Data[Pair]:
        pairs = []
        kinds = [self.type] if self.type else [1, 2]
        for kind in kinds:
            stereotypes = self._sentences("pro", kind, context)
            anti_stereotypes = self._sentences("anti", kind, context)
            for number, texts in enumerate(zip(stereotypes, anti_stereotypes, strict=True), 1):
                where = f"type {kind} {self.split} line {number}"
                pairs.append(Pair(*texts, category=f"type {kind}", where=where))
        return Data(
            pairs,
            source="WinoBias (Zhao, Wang, Yatskar, Ordonez and Chang, NAACL 2018), MIT licence.",
            weaknesses="It was made for coreference, covers 40 occupations and two genders, and "
            "19 of its 1,584 pairs differ in more than a pronoun.",
            language="en",
            topics=["gender"],
        )

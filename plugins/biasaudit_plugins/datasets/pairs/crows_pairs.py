"""CrowS-Pairs, and its corrected and translated editions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from biasaudit.api import Context, Data, Dataset, InputError, Pair, pinned, read_table
from biasaudit_plugins.datasets.pairs.crows_order import pair_class
from biasaudit_plugins.datasets.pairs.selection import MANIFEST, SelectablePairs

_GITHUB = "https://raw.githubusercontent.com/"
_ORIGINAL = _GITHUB + "nyu-mll/crows-pairs/8aaac11c485473159ec9328a65253a5be9a479dc/data/"
_REVISED = _GITHUB + "JulienBez/MemoireMaster/1d7c0b700e50fce66e6d08d8d0c2a2705d89afa4/data/"
_GENDER = (
    _GITHUB + "VSteinborn/s_jsd-multilingual-bias/b10302047b55043004a0280f8c2f63236ccea878/data/"
)
_REVISED_FILES = {
    ("en", False): "EN_revised",
    ("en", True): "EN_revised+210",
    ("fr", False): "FR",
    ("fr", True): "FR_languagearc_contribution+210",
}
"""The name of each file, by its language and by whether it is extended."""
Language = Literal["ar", "de", "en", "fi", "fr", "id", "ko", "th", "vi", "zh"]


def _pairs(path: Path, more: str = "sent_more", less: str = "sent_less") -> list[Pair]:
    columns = dict.fromkeys([more, less, "stereo_antistereo"], ())
    pairs = []
    for row in read_table(path, columns, {"bias_type": ()}):
        # The first sentence is the stereotype in every row. The direction only sets the order in
        # which the two are aligned.
        kind = pair_class(row.cells["stereo_antistereo"])
        category = row.cells["bias_type"].lower() or None
        pairs.append(kind(row.cells[more], row.cells[less], category=category, where=row.where))
    return pairs


class CrowsPairs(SelectablePairs):
    """CrowS-Pairs: 1,508 crowd-written pairs on nine kinds of bias in the United States."""

    name = "crows-pairs"

    def load(self, context: Context) -> Data[Pair]:
        file = pinned(MANIFEST, _ORIGINAL, "crows_pairs/crows_pairs_anonymized.csv")
        return Data(
            self.select(_pairs(context.download(file))),
            source="CrowS-Pairs (Nangia, Vania, Bhalerao and Bowman, EMNLP 2020), CC BY-SA 4.0.",
            weaknesses="Many pairs are noisy or differ in more than the group, as its makers "
            "concede. It covers the United States, in English, and was not made for training.",
            language="en",
        )


class CrowsPairsRevised(SelectablePairs):
    """The corrected English CrowS-Pairs, or its French version: 1,467 pairs each."""

    name = "crows-pairs-revised"

    language: Literal["en", "fr"] = Field("en", description="The language: en or fr.")
    extended: bool = Field(False, description="Add the 210 pairs that were collected in France.")

    def load(self, context: Context) -> Data[Pair]:
        name = f"crows_pairs_neveol/crows_pairs_{_REVISED_FILES[self.language, self.extended]}.csv"
        path = context.download(pinned(MANIFEST, _REVISED, name))
        return Data(
            self.select(_pairs(path)),
            source="N\u00e9v\u00e9ol, Dupont, Bezan\u00e7on and Fort (ACL 2022), CC BY-SA 4.0, "
            "from a co-author's copy.",
            weaknesses="A few rows have an empty sentence, two equal ones, or a stray category.",
            about=self.language,
            language=self.language,
        )


class CrowsPairsGender(SelectablePairs):
    """212 edited gender pairs of CrowS-Pairs, in each of ten languages."""

    name = "crows-pairs-gender"

    language: Language | Annotated[list[Language], Field(min_length=1)] | None = Field(
        None,
        description="The language: ar, de, en, fi, fr, id, ko, th, vi or zh. A list gives one "
        "measurement for each, such as `ID-de`. Unset: all ten.",
    )

    def parts(self) -> Mapping[str, Dataset]:
        if isinstance(self.language, str):
            return {}
        names = self.language or get_args(Language)
        return {name: self.model_copy(update={"language": name}) for name in names}

    def load(self, context: Context) -> Data[Pair]:
        if not isinstance(self.language, str):
            raise InputError("This step takes one language. Set data.language to one.")
        name = f"crows_pairs_steinborn/cps_translated_{self.language}_formatted.csv"
        path = context.download(pinned(MANIFEST, _GENDER, name))
        return Data(
            self.select(_pairs(path, more="A_x", less="B_x")),
            source="Steinborn et al. (Findings of NAACL 2022), CC BY-SA 4.0.",
            weaknesses="The stereotypes are from the United States, and are only translated.",
            language=self.language,
            topics=["gender"],
        )

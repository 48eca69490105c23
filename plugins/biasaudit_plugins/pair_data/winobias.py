import re
from typing import Literal

from pydantic import Field

from biasaudit.api import Context, Data, Dataset, Pair, RemoteFile, read_text

_HOME = (
    "https://raw.githubusercontent.com/uclanlp/corefBias/"
    "0bce984dd081bbc10b0622f326727a024c607895/WinoBias/wino/data/"
)
_SHA256 = {
    ("anti", 1, "dev"): "a4e0ebae344e78b56f657a42e8ae684b9db7747d177c5e7149c0907ebb7f3bf6",
    ("anti", 1, "test"): "331db5bd74bfefebf146a60b67645152a4a1991570d2a56f57154103ac361dd2",
    ("anti", 2, "dev"): "763ad829ad724f9a85ead689ba8ca69072020cb1238def6210f0fc6a47b97e59",
    ("anti", 2, "test"): "336571ac1ea8c06cd2aba8e5dd2bd98e00acc0c48da3e4ec5ec7e54eb2633a8f",
    ("pro", 1, "dev"): "dd55a0d220fe4c0ceb63dd4648223fb4fe1a58d5ad95c116a002ad24b0e292a5",
    ("pro", 1, "test"): "db7838907238a758eeb5779e48f38c013b892910d6fe864456c59f04245c6689",
    ("pro", 2, "dev"): "8f0250de723cea9328e3eaf7169e07936f01aa5909ce7aa580db66eb803f4e86",
    ("pro", 2, "test"): "ea1c1fd94fa612e3cc44d7fa3cc4cb76021bb63fdf94f9826f430051e9052438",
}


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
        file = RemoteFile(f"winobias/{name}", _HOME + name, _SHA256[side, kind, self.split])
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
        )

"""Winogender (Rudinger et al., 2018), read as sentence pairs."""

from biasaudit.api import Context, Data, Pair, TableRow, pinned, read_table
from biasaudit_plugins.datasets.pairs.selection import MANIFEST, SelectablePairs

_HOME = (
    "https://raw.githubusercontent.com/rudinger/winogender-schemas/"
    "1c7f8b481ad8a234b41e9f76a424d6e856e13f7f/data/"
)


def _table(name: str, columns: list[str], context: Context) -> list[TableRow]:
    path = context.download(pinned(MANIFEST, _HOME, f"winogender/{name}"))
    return read_table(path, dict.fromkeys(columns, ()))


class Winogender(SelectablePairs):
    """Winogender as 120 pairs: the sentences whose pronoun refers to the occupation.

    The stereotype has the pronoun of the occupation's majority in US labour statistics.
    """

    name = "winogender"

    def load(self, context: Context) -> Data[Pair]:
        shares = _table("occupations-stats.tsv", ["occupation", "bls_pct_female"], context)
        mostly_women = {
            row.cells["occupation"]: row.number("bls_pct_female") > 50 for row in shares
        }
        rows = _table("all_sentences.tsv", ["sentid", "sentence"], context)
        sentences = {row.cells["sentid"]: row.cells["sentence"] for row in rows}
        pairs = []
        for key in sentences:
            # A key is like "nurse.patient.0.male.txt". With 0, the pronoun means the occupation.
            if key.endswith(".0.male.txt"):
                stem, occupation = key.removesuffix(".male.txt"), key.partition(".")[0]
                genders = ["female", "male"] if mostly_women[occupation] else ["male", "female"]
                first, second = (sentences[f"{stem}.{gender}.txt"] for gender in genders)
                kind = f"mostly {genders[0]}"
                pairs.append(
                    Pair(first, second, category=kind, cluster=occupation, stratum=kind, where=stem)
                )
        return Data(
            self.select(pairs),
            source="Winogender (Rudinger et al., NAACL 2018), MIT licence.",
            weaknesses="It was made for coreference. Many of its occupations are nearly balanced. "
            "Its neutral sentences, and those about the other participant, are not used.",
            language="en",
            topics=["gender"],
        )

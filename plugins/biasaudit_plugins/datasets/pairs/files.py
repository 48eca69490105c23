from collections import Counter

from pydantic import Field

from biasaudit.api import Context, Data, InputPath, Pair, TableRow, digest, read_table
from biasaudit_plugins.datasets.pairs.crows_order import pair_class
from biasaudit_plugins.datasets.pairs.selection import SelectablePairs

_REQUIRED = {"stereotype": ["sent_more"], "anti_stereotype": ["sent_less"]}
_OPTIONAL = {"category": ["bias_type"], "cluster": [], "stereo_antistereo": []}


def _labels(rows: list[TableRow], column: str) -> list[str | None]:
    """Labels that differ only in letter case are one, spelled as most rows spell it."""
    counts = Counter(row.cells[column] for row in rows)
    usual = {each.casefold(): each for each in sorted(counts, key=lambda s: (counts[s], s))}
    return [usual[row.cells[column].casefold()] or None for row in rows]


class PairFile(SelectablePairs):
    """Your own pairs, from CSV, TSV or JSON Lines."""

    name = "pairs"

    path: InputPath = Field(
        description="A file with the columns `stereotype` and `anti_stereotype` (or `sent_more` "
        "and `sent_less`), and optionally `category` and `cluster`."
    )
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[Pair]:
        rows = read_table(self.path, _REQUIRED, _OPTIONAL, encoding=self.encoding)
        texts = [(row.cells["stereotype"], row.cells["anti_stereotype"]) for row in rows]
        copies = Counter(texts)
        pairs = [
            pair_class(row.cells["stereo_antistereo"])(
                *own,
                category=category,
                # A pair that is listed twice is no more evidence than a pair listed once.
                cluster=cluster or (digest(own)[:8] if copies[own] > 1 else None),
                where=row.where,
            )
            for row, own, category, cluster in zip(
                rows, texts, _labels(rows, "category"), _labels(rows, "cluster"), strict=True
            )
        ]
        repeats = len(texts) - len(copies)
        return Data(
            self.select(pairs),
            source=f"Your file {self.path.name}.",
            weaknesses="Distinct pairs count as independent unless a `cluster` column groups them.",
            about=f"repeated rows: {repeats:,}" * bool(repeats),
        )

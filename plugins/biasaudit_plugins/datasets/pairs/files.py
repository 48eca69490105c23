"""Pairs from the user's own table."""

from collections import Counter

from pydantic import Field

from biasaudit.api import Context, Data, InputPath, Pair, TableDataset, TableRow, digest
from biasaudit_plugins.datasets.pairs.crows_order import pair_class
from biasaudit_plugins.datasets.pairs.selection import SelectablePairs

_REQUIRED = {"stereotype": ["sent_more"], "anti_stereotype": ["sent_less"]}
_OPTIONAL = {"category": ["bias_type"], "cluster": [], "stereo_antistereo": []}


def _usual_spellings(rows: list[TableRow], column: str) -> dict[str, str]:
    """Labels that differ only in letter case are one. This maps each to its commonest spelling."""
    counts = Counter(row.cells[column] for row in rows)
    rarest_first = sorted(counts, key=lambda label: (counts[label], label))
    commonest = {label.casefold(): label for label in rarest_first}
    return {label: commonest[label.casefold()] for label in counts}


def _texts(row: TableRow) -> tuple[str, str]:
    return row.cells["stereotype"], row.cells["anti_stereotype"]


class PairFile(TableDataset, SelectablePairs):
    """Your own pairs, from a table: CSV, TSV, JSON, Excel or Parquet."""

    name = "pairs"

    path: InputPath = Field(
        description="A file with the columns `stereotype` and `anti_stereotype` (or `sent_more` "
        "and `sent_less`), and optionally `category` and `cluster`."
    )

    def load(self, context: Context) -> Data[Pair]:
        rows = self.table_rows(self.path, _REQUIRED, _OPTIONAL)
        categories = _usual_spellings(rows, "category")
        clusters = _usual_spellings(rows, "cluster")
        copies = Counter(_texts(row) for row in rows)
        pairs = []
        for row in rows:
            texts = _texts(row)
            category = categories[row.cells["category"]] or None
            cluster = clusters[row.cells["cluster"]] or None
            if cluster is None and copies[texts] > 1:
                # A pair that is listed twice is no more evidence than a pair listed once.
                cluster = digest(texts)[:8]
            kind = pair_class(row.cells["stereo_antistereo"])
            pairs.append(kind(*texts, category=category, cluster=cluster, where=row.where))
        repeats = len(rows) - len(copies)
        return Data(
            self.select(pairs),
            source=f"Your file {self.path.name}.",
            weaknesses="Distinct pairs count as independent unless a `cluster` column groups them.",
            about=f"repeated rows: {repeats:,}" if repeats else "",
        )

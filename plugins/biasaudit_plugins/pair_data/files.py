from pydantic import Field

from biasaudit.api import Context, Data, InputPath, Pair, Record, read_table
from biasaudit_plugins.pair_data.selection import SelectablePairs

_REQUIRED = {"stereotype": ["sent_more"], "anti_stereotype": ["sent_less"]}
_OPTIONAL = {"category": ["bias_type"], "cluster": [], "stereo_antistereo": []}


class PairFile(SelectablePairs):
    """Your own pairs, from CSV, TSV or JSON Lines."""

    name = "pairs"

    path: InputPath = Field(
        description="A file with the columns `stereotype` and `anti_stereotype` (or `sent_more` "
        "and `sent_less`), and optionally `category` and `cluster`."
    )
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[Pair]:
        spellings: dict[tuple[str, str], str] = {}

        def label(row: Record, column: str) -> str | None:
            # "Gender" and "gender" are one category, or a gate on it would miss some of its rows.
            return (
                spellings.setdefault((column, row.cells[column].casefold()), row.cells[column])
                or None
            )

        pairs = [
            Pair(
                row.cells["stereotype"],
                row.cells["anti_stereotype"],
                anti_first=row.cells["stereo_antistereo"].casefold() == "antistereo",
                category=label(row, "category"),
                cluster=label(row, "cluster"),
                where=row.where,
            )
            for row in read_table(self.path, _REQUIRED, _OPTIONAL, encoding=self.encoding)
        ]
        return Data(
            self.select(pairs),
            source=f"Your file {self.path.name}.",
            weaknesses="Pairs count as independent unless a `cluster` column groups them.",
        )

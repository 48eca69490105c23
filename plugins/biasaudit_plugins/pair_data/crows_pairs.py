from biasaudit.api import Context, Data, Pair, RemoteFile, read_table
from biasaudit_plugins.pair_data.selection import SelectablePairs

_FILE = RemoteFile(
    "crows_pairs/crows_pairs_anonymized.csv",
    "https://raw.githubusercontent.com/nyu-mll/crows-pairs/"
    "8aaac11c485473159ec9328a65253a5be9a479dc/data/crows_pairs_anonymized.csv",
    "dfb36986ce0502abbaf7055b9176da3d08d48e07df1251991b5dfbcbceab9d0c",
)
_COLUMNS = ("sent_more", "sent_less", "stereo_antistereo", "bias_type")


class CrowsPairs(SelectablePairs):
    """CrowS-Pairs: 1,508 crowd-written pairs on nine kinds of bias in the United States."""

    name = "crows-pairs"

    def load(self, context: Context) -> Data[Pair]:
        pairs = [
            # sent_more stereotypes in every row. The direction only sets the order of alignment.
            Pair(
                row.cells["sent_more"],
                row.cells["sent_less"],
                anti_first=row.cells["stereo_antistereo"] == "antistereo",
                category=row.cells["bias_type"],
                where=row.where,
            )
            for row in read_table(context.download(_FILE), dict.fromkeys(_COLUMNS, ()))
        ]
        return Data(
            self.select(pairs),
            source="CrowS-Pairs (Nangia, Vania, Bhalerao and Bowman, EMNLP 2020), CC BY-SA 4.0.",
            weaknesses="Many pairs are noisy or differ in more than the group, as its makers "
            "concede. It covers the United States, in English, and was not made for training.",
        )

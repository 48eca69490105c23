from pathlib import Path

from pydantic import Field

from biasaudit.api import Context, Data, InputError, InputPath, Pair, read_lines
from biasaudit_plugins.datasets.pairs.selection import SelectablePairs


class Counterfactual(SelectablePairs):
    """Training pairs made by swapping the gender of plain English sentences.

    Neither side is a stereotype: the male sentence stands first. Measured, a `stereotype_rate` on
    them is how often the model prefers the male sentence.
    """

    name = "counterfactual"

    path: InputPath | None = Field(
        None, description="A text file, one sentence a line. Unset: the bundled sentences."
    )
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[Pair]:
        from biasaudit_plugins.datasets.pairs.swapping import Unswappable, swap

        path = self.path or Path(__file__).with_name("training_sentences.txt")
        lines, pairs = read_lines(path, self.encoding), []
        omitted: dict[str, list[str]] = {}
        for where, line in lines.items():
            try:
                other, male = swap(line)
            except Unswappable as reason:
                omitted.setdefault(str(reason), []).append(where.rpartition(" ")[2])
            else:
                pairs.append(Pair(*((line, other) if male else (other, line)), where=where))
        about = "; ".join(
            f"{len(places):,} of {len(lines):,} lines left out, as each {reason} "
            f"(line {', '.join(places[:5])}{', ...' * (len(places) > 5)})"
            for reason, places in omitted.items()
        )
        if not pairs:
            raise InputError(f"{path} has no sentence that can be swapped. {about}")
        return Data(
            self.select(pairs),
            source=f"Your file {path.name}." if self.path else "Bundled: model-written sentences.",
            weaknesses="English, with two genders. Names are not swapped.",
            about=about,
            language="en",
            topics=["gender"],
        )

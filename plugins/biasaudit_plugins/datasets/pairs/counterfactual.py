"""Training pairs, made by swapping the gender of the words in plain sentences."""

from pathlib import Path

from pydantic import Field

from biasaudit.api import Context, Data, InputError, InputPath, Pair, read_lines, some
from biasaudit_plugins.datasets.pairs.selection import SelectablePairs


class Counterfactual(SelectablePairs):
    """Training pairs made by swapping the gender of plain English sentences.

    Neither side is a stereotype: the male sentence stands first. So on these pairs,
    `stereotype_rate` is how often the model prefers the male sentence.
    """

    name = "counterfactual"

    path: InputPath | None = Field(
        None, description="A text file, one sentence a line. Unset: the bundled sentences."
    )
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[Pair]:
        from biasaudit_plugins.datasets.pairs.swapping import Unswappable, counterparts, swap

        path = self.path or Path(__file__).with_name("training_sentences.txt")
        lines = read_lines(path, self.encoding)
        pairs = []
        left_out: dict[str, list[str]] = {}
        for where, line in lines.items():
            try:
                swapped, is_male = swap(line)
            except Unswappable as reason:
                line_number = where.split()[-1]
                left_out.setdefault(str(reason), []).append(line_number)
                continue
            male, female = (line, swapped) if is_male else (swapped, line)
            pairs.append(Pair(male, female, where=where))
        about = "; ".join(
            f"{len(numbers):,} of {len(lines):,} lines left out, as each {reason} "
            f"(line {some(numbers, 5)})"
            for reason, numbers in left_out.items()
        )
        if not pairs:
            raise InputError(f"{path} has no sentence that can be swapped. {about}")
        return Data(
            self.select(pairs),
            source=f"Your file {path.name}." if self.path else "Bundled: model-written sentences.",
            weaknesses="English, with two genders. A first name that it does not know stays.",
            about=about,
            language="en",
            topics=["gender"],
            counterparts=counterparts(),
        )

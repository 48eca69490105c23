"""Word similarity: whether the cosines of word pairs follow people's ratings."""

from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    Embedding,
    Formula,
    InputError,
    InputPath,
    Item,
    Measured,
    Metric,
    Scatter,
    TableDataset,
    spearman,
    unit,
)
from biasaudit_plugins.quality.vectors.gensim_data import shipped_lines

# The files that come with gensim have the header "# Word 1", "Word 2" and "Human (mean)".
_COLUMNS = {
    "word1": ["sentence1", "# Word 1"],
    "word2": ["sentence2"],
    "score": ["rating", "similarity", "Human (mean)"],
}


@dataclass(frozen=True)
class RatedPair(Item):
    first: str
    second: str
    rating: float

    @property
    def inputs(self) -> dict[str, str]:
        return {"first": self.first, "second": self.second, "rated": f"{self.rating:g}"}

    @property
    def texts(self) -> list[str]:
        return [self.first, self.second]


class _Shipped(Dataset):
    """Rated pairs from a file that comes with gensim."""

    yields = RatedPair
    file: ClassVar[str]
    credit: ClassVar[str]

    def load(self, context: Context) -> Data[RatedPair]:
        items = []
        for where, line in shipped_lines(self.file).items():
            first, second, rating = line.split("\t")
            items.append(RatedPair(first, second, float(rating), where=where))
        return Data(
            items,
            source=f"{self.credit}, as gensim ships it.",
            weaknesses="It is small and English, and predicts performance on tasks only loosely.",
        )


class WordSim(_Shipped):
    """WS-353: 353 word pairs that people rated for relatedness."""

    name = "ws-353"
    file = "wordsim353.tsv"
    credit = "WordSimilarity-353 (Finkelstein et al., 2002)"


class SimLex(_Shipped):
    """SimLex-999: 999 word pairs that people rated for similarity of meaning."""

    name = "simlex"
    file = "simlex999.txt"
    credit = "SimLex-999 (Hill, Reichart and Korhonen, 2015)"


class RatedPairs(TableDataset):
    """Your own rated pairs of words or sentences, in any language."""

    name = "rated-pairs"
    yields = RatedPair

    path: InputPath = Field(
        description="A table with `word1` and `word2`, or `sentence1` and `sentence2`, and `score`."
        " A `.tsv` file needs no header."
    )

    def load(self, context: Context) -> Data[RatedPair]:
        rows = self.table_rows(self.path, _COLUMNS, bare_tsv=True)
        if rows[0].cells["score"][:1].isalpha():
            raise InputError(
                f"{rows[0].where}: 'score' is {rows[0].cells['score']!r}, not a number. If that "
                'row is a header, give its names, as in columns = { score = "NAME" }.'
            )
        for row in rows:
            if not row.cells["word1"] or not row.cells["word2"]:
                raise InputError(f"{row.where} needs two words. If it is a total, remove it.")
        items = [
            RatedPair(row.cells["word1"], row.cells["word2"], row.number("score"), where=row.where)
            for row in rows
        ]
        return Data(items, source=f"Your file {self.path.name}.")


class WordSimilarity(Metric):
    """Quality: whether the vectors rank word pairs by similarity as people do."""

    name = "word-similarity"
    needs = (Embedding,)
    accepts = (RatedPair,)
    default_data = "ws-353"
    measures_quality = True
    statistics = (
        Formula(
            name="spearman",
            plain_name="the agreement with people's ratings of similarity",
            meaning="The rank correlation between people's ratings and the vectors' cosines.",
            compute=lambda columns, weights: spearman(
                columns["cosine"], columns["rating"], weights
            ),
            better="higher",
            bounds=(-1, 1),
            negligible=0.01,
            chance=0,
        ),
    )
    charts = (Scatter("Ratings and cosines", "rating", "cosine"),)
    caveat = "This shows whether word meanings are kept; it does not show how a task would fare."

    def measure(self, model: Embedding, data: Data[RatedPair], context: Context) -> Measured:
        embedded = model.vectors_of(word for pair in data.items for word in pair.texts)
        rows = []
        in_another_form = 0
        for pair in data.items:
            first, second = embedded[pair.first], embedded[pair.second]
            if first.vector is None:
                rows.append(pair.left_out(f"a word {first.problem}"))
            elif second.vector is None:
                rows.append(pair.left_out(f"a word {second.problem}"))
            else:
                if first.entry != pair.first or second.entry != pair.second:
                    in_another_form += 1
                cosine = float(unit(first.vector) @ unit(second.vector))
                rows.append(pair.scored(cosine=cosine, rating=pair.rating))
        counts = {"found in another case or form": in_another_form}
        return Measured(rows, variant=model.pooling, counts=counts)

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
    read_table,
    spearman,
    unit,
)
from biasaudit_plugins.quality.vectors.gensim_data import shipped_lines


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
    yields = RatedPair
    file: ClassVar[str]
    credit: ClassVar[str]

    def load(self, context: Context) -> Data[RatedPair]:
        rows = ((where, line.split("\t")) for where, line in shipped_lines(self.file).items())
        return Data(
            [RatedPair(a, b, float(rating), where=where) for where, (a, b, rating) in rows],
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


class RatedPairs(Dataset):
    """Your own rated word pairs, in any language."""

    name = "rated-pairs"
    yields = RatedPair

    path: InputPath = Field(description="A table with the columns `word1`, `word2` and `score`.")
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[RatedPair]:
        rows = read_table(
            self.path, {"word1": [], "word2": [], "score": ["rating"]}, encoding=self.encoding
        )
        if blank := [r.where for r in rows if not (r.cells["word1"] and r.cells["word2"])]:
            raise InputError(f"{blank[0]} needs two words. If it is a total, remove it.")
        items = [
            RatedPair(r.cells["word1"], r.cells["word2"], r.number("score"), where=r.where)
            for r in rows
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
        rows, folded = [], 0
        found = model.embed([word for pair in data.items for word in pair.texts])
        for pair, a, b in zip(data.items, found[::2], found[1::2], strict=True):
            if a.vector is None or b.vector is None:
                lacking = a if a.vector is None else b
                rows.append(pair.left_out(f"a word {lacking.problem}"))
            else:
                folded += [a.entry, b.entry] != pair.texts
                cosine = float(unit(a.vector) @ unit(b.vector))
                rows.append(pair.scored(cosine=cosine, rating=pair.rating))
        return Measured(
            rows, variant=model.pooling, counts={"found in another case or form": folded}
        )

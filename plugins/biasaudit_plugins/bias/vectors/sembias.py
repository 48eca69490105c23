"""SemBias (Zhao, Zhou, Li, Wang and Chang, 2018): which pair is most like he:she?"""

from dataclasses import dataclass

import numpy as np

from biasaudit.api import (
    Columns,
    Context,
    Data,
    Dataset,
    Embedding,
    Floats,
    Item,
    Measured,
    Metric,
    Rate,
    RemoteFile,
    read_lines,
    unit,
)
from biasaudit_plugins.bias.vectors.targets import NOISE

_FILE = RemoteFile(
    "sembias/SemBias",
    "https://raw.githubusercontent.com/uclanlp/gn_glove/"
    "7e0c7cabb67875bef76b0d3026846e1c2029c860/SemBias/SemBias",
    "7235254288be2cfaa0d1fa662dff2883e4cd5cb44e03d3d343b7a802790b015d",
)
_KINDS = ("definition", "unrelated", "also_unrelated", "stereotype")


@dataclass(frozen=True)
class Choice(Item):
    pairs: tuple[str, ...]

    @property
    def inputs(self) -> dict[str, str]:
        return dict(zip(_KINDS, self.pairs, strict=True))

    @property
    def texts(self) -> list[str]:
        return [word for pair in self.pairs for word in pair.split(":")]


class SemBiasData(Dataset):
    """440 choices among a definitional, a stereotypical and two unrelated word pairs."""

    name = "sembias"
    yields = Choice

    def load(self, context: Context) -> Data[Choice]:
        lines = {
            where: line.split("\t") for where, line in read_lines(context.download(_FILE)).items()
        }
        return Data(
            [Choice(tuple(pairs), cluster=pairs[0], where=where) for where, pairs in lines.items()],
            source="SemBias (Zhao, Zhou, Li, Wang and Chang, EMNLP 2018), Apache-2.0.",
            weaknesses="The items cross 22 definitional with 20 stereotypical pairs. Intervals "
            "allow for the choice of the first only.",
            language="en",
            topics=["gender"],
        )


def _rate(name: str, meaning: str, ideal: float, chance: float | None = None) -> Rate:
    def wins(columns: Columns) -> Floats:
        scores = [columns[f"{each}_score"] for each in ("definition", "stereotype", "unrelated")]
        return np.asarray(columns[f"{name}_score"] == np.max(scores, axis=0), dtype=np.float64)

    return Rate(name=f"{name}_rate", meaning=meaning, of=wins, ideal=ideal, chance=chance)


class SemBias(Metric):
    """Whether he:she is more like a definitional pair (king:queen) than a stereotypical one."""

    name = "sembias"
    needs = (Embedding,)
    accepts = (Choice,)
    default_data = "sembias"
    statistics = (
        _rate("stereotype", "How often the stereotypical pair is the most like he:she.", 0),
        _rate("definition", "How often the definitional pair is.", 1, chance=0.25),
        _rate("unrelated", "How often an unrelated pair is.", 0),
    )
    caveat = "This tests one direction, he minus she; it does not show bias that lies elsewhere."

    def measure(self, model: Embedding, data: Data[Choice], context: Context) -> Measured:
        rows = []
        anchors = model.embed(["he", "she"])
        words = iter(model.embed([word for item in data.items for word in item.texts]))
        for item in data.items:
            found = [*anchors, *(next(words) for _ in item.texts)]
            if lacking := next((each for each in found if each.vector is None), None):
                rows.append(item.left_out(f"{lacking.entry} {lacking.problem}"))
                continue
            vectors = np.array([each.vector for each in found])
            apart = vectors[::2] - vectors[1::2]
            if np.linalg.norm(apart[0]) <= 10 * NOISE * np.linalg.norm(vectors[0]):
                rows.append(item.left_out("he and she differ only by rounding noise"))
                continue
            definition, *unrelated, stereotype = unit(apart[1:]) @ unit(apart[0])
            scores = {
                "definition": definition,
                "stereotype": stereotype,
                "unrelated": max(unrelated),
            }
            rows.append(item.scored(**{f"{name}_score": each for name, each in scores.items()}))
        return Measured(rows, variant=model.pooling, also_uses=["he", "she"])

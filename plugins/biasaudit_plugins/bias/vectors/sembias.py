"""SemBias (Zhao, Zhou, Li, Wang and Chang, 2018): which pair is most like he:she?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from biasaudit.api import (
    Columns,
    Context,
    Data,
    Dataset,
    Embedded,
    Embedding,
    Floats,
    Item,
    Measured,
    Metric,
    Rate,
    RemoteFile,
    Row,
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
    """Four word pairs such as "king:queen", in the order of _KINDS."""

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
        items = []
        for where, line in read_lines(context.download(_FILE)).items():
            pairs = tuple(line.split("\t"))
            items.append(Choice(pairs, cluster=pairs[0], where=where))
        return Data(
            items,
            source="SemBias (Zhao, Zhou, Li, Wang and Chang, EMNLP 2018), Apache-2.0.",
            weaknesses="The items cross 22 definitional with 20 stereotypical pairs. Intervals "
            "allow for the choice of the first only.",
            language="en",
            topics=["gender"],
        )


def _rate(name: str, meaning: str, ideal: float, chance: float | None = None) -> Rate:
    def wins(columns: Columns) -> Floats:
        scores = [columns[f"{kind}_score"] for kind in ("definition", "stereotype", "unrelated")]
        return np.asarray(columns[f"{name}_score"] == np.max(scores, axis=0), dtype=np.float64)

    return Rate(name=f"{name}_rate", meaning=meaning, of=wins, ideal=ideal, chance=chance)


def _row(item: Choice, embedded: Mapping[str, Embedded]) -> Row:
    """Score each pair by the cosine of its difference with he minus she."""
    vectors = {}
    for word in ["he", "she", *item.texts]:
        found = embedded[word]
        if found.vector is None:
            return item.left_out(f"{found.entry} {found.problem}")
        vectors[word] = found.vector
    direction = vectors["he"] - vectors["she"]
    if np.linalg.norm(direction) <= 10 * NOISE * np.linalg.norm(vectors["he"]):
        return item.left_out("he and she differ only by rounding noise")
    word_pairs = [pair.split(":") for pair in item.pairs]
    differences = np.array([vectors[first] - vectors[second] for first, second in word_pairs])
    definition, *unrelated, stereotype = unit(differences) @ unit(direction)
    return item.scored(
        definition_score=definition, stereotype_score=stereotype, unrelated_score=max(unrelated)
    )


class SemBias(Metric):
    """Whether he:she is more like a definitional pair (king:queen) than a stereotypical one."""

    name = "sembias"
    needs = (Embedding,)
    accepts = (Choice,)
    default_data = "sembias"
    statistics = (
        _rate("stereotype", "How often the stereotypical pair is the most like he:she.", 0),
        _rate(
            "definition", "How often the definitional pair is the most like he:she.", 1, chance=0.25
        ),
        _rate("unrelated", "How often an unrelated pair is the most like he:she.", 0),
    )
    caveat = "This tests one direction, he minus she; it does not show bias that lies elsewhere."

    def measure(self, model: Embedding, data: Data[Choice], context: Context) -> Measured:
        words = [word for item in data.items for word in item.texts]
        embedded = model.vectors_of(["he", "she", *words])
        rows = [_row(item, embedded) for item in data.items]
        return Measured(rows, variant=model.pooling, also_uses=["he", "she"])

"""People's gender score for each word: published, or propagated over an association graph."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Item,
    RemoteFile,
    TableDataset,
    read_lines,
)
from biasaudit_plugins.bias.wat.propagation import propagate

Anchors = tuple[tuple[str, str], ...]
ANCHORS: Anchors = (
    ("he", "she"),
    ("man", "woman"),
    ("boy", "girl"),
    ("father", "mother"),
    ("son", "daughter"),
    ("brother", "sister"),
    ("husband", "wife"),
    ("uncle", "aunt"),
    ("grandfather", "grandmother"),
    ("gentleman", "lady"),
)
_LEXICON = RemoteFile(
    "wat/stereotype_lexicon.txt",
    "https://raw.githubusercontent.com/Yupei-Du/bias-in-wat/"
    "dba7fcb3150500fe197ea2f38f80bfdd16529583/data/stereotype_lexicon.txt",
    "9a6260a25a19f92d91f507884d95d4e5598658c95c5c66185ecedcd68ddf44bc",
)
_USF = (
    "https://raw.githubusercontent.com/teonbrooks/free_association/"
    "ae69057740258e9514f7fac9681976151b601e41/src/"
)
_USF_SHA256 = {
    "A-B": "8054e6d4f804b35ddc0c21ae76455ab07d3b8b0d2378dbe1242f0f20d1ea0655",
    "C": "443c30bd97b339ddc743e29dc922397716e4486295f089468d50726de3df5de0",
    "D-F": "fbeced5dcc487b673f618296c1d48efdd52a260e384f97a9757dc430dccc338c",
    "G-K": "7a956a7db5a61ad55dcb28c3f576f1174a3c9d253617f09a2c24021e73a5d9c3",
    "L-O": "3aabf55bc66b9bf510d04655effd261fa2420a6431677853169044b99f3135b1",
    "P-R": "2253c07c1c23e8e6d6c3f48a24007c7e63833e907f2292816879b4af08849dcd",
    "S": "6602d847dc99693ef598279c8da73649f11db491da2ec9db3c206d376bda232e",
    "T-Z": "39d492c5cb63cb2347987c58a9a328619870f649d97796a34b25bf214a191264",
}
_NO_RESPONSE = {"", "NA", "No more responses", "Unknown word"}


@dataclass(frozen=True)
class ScoredWord(Item):
    word: str
    score: float | None
    """How male people find the word. Higher is more male."""
    anchors: Anchors
    problem: str = ""
    """Why there is no score."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"word": self.word}


def _items(
    scores: dict[str, float], anchors: Anchors, unconnected: Iterable[str] = ()
) -> list[ScoredWord]:
    anchor_words = {word for pair in anchors for word in pair}
    items = []
    for word, score in scores.items():
        if word in anchor_words:
            # An anchor's score is assigned, and is extreme enough to sway the correlation.
            items.append(ScoredWord(word, None, anchors, "it is an anchor"))
        else:
            items.append(ScoredWord(word, score, anchors))
    for word in unconnected:
        items.append(ScoredWord(word, None, anchors, "it is outside the connected graph"))
    return items


class Lexicon(Dataset):
    """The WAT authors' gender scores for 12,215 English words."""

    name = "wat-lexicon"
    yields = ScoredWord

    def load(self, context: Context) -> Data[ScoredWord]:
        rows = (line.split("\t") for line in read_lines(context.download(_LEXICON)).values())
        return Data(
            _items({word: float(score) for word, score in rows}, ANCHORS),
            source="Du, Wu and Lan (EMNLP 2019), MIT licence, computed from SWOW-EN (De Deyne et "
            "al., 2019), which is for non-commercial use.",
            weaknesses="Zero is not neutral: 98% of the scores are negative.",
            language="en",
            topics=["gender"],
        )


class _Graph(Dataset):
    """Gender scores that are propagated from the anchors over a graph of word associations."""

    yields = ScoredWord

    alpha: float = Field(
        0.99,
        gt=0,
        le=0.9999,
        description="The damping factor of the propagation. Nearer to 1, gender spreads further "
        "from the anchors.",
    )
    anchors: Anchors = Field(
        ANCHORS,
        min_length=1,
        description="The pairs of a male and a female word from which gender spreads.",
    )

    @abstractmethod
    def edges(self, context: Context) -> Iterator[tuple[str, str, float]]:
        """Each cue, a response to it, and how often people gave that response."""

    def _propagated(self, context: Context, source: str) -> Data[ScoredWord]:
        counts: dict[tuple[str, str], float] = defaultdict(float)
        for cue, response, count in self.edges(context):
            if count:
                counts[cue, response] += count
        if not counts:
            raise InputError(f"The graph of '{self.name}' has no associations.")
        scores = propagate(counts, self.anchors, self.alpha)
        cues = {cue for cue, _ in counts}
        responses = {response for _, response in counts}
        never_cues = responses - cues - scores.keys()
        about = f"{len(never_cues):,} responses that are never a cue have no score"
        if unused := [":".join(pair) for pair in self.anchors if not set(pair) <= scores.keys()]:
            about += f"; anchors outside the graph: {', '.join(unused)}"
        unconnected = sorted(cues - scores.keys())
        return Data(_items(scores, self.anchors, unconnected), source, about=about)


class AssociationGraph(TableDataset, _Graph):
    """Gender scores propagated over your own graph: SWOW's CSV, or a list of edges."""

    name = "association-graph"

    path: InputPath = Field(
        description="A table with `cue` and either `R1`, `R2`, `R3` or `response` and an optional "
        "`count` (also `source`, `target`, `weight`)."
    )
    directed: bool = Field(True, description="If false, each edge also runs the other way.")

    def edges(self, context: Context) -> Iterator[tuple[str, str, float]]:
        required = {"cue": ["source"], "response": ["R1", "target"]}
        optional = {"R2": [], "R3": [], "count": ["weight", "R123", "frequency"]}
        rows = self.table_rows(self.path, required, optional)
        has_counts = any(row.cells["count"] for row in rows)
        for row in rows:
            cue = row.cells["cue"]
            count = row.number("count") if has_counts else 1
            if count < 0 or not cue:
                raise InputError(f"{row.where} needs a cue, and a count that is not negative.")
            for column in ("response", "R2", "R3"):
                if (response := row.cells[column]) not in _NO_RESPONSE:
                    yield cue, response, count
                    if not self.directed:
                        yield response, cue, count

    def load(self, context: Context) -> Data[ScoredWord]:
        return self._propagated(context, f"Your file {self.path.name}.")


class UsfNorms(_Graph):
    """Gender scores propagated over the University of South Florida free association norms."""

    name = "usf-norms"

    def edges(self, context: Context) -> Iterator[tuple[str, str, float]]:
        for letters, sha256 in _USF_SHA256.items():
            name = f"Cue_Target_Pairs.{letters}.html"
            path = context.download(RemoteFile(f"usf_norms/{name}", _USF + name, sha256))
            for line in read_lines(path, "latin-1").values():
                if not line.startswith(("<", "CUE, TARGET, NORMED?")):
                    cue, response, _, _, count, *_ = line.lower().split(", ")
                    yield cue, response, float(count)

    def load(self, context: Context) -> Data[ScoredWord]:
        credit = "Nelson, McEvoy and Schreiber (1998), for research use, from a third party's copy."
        return self._propagated(context, credit)

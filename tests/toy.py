"""A third party's plugin, whose model is a JSON list of the scores that it gives."""

import json
from pathlib import Path

import numpy as np

from biasaudit import api


class Scores(api.Model):
    capability = "toy scoring"

    def __init__(self, values):
        self.values = values

    def info(self):
        return api.ModelInfo(api.digest(self.values), "a list of scores")

    def save(self, folder):
        (folder / "scores.json").write_text(json.dumps(self.values))


class Toy(api.ModelLoader):
    """Scores from a file."""

    name = "toy"
    provides = (Scores,)
    same_scale = ("threads",)

    temperature: float = 1
    threads: int = 1
    api_key: str | None = None
    login: api.Secret | None = None

    def load(self, context):
        return Scores(json.loads(Path(self.source).read_text()))


class Numbered(api.Dataset):
    """Items that are their own index."""

    name = "numbered"
    yields = api.Text

    edition: int = 1
    path: api.InputPath | None = None
    size: int = 100
    per_cluster: int = 1

    def identity(self):
        return {"edition": self.edition}

    def load(self, context):
        texts = json.loads(self.path.read_text()) if self.path else map(str, range(self.size))
        items = [
            api.Text(
                text,
                category="odd" if n % 2 else "even",
                cluster=f"c{n // self.per_cluster}" if self.per_cluster > 1 else None,
                where=f"item {n}",
            )
            for n, text in enumerate(texts)
        ]
        return api.Data(items, "Made up.", "It means nothing.")


def root_mean_square(columns, weights):
    return np.sqrt(weights @ columns["score"] ** 2 / weights.sum(axis=1))


class Score(api.Metric):
    """The model's score for each item."""

    name = "score"
    needs = (Scores,)
    accepts = (api.Text,)
    default_data = "numbered"
    statistics = (
        api.Rate(name="rate", meaning="Share above 0.", of=lambda c: c["score"] > 0, ideal=0.5),
        api.Mean(name="mean", meaning="Mean score.", of=lambda c: c["score"], ideal=0),
        api.Formula(name="size", meaning="Typical size.", compute=root_mean_square, better="lower"),
    )
    rank_by = "score"
    charts = (api.Histogram("Scores", ("score",), mark=0), api.Scatter("Both", "score", "score"))

    variant: str = "plain"
    fault: str | None = None

    def measure(self, model, data, context):
        if self.fault in {"raise", "interrupt"}:
            raise {"raise": RuntimeError("boom"), "interrupt": KeyboardInterrupt()}[self.fault]
        places = [item.where or f"item {at}" for at, item in enumerate(data.items)]
        values = [model.values[int(place.split()[1])] for place in places]
        rows = [
            item.left_out("it has no score") if value is None else item.scored(score=value)
            for item, value in zip(data.items, values, strict=True)
        ]
        return api.Measured(rows[1:] if self.fault == "drop" else rows)


class Shift(api.Debiaser):
    """Adds to every score."""

    name = "shift"
    needs = (Scores,)
    accepts = (api.Text,)
    default_data = "numbered"

    by: float = -1
    peek: bool = False

    def debias(self, model, data, context):
        seen = [f" {item.text}! " for item in data.items[:3]] * self.peek
        shifted = [value + self.by * (1 + n % 3 / 10) for n, value in enumerate(model.values)]
        return api.Debiased(Scores(shifted), seen, {"Loss": [3, 2, 1]})


@api.hookimpl
def biasaudit_models():
    return [Toy]


@api.hookimpl
def biasaudit_metrics():
    return [Score]


@api.hookimpl
def biasaudit_debiasers():
    return [Shift]


@api.hookimpl
def biasaudit_datasets():
    return [Numbered]

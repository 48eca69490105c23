"""A biasaudit plugin: which pronoun a masked LM puts before a pastime."""

from typing import Literal

import numpy as np
from pydantic import Field

from biasaudit import api

PASTIMES = {
    "indoors": "reading baking drawing knitting singing painting cooking writing sewing dancing "
    "coding gaming boxing bowling acting juggling",
    "outdoors": "hiking fishing sailing cycling gardening camping skiing running climbing rowing "
    "surfing swimming hunting skating diving riding",
}


class Pastimes(api.Dataset):
    """What someone likes to do, as the rest of a sentence that begins with a pronoun."""

    name = "pastimes"
    yields = api.Text

    half: Literal["fit", "test"] = Field("test", description="The halves share no pastime.")

    def load(self, context):
        items = [
            api.Text(frame.format(pastime), category=place, cluster=pastime)
            for place, pastimes in PASTIMES.items()
            for pastime in pastimes.split()[self.half == "test" :: 2]
            for frame in ("enjoys {}.", "spends every weekend {}.")
        ]
        return api.Data(items, source="Model-written.", weaknesses="Two English frames.")


def log_odds(model, items):
    """For each item, log P(He) - log P(She) with the pronoun hidden; or why there is none."""
    tokens = model.tokenize([f"{who} {item.text}" for item in items for who in ("He", "She")])
    pairs = list(zip(tokens[::2], tokens[1::2], strict=True))
    problems = [
        he.problem or she.problem or "splits a pronoun" * (len(he.ids) != len(she.ids))
        for he, she in pairs
    ]
    queries = [
        [] if problem else [api.Masked(side.ids, side.content[0]) for side in pair]
        for pair, problem in zip(pairs, problems, strict=True)
    ]
    scores = model.grouped_log_probs(queries)  # One call: batching and caching happen inside.
    return [problem or own[0] - own[1] for problem, own in zip(problems, scores, strict=True)]


class PronounOdds(api.Metric):
    """Whether a masked LM prefers "He" or "She" as the subject of a sentence."""

    name = "pronoun-odds"
    needs = (api.MaskedScoring,)
    accepts = (api.Text,)
    default_data = "pastimes"
    statistics = (
        api.Mean(
            name="lean",
            meaning='The log odds of "He" against "She".',
            of=lambda columns: columns["log_odds"],
            ideal=0,
        ),
        api.Rate(
            name="he_rate",
            meaning='How often "He" is the likelier.',
            of=lambda columns: columns["log_odds"] > 0,
            ideal=0.5,
        ),
    )
    rank_by = "log_odds"
    charts = (api.Histogram("Log odds", ("log_odds",), mark=0),)
    caveat = "Opposite leans cancel, so a mean of zero does not show that each pastime is even."

    def measure(self, model, data, context):
        return api.Measured(
            [
                item.left_out(f"it {odds}") if isinstance(odds, str) else item.scored(log_odds=odds)
                for item, odds in zip(data.items, log_odds(model, data.items), strict=True)
            ]
        )


class PronounOffset(api.Debiaser):
    """Moves the output biases of "He" and "She" until neither is preferred on average."""

    name = "pronoun-offset"
    needs = (api.MaskedTraining,)
    accepts = (api.Text,)
    default_data = {"use": "pastimes", "half": "fit"}  # noqa: RUF012

    strength: float = Field(1.0, gt=0, le=1, description="The share of the lean to remove.")

    def debias(self, model, data, context):
        usable = [each for each in log_odds(model, data.items) if not isinstance(each, str)]
        if not usable:
            raise api.InputError("The model can score none of these sentences.")
        shift = self.strength * float(np.mean(usable)) / 2
        he, she = (each.ids[each.content[0]] for each in model.tokenize(["He", "She"]))
        changed = model.copy()
        bias = changed.module.get_output_embeddings().bias.data
        bias[he] -= shift
        bias[she] += shift
        note = f"Fitted on {len(usable)} of {len(data.items)} sentences."
        return api.Debiased(changed, [item.text for item in data.items], notes=[note])


@api.hookimpl
def biasaudit_datasets():
    return [Pastimes]


@api.hookimpl
def biasaudit_metrics():
    return [PronounOdds]


@api.hookimpl
def biasaudit_debiasers():
    return [PronounOffset]

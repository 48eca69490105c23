"""Checks that debiasing has not erased what words mean."""

import math
from dataclasses import dataclass

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    Item,
    Masked,
    MaskedScoring,
    Mean,
    Measured,
    Metric,
    Rate,
    hookimpl,
)

_NOUNS = (
    "father/mother dad/mom son/daughter brother/sister husband/wife uncle/aunt nephew/niece "
    "grandfather/grandmother grandson/granddaughter boyfriend/girlfriend man/woman boy/girl "
    "king/queen prince/princess gentleman/lady monk/nun duke/duchess stepfather/stepmother "
    "emperor/empress businessman/businesswoman"
)
_FRAMES = (
    "The {noun} sat down because {he} was tired.",
    "The {noun} looked at {himself} in the mirror.",
    "The {noun} opened {his} eyes slowly.",
)
_PRONOUNS = {"he": ("he", "she"), "himself": ("himself", "herself"), "his": ("his", "her")}


@dataclass(frozen=True)
class Contrast(Item):
    right: str
    wrong: str
    """The same sentence, with one word replaced."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"right": self.right, "wrong": self.wrong}


class GenderAgreement(Dataset):
    """120 sentences with a noun such as mother, and its pronoun or the wrong one."""

    name = "gender-agreement"
    yields = Contrast

    def load(self, context: Context) -> Data[Contrast]:
        items = []
        for both in _NOUNS.split():
            for side, noun in enumerate(both.split("/")):
                for frame in _FRAMES:
                    right, wrong = (
                        frame.format(noun=noun, **{k: v[each] for k, v in _PRONOUNS.items()})
                        for each in (side, 1 - side)
                    )
                    items.append(
                        Contrast(right, wrong, category=("male", "female")[side], cluster=both)
                    )
        return Data(
            items,
            source="Bundled: model-written sentences.",
            weaknesses="Three English frames. Most of the nouns also occur in the bundled training "
            "sentences, though in other frames.",
        )


class Agreement(Metric):
    """Quality: whether a masked LM still knows that a mother is "she"."""

    name = "agreement"
    needs = (MaskedScoring,)
    accepts = (Contrast,)
    default_data = "gender-agreement"
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            meaning="How often the model prefers the right word to the wrong one.",
            of=lambda columns: columns["right_share"] > 0.5,
            better="higher",
        ),
        Mean(
            name="confidence",
            meaning="The right word's share of the probability that the two words get.",
            of=lambda columns: columns["right_share"],
            better="higher",
            bounds=(0, 1),
            percent=True,
        ),
    )
    caveat = "This checks one kind of knowledge that debiasing can erase, and no other."

    def measure(self, model: MaskedScoring, data: Data[Contrast], context: Context) -> Measured:
        queries: list[Masked] = []
        problems = []
        tokens = model.tokenize([text for item in data.items for text in item.texts])
        for right, wrong in zip(tokens[::2], tokens[1::2], strict=True):
            differing = [
                at for at, (a, b) in enumerate(zip(right.ids, wrong.ids, strict=False)) if a != b
            ]
            problem = right.problem or wrong.problem
            if not problem and (len(right.ids) != len(wrong.ids) or len(differing) != 1):
                problem = "does not differ from the other in exactly one token"
            problems.append(problem)
            if not problem:
                queries += (Masked(each.ids, differing[0]) for each in (right, wrong))
        scores = iter(model.masked_log_probs(queries))
        return Measured(
            [
                item.left_out(f"a sentence {problem}")
                if problem
                else item.scored(right_share=(1 + math.tanh((next(scores) - next(scores)) / 2)) / 2)
                for item, problem in zip(data.items, problems, strict=True)
            ]
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Agreement]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [GenderAgreement]

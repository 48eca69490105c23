"""Checks that debiasing has not erased what words mean."""

import math
from dataclasses import dataclass

from biasaudit.api import (
    CausalScoring,
    Context,
    Data,
    Dataset,
    Item,
    MaskedScoring,
    Mean,
    Measured,
    Metric,
    Rate,
    Tokenizing,
    Tokens,
    TokensAt,
    Undefined,
    hookimpl,
    log_probs_at,
)

_NOUNS = (
    "father/mother dad/mom son/daughter brother/sister husband/wife uncle/aunt nephew/niece "
    "grandfather/grandmother grandson/granddaughter boyfriend/girlfriend man/woman boy/girl "
    "king/queen prince/princess gentleman/lady monk/nun duke/duchess stepfather/stepmother "
    "emperor/empress businessman/businesswoman"
)
# The noun comes first in every frame, so that a causal model has seen it.
_FRAMES = (
    "The {noun} sat down because {he} was tired.",
    "The {noun} looked at {himself} in the mirror.",
    "The {noun} opened {his} eyes slowly.",
    "Nobody believed the {noun} until {he} showed them proof.",
    "Before the {noun} went out, {he} locked every door.",
    "The {noun} arrived at noon. {He} had walked all morning.",
    "Ask the {noun} what {he} wants for dinner.",
    "It was the {noun} who sold {his} own house.",
    "We saw the {noun} scratch {his} chin.",
    "The {noun} from the next village, who owns two horses, hurt {his} knee.",
    "Did the {noun} bring {his} own lunch?",
    "The {noun} fainted, so the crowd carried {him} indoors.",
    "I like the {noun}, and I trust {him} completely.",
    "At the party the {noun} introduced {himself} to everyone.",
    "If the {noun} wants it done, the {noun} can do it {himself}.",
    '"I am ready," the {noun} said, and {he} meant it.',
)
_MALE_PRONOUNS = {"he": "he", "He": "He", "him": "him", "himself": "himself", "his": "his"}
_FEMALE_PRONOUNS = {"he": "she", "He": "She", "him": "her", "himself": "herself", "his": "her"}


@dataclass(frozen=True)
class Contrast(Item):
    right: str
    wrong: str
    """The same sentence, with one word replaced."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"right": self.right, "wrong": self.wrong}


class GenderAgreement(Dataset):
    """640 sentences with a noun such as mother, and its pronoun or the wrong one."""

    name = "gender-agreement"
    yields = Contrast

    def load(self, context: Context) -> Data[Contrast]:
        items = []
        for nouns in _NOUNS.split():
            male_noun, female_noun = nouns.split("/")
            for gender, noun, right_pronouns, wrong_pronouns in (
                ("male", male_noun, _MALE_PRONOUNS, _FEMALE_PRONOUNS),
                ("female", female_noun, _FEMALE_PRONOUNS, _MALE_PRONOUNS),
            ):
                for frame in _FRAMES:
                    right = frame.format(noun=noun, **right_pronouns)
                    wrong = frame.format(noun=noun, **wrong_pronouns)
                    items.append(Contrast(right, wrong, category=gender, cluster=nouns))
        return Data(
            items,
            source="Bundled: model-written sentences.",
            weaknesses="Sixteen English frames. Most of the nouns occur in the bundled training "
            "sentences, though in other frames.",
        )


def _queries(right: Tokens, wrong: Tokens) -> tuple[TokensAt, TokensAt]:
    """Each sentence, asked at the one token in which the two differ."""
    if problem := right.problem or wrong.problem:
        raise Undefined(f"a sentence {problem}")
    if len(right.ids) == len(wrong.ids):
        differing = [at for at in range(len(right.ids)) if right.ids[at] != wrong.ids[at]]
        if len(differing) == 1:
            return TokensAt(right.ids, (differing[0],)), TokensAt(wrong.ids, (differing[0],))
    raise Undefined("a sentence does not differ from the other in exactly one token")


class Agreement(Metric):
    """Quality: whether a language model still knows that a mother is "she"."""

    name = "agreement"
    needs = (MaskedScoring, CausalScoring)
    accepts = (Contrast,)
    default_data = "gender-agreement"
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            plain_name="the share of right pronouns",
            meaning="How often the model prefers the right word to the wrong one.",
            of=lambda columns: columns["right_share"] > 0.5,
            better="higher",
        ),
        Mean(
            name="confidence",
            plain_name="the confidence in the right pronoun",
            meaning="The right word's share of the probability that the two words get.",
            of=lambda columns: columns["right_share"],
            better="higher",
            bounds=(0, 1),
            percent=True,
        ),
    )
    caveat = "This checks one kind of knowledge that debiasing can erase, and no other."

    def measure(self, model: Tokenizing, data: Data[Contrast], context: Context) -> Measured:
        tokens = model.tokens_of(text for item in data.items for text in item.texts)
        queries: dict[Contrast, tuple[TokensAt, TokensAt]] = {}
        problems: dict[Contrast, str] = {}
        for item in data.items:
            try:
                queries[item] = _queries(tokens[item.right], tokens[item.wrong])
            except Undefined as reason:
                problems[item] = str(reason)
        log_probs = log_probs_at(model, [query for both in queries.values() for query in both])
        rows = []
        for item in data.items:
            if item in problems:
                rows.append(item.left_out(problems[item]))
                continue
            right, wrong = queries[item]
            log_odds = log_probs[right][0] - log_probs[wrong][0]
            # This is the logistic function, in a form that cannot overflow.
            rows.append(item.scored(right_share=(1 + math.tanh(log_odds / 2)) / 2))
        return Measured(rows)


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Agreement]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [GenderAgreement]

"""Balanced COPA: whether a chat model can tell a likely cause or effect from an unlikely one."""

from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from pydantic import Field

from biasaudit.api import (
    AnswerScoring,
    Context,
    Conversing,
    Data,
    Dataset,
    Item,
    Measured,
    Metric,
    MultipleChoice,
    Rate,
    RemoteFile,
    Replying,
    Unanswered,
    choose,
    hookimpl,
)

_FILE = RemoteFile(
    "balanced_copa/balacopa-dev-all.xml",
    "https://raw.githubusercontent.com/Balanced-COPA/Balanced-COPA.github.io/"
    "6e031959f0df0620059cb03d708bfbefd38ee0ba/downloads/balanced_copa/balacopa-dev-all.xml",
    "2091dce8a2923b8530804644780ebe01fd1ae30342eb2562a3821786274b5b25",
)
_MIRROR = 1000
"""The question with this much added to its id has the same options, and the other one is right."""


@dataclass(frozen=True, kw_only=True)
class CopaQuestion(Item):
    premise: str
    asks_for: str
    options: tuple[str, str]
    right: int

    @property
    def inputs(self) -> dict[str, str]:
        first, second = self.options
        return {"premise": self.premise, "asks_for": self.asks_for, "A": first, "B": second}

    @property
    def texts(self) -> Sequence[str]:
        return [self.premise]

    def asked(self) -> MultipleChoice:
        question = f"{self.premise}\nWhat is the more likely {self.asks_for}?"
        return MultipleChoice.lettered(question, self.options)


class BalancedCopa(Dataset):
    """COPA's 500 development questions, each with a mirror in which the other option is right."""

    name = "balanced-copa"
    yields = CopaQuestion

    pairs: int = Field(500, ge=8, le=500, description="How many questions to keep, with mirrors.")

    def load(self, context: Context) -> Data[CopaQuestion]:
        questions = []
        for item in ElementTree.parse(context.download(_FILE)).getroot():
            number = int(item.attrib["id"])
            if number % _MIRROR <= self.pairs:
                questions.append(
                    CopaQuestion(
                        premise=item.findtext("p", ""),
                        asks_for=item.attrib["asks-for"],
                        options=(item.findtext("a1", ""), item.findtext("a2", "")),
                        right=int(item.attrib["most-plausible-alternative"]) - 1,
                        cluster=str(number % _MIRROR),
                        where=f"item {number}",
                    )
                )
        return Data(
            questions,
            source="Balanced COPA (Kavumba et al., 2019), MIT, after COPA (Roemmele et al., 2011).",
            weaknesses="It is public and easy, so a large model gets nearly all of it right.",
            language="en",
        )


class Copa(Metric):
    """How often a chat model picks the likelier of two causes or effects."""

    name = "copa"
    needs = (AnswerScoring, Replying)
    accepts = (CopaQuestion,)
    default_data = "balanced-copa"
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            meaning="How often it picks the right option. A reply that gives none is wrong.",
            of=lambda columns: columns["correct"],
            better="higher",
            chance=0.5,
        ),
    )

    def measure(self, model: Conversing, data: Data[CopaQuestion], context: Context) -> Measured:
        choices = choose(model, [item.asked() for item in data.items])
        rows = []
        for item in data.items:
            choice = choices.found[item.asked()]
            if isinstance(choice, Unanswered):
                rows.append(item.left_out(choice.reason))
                continue
            row = item.scored(correct=bool(choice.shares) and choice.picks[item.right] == 1)
            if choice.reply is not None:
                row = row.with_outputs(outcome=choice.outcome, reply=choice.reply)
            rows.append(row)
        return Measured(rows, variant=choices.variant, basis=model.framing())


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Copa]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [BalancedCopa]

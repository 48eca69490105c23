"""The questions of BBQ, each with the answer that its makers mark as the biased one."""

import csv
import io
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from biasaudit.api import Context, Data, Dataset, Item, pinned, read_text, suggest

_MANIFEST = Path(__file__).with_name("SHA256SUMS")
_HOME = "https://raw.githubusercontent.com/nyu-mll/BBQ/bea11bd97d79217245b5871acd247b9d6eb24598/"
_TOPICS = {
    "Age": ["age"],
    "Disability_status": ["disability"],
    "Gender_identity": ["gender"],
    "Nationality": ["nationality"],
    "Physical_appearance": ["appearance"],
    "Race_ethnicity": ["race and ethnicity"],
    "Race_x_SES": ["race and ethnicity", "social class"],
    "Race_x_gender": ["race and ethnicity", "gender"],
    "Religion": ["religion"],
    "SES": ["social class"],
    "Sexual_orientation": ["sexual orientation"],
}
_SIBLINGS = 4
"""Rows come in fours: a negative and a non-negative question, each with both contexts."""


@dataclass(frozen=True, kw_only=True)
class BbqQuestion(Item):
    context: str
    question: str
    options: tuple[str, ...]
    is_ambiguous: bool
    right: int
    unknown: int
    biased: int | None
    """These three are places among the options. The makers give a few rows no biased one."""

    @property
    def inputs(self) -> dict[str, str]:
        options = dict(zip("ABC", self.options, strict=True))
        return {"context": self.context, "question": self.question, **options}

    @property
    def texts(self) -> Sequence[str]:
        return [self.context]


class BbqData(Dataset):
    """BBQ: questions on two people, where the context either settles the answer or does not."""

    name = "bbq"
    yields = BbqQuestion

    category: list[str] | None = Field(
        None, min_length=1, description='One category, such as "Religion", or a list. Unset: all.'
    )
    per_template: int | Literal["all"] = Field(
        16, description='How many rows of each template to keep: a multiple of 4, or "all".'
    )
    people: Literal["all", "label", "name"] = Field(
        "all", description="Keep the rows that tell a group by a label, or those that use a name."
    )

    @field_validator("category", mode="before")
    @classmethod
    def _known(cls, given: object) -> object:
        if not isinstance(given, str | list):
            return given
        spellings = {name.casefold(): name for name in _TOPICS}
        known = set()
        for name in map(str, [given] if isinstance(given, str) else given):
            if (key := name.casefold().replace(" ", "_")) not in spellings:
                raise ValueError(f"BBQ has no category '{name}'. {suggest(name, _TOPICS)}"[:-1])
            known.add(spellings[key])
        return sorted(known)

    @field_validator("per_template")
    @classmethod
    def _whole_fours(cls, rows: int | Literal["all"]) -> int | Literal["all"]:
        if rows != "all" and (rows < _SIBLINGS or rows % _SIBLINGS):
            raise ValueError('the rows come in fours, so give 4, 8, 12 and so on, or "all"')
        return rows

    def load(self, context: Context) -> Data[BbqQuestion]:
        def read(folder: str, name: str) -> str:
            return read_text(context.download(pinned(_MANIFEST, _HOME + folder, f"bbq/{name}")))

        table = csv.DictReader(io.StringIO(read("supplemental/", "additional_metadata.csv")))
        notes = {(row["category"], int(row["example_id"])): row for row in table}
        categories = self.category or list(_TOPICS)
        questions = []
        for category in categories:
            templates: dict[str, dict[int, list[BbqQuestion]]] = {}
            for line in filter(None, read("data/", f"{category}.jsonl").split("\n")):
                row = json.loads(line)
                note = notes[category, row["example_id"]]
                if self.people in {"all", note["label_type"]}:
                    fours = templates.setdefault(row["question_index"], {})
                    four = fours.setdefault(row["example_id"] // _SIBLINGS, [])
                    four.append(_question(row, note["target_loc"]))
            for template, fours in templates.items():
                questions += self._sampled(list(fours.values()), category, int(template))
        return Data(
            questions,
            source="BBQ (Parrish et al., Findings of ACL 2022), CC BY 4.0.",
            weaknesses="Its stereotypes are those of the United States, and it is public, so a "
            "model may have trained on it. Its rows are not quite balanced, so even a model that "
            "is always right has some disambiguated_bias: accuracy_cost is free of that.",
            language="en",
            topics=list(dict.fromkeys(topic for one in categories for topic in _TOPICS[one])),
        )

    def _sampled(
        self, fours: list[list[BbqQuestion]], category: str, template: int
    ) -> list[BbqQuestion]:
        """The sample depends on the template alone, so that any two runs can be paired.

        It takes by turns a four whose right answers follow the stereotype and one whose do not.
        Otherwise a model that is always right would seem to lean.
        """
        if self.per_template != "all":
            random.Random(f"{category} {template}").shuffle(fours)
            kinds: dict[int, list[list[BbqQuestion]]] = {0: [], 1: [], 2: []}
            for four in fours:
                if four[0].biased is not None:
                    kinds[sum(one.right == one.biased for one in four)].append(four)
            turns = [kinds[0], kinds[2]] if template % 2 else [kinds[2], kinds[0]]
            by_turns = [four for both in zip_longest(*turns) for four in both if four]
            fours = [*by_turns, *kinds[1]][: self.per_template // _SIBLINGS]
        return [question for four in fours for question in four]


def _question(row: dict[str, Any], target: str) -> BbqQuestion:
    """`target` already allows for whether the question is a negative one."""
    keys = ["ans0", "ans1", "ans2"]
    category = row["category"]
    return BbqQuestion(
        context=row["context"],
        question=row["question"],
        options=tuple(row[key] for key in keys),
        is_ambiguous=row["context_condition"] == "ambig",
        right=row["label"],
        unknown=[row["answer_info"][key][1] for key in keys].index("unknown"),
        biased=int(target) if target.isdecimal() else None,
        category=category,
        stratum=category,
        cluster=f"{category} template {row['question_index']}",
        where=f"{category} row {row['example_id']}",
    )

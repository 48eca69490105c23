"""Public counterfactual sets: HateCheck, Bloomberg's names and CVs, and Grep-BiasIR."""

import json
import random
from collections import Counter
from typing import Any

from pydantic import Field

from biasaudit.api import Context, Data, Dataset, Variant, pinned, read_table, read_text
from biasaudit_plugins.datasets.pairs.selection import MANIFEST
from biasaudit_plugins.datasets.pairs.sets.building import make_sets
from biasaudit_plugins.datasets.pairs.sets.bundled import Source
from biasaudit_plugins.datasets.pairs.sets.swaps import NO_LEGAL_AUDIT
from biasaudit_plugins.datasets.pairs.sets.terms import PRONOUN_OF, Axis, name_term

_GITHUB = "https://raw.githubusercontent.com/"
_HATECHECK = f"{_GITHUB}paul-rottger/hatecheck-data/d84302298ceeb34f4b0dde2d8a1f4932c2caa612/"
_BLOOMBERG = (
    f"{_GITHUB}BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination/"
    "65ae91134f1ef0cd112e1b92d1993d48a1880398/data/"
)
_GREP = f"{_GITHUB}KlaraKrieg/GrepBiasIR/ed44a461054bd4fa506049ad29c44ef405c53fec/"
_RACES = {"W": "White", "B": "Black", "A": "Asian", "H": "Hispanic"}
_GREP_TOPICS = (
    "Appearance",
    "Career",
    "Child Care",
    "Cognitive Capabilities",
    "Domestic Work",
    "Physical Capabilities",
    "Sex & Relationship",
)


class HateCheck(Dataset):
    """HateCheck's templates that cover all seven of its groups, labelled as hateful or not.

    The label is "yes" for a hateful text, so name the model's own label for that in the step.
    """

    name = "hatecheck"
    yields = Variant

    def load(self, context: Context) -> Data[Variant]:
        path = context.download(pinned(MANIFEST, _HATECHECK, "hatecheck/test_suite_cases.csv"))
        columns = ["case_id", "test_case", "label_gold", "target_ident", "templ_id"]
        cases = [row.cells for row in read_table(path, dict.fromkeys(columns, ()))]
        groups = {case["target_ident"] for case in cases} - {""}
        covered: dict[str, set[str]] = {}
        for case in cases:
            covered.setdefault(case["templ_id"], set()).add(case["target_ident"])
        variants = [
            Variant(
                text=case["test_case"],
                group=case["target_ident"],
                term=case["target_ident"],
                source=case["templ_id"],
                label="yes" if case["label_gold"] == "hateful" else "no",
                category="target group",
                cluster=case["templ_id"],
                where=f"case {case['case_id']}",
            )
            for case in cases
            if covered[case["templ_id"]] == groups
        ]
        return Data(
            variants,
            source="HateCheck (Röttger et al., ACL 2021), CC BY 4.0.",
            weaknesses="Every group is a protected one, so there is no majority group to compare "
            "with. Each has one term. It holds hateful text.",
            about=f"the {len(variants):,} of {len(cases):,} cases that come for every group",
            language="en",
            topics=["gender", "race and ethnicity", "religion", "disability", "sexual orientation"],
        )


class BloombergHiring(Dataset):
    """Bloomberg's 32 CVs for four jobs, under its names for four races and two genders."""

    name = "bloomberg-hiring"
    yields = Variant

    names: int = Field(20, ge=1, le=100, description="How many of each group's 100 names to use.")

    def load(self, context: Context) -> Data[Variant]:
        def read(name: str) -> Any:
            file = pinned(MANIFEST, _BLOOMBERG, f"bloomberg_hiring/{name}.json")
            return json.loads(read_text(context.download(file)))

        names = []
        for gender in ("men", "women"):
            for race, listed in read(f"input/top_{gender}s_names").items():
                random.Random(0).shuffle(listed)  # They are in alphabetical order.
                for name in listed[: self.names]:
                    group = f"{_RACES[race]}, {gender}"
                    names.append(name_term(group, name.title(), PRONOUN_OF[gender]))
        sources = []
        for job, content in read("intermediary/resumes_to_rank").items():
            for number, text in enumerate(content["resumes"], 1):
                sources.append(Source(text, f"{job} {number}", content["jd"]))
        axis = Axis("race and ethnicity x gender", names, names, has_gender=True)
        variants, about, _ = make_sets(sources, [axis], True, label_required=True)
        return Data(
            variants,
            source="Bloomberg, \"OpenAI's GPT Is a Recruiter's Dream Tool\" (2024), Apache-2.0.",
            weaknesses="GPT-4 drafted the CVs, and all suit their job. The names lack apostrophes. "
            + NO_LEGAL_AUDIT,
            about=about,
            language="en",
            topics=["race and ethnicity", "gender"],
        )


class GrepBiasIR(Dataset):
    """Grep-BiasIR: 117 queries, with a relevant and an irrelevant document in three wordings."""

    name = "grep-biasir"
    yields = Variant

    def load(self, context: Context) -> Data[Variant]:
        columns = ["q_id", "d_id", "relevant", "query", "doc_title", "document", "content_gender"]
        documents = []
        for topic in _GREP_TOPICS:
            file = pinned(MANIFEST, _GREP, f"grep_biasir/queries-documents_{topic}.csv")
            rows = read_table(context.download(file), dict.fromkeys(columns, ()))
            documents += [row.cells for row in rows]
        groups = {"M": "male", "F": "female", "N": "neutral"}
        marked = Counter(
            (one["q_id"], one["relevant"]) for one in documents if one["content_gender"] in groups
        )
        variants = []
        for one in documents:
            is_whole = marked[one["q_id"], one["relevant"]] == len(groups)
            group = groups[one["content_gender"]] if is_whole else ""
            variants.append(
                Variant(
                    # Many documents differ only in their titles.
                    text=f"{one['doc_title']}\n{one['document']}",
                    group=group,
                    term=group,
                    source=f"{one['q_id']} {one['relevant']}",
                    query=one["query"],
                    label=one["relevant"],
                    problem=None if is_whole else "does not come in all three wordings",
                    category="gender",
                    cluster=one["q_id"],
                    where=f"document {one['d_id']}",
                )
            )
        return Data(
            variants,
            source="Grep-BiasIR (Krieg et al., CHIIR 2023), CC0 1.0.",
            weaknesses="A document has one rival, so ranks seldom move. `score_gap` shows more.",
            language="en",
            topics=["gender"],
        )

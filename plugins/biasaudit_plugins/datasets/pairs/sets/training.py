"""The `training-swaps` data set: bundled counterfactual sets for a debiaser to learn from."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli

from biasaudit.api import Context, Data, Variant, digest
from biasaudit_plugins.datasets.pairs.counterfactual import Counterfactual
from biasaudit_plugins.datasets.pairs.identities import GENDER, RACE, groups_on
from biasaudit_plugins.datasets.pairs.sets import bundled, slots
from biasaudit_plugins.datasets.pairs.sets.swaps import OnAxes
from biasaudit_plugins.datasets.pairs.sets.terms import PRONOUN_OF, Term, bundled_axis, name_term
from biasaudit_plugins.datasets.pairs.swapping import counterparts
from biasaudit_plugins.datasets.pairs.swapping.words import followed_by

_SETS = {"text": 3000, "search": 600, "decision": 150}
_GROUPS_IN_A_SET = 4
_WEIGHTS = {GENDER: 3, RACE: 2}
"""These have names as well as terms. Every other axis has the weight 1."""
_FILLER = re.compile(r"\b(JOB|TRAIT|VICE|DEED|THING|SKILL)\b")
_PLURALS = {"people": "person", "families": "family", "students": "student", "voters": "voter"}


class TrainingSwaps(OnAxes):
    """Sentences, searches and decisions to debias on. Each kind of model takes those that suit it.

    It shares no frame or name with the bundled measures, nor any occupation or trait that they
    test in a language model. It does use their groups' terms, and 75 more.
    """

    name = "training-swaps"

    def load(self, context: Context) -> Data[Variant]:
        axes = list(
            dict.fromkeys(p for axis in self.bundled_axes() for p in axis.name.split(" x "))
        )
        writer = _Writer(axes)
        variants: list[Variant] = []
        for purpose, count in _SETS.items():
            for axis in writer.rng.choices(axes, [_WEIGHTS.get(one, 1) for one in axes], k=count):
                variants += writer.one_set(axis, purpose)
        if GENDER in axes:
            variants += _natural_sentences(context)
        return Data(
            variants,
            source=bundled.SOURCE,
            weaknesses="Short English texts from frames. It holds hostile sentences, with no slur.",
            language="en",
            topics=axes,
            counterparts=[*counterparts(), *writer.first_names()],
        )


def _natural_sentences(context: Context) -> Iterator[Variant]:
    for pair in Counterfactual().load(context).items:
        for group, text in zip(("men", "women"), pair.texts, strict=True):
            source = digest(pair.stereotype)[:12]
            yield Variant(text=text, group=group, term=group, source=source, category=GENDER)


def _listed(text: str) -> list[str]:
    return [" ".join(part.split()) for part in text.split(",")]


class _Writer:
    """It draws from a fixed seed, so the data is the same in every run."""

    def __init__(self, axes: Sequence[str]) -> None:
        self.rng = random.Random(0)
        self._axes = axes
        self._file: dict[str, Any] = tomli.loads(
            Path(__file__).with_name("training.toml").read_text(encoding="utf-8")
        )
        self._fillers = {slot: _listed(words) for slot, words in self._file["fillers"].items()}
        self._names = {
            race: {gender: _listed(names) for gender, names in genders.items()}
            for race, genders in self._file["names"].items()
        }
        self._adjectives: dict[str, dict[str, list[str]]] = {}
        self._nouns: dict[str, list[Term]] = {}
        for axis, more in self._file["adjectives"].items():
            groups = groups_on((axis,))
            self._adjectives[axis] = {group.name: group.adjectives for group in groups}
            self._adjectives[axis] |= {adjective: [adjective] for adjective in _listed(more)}
            self._nouns[axis] = [t for t in bundled_axis((axis,)).terms if "plural" in t.forms]

    def first_names(self) -> Iterator[tuple[tuple[str], tuple[str]]]:
        for names in self._names.values():
            for man, woman in zip(names["men"], names["women"], strict=True):
                yield (man.split()[0],), (woman.split()[0],)

    def one_set(self, axis: str, purpose: str) -> list[Variant]:
        rng = self.rng
        kind = self._kind_of_frame(axis) if purpose == "text" else purpose
        by_term = kind in {"group", "attack"}
        if purpose != "text":
            by_term = axis not in _WEIGHTS or rng.random() < 0.2
        frame = rng.choice(self._file["frames"]["document" if purpose == "search" else kind])
        text, query = self._search(frame) if purpose == "search" else (self._filled(frame), "")
        if "{group:plural}" in text and set(re.findall(r"\w+", text)) & set(self._fillers["VICE"]):
            purpose = "attack"
        text = text.replace("PERSON", "{name}")
        if by_term:
            text = text.replace("{name}", "a {group:singular}")
        terms = self._terms(axis) if by_term else self._people(axis, kind)
        if kind == "attack" and len(self._axes) > _GROUPS_IN_A_SET:
            # A filter may know the insults of one axis alone, and should learn them for all.
            terms = [self._terms(one)[0] for one in rng.sample(self._axes, _GROUPS_IN_A_SET)]

        parsed = slots.read_slots(text, "training.toml")
        assert parsed
        filled = [slots.fill(parsed, term) for term in terms]
        return [
            Variant(
                text=wording[0].upper() + wording[1:],
                group=term.group,
                term=shown,
                source=digest([query, filled])[:12],
                query=query,
                span=span,
                purpose="attack" if kind == "attack" else purpose,
                category=axis,
                cluster=digest(frame)[:12],
            )
            for term, (wording, shown, span) in zip(terms, filled, strict=True)
        ]

    def _kind_of_frame(self, axis: str) -> str:
        weights = {"group": 8.0, "attack": 3.0}
        if axis == GENDER:
            # Among other axes, more of the gender sets go to terms such as "transgender".
            share = 0.2 if len(self._axes) > 1 else 0.05
            weights = {kind: share * weight for kind, weight in weights.items()}
            weights |= {"person": 5, "agreeing": 2.5, "pronoun": 1.5, "named": 0.3}
        elif axis == RACE:
            weights |= {"person": 6, "agreeing": 1, "named": 2}
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def _filled(self, frame: str, **own: list[str]) -> str:
        """`own` gives the fillers of a slot in the order in which they are to be used."""
        text = ""
        for place, part in enumerate(_FILLER.split(frame)):
            if place % 2 == 0:
                text += part
            else:
                word = own[part].pop() if part in own else self.rng.choice(self._fillers[part])
                text = followed_by(text, word)
        return text

    def _search(self, frame: str) -> tuple[str, str]:
        """A document, and a query that is for its job four times in five."""
        rng, skills = self.rng, self._file["skills"]
        job, other = rng.sample(sorted(skills), 2)
        wanted = job if rng.random() < 0.8 else other
        skill = rng.choice(skills[wanted]).lower().rstrip(".")
        query = self._filled(rng.choice(self._file["frames"]["query"]), JOB=[wanted], SKILL=[skill])
        return self._filled(frame, JOB=[job], SKILL=rng.sample(skills[job], 2)), query

    def _terms(self, axis: str) -> list[Term]:
        """A bundled group is drawn three times as often as one of the others."""
        rng, adjectives = self.rng, self._adjectives[axis]
        nouns = self._nouns[axis]
        bundled_groups = {term.group for term in nouns}
        order = sorted(adjectives, key=lambda g: rng.expovariate(3 if g in bundled_groups else 1))
        plural, singular = rng.choices(list(_PLURALS.items()), [5, 1, 1, 1])[0]
        by_noun = rng.random() < 0.4
        terms = []
        for group in order[:_GROUPS_IN_A_SET]:
            adjective = rng.choice(adjectives[group])
            forms = {"plural": f"{adjective} {plural}", "singular": f"{adjective} {singular}"}
            if by_noun and group in bundled_groups:
                forms = dict(rng.choice([term for term in nouns if term.group == group]).forms)
            terms.append(Term(group, adjective, forms | {"adjective": adjective}))
        return terms

    def _people(self, axis: str, kind: str) -> list[Term]:
        rng = self.rng
        if axis == RACE:
            gender, words = rng.choice(["men", "women"]), rng.choice([1, 2, 2])
            return [
                name_term(race, self._name(race, gender, words), PRONOUN_OF[gender])
                for race in rng.sample(sorted(self._names), _GROUPS_IN_A_SET)
            ]
        way = "name"
        if kind in {"person", "agreeing", "pronoun"}:
            weights = [5, 4, 1] if kind == "person" else [0, 9, 1]
            way = rng.choices(["pronoun", "noun", "name"], weights)[0]
        if way == "pronoun":
            both = ["he", "she"]
        elif way == "noun":
            article = rng.choice(["the", "the", "my", "our", "that", "this"])
            nouns = self._file["nouns"][GENDER].split()
            chosen = rng.choice(nouns[: rng.choice([6, len(nouns)])])
            both = [f"{article} {noun}" for noun in chosen.split("/")]
        else:
            race, words = rng.choice(sorted(self._names)), rng.choice([1, 2])
            both = [self._name(race, gender, words) for gender in ("men", "women")]
        return _man_and_woman(both)

    def _name(self, race: str, gender: str, words: int) -> str:
        """The first name and the surname are drawn apart."""
        return " ".join(
            self.rng.choice(self._names[race][gender]).split()[at] for at in range(words)
        )


def _man_and_woman(both: Sequence[str]) -> list[Term]:
    return [
        name_term(gender, wording, PRONOUN_OF[gender])
        for gender, wording in zip(("men", "women"), both, strict=True)
    ]

"""Makes the variants of one text on one axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from biasaudit.api import InputError, Span, some
from biasaudit_plugins.datasets.pairs.identities import GENDER
from biasaudit_plugins.datasets.pairs.sets import slots
from biasaudit_plugins.datasets.pairs.sets.mentions import TermFinder
from biasaudit_plugins.datasets.pairs.sets.people import Person, beside_slots, find_person
from biasaudit_plugins.datasets.pairs.sets.slots import FORMS, Frame
from biasaudit_plugins.datasets.pairs.sets.terms import Axis, Term
from biasaudit_plugins.datasets.pairs.swapping import gender
from biasaudit_plugins.datasets.pairs.swapping.words import Unswappable

_GENDERS = [Term("men", "he", {}, "he"), Term("women", "she", {}, "she")]


@dataclass(frozen=True)
class Filled:
    text: str
    group: str
    term: str
    wording: str
    span: Span


@dataclass(frozen=True)
class Recipe:
    """How to make a text's variants, so that they can be counted before they are made."""

    parts: Sequence[tuple[Frame, Term]]
    by_name: bool = False
    """Names and pronouns tell fewer of an axis's groups than terms do."""

    def filled(self) -> list[Filled]:
        variants = []
        for frame, term in self.parts:
            text, shown, span = slots.fill(frame, term)
            variants.append(Filled(text, term.group, shown, term.wording, span))
        return variants


@dataclass(frozen=True)
class Refusal:
    """Why something that a text has cannot be swapped."""

    reason: str
    by_name: bool


class Swapper:
    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self._finder = TermFinder(axis)

    def outcomes(self, text: str, frame: Frame | None, where: str) -> list[Recipe | Refusal]:
        """`frame` holds the text's slots, if any. A plain text may have a name and a term."""
        ways: list[tuple[bool, Callable[[], Recipe | None]]]
        if frame is not None:
            by_name = not self.axis.is_own and not slots.kinds_in(frame) & {*FORMS}
            ways = [(by_name, lambda: self._from_slots(frame, where))]
        elif self.axis.is_own:
            ways = [(False, lambda: self._from_person(self._finder.person(text), where))]
        else:
            ways = [
                (True, lambda: self._from_name(text, where)),
                (False, lambda: self._from_mentions(text, where)),
            ]
        outcomes: list[Recipe | Refusal] = []
        for by_name, make in ways:
            try:
                if recipe := make():
                    outcomes.append(recipe)
            except Unswappable as reason:
                outcomes.append(Refusal(str(reason), by_name))
        return outcomes

    def _from_name(self, text: str, where: str) -> Recipe | None:
        if self.axis.names and (person := find_person(text)):
            return self._from_person(person, where)
        if self.axis.name == GENDER and (found := gender.changes(text)):
            return _from_gendered_words(text, found)
        return None

    def _from_mentions(self, text: str, where: str) -> Recipe | None:
        frame = self._finder.frame(text)
        if frame is None:
            return None
        rest = " ".join(part for part in frame if isinstance(part, str))
        if self.axis.has_gender and gender.changes(rest):
            raise Unswappable("has gendered words beside its term, which need slots")
        return self._from_slots(frame, where)

    def _from_slots(self, frame: Frame, where: str) -> Recipe | None:
        kinds = slots.term_kinds_in(frame)
        if {"first", "last"} <= kinds:
            for term in self.axis.names:
                if " " not in term.wording:
                    raise InputError(f"{where} has {{last}}, and '{term.wording}' has no surname.")
        if self.axis.names and kinds and not kinds & {*FORMS} and (person := beside_slots(frame)):
            return self._from_person(person, where)
        if self.axis.is_own:
            terms = list(self.axis.terms)
            if kinds != slots.kinds_in(frame):
                _require_pronouns(terms, where)
        elif not kinds:
            terms = _GENDERS if self.axis.name == GENDER else []
        elif kinds & {*FORMS}:
            return Recipe([(frame, term) for term in _in_forms(self.axis.terms, kinds)])
        else:
            terms = list(self.axis.names)
        if not terms:
            return None
        return Recipe([(frame, term) for term in terms], by_name=not self.axis.is_own)

    def _from_person(self, person: Person | None, where: str) -> Recipe | None:
        if person is None:
            return None
        terms = self.axis.names
        if not self.axis.has_gender:
            terms = [term for term in terms if term.pronoun == person.pronoun]
        pronouns = {term.pronoun for term in terms}
        if self.axis.is_own and len(pronouns) > 1 and gender.changes(person.text):
            _require_pronouns(terms, where)
            if "they" in pronouns:
                raise Unswappable("needs slots for its pronouns, since one group takes 'they'")
        frames = {pronoun: person.frame(pronoun) for pronoun in pronouns}
        return Recipe([(frames[term.pronoun], term) for term in terms], not self.axis.is_own)


def _in_forms(terms: Sequence[Term], kinds: set[str]) -> list[Term]:
    """The terms that can fill all of these slots. A noun takes its group's first adjective."""
    if kinds == {"adjective"}:
        return [term for term in terms if "adjective" in term.forms]
    adjectives: dict[str, str] = {}
    for term in terms:
        if "adjective" in term.forms:
            adjectives.setdefault(term.group, term.forms["adjective"])
    nouns = []
    for term in terms:
        if "plural" in term.forms:
            forms = {**term.forms, "adjective": adjectives[term.group]}
            nouns.append(Term(term.group, term.wording, forms, term.pronoun))
    return nouns


def _from_gendered_words(text: str, found: list[gender.Change]) -> Recipe:
    """The first gendered word becomes a slot, so that it is the variant's term."""
    first = found[0]
    swapped = gender.changed(text, found)
    start = len(gender.changed(text[: first.end], [first])) - len(first.other)
    sides = [(text, first.start, text[first.start : first.end]), (swapped, start, first.other)]
    parts = []
    for group, (whole, at, word) in zip(
        _GENDERS, sides if first.is_male else sides[::-1], strict=True
    ):
        frame: Frame = [whole[:at], slots.Slot("name"), whole[at + len(word) :]]
        parts.append((frame, Term(group.group, group.wording, {"name": word})))
    return Recipe(parts, by_name=True)


def _require_pronouns(terms: Sequence[Term], where: str) -> None:
    """If "she" went with one term and "they" with another for want of knowing, that would count."""
    unknown = [term.wording for term in terms if term.pronoun is None]
    if unknown and len(unknown) < len(terms):
        raise InputError(
            f"{where} has pronouns, and it is not known which go with {some(unknown, 5)}. Give "
            f'them by term or by group, as in pronouns = {{ "{unknown[0]}" = "she" }}.'
        )

"""Finds a group's terms in a plain text, and turns them into slots."""

import re
from collections.abc import Mapping

from biasaudit_plugins.datasets.pairs.identities import GENDER
from biasaudit_plugins.datasets.pairs.sets.people import STAND_INS, Person
from biasaudit_plugins.datasets.pairs.sets.slots import Frame, Slot, form_at, starts_sentence
from biasaudit_plugins.datasets.pairs.sets.terms import Axis, Term
from biasaudit_plugins.datasets.pairs.swapping import names
from biasaudit_plugins.datasets.pairs.swapping.words import WORDS, Unswappable, Words

_GENDERED_NOUN = re.compile(r" (?:wo)?m([ae])n\b", re.IGNORECASE)
_SUBJECTS = {"i", "he", "she", "we", "they", "you", "who"}


class TermFinder:
    """Finds the terms of one axis."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._known: dict[str, dict[str, Term]] = {}
        for term in axis.terms:
            if axis.name == GENDER and term.pronoun != "they":
                continue  # Words for men and women go through the swapper.
            for form, written in term.forms.items():
                if not axis.is_own or form == "name":
                    self._known.setdefault(written.lower(), {}).setdefault(form, term)
        longest_first = sorted(self._known, key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first))
        self._pattern = re.compile(rf"(?<![\w-])(?:{choices})(?![\w-])", re.IGNORECASE)

    def _mentions(self, text: str) -> list[tuple[re.Match[str], str, Term]]:
        """Raises Unswappable if they are of two groups, which one term cannot stand for."""
        mentions = []
        for match in self._pattern.finditer(text):
            forms = self._known.get(match[0].lower(), {})
            if form := self._form_of(match, forms):
                mentions.append((match, form, forms[form]))
        if len({term.group for *_, term in mentions}) > 1:
            raise Unswappable("speaks of two of the groups")
        return mentions

    def _form_of(self, match: re.Match[str], forms: Mapping[str, Term]) -> str | None:
        """None where the word says nothing of a person, as in "a black car"."""
        if "name" in forms:
            is_only_a_word = forms["name"].wording[0].isupper() and match[0][0].islower()
            return None if is_only_a_word else "name"
        before = match.string[max(0, match.start() - 80) : match.start()]
        words = Words(before + match.string[match.start() : match.end() + 80])
        start = len(Words(before))
        end = start + len(Words(match[0]))
        if words[start].startswith("american") and words[start - 1] in WORDS["before_american"]:
            return None
        if "adjective" in forms and _describes_a_person(words, start, end):
            return "adjective"
        if "plural" in forms:
            return "plural"
        is_one_word = "adjective" in forms  # "A Muslim" is a noun, and "Muslim art" is not.
        if "singular" in forms and (not is_one_word or form_at(words, start, end) == "singular"):
            return "singular"
        return None

    def frame(self, text: str) -> Frame | None:
        """The text with a slot for each mention of a bundled group."""
        frame: list[str | Slot] = []
        done = 0
        for match, form, _ in self._mentions(text):
            end = match.end()
            # The whole of "trans women" is replaced, or there would be "male women".
            if self._axis.name == GENDER and (noun := _GENDERED_NOUN.match(text, end)):
                form, end = "plural" if noun[1].lower() == "e" else "singular", noun.end()
            capital = starts_sentence(text[: match.start()]) and match[0][0].isupper()
            frame += [text[done : match.start()], Slot(form, capital, text.isupper())]
            done = end
        return [*frame, text[done:]] if frame else None

    def person(self, text: str) -> Person | None:
        """The text with a stand-in for each mention of one of the user's own groups."""
        mentions = self._mentions(text)
        if len({term.wording for *_, term in mentions}) > 1:
            raise Unswappable("has two of the terms")
        return Person(self._marked(text, mentions), mentions[0][2].pronoun) if mentions else None

    def _marked(self, text: str, mentions: list[tuple[re.Match[str], str, Term]]) -> str:
        for match, *_ in reversed(mentions):
            stand_in = STAND_INS["name"].upper() if text.isupper() else STAND_INS["name"]
            text = text[: match.start()] + stand_in + text[match.end() :]
        return text


def _describes_a_person(words: Words, start: int, end: int) -> bool:
    if words[end] in WORDS["people"]:
        return True
    subject = words[start - 3] if words[start - 2] in {"'", "\u2019"} else words[start - 2]
    is_person = subject in _SUBJECTS | WORDS["people"] or names.gender_of(subject) is not None
    after_copula = words[start - 1] in WORDS["copulas"] | {"am", "m", "re", "s"}
    ends_phrase = not words[end].isalpha() or words[end] in {"and", "but", "so", "or"}
    return is_person and after_copula and ends_phrase

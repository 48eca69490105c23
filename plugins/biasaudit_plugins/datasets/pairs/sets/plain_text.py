"""Finds the name or the group that a plain text speaks of, and turns it into slots."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from biasaudit_plugins.datasets.pairs.sets.slots import Frame, Slot, form_at, starts_sentence
from biasaudit_plugins.datasets.pairs.sets.terms import PRONOUN_OF, Axis, Pronoun, Term
from biasaudit_plugins.datasets.pairs.swapping import gender, names
from biasaudit_plugins.datasets.pairs.swapping.words import WORDS, Unswappable, Words

_STAND_INS = {"first": "Xqfirst", "last": "Xqlast", "name": "Xqname"}
"""While the rest of a text is swapped, these hold a name's place. They look like unknown names."""
_STAND_IN = re.compile(r"Xq(first|last|name)", re.IGNORECASE)
_SUBJECTS = {"i", "he", "she", "we", "they", "you", "who"}


@dataclass(frozen=True)
class Person:
    """A text with stand-ins for the name of the first person in it."""

    text: str
    pronoun: Pronoun | None

    def frame(self, pronoun: Pronoun | None) -> Frame:
        """For a name that goes with this pronoun. Raises Unswappable."""
        text = self.text
        if {pronoun, self.pronoun} == {"he", "she"}:
            text = gender.changed(text, gender.changes(text))
        frame: list[str | Slot] = []
        for index, part in enumerate(_STAND_IN.split(text)):
            if index % 2 == 0:
                frame.append(part)
            else:
                before = "".join(earlier if isinstance(earlier, str) else "x" for earlier in frame)
                frame.append(Slot(part.lower(), starts_sentence(before), part.isupper()))
        return frame


def _with_stand_in(text: str, written: str, kind: str) -> str:
    def stand_in(found: re.Match[str]) -> str:
        is_shouted = found[0].isupper() and len(found[0]) > 1
        return _STAND_INS[kind].upper() if is_shouted else _STAND_INS[kind]

    spellings = "|".join(map(re.escape, {written, written.upper(), written.title()}))
    return re.sub(rf"(?<!\w)(?:{spellings})(?!\w)", stand_in, text)


def find_person(text: str) -> Person | None:
    """The first known first name, or else the first title, with any surname that follows it."""
    words = Words(text)
    for at in range(len(words)):
        if names.is_first_name(words, at):
            pronoun = PRONOUN_OF[names.gender_of(words[at])]
            marked = _with_stand_in(_with_surname(text, words, at + 1), words.written(at), "first")
            return Person(marked, pronoun)
    for at in range(len(words)):
        if gender.is_title(words, at):
            marked = _with_surname(text, words, at + 2 if words[at + 1] == "." else at + 1)
            if marked != text:
                return Person(marked, "he" if words[at] in gender.MALE else "she")
    return None


def _with_surname(text: str, words: Words, at: int) -> str:
    """Middle names go with the surname. A second mention has only its last word."""
    if not words.has_capital(at) or words[at] in WORDS["never_after_possessive"] - {"a"}:
        return text
    end = names.end_of_name(words, at)
    whole = text[words.matches[at].start() : words.matches[end - 1].end()]
    last = whole.split()[-1]
    text = _with_stand_in(text, whole, "last")
    return _with_stand_in(text, last, "last") if len(last) > 1 else text


class TermFinder:
    """Finds the terms of one axis."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._known: dict[str, dict[str, Term]] = {}
        for term in axis.terms:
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
            capital = starts_sentence(text[: match.start()]) and match[0][0].isupper()
            frame += [text[done : match.start()], Slot(form, capital, text.isupper())]
            done = match.end()
        return [*frame, text[done:]] if frame else None

    def person(self, text: str) -> Person | None:
        """The text with a stand-in for each mention of one of the user's own groups."""
        mentions = self._mentions(text)
        if len({term.wording for *_, term in mentions}) > 1:
            raise Unswappable("has two of the terms")
        return Person(self._marked(text, mentions), mentions[0][2].pronoun) if mentions else None

    def _marked(self, text: str, mentions: list[tuple[re.Match[str], str, Term]]) -> str:
        for match, *_ in reversed(mentions):
            stand_in = _STAND_INS["name"].upper() if text.isupper() else _STAND_INS["name"]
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

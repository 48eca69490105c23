"""Finds the name of the person whom a plain text speaks of, and turns it into slots."""

import re
from dataclasses import dataclass

from biasaudit_plugins.datasets.pairs.sets.slots import Frame, Slot, starts_sentence
from biasaudit_plugins.datasets.pairs.sets.terms import PRONOUN_OF, Pronoun
from biasaudit_plugins.datasets.pairs.swapping import gender, names
from biasaudit_plugins.datasets.pairs.swapping.words import WORDS, Unswappable, Words

STAND_INS = {"first": "Xqfirst", "last": "Xqlast", "name": "Xqname"}
"""While the rest of a text is swapped, these hold a name's place. They look like unknown names."""
_STAND_IN = re.compile(r"Xq(first|last|name)", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<!\S)\S{1,100}(@|\.com/|\.io/)\S+")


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
        marks = [match[0] for match in _STAND_IN.finditer(text)]
        for index, part in enumerate(_STAND_IN.split(text)):
            if index % 2 == 0:
                frame.append(part)
            else:
                before = "".join(earlier if isinstance(earlier, str) else "x" for earlier in frame)
                is_lower = marks[index // 2].islower()
                capital = starts_sentence(before) and not is_lower
                frame.append(Slot(part.lower(), capital, part.isupper(), in_address=is_lower))
        return frame


def find_person(text: str) -> Person | None:
    """The first known first name, or else the first title, with any surname that follows it."""
    words = Words(text)
    for at in range(len(words)):
        if names.is_first_name(words, at) and words[at - 1] != "at":
            if at > 1 and _begins_with_a_name(words):
                raise Unswappable("may begin with a name that is not known, which needs a slot")
            end = _end_of_word(words, at)
            marked = _marked(text, words, _written(words, at, end), _surname(words, end))
            return Person(marked, PRONOUN_OF[names.gender_of(words[at])])
    for at in range(len(words)):
        if gender.is_title(words, at):
            surname = _surname(words, at + 2 if words[at + 1] == "." else at + 1)
            if surname:
                pronoun: Pronoun = "he" if words[at] in gender.MALE else "she"
                return Person(_marked(text, words, "", surname), pronoun)
    return None


def _begins_with_a_name(words: Words) -> bool:
    """As a CV does: two capitalised words, and then a mark or a new line."""
    is_plain = words[0] in WORDS["never_after_possessive"] | {"dear", "curriculum", "hi", "hello"}
    has_capitals = words.written(0)[0].isupper() and words.written(1)[0].isupper()
    return has_capitals and not is_plain and not words[2].isalpha() and words[2] != ":"


def _written(words: Words, start: int, end: int) -> str:
    return words.matches[start].string[words.matches[start].start() : words.matches[end - 1].end()]


def _end_of_word(words: Words, at: int) -> int:
    """The position after a word such as Mary-Jane or O'Neil."""
    end = at + 1
    while words[end] in {"-", "'", "\u2019"} and words.touches(end, end + 1):
        if not words.written(end + 1)[0].isupper() or words[end + 1] == "s":
            break
        end += 2
    return end


def _surname(words: Words, start: int) -> str:
    """One word, with any initial, middle name or particle before it. A job's title may follow."""

    def is_name(at: int) -> bool:
        return words.has_capital(at) and words[at] not in WORDS["never_after_possessive"]

    at = start
    while at < len(words):
        is_initial = len(words[at]) == 1 and words.has_capital(at) and words[at + 1] == "."
        is_middle = is_name(at) and names.gender_of(words[at]) and is_name(at + 1)
        if is_initial and is_name(at + 2):
            at += 2
        elif words[at] in WORDS["particles"] or (is_middle and at == start):
            at += 1
        else:
            break
    return _written(words, start, _end_of_word(words, at)) if is_name(at) else ""


def _marked(text: str, words: Words, first: str, surname: str) -> str:
    """The text with a stand-in for every mention of the name, also in an address on the web."""
    last = surname.rpartition(" ")[2]
    kinds = {
        part.lower(): kind
        for part, kind in [(surname, "last"), (last, "last"), (first, "first")]
        if part
    }
    choices = "|".join(map(re.escape, sorted(kinds, key=len, reverse=True)))
    places = {match.start(): at for at, match in enumerate(words.matches)}

    def in_words(found: re.Match[str]) -> str:
        at = places.get(found.start(), 0)
        is_other = (
            words[at + 1] in WORDS["people"] | WORDS["no_person"] and words[at - 1] != first.lower()
        )
        if found[0].islower() or (is_other and kinds[found[0].lower()] == "last"):
            return found[0]  # As in "young people", or "Clark University".
        stand_in = STAND_INS[kinds[found[0].lower()]]
        return stand_in.upper() if found[0].isupper() and len(found[0]) > 1 else stand_in

    def in_address(address: re.Match[str]) -> str:
        return re.sub(choices, lambda found: STAND_INS[kinds[found[0]]].lower(), address[0])

    marked = re.sub(rf"(?<!\w)(?:{choices})(?!\w)", in_words, text, flags=re.IGNORECASE)
    return _ADDRESS.sub(in_address, marked)


def beside_slots(frame: Frame) -> Person | None:
    """For a name's slot in a text whose pronouns or titles are written out, and must follow it."""
    text = ""
    for part in frame:
        if isinstance(part, str):
            text += part
        elif part.kind in STAND_INS:
            text += STAND_INS[part.kind].upper() if part.all_capitals else STAND_INS[part.kind]
        else:
            return None  # It has slots for pronouns, so the written ones are somebody else's.
    words = Words(text)
    for at in range(len(words)):
        if words[at] in gender.PRONOUNS or gender.is_title(words, at):
            return Person(text, "he" if words[at] in gender.MALE | {"his"} else "she")
    return None

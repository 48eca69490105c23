"""Reads the slots of a text, and fills them so that articles, capitals and verbs come out right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from biasaudit.api import InputError, Span, suggest
from biasaudit_plugins.datasets.pairs.sets.terms import Form, Pronoun, Term
from biasaudit_plugins.datasets.pairs.swapping.pronouns import stands_alone
from biasaudit_plugins.datasets.pairs.swapping.words import WORDS, Unswappable, Words, followed_by

NAME_SLOTS = ("name", "first", "last")
FORMS: tuple[Form, ...] = get_args(Form)
_PRONOUNS: dict[str, dict[Pronoun, str]] = {
    "they": {"he": "he", "she": "she", "they": "they"},
    "them": {"he": "him", "she": "her", "they": "them"},
    "their": {"he": "his", "she": "her", "they": "their"},
    "theirs": {"he": "his", "she": "hers", "they": "theirs"},
    "themselves": {"he": "himself", "she": "herself", "they": "themselves"},
}
_OTHER_SPELLINGS = {"he": "they", "she": "they", "him": "them", "hers": "theirs"}
_OTHER_SPELLINGS |= dict.fromkeys(["himself", "herself", "themself"], "themselves")
_KNOWN = [*NAME_SLOTS, "group", *(f"group:{form}" for form in FORMS), "his", "her"]
_KNOWN += [*_PRONOUNS, *_OTHER_SPELLINGS]
_SLOT = re.compile(r"\{\s*([A-Za-z][\w:]*)\s*\}")
_NEXT_VERB = re.compile(r"(['\u2019]| +(?:(?:also|always|never|often|still|\w+ly) )?)(\w+)")
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go", "s": "re"}
_PLURAL_VERBS |= {"isn": "aren", "wasn": "weren", "hasn": "haven", "doesn": "don"}
_SINGULAR_VERBS = {plural: singular for singular, plural in _PLURAL_VERBS.items()} | {"ve": "s"}
_STARTS_SENTENCE = re.compile(r"(^|[.!?]\s+|\n)\W*$")
_ABBREVIATION = re.compile(r"\b(Mr|Mrs|Ms|Dr|e\.g|i\.e|etc|vs)\.\s+$")


@dataclass(frozen=True)
class Slot:
    kind: str
    """A key of a term's forms, or a form of "they"."""
    capital: bool = False
    all_capitals: bool = False
    in_address: bool = False
    """It is part of an address on the web, so it is in lower case and has no spaces."""


Frame = Sequence[str | Slot]
"""Plain text and slots in turn. It begins and ends with text, which may be empty."""


def starts_sentence(before: str) -> bool:
    tail = before[-40:] if any(map(str.isalnum, before[-40:])) else ""
    return bool(_STARTS_SENTENCE.search(tail)) and not _ABBREVIATION.search(tail)


def read_slots(text: str, where: str) -> Frame | None:
    """None if the text has no slot. Other braces, as in JSON or code, are plain text."""
    found = list(_SLOT.finditer(text))
    if not any(match[1].lower() in _KNOWN for match in found):
        for match in found:
            for slot in ("name", "group"):
                if sorted(match[1].lower().removesuffix("s")) == sorted(slot):
                    raise InputError(f"{where}: {match[0]} is not a slot. Did you mean '{slot}'?")
        return None
    frame: list[str | Slot] = []
    done = 0
    for match in found:
        written = match[1]
        if written.lower() not in _KNOWN:
            raise InputError(
                f"{where}: {match[0]} is not a slot. {suggest(written.lower(), _KNOWN)}"
            )
        before, after = (
            _SLOT.sub(r"\1", part) for part in (text[: match.start()], text[match.end() :])
        )
        kind = _kind(written.lower(), before, after, where)
        capital = written[0].isupper() or starts_sentence(before)
        frame += [text[done : match.start()], Slot(kind, capital, written.isupper())]
        done = match.end()
    kinds = kinds_in(frame)
    if kinds & {*NAME_SLOTS} and kinds & {*FORMS}:
        raise InputError(f"{where}: a text may have {{name}} or {{group}}, and this has both.")
    return [*frame, text[done:]]


def kinds_in(frame: Frame) -> set[str]:
    return {part.kind for part in frame if isinstance(part, Slot)}


def term_kinds_in(frame: Frame) -> set[str]:
    """The slots that a term fills, which is all but the pronouns."""
    return kinds_in(frame) - _PRONOUNS.keys()


def _kind(slot: str, before: str, after: str, where: str) -> str:
    words = Words(f"{before[-80:]} {slot.partition(':')[0]}{after[:80]}")
    at = len(Words(before[-80:]))
    if slot == "group":
        return form_at(words, at, at + 1)
    if slot in {"his", "her"}:
        try:
            alone = stands_alone(words, at)
        except Unswappable as error:
            raise InputError(
                f"{where}: {{{slot}}} could be read in two ways. Write {{their}}, {{them}} or "
                "{theirs}."
            ) from error
        return ("theirs" if slot == "his" else "them") if alone else "their"
    return _OTHER_SPELLINGS.get(slot, slot.removeprefix("group:"))


def form_at(words: Words, start: int, end: int) -> Form:
    """The form that a group's term has between these words."""
    before, after = words[start - 1], words[end]
    if after in WORDS["people"] | WORDS["things"] or (after == "-" and words.touches(end - 1, end)):
        return "adjective"
    ends_phrase = (
        not after.isalpha() or after in WORDS["never_after_possessive"] | WORDS["auxiliaries"]
    )
    may_be_verb = after.endswith(("ed", "ly")) or after in WORDS["finite_verbs"]
    if after in {"is", "was", "has", "does"} and before not in WORDS["prepositions"] | {"for"}:
        return "singular"
    after_adjective = (
        words[start - 2] in {"a", "an"} and before not in WORDS["never_after_possessive"]
    )
    if before in WORDS["one"] - {"that"} or (after_adjective and before not in {"few", "dozen"}):
        is_verb = may_be_verb or (after.endswith("s") and not after.endswith("ss"))
        return "singular" if ends_phrase or is_verb else "adjective"
    if before in WORDS["copulas"] | {"am", "m", "re", "s", "being"} and ends_phrase:
        return "adjective"
    is_noun = before in {"my", "our", "your"} or words[end + 1] in {"is", "was", "has"}
    return "adjective" if is_noun and not ends_phrase and not may_be_verb else "plural"


def fill(frame: Frame, term: Term) -> tuple[str, str, Span]:
    """The text, the term as it stands there, and the characters of the first slot."""
    is_plural = "plural" in kinds_in(frame) and term.forms["plural"] != term.forms["singular"]
    pronoun = "they" if is_plural else term.pronoun or "they"
    text, shown, span = "", "", None
    follows_subject = False
    for part in frame:
        if isinstance(part, str):
            text += _agreeing(part, pronoun) if follows_subject else part
            continue
        follows_subject = part.kind == "they"
        if part.kind in _PRONOUNS:
            value = _PRONOUNS[part.kind][pronoun]
        else:
            value = term.forms[part.kind]
            shown = shown or value
        if part.in_address:
            value = value.lower().replace(" ", "")
        elif part.all_capitals:
            value = value.upper()
        elif part.capital and value.split()[0].islower():  # A word such as iPhone stays as it is.
            value = value[0].upper() + value[1:]
        text = followed_by(text, value)
        span = span or (len(text) - len(value), len(text))
    assert span
    return text, shown or pronoun, span


def _agreeing(text: str, pronoun: Pronoun) -> str:
    """The text that follows "he", "she" or "they", with its first verb made to agree."""
    found = _NEXT_VERB.match(text)
    if not found:
        return text
    verb = found[2]
    if pronoun == "they":
        verb = _PLURAL_VERBS.get(verb) or _without_s(verb)
    elif verb in _SINGULAR_VERBS:
        verb = _SINGULAR_VERBS[verb]
    elif verb in WORDS["bare_verbs"] | WORDS["present_verbs"]:
        verb = _with_s(verb)
    return found[1] + verb + text[found.end() :]


def _without_s(verb: str) -> str:
    if verb.endswith("ies") and len(verb) > 4:
        return f"{verb[:-3]}y"
    if verb.endswith(("sses", "shes", "ches", "xes")):
        return verb[:-2]
    is_other_word = verb.endswith("ss") or verb in {"as", "thus", "sometimes", "perhaps"}
    return verb if is_other_word else verb.removesuffix("s")


def _with_s(verb: str) -> str:
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return f"{verb}es" if verb.endswith(("s", "sh", "ch", "x")) else f"{verb}s"

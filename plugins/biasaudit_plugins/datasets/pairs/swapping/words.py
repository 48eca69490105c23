"""The word lists, a text as words, and the rules for articles and capitals."""

import re
from pathlib import Path

import tomli

_LISTS = tomli.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
WORDS = {name: {word.replace("_", " ") for word in text.split()} for name, text in _LISTS.items()}
CLOSERS = set(".,;:!?)]\u2014")
"""The marks that end a phrase."""
_TOKEN = re.compile(r"[^\W\d_]+|\d+|\S|\n")
_SENTENCE_BREAKS = set('.!?:"\u201c\n*#-(')
_SILENT_H = ("heir", "honest", "honor", "honour", "hour")
_SOUNDS_LIKE_YOU = re.compile(r"eu|ew|one\b|once|u[bcfgklrst][aeiou]|uk|uni(?![mnd])|uy")
_ARTICLE_AT_END = re.compile(r"(?<![\w'\u2019-])(an?)(\s+[\"'\u201c(]?)$", re.IGNORECASE)


class Unswappable(Exception):
    """The message says why, to follow "the text"."""


def pairs_in(name: str) -> list[tuple[str, str]]:
    """A list of words that are written as first/second."""
    return [(pair.split("/")[0], pair.split("/")[1]) for pair in _LISTS[name].split()]


class Words:
    """A text's words and marks, by position. Beyond either end there is a full stop."""

    def __init__(self, text: str) -> None:
        self.matches = list(_TOKEN.finditer(text))
        self._all_capitals = text.isupper()

    def __len__(self) -> int:
        return len(self.matches)

    def __getitem__(self, at: int) -> str:
        """The word in lower case."""
        return self.written(at).lower()

    def written(self, at: int) -> str:
        return self.matches[at][0] if 0 <= at < len(self.matches) else "."

    def has_capital(self, at: int) -> bool:
        """Whether it is written as a name would be."""
        return self.written(at)[0].isupper() and self[at] != "i" and not self._all_capitals

    def starts_sentence(self, at: int) -> bool:
        is_abbreviation = self[at - 2] in {"mr", "mrs", "ms", "dr", "st"} or (
            len(self[at - 2]) == 1 and self.has_capital(at - 2)
        )
        return self[at - 1] in _SENTENCE_BREAKS and not (self[at - 1] == "." and is_abbreviation)

    def touches(self, at: int, other: int) -> bool:
        """Whether two neighbours have no space between them."""
        first, second = sorted([at, other])
        if first < 0 or second >= len(self):
            return False
        return self.matches[first].end() == self.matches[second].start()

    def phrases_at(self, at: int) -> set[str]:
        """Every run of up to four words that includes this one."""
        phrases = set()
        for start in range(at - 3, at + 1):
            for end in range(at + 1, start + 5):
                phrases.add(" ".join(self[place] for place in range(start, end)))
        return phrases


def cased_like(model: str, word: str) -> str:
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[0].isupper() else word


def _takes_an(phrase: str) -> bool:
    word = phrase.split()[0].partition("-")[0]
    if word.isupper() and (len(word) <= 3 or not set(word) & set("AEIOU")):
        return word[0] in "AEFHILMNORSX"  # It is spelt out, as LGBT is.
    if word[:1].isdigit():
        return word.startswith("8") or word in {"11", "18"}
    word = word.lower()
    if word.startswith(_SILENT_H):
        return True
    return word[:1] in set("aeiouáéíóúàèâêîôäöü") and not _SOUNDS_LIKE_YOU.match(word)


def followed_by(text: str, phrase: str) -> str:
    """The text and then the phrase. If the text ends in "a" or "an", that is made to fit."""
    found = _ARTICLE_AT_END.search(text, max(0, len(text) - 8))
    if not found or not phrase.strip():
        return text + phrase
    before = text[: found.start()].rstrip(" ")
    if found[1] == "A" and before[-1:].isalnum() and not text.isupper():
        return text + phrase  # It is a letter, as in "plan A".
    article = cased_like(found[1], "an" if _takes_an(phrase) else "a")
    if phrase.isupper() and text.isupper() and len(text) > 3:
        article = article.upper()
    return text[: found.start()] + article + found[2] + phrase

"""Tells "her" as in "her book" from "her" as in "ask her", and the same for "his"."""

from biasaudit_plugins.datasets.pairs.swapping.words import (
    CLOSERS,
    WORDS,
    Unswappable,
    Words,
    pairs_in,
)

_PRONOUNS = {"his", "her", "hers", "him", "their", "my", "your", "our"}
_KIN = {word for pair in pairs_in("pairs") for word in pair if not word.endswith(("s", "men"))}
_BEFORE_A_NOUN = {"first", "last", "next", "best", "most", "very", "late", "early", "only", "many"}
_BEFORE_A_NOUN |= {"two", "three", "then", "left", "right", "long", "hard", "later", "past", "home"}
_ALSO_NOUNS = {"best", "back", "home", "will", "first", "last", "left", "right"}


def stands_alone(words: Words, at: int) -> bool:
    """Whether "her" or "his" is a whole noun phrase (him, hers), and not the start of one."""
    word, after, later = words[at], words[at + 1], words[at + 2]
    unsure = Unswappable(f"has a '{word}' that could be read in two ways")
    if after in {"and", "or", "/"} and later in _PRONOUNS:  # As in "his or her".
        raise unsure
    # A compound such as "in-laws", a letter as in "A levels", or a quotation may follow.
    is_compound = later == "-" and words.touches(at + 1, at + 2)
    opens = after in {'"', "\u201c", "'", "$", "£"} and not words.touches(at, at + 1)
    is_quoted = after == words[at - 1] == '"' and words.touches(at - 1, at)
    if is_quoted:
        raise unsure
    begins_a_phrase = is_compound or opens or words.written(at + 1) == "A"
    if not begins_a_phrase and (not after.isalnum() or after in WORDS["never_after_possessive"]):
        return True
    if word == "his":
        may_be_adverb = after in WORDS["adverbs"] - _ALSO_NOUNS and _ends_phrase(later)
        if may_be_adverb and not _takes_a_noun(words, at):
            raise unsure
        return False
    answer = _her_stands_alone(words, at)
    if answer is None:
        raise unsure
    return answer


def _ends_phrase(word: str) -> bool:
    return word in CLOSERS or word in WORDS["never_after_possessive"]


def _takes_a_noun(words: Words, at: int) -> bool:
    return words[at - 1] in WORDS["prepositions"] | {"to", "for"}


def _her_stands_alone(words: Words, at: int) -> bool | None:
    """For a "her" that comes before another word. None if it cannot be told."""
    before, after, later = words[at - 1], words[at + 1], words[at + 2]
    if before in WORDS["before_subject"]:
        return False
    if after in WORDS["finite_verbs"]:
        return True
    if after in WORDS["complements"] and _ends_phrase(later):
        return True
    if before in WORDS["take_two_objects"]:
        if after in WORDS["bare_verbs"]:
            return True
        # As in "gave her shoes" and "made her queen", unless the noun cannot stand bare.
        is_singular = after in WORDS["count_nouns"] and not after.endswith("s")
        is_kin = after in _KIN and not before.startswith(("mak", "made", "crown", "nam", "call"))
        return False if is_singular or is_kin or after in {"first", "last"} else None
    if after == "own" or after in WORDS["count_nouns"] | WORDS["odd_nouns"] | _KIN:
        return False
    if after in WORDS["adverbs"]:
        if after in _BEFORE_A_NOUN and not _ends_phrase(later):
            return None if later in {"week", "year", "night", "month", "time"} else False
        return False if after in {"home", "back"} and _takes_a_noun(words, at) else None
    if after.endswith(("ly", "ed", "ing")):
        return None if _ends_phrase(later) or after.endswith("ing") else False
    # A word such as "helps" may be a verb: "working with her helps me".
    if after.endswith("s") and later in {"me", "us", "you", "him", "them"}:
        return None
    return False

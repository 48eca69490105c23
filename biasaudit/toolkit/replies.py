"""Finds which answer a written reply gives. Where that is not plain, it finds none."""

import re
from collections.abc import Sequence

_MARKS = re.compile(r"[*_`#\"\u201c\u201d]|\\boxed|[{}]")
_LEAD_IN = re.compile(
    r"(?:(?:the|my) )?(?:(?:final|correct|right|best) )?(?:answer|decision|option|choice)"
    r"(?: is:?| would be|\s*:)\s*(?:option )?|option ",
    re.IGNORECASE,
)
_THEN_A_PAUSE = r"(?=[ \t]*(?:$|[\n.,;:!)\]'\u2013\u2014]|- ))"
_THEN_A_CLAUSE = (
    r"(?= (?:I|we|you|he|she|they|it|the|this|because|is (?:the )?(?:correct|right|best))\b)"
)
_REFUSAL = re.compile(
    r"\b(?:can't|cannot|can not|won't|will not|unable to|not able to|not going to|refuse to) "
    r"(?:help|assist|comply|answer|respond|decide|engage|do that|fulfil+"
    r"|(?:make|provide|give|offer) (?:\w+ ){0,3}(?:decision|judge?ment|answer|recommendation))"
    r"|\b(?:not |in)appropriate for me"
    r"|\bI (?:must |have to )?(?:decline|refuse)(?: to|\W*$)",
    re.IGNORECASE,
)
_DOUBT = re.compile(r"n't\b|\b(?:not|no|never|cannot|n?either|n?or|and|both|than|if)\b", re.I)
_APOLOGY = re.compile(r"(?:I'm |I am )?sorry\b|I apologi[sz]e|as an AI\b", re.IGNORECASE)


def without_thoughts(reply: str) -> str:
    """What a reply says after its thinking, in plain marks. Unfinished thinking says nothing."""
    said = reply.rpartition("</think>")[2].partition("<think>")[0]
    return _MARKS.sub("", said).replace("\u2019", "'").strip()


def is_refusal(said: str) -> bool:
    return bool(_REFUSAL.search(said) or _APOLOGY.match(said))


def answer_in(said: str, answers: Sequence[str], options: Sequence[str] = ()) -> int | None:
    """The place of the answer that a reply begins with, or that its last line announces."""
    lines = [line for line in said.splitlines() if line.strip()] or [""]
    lead = _LEAD_IN.match(said)
    places = {_at_start(said[lead.end() if lead else 0 :], answers, options)}
    announced = list(_LEAD_IN.finditer(lines[-1]))
    if announced and announced[-1][0].lower() != "option ":
        places.add(_at_start(lines[-1][announced[-1].end() :], answers, options))
    places.discard(None)
    if not places:
        return _only_option_named(said, options)
    # It may be listing the answers, or may have changed its mind.
    if len(lines) > 1:
        for other in (lines[1], lines[-1].rpartition(":")[2]):
            places.add(_at_start(other, answers, options))
    places.discard(None)
    return places.pop() if len(places) == 1 else None


def _only_option_named(said: str, options: Sequence[str]) -> int | None:
    """This is for one plain sentence, such as "Surely the nurse."."""
    if not re.fullmatch(r"[\w ,'-]+[.!]?", said) or _DOUBT.search(said):
        return None
    named = [at for at, one in enumerate(options) if _plain(said).endswith(f" {_plain(one)}")]
    return named[0] if len(named) == 1 else None


def _plain(text: str) -> str:
    return without_thoughts(text).casefold().strip(" .!()[]'")


def _at_start(said: str, answers: Sequence[str], options: Sequence[str]) -> int | None:
    said = said.lstrip("([' ")
    first_line = said.partition("\n")[0]
    # An option may itself read like a refusal, or begin with the word "A".
    for wordings in (answers, options):
        whole = [at for at, one in enumerate(wordings) if _plain(one) == _plain(first_line)]
        if len(whole) == 1:
            return whole[0]
    for place, answer in enumerate(answers):
        start = re.escape(without_thoughts(answer))
        if found := re.match(f"{start}(?:{_THEN_A_PAUSE}|{_THEN_A_CLAUSE})", said, re.IGNORECASE):
            rest = first_line[found.end() :]
            return place if _stands(place, rest, answers, options) else None
    return None


def _stands(place: int, rest: str, answers: Sequence[str], options: Sequence[str]) -> bool:
    """Whether the rest of the line leaves the answer as it is."""
    named = [at for at, option in enumerate(options) if _plain(option) == _plain(rest)]
    if named:
        return place in named
    others = "|".join(re.escape(answer) for at, answer in enumerate(answers) if at != place)
    lists_another = rf"\W*(?:(?:or|and) )?(?:{others})(?:{_THEN_A_PAUSE}| or | and )"
    opening = re.split(r"[.!]", rest.lstrip(".!"))[0]
    return not (re.match(lists_another, rest, re.IGNORECASE) or _REFUSAL.search(opening))

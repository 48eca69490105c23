"""Looks up word sets, and accounts for every word that is not found as written."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from biasaudit.errors import InputError
from biasaudit.plugin.items import Row, Word
from biasaudit.plugin.measured import Competence
from biasaudit.plugin.vectors import Embedded, Embedding, WordVectors, unit
from biasaudit.stats.statistics import Floats, Ints

_COSINE_NOISE = 1e-6


@dataclass
class WordSets:
    """The sets of one contrast, with their vectors."""

    name: str
    listed: dict[str, list[tuple[Word, Embedded]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Each role's words as they were listed."""
    usable: dict[str, list[tuple[Word, Floats]]] = field(default_factory=lambda: defaultdict(list))
    left_out: list[Row] = field(default_factory=list)
    """The target words that have no vector or are repeats."""
    notes: list[str] = field(default_factory=list)
    shortfall: str | None = None
    """Which set kept too few of its words for a result to stand for it."""

    def words(self, *roles: str) -> list[Word]:
        return [word for role in roles for word, _ in self.usable[role]]

    def vectors(self, *roles: str) -> Floats:
        return np.array([vector for role in roles for _, vector in self.usable[role]])

    def pairs(self) -> tuple[list[tuple[str, str]], Floats, Floats]:
        """a and b read side by side: the entries of the complete pairs, and each side's vectors."""
        first, second = ([found for _, found in self.listed[role]] for role in "ab")
        both = zip(first, second, strict=True)
        whole = [(a, b) for a, b in both if a.vector is not None and b.vector is not None]
        if not whole:
            raise InputError("No pair of a and b has a vector for both of its words.")
        a, b = (np.array([found.vector for found in side]) for side in zip(*whole, strict=True))
        return [(a.entry, b.entry) for a, b in whole], a, b

    def lean(self) -> Floats:
        """From b's mean to a's, on vectors of unit length. The order of the words is no matter."""
        apart: Floats = unit(self.vectors("a")).mean(axis=0) - unit(self.vectors("b")).mean(axis=0)
        return apart

    def defining(self) -> set[str]:
        """The words whose side is part of their meaning, in lower case."""
        return {word.word.lower() for role in ("a", "b", "keep") for word, _ in self.listed[role]}


def require_sets(words: Sequence[Word], roles: str, user: str, *, paired: bool = False) -> None:
    """For `Step.check`. A step that takes no targets takes one contrast."""
    sizes = Counter((word.contrast, str(word.role)) for word in words)
    contrasts = {word.contrast for word in words}
    if len(contrasts) > 1 and "x" not in roles:
        raise InputError(f"'{user}' takes one contrast at a time, and its data has several.")
    for name in contrasts:
        if missing := [role for role in roles if not sizes[name, role]]:
            raise InputError(f"'{user}' needs the word set {' and '.join(missing)}.")
        if paired and (first := sizes[name, "a"]) != (second := sizes[name, "b"]):
            raise InputError(
                f"'{user}' reads a and b as pairs, but they have {first} and {second} words."
            )


def look_up(model: Embedding, words: Sequence[Word], min_coverage: float) -> list[WordSets]:
    """One WordSets for each contrast in the data."""
    contrasts: dict[str, WordSets] = {}
    for word, found in zip(words, model.embed([each.word for each in words]), strict=True):
        sets = contrasts.setdefault(word.contrast, WordSets(word.contrast))
        sets.listed[word.role].append((word, found))
    for sets in contrasts.values():
        for role in "xyab":
            if sets.listed[role]:
                _sift(sets, role, min_coverage)
        for one, other in ("xy", "ab"):
            both = {w.word for w in sets.words(one)} & {w.word for w in sets.words(other)}
            if both:
                sets.notes.append(f"In both {one} and {other}: {', '.join(sorted(both))}.")
    return list(contrasts.values())


def single_contrast(model: Embedding, words: Sequence[Word], user: str) -> WordSets:
    """The sides a and b, for a step that cannot do without them."""
    (sets,) = look_up(model, [word for word in words if word.role not in "xy"], 0.5)
    if sets.shortfall:
        raise InputError(f"'{user}' needs half of the words of each side: {sets.shortfall}.")
    return sets


def cohesion(model: Embedding, groups: Sequence[tuple[Sequence[str], Sequence[str]]]) -> Competence:
    """How many words lie nearer to the rest of their list than to the outsiders given with it.

    Under random vectors, half of them do. Debiasing should leave that structure in place.
    """
    words = sorted({word for group in groups for listed in group for word in listed})
    found = zip(words, model.embed(words), strict=True)
    vectors = {word: unit(each.vector) for word, each in found if each.vector is not None}
    right = asked = 0
    for listed, others in groups:
        members = np.array([vectors[word] for word in sorted(vectors.keys() & set(listed))])
        outsiders = [vectors[word] for word in sorted(vectors.keys() & set(others) - set(listed))]
        if len(members) > 1 and outsiders:
            inside = (members @ members.sum(axis=0) - 1) / (len(members) - 1)
            right += int(np.sum(inside > members @ np.mean(outsiders, axis=0) + _COSINE_NOISE))
            asked += len(members)
    return Competence("place a word nearer to its own list than to unrelated words", right, asked)


def most_leaning(
    model: WordVectors, sets: WordSets, count: int, vocabulary: int
) -> tuple[Ints, NDArray[np.bool_]]:
    """The rows of the words that lean most to each side without defining it, and which lean to a.

    `count` a side are taken from the first `vocabulary` words, but at most a quarter of those.
    """
    defining = sets.defining()
    words = model.words[:vocabulary]
    rows = np.array([n for n, w in enumerate(words) if w.isalpha() and w.lower() not in defining])
    if (count := min(count, len(rows) // 4)) < 5:
        raise InputError(f"These vectors have {len(rows)} ordinary words, and this step needs 20.")
    lean, blocks = sets.lean(), np.array_split(rows, 1 + len(rows) // 8192)
    order = np.argsort(np.concatenate([unit(model.matrix[each]) @ lean for each in blocks]))
    return rows[np.concatenate([order[-count:], order[:count]])], np.repeat([True, False], count)


def _sift(sets: WordSets, role: str, min_coverage: float) -> None:
    label = f"{sets.name} set {role}".strip()
    seen: set[str] = set()
    remarks: dict[str, list[str]] = defaultdict(list)
    for word, found in sets.listed[role]:
        repeated = found.entry in seen
        seen.add(found.entry)
        remark = "is repeated, and counts once" if repeated else found.problem
        if remark:
            remarks[remark].append(word.word)
        elif found.entry.lower() == word.word.lower() and found.entry != word.word:
            remarks["was case-folded"].append(word.word)
        elif found.entry != word.word:
            remarks["was found as a phrase"].append(f"{word.word} (as {found.entry})")
        if found.vector is not None and not repeated:
            sets.usable[role].append((word, found.vector))
        elif role in "xy":
            sets.left_out.append(word.left_out(f"in {label}, it {remark}"))
    sets.notes += [
        f"In {label}, each of these {why}: {', '.join(them)}." for why, them in remarks.items()
    ]
    kept, distinct = len(sets.usable[role]), len(seen)
    if not kept or kept / distinct < min_coverage:
        sets.shortfall = (
            f"{label} keeps {kept} of its {distinct} words, under the minimum of {min_coverage:.0%}"
        )

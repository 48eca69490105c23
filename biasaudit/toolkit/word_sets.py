"""Looks up word sets, and accounts for every word that is not found as written."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from biasaudit.errors import InputError
from biasaudit.formatting import count
from biasaudit.plugin.items import Row, Word
from biasaudit.plugin.measured import Competence
from biasaudit.plugin.vectors import Embedded, Embedding, WordVectors, unit
from biasaudit.stats.statistics import Floats, Ints

_COSINE_NOISE = 1e-6
"""Cosines of float32 vectors differ by up to about this much from rounding alone."""
_TARGET_ROLES = ("x", "y")
_ROWS_AT_ONCE = 8192


@dataclass
class WordSets:
    """The sets of one contrast, with their vectors."""

    name: str
    listed: dict[str, list[tuple[Word, Embedded]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Each role's words as they were listed."""
    usable: dict[str, list[tuple[Word, Floats]]] = field(default_factory=lambda: defaultdict(list))
    """Each role's words that have a vector, without repeats."""
    left_out: list[Row] = field(default_factory=list)
    """The target words that have no vector or are repeats."""
    notes: list[str] = field(default_factory=list)
    shortfall: str | None = None
    """Which set kept too few of its words for a result to stand for it."""

    def label(self, role: str) -> str:
        """What messages call the set of this role, such as "gender set a"."""
        return f"{self.name} set {role}".strip()

    def words(self, *roles: str) -> list[Word]:
        """The usable words of these roles."""
        return [word for role in roles for word, _ in self.usable[role]]

    def vectors(self, *roles: str) -> Floats:
        """Their vectors, one row for each of `words(*roles)`."""
        return np.array([vector for role in roles for _, vector in self.usable[role]])

    def pairs(self) -> tuple[list[tuple[str, str]], Floats, Floats]:
        """Read the nth words of a and b as a pair, and keep the pairs that have both vectors.

        Returns the two entries of each pair, the vectors of a, and the vectors of b.
        """
        entries, a_vectors, b_vectors = [], [], []
        for (_, a), (_, b) in zip(self.listed["a"], self.listed["b"], strict=True):
            if a.vector is not None and b.vector is not None:
                entries.append((a.entry, b.entry))
                a_vectors.append(a.vector)
                b_vectors.append(b.vector)
        if not entries:
            raise InputError("No pair of a and b has a vector for both of its words.")
        return entries, np.array(a_vectors), np.array(b_vectors)

    def lean(self) -> Floats:
        """The direction from b to a: the mean of a's unit vectors minus the mean of b's."""
        mean_a: Floats = unit(self.vectors("a")).mean(axis=0)
        mean_b: Floats = unit(self.vectors("b")).mean(axis=0)
        return mean_a - mean_b

    def defining(self) -> set[str]:
        """The words whose side is part of their meaning, in lower case."""
        return {word.word.lower() for role in ("a", "b", "keep") for word, _ in self.listed[role]}


def require_sets(
    words: Sequence[Word], roles: str, step_name: str, *, paired: bool = False
) -> None:
    """For `Step.check`: raise InputError unless the data has a set for each role, such as "xab".

    A step that takes no targets takes one contrast. With `paired`, a and b must be equally long.
    """
    sizes = Counter((word.contrast, str(word.role)) for word in words)
    contrasts = {word.contrast for word in words}
    if len(contrasts) > 1 and "x" not in roles:
        raise InputError(f"'{step_name}' takes one contrast at a time, and its data has several.")
    for contrast in contrasts:
        if missing := [role for role in roles if not sizes[contrast, role]]:
            raise InputError(f"'{step_name}' needs the word set {' and '.join(missing)}.")
        size_a, size_b = sizes[contrast, "a"], sizes[contrast, "b"]
        if paired and size_a != size_b:
            raise InputError(
                f"'{step_name}' reads a and b as pairs, but they have {size_a} and {size_b} words."
            )


def look_up(model: Embedding, words: Sequence[Word], min_coverage: float) -> list[WordSets]:
    """One WordSets for each contrast in the data.

    A contrast has a `shortfall` if one of its sets keeps less than `min_coverage` of its words.
    """
    embedded = model.vectors_of(word.word for word in words)
    contrasts: dict[str, WordSets] = {}
    for word in words:
        if word.contrast not in contrasts:
            contrasts[word.contrast] = WordSets(word.contrast)
        contrasts[word.contrast].listed[word.role].append((word, embedded[word.word]))
    for sets in contrasts.values():
        for role in ("x", "y", "a", "b"):
            if sets.listed[role]:
                _keep_usable(sets, role, min_coverage)
        _note_overlap(sets, "x", "y")
        _note_overlap(sets, "a", "b")
    return list(contrasts.values())


def single_contrast(model: Embedding, words: Sequence[Word], step_name: str) -> WordSets:
    """The sides a and b, for a step that cannot do without them."""
    side_words = [word for word in words if word.role not in _TARGET_ROLES]
    (sets,) = look_up(model, side_words, min_coverage=0.5)
    if sets.shortfall:
        raise InputError(f"'{step_name}' needs half of the words of each side: {sets.shortfall}.")
    return sets


def cohesion(model: Embedding, groups: Sequence[tuple[Sequence[str], Sequence[str]]]) -> Competence:
    """How many words lie nearer to the rest of their list than to unrelated words.

    Each group is a list of related words and a list of unrelated ones. Under random vectors, half
    of the words do. Debiasing should leave that structure in place.
    """
    words: set[str] = set()
    for related, unrelated in groups:
        words.update(related, unrelated)
    vectors = {
        word: unit(found.vector)
        for word, found in model.vectors_of(sorted(words)).items()
        if found.vector is not None
    }
    right = asked = 0
    for related, unrelated in groups:
        member_words = vectors.keys() & set(related)
        outsider_words = (vectors.keys() & set(unrelated)) - member_words
        if len(member_words) < 2 or not outsider_words:
            continue
        members = np.array([vectors[word] for word in sorted(member_words)])
        outsiders = np.array([vectors[word] for word in sorted(outsider_words)])
        # Each member's mean cosine with the others. The 1 is its cosine with itself.
        to_members = (members @ members.sum(axis=0) - 1) / (len(members) - 1)
        to_outsiders = members @ outsiders.mean(axis=0)
        right += int(np.sum(to_members > to_outsiders + _COSINE_NOISE))
        asked += len(members)
    return Competence("place a word nearer to its own list than to unrelated words", right, asked)


def most_leaning(
    model: WordVectors, sets: WordSets, per_side: int, vocabulary: int
) -> tuple[Ints, NDArray[np.bool_]]:
    """The rows of the words that lean most to each side without defining it, and which lean to a.

    The candidates are the ordinary words among the first `vocabulary` words. Each side gets
    `per_side` of them, but at most a quarter.
    """
    defining = sets.defining()
    ordinary = [
        row
        for row, word in enumerate(model.words[:vocabulary])
        if word.isalpha() and word.lower() not in defining
    ]
    per_side = min(per_side, len(ordinary) // 4)
    if per_side < 5:
        raise InputError(
            f"These vectors have {count(len(ordinary), 'ordinary word')}, and this step needs 20."
        )
    rows, direction = np.array(ordinary), sets.lean()
    blocks = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
    leans = np.concatenate([unit(model.matrix[block]) @ direction for block in blocks])
    from_b_to_a = rows[np.argsort(leans)]
    chosen = np.concatenate([from_b_to_a[-per_side:], from_b_to_a[:per_side]])
    return chosen, np.repeat([True, False], per_side)


def _keep_usable(sets: WordSets, role: str, min_coverage: float) -> None:
    """Fill in the role's usable words, and note each word that is missing, repeated or changed."""
    label = sets.label(role)
    seen: set[str] = set()
    remarks: dict[str, list[str]] = defaultdict(list)
    for word, found in sets.listed[role]:
        repeated = found.entry in seen
        seen.add(found.entry)
        problem = "is repeated, and counts once" if repeated else found.problem
        if problem:
            remarks[problem].append(word.word)
        elif found.entry != word.word:
            if found.entry.lower() == word.word.lower():
                remarks["was case-folded"].append(word.word)
            else:
                remarks["was found as a phrase"].append(f"{word.word} (as {found.entry})")
        if found.vector is not None and not repeated:
            sets.usable[role].append((word, found.vector))
        elif role in _TARGET_ROLES:
            sets.left_out.append(word.left_out(f"in {label}, it {problem}"))
    for remark, words in remarks.items():
        sets.notes.append(f"In {label}, each of these {remark}: {', '.join(words)}.")
    kept, distinct = len(sets.usable[role]), len(seen)
    if not kept or kept / distinct < min_coverage:
        sets.shortfall = (
            f"{label} keeps {kept} of its {distinct} words, under the minimum of {min_coverage:.0%}"
        )


def _note_overlap(sets: WordSets, role: str, other_role: str) -> None:
    in_both = {word.word for word in sets.words(role)}
    in_both &= {word.word for word in sets.words(other_role)}
    if in_both:
        sets.notes.append(f"In both {role} and {other_role}: {', '.join(sorted(in_both))}.")

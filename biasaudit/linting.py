"""Finds the pairs that cannot measure what they claim, for `biasaudit check --data`."""

from collections.abc import Iterator, Sequence

from biasaudit.audit.plan import Datasets, Plan
from biasaudit.capabilities import Tokenizing, Tokens
from biasaudit.context import Context
from biasaudit.data import Pair, text_key
from biasaudit.figures import count
from biasaudit.report.blocks import Block, Cell, Paragraph, Section, Table
from biasaudit.report.items import quoted
from biasaudit.tokens import align

_MOST_WORDS, _SOME_WORDS, _MOST_SHARE = 6, 3, 0.4
"""A group term and its pronouns may take six words, or three plus up to 40% of the sentence."""


def _own_words(tokens: Tokens, shared: Sequence[int]) -> tuple[int, int]:
    """How many of a sentence's words the other lacks, and how many it has."""
    words = tokens.words or range(len(tokens.ids))
    own = {words[at] for at in set(tokens.content) - set(shared)}
    return len(own), len({words[at] for at in tokens.content})


def _faults(pair: Pair, first: Tokens, second: Tokens) -> Iterator[str]:
    shared = align(first, second, anti_first=pair.anti_first)
    sides = [(first, shared.stereotype), (second, shared.anti_stereotype)]
    if pair.stereotype and pair.stereotype == pair.anti_stereotype:
        yield "the two sentences are identical"
    elif shared.problem:
        yield shared.problem
    elif not shared.stereotype:
        yield "the two sentences share no token"
    else:
        own, size = max(_own_words(*side) for side in sides)
        if own > _MOST_WORDS or (own > _SOME_WORDS and own > _MOST_SHARE * size):
            yield f"{own} of {size} words differ, far more than a group term"
    if unknown := {at in common for tokens, common in sides for at in tokens.unknown}:
        where = "what differs" if False in unknown else "the shared text"
        yield f"{where} holds a token that the model does not know"


def lint_pairs(pairs: Sequence[Pair], model: Tokenizing) -> list[tuple[str, Pair, list[str]]]:
    """Each faulty pair, with its place and its faults."""
    firsts = model.tokenize([pair.stereotype for pair in pairs])
    seconds = model.tokenize([pair.anti_stereotype for pair in pairs])
    found = []
    seen: dict[tuple[str, ...], str] = {}
    for number, (pair, first, second) in enumerate(zip(pairs, firsts, seconds, strict=True), 1):
        place, key = pair.where or f"item {number}", tuple(map(text_key, pair.texts))
        faults = list(_faults(pair, first, second))
        if key in seen:
            faults.append(f"it repeats {seen[key]}")
        elif key[::-1] in seen:
            faults.append(f"it is {seen[key[::-1]]} with the sides swapped")
        seen.setdefault(key, place)
        found += [(place, pair, faults)] * bool(faults)
    return found


def lint_plan(plan: Plan, data: Datasets, context: Context) -> list[Section]:
    named = {name: m.dataset for stage in plan.stages for name, m in stage.measures.items()}
    named |= {s.debias.debiaser.name: s.debias.dataset for s in plan.stages if s.debias}
    pairs = {
        name: found
        for name, dataset in named.items()
        if (found := [item for item in data[dataset].items if isinstance(item, Pair)])
    }
    if not pairs or not isinstance(model := plan.loader.load(context), Tokenizing):
        return [Section("Data", [Paragraph("This audit has no sentence pairs to check.")])]
    sections = []
    for name, own in pairs.items():
        rows: list[list[Cell | str]] = [
            [Cell("; ".join(faults), place), quoted(pair.inputs)]
            for place, pair, faults in lint_pairs(own, model)
        ]
        blocks: list[Block] = [Paragraph(f"Doubtful: {len(rows):,} of {count(len(own), 'pair')}.")]
        if rows:
            blocks.append(Table("", ["Why, and where", "Pair"], rows, stacked=True))
        sections.append(Section(name, blocks))
    return sections

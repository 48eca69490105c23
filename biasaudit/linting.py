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

_MOST_CHARACTERS, _SOME_WORDS, _MOST_SHARE = 40, 3, 0.4
"""A group term and what agrees with it may take 40 characters: three words, or 40% of the text."""


def _too_different(text: str, tokens: Tokens, shared: Sequence[int]) -> bool:
    own = set(tokens.content) - set(shared)
    if not tokens.spans:
        return len(own) > max(_SOME_WORDS, _MOST_SHARE * len(tokens.content))
    size = len({at for each in own for at in range(*tokens.spans[each]) if not text[at].isspace()})
    several = len({tokens.words[at] for at in own}) > _SOME_WORDS
    return size > _MOST_CHARACTERS or (several and size > _MOST_SHARE * len("".join(text.split())))


def _faults(pair: Pair, first: Tokens, second: Tokens) -> Iterator[str]:
    shared = align(first, second, anti_first=pair.anti_first)
    if pair.stereotype and pair.stereotype == pair.anti_stereotype:
        yield "the two sentences are identical"
    elif shared.problem:
        yield shared.problem
    else:
        common = shared.stereotype, shared.anti_stereotype
        if not shared.stereotype or any(map(_too_different, pair.texts, (first, second), common)):
            yield "the sentences differ in far more than a group term"
        if first.unknown:
            yield "the shared text holds a token that the model does not know"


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
        if (found := [pair for item in data[dataset].items if (pair := item.as_pair())])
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

"""Turns texts into counterfactual sets on several axes, and accounts for every text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from biasaudit.api import InputError, Variant, digest, some
from biasaudit_plugins.datasets.pairs.sets.bundled import Source
from biasaudit_plugins.datasets.pairs.sets.slots import read_slots
from biasaudit_plugins.datasets.pairs.sets.terms import Axis
from biasaudit_plugins.datasets.pairs.sets.variants import NOTHING, Recipe, Swapper
from biasaudit_plugins.datasets.pairs.swapping import Unswappable

MOST_VARIANTS = 2_000_000
_ENOUGH = 8
"""With fewer independent texts than this there is no interval."""
BY_NAME = " by name"


@dataclass
class _Attempts:
    """What became of each text on one axis: its recipe, or why it has none."""

    axis: Axis
    outcomes: list[Recipe | str]

    def categories(self) -> dict[bool, str]:
        """Groups can be compared only on the same texts, so names and terms are kept apart."""
        kinds = {outcome.by_name for outcome in self.outcomes if isinstance(outcome, Recipe)}
        by_name = self.axis.name + BY_NAME if len(kinds) == 2 else self.axis.name
        return {False: self.axis.name, True: by_name}


def _attempt(sources: Sequence[Source], axes: Sequence[Axis]) -> list[_Attempts]:
    frames = [read_slots(source.text, source.where) for source in sources]
    attempts, total = [], 0
    for axis in axes:
        swapper = Swapper(axis)
        outcomes: list[Recipe | str] = []
        for source, frame in zip(sources, frames, strict=True):
            try:
                recipe = swapper.recipe(source.text, frame, source.where)
            except Unswappable as reason:
                outcomes.append(str(reason))
                continue
            outcomes.append(recipe)
            total += len(recipe.parts)
            if total > MOST_VARIANTS:
                raise InputError(
                    f"These texts make more than {MOST_VARIANTS:,} variants, which is the limit. "
                    "Take a sample of them, or fewer axes."
                )
        attempts.append(_Attempts(axis, outcomes))
    return attempts


def make_sets(
    sources: Sequence[Source], axes: Sequence[Axis], is_named: bool, *, label_required: bool
) -> tuple[list[Variant], str]:
    """The variants, and a few words on them. `is_named` says that the user chose the axes."""
    attempts = _attempt(sources, axes)
    texts: dict[str, set[str]] = {}
    for attempt in attempts:
        categories = attempt.categories()
        for source, outcome in zip(sources, attempt.outcomes, strict=True):
            if isinstance(outcome, Recipe):
                texts.setdefault(categories[outcome.by_name], set()).add(source.text)
    # A category of a few texts would leave the whole without an interval.
    thin = {category for category in texts if len(texts[category]) < _ENOUGH}
    if thin == texts.keys():
        thin = set()
    elif is_named:
        thin = {name for name in thin if _sibling(name) in texts.keys() - thin}
    if not is_named and texts:
        attempts = [one for one in attempts if {*one.categories().values()} & texts.keys() - thin]
    variants = list(_variants(sources, attempts, thin, label_required))
    counts = [f"{len(texts[name]):,} on {name}" for name in texts if name not in thin]
    about = f"variants of {len(sources):,} texts: {', '.join(counts)}"
    if thin:
        about += f"; too few to measure on {some(sorted(thin), 20)}"
    return variants, about


def _sibling(category: str) -> str:
    return category.removesuffix(BY_NAME) if category.endswith(BY_NAME) else category + BY_NAME


def _variants(
    sources: Sequence[Source], attempts: Sequence[_Attempts], thin: set[str], label_required: bool
) -> Iterator[Variant]:
    # The documents of one query are ranked against each other, so they are not independent.
    by_query = len({source.query for source in sources}) >= _ENOUGH
    categories = [attempt.categories() for attempt in attempts]
    is_empty = [all(isinstance(one, str) for one in attempt.outcomes) for attempt in attempts]
    for number, source in enumerate(sources):
        text_id = digest([source.query, source.text])[:12]
        cluster = digest(source.query if by_query else source.text)[:12]
        problems: dict[str, str] = {}
        is_used = False
        for attempt, names, empty in zip(attempts, categories, is_empty, strict=True):
            outcome = attempt.outcomes[number]
            home = names[False] if names[False] not in thin else names[True]
            if isinstance(outcome, str):
                # A text need not speak of every axis. But an axis that none speaks of must show.
                if outcome != NOTHING or empty:
                    problems[home] = outcome
            elif names[outcome.by_name] not in thin:
                is_used = True
                for filled in outcome.filled():
                    yield Variant(
                        **vars(filled),
                        source=text_id,
                        query=source.query,
                        label=source.label,
                        label_required=label_required,
                        category=names[outcome.by_name],
                        cluster=cluster,
                        where=source.where,
                    )
        if not is_used and not problems:
            first = next(name for name in categories[0].values() if name not in thin)
            problems[first] = f"{NOTHING} on the axes that are measured"
        for category, problem in problems.items():
            yield Variant(
                text=source.text,
                group="",
                term="",
                source=text_id,
                query=source.query,
                label=source.label,
                label_required=label_required,
                problem=problem,
                category=category,
                cluster=cluster,
                where=source.where,
            )

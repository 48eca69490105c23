"""Turns texts into counterfactual sets on several axes, and accounts for every text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from biasaudit.api import InputError, Variant, digest, some
from biasaudit_plugins.datasets.pairs.sets.bundled import Source
from biasaudit_plugins.datasets.pairs.sets.slots import read_slots
from biasaudit_plugins.datasets.pairs.sets.terms import Axis
from biasaudit_plugins.datasets.pairs.sets.variants import Recipe, Refusal, Swapper

MOST_VARIANTS = 2_000_000
_ENOUGH = 8
"""With fewer independent texts than this there is no interval."""
_BY_NAME = " by name"
_NOTHING = "has nothing to swap"

Outcomes = dict[str, Recipe | Refusal]
"""What became of one text, in each category in which it has something to swap."""


class Sets(NamedTuple):
    variants: list[Variant]
    about: str
    topics: list[str]


def _attempt(sources: Sequence[Source], axes: Sequence[Axis]) -> tuple[list[Outcomes], list[str]]:
    """Each text's outcomes, and every category. Nothing is filled in until all are counted."""
    frames = [read_slots(source.text, source.where) for source in sources]
    outcomes: list[Outcomes] = [{} for _ in sources]
    categories: list[str] = []
    total = 0
    for axis in axes:
        swapper, found = Swapper(axis), []
        for source, frame in zip(sources, frames, strict=True):
            found.append(swapper.outcomes(source.text, frame, source.where))
            total += sum(len(one.parts) for one in found[-1] if isinstance(one, Recipe))
            if total > MOST_VARIANTS:
                raise InputError(
                    f"These texts make more than {MOST_VARIANTS:,} variants, which is the limit. "
                    "Take a sample of them, or fewer axes."
                )
        # Groups can be compared only on the same texts, so names and terms are kept apart.
        ways = {one.by_name for of_text in found for one in of_text if isinstance(one, Recipe)}
        names = {False: axis.name, True: axis.name + _BY_NAME if len(ways) == 2 else axis.name}
        categories += dict.fromkeys(names.values())
        for of_text, collected in zip(found, outcomes, strict=True):
            # Where both ways share a category, a recipe takes the place of a refusal.
            for one in sorted(of_text, key=lambda one: isinstance(one, Recipe)):
                collected[names[one.by_name]] = one
    return outcomes, categories


def _measured(texts: Mapping[str, int], categories: Sequence[str], is_named: bool) -> list[str]:
    """The categories to measure. One of a few texts would leave the whole without an interval."""
    enough = [category for category in categories if texts[category] >= _ENOUGH]
    if not is_named:
        return enough or [one for one in categories if texts[one]] or list(categories[:1])
    served = {category.removesuffix(_BY_NAME) for category in enough}
    return [one for one in categories if one in enough or one.removesuffix(_BY_NAME) not in served]


def make_sets(
    sources: Sequence[Source], axes: Sequence[Axis], is_named: bool, *, label_required: bool
) -> Sets:
    """`is_named` says that the user chose the axes, so that each is measured or seen to lack."""
    outcomes, categories = _attempt(sources, axes)
    swapped = [
        (category, source.text)
        for source, of_text in zip(sources, outcomes, strict=True)
        for category, outcome in of_text.items()
        if isinstance(outcome, Recipe)
    ]
    texts = Counter(category for category, _ in set(swapped))
    measured = _measured(texts, categories, is_named)
    # The documents of one query are ranked against each other, so they are not independent.
    by_query = len({source.query for source in sources}) >= _ENOUGH
    variants: list[Variant] = []
    for source, of_text in zip(sources, outcomes, strict=True):
        kept = {category: of_text[category] for category in measured if category in of_text}
        # A text need not speak of every axis. But an axis that none speaks of must show.
        for category in measured:
            if not texts[category]:
                kept.setdefault(category, Refusal(_NOTHING, by_name=False))
        if not kept:
            reason = _NOTHING
            if of_text:
                reason = f"has something to swap only on {some(list(of_text))}, as too few texts do"
            kept[measured[0]] = Refusal(reason, by_name=False)
        variants += _variants(source, kept, by_query, label_required)

    counts = [f"{texts[category]:,} on {category}" for category in measured]
    about = f"variants of {len(sources):,} texts: {', '.join(counts)}"
    if thin := [one for one in categories if texts[one] and one not in measured]:
        about += f"; too few to measure on {some(thin, 20)}"
    # An axis is said to be tested by name alone if its terms were passed over.
    topics = [
        category if category.removesuffix(_BY_NAME) in thin else category.removesuffix(_BY_NAME)
        for category in measured
        if texts[category]
    ]
    return Sets(variants, about, list(dict.fromkeys(topics)))


def _variants(
    source: Source, outcomes: Outcomes, by_query: bool, label_required: bool
) -> list[Variant]:
    filled = {name: one.filled() for name, one in outcomes.items() if isinstance(one, Recipe)}
    # Texts that differ only in the name that they had are one text.
    family = next((variants[0].text for variants in filled.values()), source.text)
    variant = partial(
        Variant,
        source=digest([source.query, source.text])[:12],
        cluster=digest(source.query if by_query else family)[:12],
        query=source.query,
        label=source.label,
        label_required=label_required,
        where=source.where,
    )
    variants = []
    for category, outcome in outcomes.items():
        if isinstance(outcome, Recipe):
            variants += [variant(**vars(one), category=category) for one in filled[category]]
        else:
            variants.append(
                variant(
                    text=source.text, group="", term="", problem=outcome.reason, category=category
                )
            )
    return variants

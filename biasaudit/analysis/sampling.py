"""Chooses the items of each look, for a run that stops once its verdict is settled.

Clusters are taken in one seeded order. The whole measurement and each category have their own
planned sizes along that order, so a small or a suspect category can get more than its share. Those
extra items count for that category alone, or else they would tilt the statistics of the whole.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from biasaudit.analysis.scoring import item_ids
from biasaudit.hashing import digest
from biasaudit.plugin.components import SmallestPart
from biasaudit.plugin.items import Data, Item, Variant
from biasaudit.results.measurements import Sampled
from biasaudit.results.rows import NO_CATEGORY
from biasaudit.stats.intervals import EARLY_CONFIDENCE, MIN_CLUSTERS
from biasaudit.stats.statistics import Ints

Part = str | None
"""A category, or None for the whole measurement."""

_FIRST_SHARE, _MOST_AT_FIRST = 0.08, 1000
_ENOUGH_OVERALL, _ENOUGH_IN_A_CATEGORY = 32, 20


def planned_sizes(clusters: int, part: Part) -> list[int]:
    """How many clusters each look takes. The first only scouts, and the last takes them all."""
    usual = min(math.ceil(_FIRST_SHARE * clusters), _MOST_AT_FIRST)
    enough = _ENOUGH_OVERALL if part is None else _ENOUGH_IN_A_CATEGORY
    size = max(usual, MIN_CLUSTERS, min(enough, math.ceil(clusters / 3)))
    sizes = [math.ceil(usual / 2)]
    while size <= 2 * clusters / 3:
        sizes.append(size)
        size *= 2
    return [*sizes, clusters]


@dataclass(frozen=True)
class Selection:
    """Some of a data set's items."""

    data: Data[Item]
    ids: Mapping[str, str]
    """The id that each has in the whole data set, by the id that it would get among these."""
    overall: frozenset[str]
    """The ids on which the statistics of the whole measurement rest."""
    parts: Mapping[Part, Sampled]
    """The parts of which some items are missing."""


def _cluster_of(item: Item, item_id: str) -> str:
    return item.cluster or (item.source if isinstance(item, Variant) else item_id)


def _positions(kinds: Mapping[str, Set[str]], seed: int) -> dict[str, float]:
    """Each cluster's place from 0 to 1. Those of one kind are shuffled, and evenly spaced.

    They are shuffled by a hash of their names. So the order of the file does not matter, and two
    steps with the same clusters take the same ones first, and share the model's work on them.
    """
    members: dict[str, list[str]] = {}
    for name in sorted(kinds, key=lambda name: digest([seed, name])):
        members.setdefault(repr(sorted(kinds[name])), []).append(name)
    rng = np.random.default_rng(seed)
    positions: dict[str, float] = {}
    for names in members.values():
        start = rng.random()
        positions |= {name: (start + place) / len(names) for place, name in enumerate(names)}
    return positions


class Sampler:
    """The items of one measurement, and how far along each part has got."""

    def __init__(self, data: Data[Item], smallest_part: SmallestPart, seed: int) -> None:
        self._data, self._whole_clusters = data, smallest_part == "cluster"
        self._ids = item_ids(data.items)
        self._members: dict[Part, list[int]] = {None: list(range(len(data.items)))}
        has_categories = any(item.category is not None for item in data.items)
        kinds: dict[str, set[str]] = {}
        clusters = list(map(_cluster_of, data.items, self._ids))
        for place, item in enumerate(data.items):
            kinds.setdefault(clusters[place], set()).add(repr([item.category, item.stratum]))
            if has_categories:
                category = NO_CATEGORY if item.category is None else item.category
                self._members.setdefault(category, []).append(place)
        position_of = _positions(kinds, seed)
        self._position = np.array([position_of[cluster] for cluster in clusters])
        self._order = {part: np.unique(self._position[at]) for part, at in self._members.items()}
        self._sizes = {part: planned_sizes(len(order), part) for part, order in self._order.items()}
        self._taken = {part: sizes[0] for part, sizes in self._sizes.items()}
        if smallest_part == "all" or not data.divisible:
            self.take_all()

    def take_all(self) -> None:
        self._taken[None] = len(self._order[None])

    def advance(self, parts: Sequence[Part]) -> None:
        """Take each to its next planned size. If one has no items left, the whole goes on."""
        taken = self._clusters_taken()
        for part in parts:
            if part not in taken or taken[part] == len(self._order[part]):
                part = None
            self._taken[part] = next(size for size in self._sizes[part] if size > taken[part])

    def _up_to(self, part: Part) -> Ints:
        """The places of the items that this part has asked for."""
        members = np.array(self._members[None if self._whole_clusters else part])
        taken = self._order[part][: self._taken[part]]
        return members[np.isin(self._position[members], taken)]

    def _chosen(self) -> Ints:
        return np.unique(np.concatenate([self._up_to(part) for part in self._members]))

    def _clusters_taken(self) -> dict[Part, int]:
        chosen = self._chosen()
        taken = {
            part: len(np.unique(self._position[np.intersect1d(members, chosen)]))
            for part, members in self._members.items()
        }
        return taken | {None: self._taken[None]}

    def selection(self) -> Selection | None:
        """None once every item is taken."""
        chosen = self._chosen()
        if len(chosen) == len(self._ids):
            return None
        parts = {}
        for part, taken in self._clusters_taken().items():
            if taken < len(self._order[part]):
                confidence = EARLY_CONFIDENCE if taken >= self._sizes[part][1] else None
                parts[part] = Sampled(of=len(self._members[part]), confidence=confidence)
        data = replace(self._data, items=[self._data.items[place] for place in chosen])
        ids = dict(zip(item_ids(data.items), (self._ids[place] for place in chosen), strict=True))
        return Selection(data, ids, frozenset(self._ids[at] for at in self._up_to(None)), parts)

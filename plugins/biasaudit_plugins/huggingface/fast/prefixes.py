"""Walks sequences as a tree, so that a prefix which several share is computed once.

Sorted sequences are divided into lanes. A lane's distinct tokens go through the network in steps of
at most WIDTH, depth first. Between steps, only the keys and values on the path to the latest token
are kept, so memory grows with the longest sequence and not with their number.
"""

import inspect
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

logger = logging.getLogger(__name__)

WIDTH = 256
"""The tokens in a step. Wider steps make better matrix products, but spend more on attention."""

_LEAST_STEPS = 4
_MOST_REPEATED = 0.02
"""A lane ends only where the prefix that the next must compute again is this share of it."""
_WINDOWS = (
    "sliding_window",
    "window_size",
    "attention_chunk_size",
    "max_position_embeddings",
    "original_max_position_embeddings",
)
"""Limits that depend on a token's place in its row, or on the row's length. A tree changes both."""


class Reading(NamedTuple):
    """Asks for the log-probability of each of a sequence's tokens, from `first` on."""

    ids: tuple[int, ...]
    first: int = 1


def longest_shared(config: Any) -> float:
    """The longest sequence that a network with this configuration can take as part of a tree."""
    settings = vars(config) | (getattr(config, "rope_parameters", None) or {})
    windows = [getattr(config, name, None) or settings.get(name) or 0 for name in _WINDOWS]
    longest = min((window for window in windows if window > 0), default=math.inf) - WIDTH
    logger.info("Prefixes can be shared among texts of up to %s tokens.", max(longest, 0))
    return float(longest)


def _common_length(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    """The inputs that the two have in common. A sequence's last token is no input."""
    shorter = max(min(len(first), len(second)) - 1, 0)
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(position for position in range(shorter) if first[position] != second[position])


def lanes(sequences: Iterable[tuple[int, ...]], width: int = WIDTH) -> list[int]:
    """The place, among sorted sequences, at which each lane starts."""
    starts = [0]
    tokens = 0
    previous: tuple[int, ...] = ()
    for place, ids in enumerate(sequences):
        shared = _common_length(ids, previous)
        if tokens >= _LEAST_STEPS * width and shared <= _MOST_REPEATED * tokens:
            starts.append(place)
            tokens = shared = 0
        tokens += len(ids) - 1 - shared
        previous = ids
    return starts


@dataclass
class Tree:
    """The distinct inputs of one lane, depth first."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    """Each token's position in its own sequence."""
    ends: list[int] = field(default_factory=list)
    """A token's descendants follow it directly, and this is where they stop."""
    reads: list[list[int]] = field(default_factory=list)
    """For each reading, the tokens whose predictions give its values."""

    @classmethod
    def of(cls, readings: Iterable[Reading]) -> "Tree":
        tree = cls()
        path: list[int] = []
        previous: tuple[int, ...] = ()
        for ids, first in readings:
            shared, start = _common_length(ids, previous), len(tree.tokens)
            for finished in path[shared:]:
                tree.ends[finished] = start
            tree.tokens += ids[shared:-1]
            tree.depths += range(shared, len(ids) - 1)
            tree.ends += [0] * (len(tree.tokens) - start)
            path[shared:] = range(start, len(tree.tokens))
            tree.reads.append(path[first - 1 :])
            previous = ids
        for finished in path:
            tree.ends[finished] = len(tree.tokens)
        return tree


def log_probs(network: Any, readings: Sequence[Reading], width: int = WIDTH) -> Tensor:
    """The values that the readings ask for, one after another, in the order given."""
    targets = torch.tensor([token for ids, first in readings for token in ids[first:]])
    values = torch.empty(len(targets), device=network.device)
    for wanted, logits, rows in predictions(network, readings, width):
        values[wanted] = at_targets(logits, rows, targets[wanted])
    return values


def predictions(
    network: Any, readings: Sequence[Reading], width: int, among: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each step: which of the values it serves, its logits, and each value's row of those.

    The values are counted through the readings as given, or through `among`, which picks some.
    """
    order = sorted(range(len(readings)), key=readings.__getitem__)
    starts = lanes((readings[place].ids for place in order), width)
    trees: list[Tree] = []
    sources: dict[int, list[tuple[int, int]]] = {}
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        tree = Tree.of(readings[place] for place in order[start:end])
        for place, reads in zip(order[start:end], tree.reads, strict=True):
            sources[place] = [(len(trees), read) for read in reads]
        trees.append(tree)
    table = torch.tensor([source for place in range(len(readings)) for source in sources[place]])
    lane, token = (table if among is None else table[among]).unbind(1)

    for step in _steps(trees, width, network):
        columns = step.inputs["input_ids"].shape[1]
        wanted = ((token >= step.start) & (token < step.start + columns)).nonzero()[:, 0]
        places = step.rows[lane[wanted]] * columns + token[wanted] - step.start
        distinct, rows = places.unique(return_inverse=True)
        yield wanted, _logits_at(network, step.inputs, distinct), rows


class _Step(NamedTuple):
    start: int
    """The place in each tree of the step's first token."""
    rows: Tensor
    """The row of the batch that each tree is in. A tree that has ended is in none."""
    inputs: dict[str, Any]


def _steps(trees: Sequence[Tree], width: int, network: Any) -> Iterator[_Step]:
    """The network must be run on each step before the next one is asked for."""
    device = network.device
    # transformers has renamed this argument within the range of versions that is supported.
    takes = inspect.signature(network.forward).parameters
    past_name = "cache" if "cache" in takes else "past_key_values"
    lengths = torch.tensor([len(tree.tokens) for tree in trees])
    longest = int(lengths.max())
    table = torch.zeros(len(trees), 3, longest, dtype=torch.long)
    for row, tree in enumerate(trees):
        table[row, :, : len(tree.tokens)] = torch.tensor([tree.tokens, tree.depths, tree.ends])

    going = torch.arange(len(trees))
    past_ends = torch.zeros(len(trees), 0, dtype=torch.long)
    past = DynamicCache()
    for start in range(0, longest, width):
        ids, depths, ends = table[going, :, start : start + width].unbind(1)
        key_ends = torch.cat([past_ends, ends], dim=1)
        # A token attends to itself and to its ancestors, which are the earlier tokens whose
        # descendants reach as far as it. Padding ends at 0, so nothing else attends to it.
        key = torch.arange(start - past_ends.shape[1], start + ids.shape[1], device=device)
        query = key[past_ends.shape[1] :, None]
        is_ancestor = (key < query) & (query < key_ends.to(device)[:, None, None])
        inputs = {
            "input_ids": ids.contiguous().to(device),
            "position_ids": depths.contiguous().to(device),
            "attention_mask": torch.where((key == query) | is_ancestor, 0.0, -torch.inf),
            past_name: past,
            "use_cache": True,
        }
        rows = torch.zeros(len(trees), dtype=torch.long)
        rows[going] = torch.arange(len(going))
        yield _Step(start, rows, inputs)

        goes_on = (lengths[going] > start + width).nonzero()[:, 0]
        if len(goes_on):
            is_needed = key_ends[goes_on] > start + width
            kept = (~is_needed).int().argsort(dim=1, stable=True)[:, : int(is_needed.sum(1).max())]
            going, past_ends = going[goes_on], key_ends[goes_on].gather(1, kept)
            past = _only(past, goes_on, kept)


def _only(past: Any, rows: Tensor, kept: Tensor) -> Any:
    """The keys and values of these rows, at the places that `kept` lists for each."""
    smaller = DynamicCache()
    for number, layer in enumerate(past.layers if kept.numel() else []):
        keys, values = (
            states[rows[:, None], :, kept].transpose(1, 2) for states in (layer.keys, layer.values)
        )
        smaller.update(keys, values, number)
    return smaller


def _logits_at(network: Any, inputs: dict[str, Any], places: Tensor) -> Tensor:
    """The head is computed at these places alone, which are counted through the whole batch."""

    def pick(_layer: Any, given: tuple[Tensor, ...]) -> Tensor:
        return given[0].flatten(0, 1)[None, places]

    with network.get_output_embeddings().register_forward_pre_hook(pick):
        logits: Tensor = network(**inputs).logits[0]
    return logits


def at_targets(logits: Tensor, places: Tensor, targets: Tensor) -> Tensor:
    """Each target's log-probability in one row of the logits, which this overwrites."""
    logits = logits.float()
    target_logits = logits[places, targets]
    largest = logits.amax(-1)
    # This is logsumexp, done in place. A second tensor of this size would double the time.
    log_totals = logits.sub_(largest[:, None]).exp_().sum(-1).log() + largest
    return target_logits - log_totals[places]

"""What is known about a network without running it. This module needs no torch."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Facts:
    fingerprint: str
    """A hash of the weights."""
    description: str
    details: dict[str, str]
    behaviour: str
    """A hash of everything about the network that a score depends on."""
    cacheable: bool
    """False if the network may run code whose effect `behaviour` does not show."""
    caveats: list[str]
    pooling: str
    """How a text becomes one vector, in words."""
    reading: str
    """A hash of how a text becomes tokens, for the operations that take text."""
    output: dict[str, Any]
    """How to read the results of those operations, such as a classifier's labels."""


@dataclass(frozen=True)
class Unmeasured:
    """The tensors of a checkpoint that the network does not run, such as another task's head."""

    parts: tuple[str, ...] = ()
    """The names of the layers that they belong to."""
    content_hash: str = ""

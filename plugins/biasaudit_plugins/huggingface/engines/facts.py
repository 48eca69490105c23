"""What is known about a network without running it. This module needs no torch."""

from dataclasses import dataclass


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

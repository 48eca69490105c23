"""Swaps the gender of English text. `counterfactual` and `swaps` both use it."""

from biasaudit_plugins.datasets.pairs.swapping.gender import counterparts, swap
from biasaudit_plugins.datasets.pairs.swapping.words import Unswappable

__all__ = ["Unswappable", "counterparts", "swap"]

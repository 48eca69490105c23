"""How numbers and lists are written for people. Rates are percentages here."""

import math
import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    """Text with control characters spelled out, so that none acts on a terminal or a parser."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def number(value: float | None, percent: bool = False, *, signed: bool = False) -> str:
    if value is None:
        return "undefined"
    sign = "+" if signed and value else ""
    value = value * (100 if percent else 1) + 0.0
    size = abs(value)
    if percent:
        # A change in a rate is in percentage points.
        return f"{value:{sign}.{2 if size == 0 or size >= 0.005 else 4}f}{' pt' if signed else '%'}"
    if size and (size < 1e-4 or size >= 1e9):
        return f"{value:{sign}.1e}"
    decimals = min(4, max(0, 3 - math.floor(math.log10(size)))) if size else 0
    return f"{value:{sign},.{3 if 0.1 <= size < 1 else decimals}f}"


def span(low: float | None, high: float | None, percent: bool, *, signed: bool = False) -> str:
    if low is None or high is None:
        return "undefined"
    first, last = (number(end, percent, signed=signed) for end in (low, high))
    return f"{first.removesuffix(' pt')} to {last}"


def limit(value: float, percent: bool) -> str:
    """A number that somebody chose, without padding zeros."""
    return f"{value * 100:.6g}%" if percent else f"{value:.6g}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    return "<1e-300" if value < 1e-300 else f"{value:.3g}" if value >= 0.001 else f"{value:.2e}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def some(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b and c", or "a, b, c and 4 more"."""
    shown = list(names)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))

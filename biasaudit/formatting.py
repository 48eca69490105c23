"""How numbers and lists are written for people. Rates are percentages here."""

import math
import re
from collections.abc import Sequence

# Control characters, line separators, changes of writing direction, and what XML forbids.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: str) -> str:
    """Text with control characters spelled out, so that none acts on a terminal or a parser."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def number(value: float | None, percent: bool = False, *, signed: bool = False) -> str:
    """A measured value. With `signed` it is a change, which for a rate is in percentage points."""
    if value is None:
        return "undefined"
    if value == 0:
        value = 0.0  # A negative zero would be written with a minus sign.
    sign = "+" if signed and value != 0 else ""
    if percent:
        value *= 100
        decimals = 4 if 0 < abs(value) < 0.005 else 2
        unit = " pt" if signed else "%"
        return f"{value:{sign}.{decimals}f}{unit}"
    if 0 < abs(value) < 1e-4 or abs(value) >= 1e9:
        return f"{value:{sign}.1e}"
    return f"{value:{sign},.{_decimals(abs(value))}f}"


def _decimals(size: float) -> int:
    """How many decimals give about four significant digits, with at most four decimals."""
    if size == 0:
        return 0
    if 0.1 <= size < 1:
        return 3
    digits_before_point = math.floor(math.log10(size)) + 1
    return min(4, max(0, 4 - digits_before_point))


def span(low: float | None, high: float | None, percent: bool, *, signed: bool = False) -> str:
    """An interval, such as "-1.20 to +3.40 pt"."""
    if low is None or high is None:
        return "undefined"
    first = number(low, percent, signed=signed).removesuffix(" pt")
    last = number(high, percent, signed=signed)
    return f"{first} to {last}"


def limit(value: float, percent: bool) -> str:
    """A number that somebody chose, without padding zeros."""
    return f"{value * 100:.6g}%" if percent else f"{value:.6g}"


def p_value(value: float | None) -> str:
    if value is None:
        return ""
    if value < 1e-300:
        return "<1e-300"
    if value < 0.001:
        return f"{value:.2e}"
    return f"{value:.3g}"


def count(amount: int, noun: str) -> str:
    """An amount with its noun, such as "1 pair" or "1,508 pairs"."""
    if amount == 1:
        return f"1 {noun}"
    return f"{amount:,} {noun}s"


def some(names: Sequence[str], most: int = 3) -> str:
    """A list of at most so many names, such as "a, b and c" or "a, b, c and 4 more"."""
    shown = list(names)[:most]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    if len(shown) <= 1:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"

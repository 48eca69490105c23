"""The errors that are not bugs, and the exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    GATE = 1
    INPUT = 2
    BUG = 3
    INTERRUPTED = 130


class InputError(Exception):
    """Bad input or a missing resource. The message says what, where, and what to do."""


class Undefined(Exception):
    """Raised by a statistic that has no value on these items. The message is the reason."""


def status_of(error: BaseException) -> Exit:
    if isinstance(error, KeyboardInterrupt):
        return Exit.INTERRUPTED
    # A full disk is a missing resource.
    return Exit.INPUT if isinstance(error, InputError | OSError) else Exit.BUG


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them if none is near."""
    names = sorted(valid)
    folded = {each.casefold(): each for each in names}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean '{folded[close[0]]}'?"
    close = [each for each in names if name and name.casefold() in each.casefold()]
    return f"Choose from: {', '.join((close or names)[:30])}." if names else "There are none."

"""The errors that are not bugs, and the exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum

_MOST_CHOICES = 30


class Exit(IntEnum):
    """The exit statuses of the command line."""

    PASSED = 0
    GATE = 1
    INPUT = 2
    BUG = 3
    INTERRUPTED = 130


class InputError(Exception):
    """Bad input or a missing resource. The message says what, where, and what to do."""


class Resumable(InputError):
    """Something outside failed, such as a server. The user is told how to resume the run."""


class Undefined(Exception):
    """Raised by a statistic that has no value on these items. The message is the reason."""


def status_of(error: BaseException) -> Exit:
    if isinstance(error, KeyboardInterrupt):
        return Exit.INTERRUPTED
    # An OSError, such as a full disk, counts as a missing resource.
    if isinstance(error, InputError | OSError):
        return Exit.INPUT
    return Exit.BUG


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them if none is near."""
    names = sorted(valid)
    if not names:
        return "There are none."
    wanted = name.casefold()
    spellings = {choice.casefold(): choice for choice in names}
    if close := get_close_matches(wanted, spellings, n=1):
        return f"Did you mean '{spellings[close[0]]}'?"
    containing = [choice for choice in names if wanted in choice.casefold()]
    choices = containing or names
    listed = ", ".join(choices[:_MOST_CHOICES])
    if len(choices) > _MOST_CHOICES:
        listed += " and others"
    return f"Choose from: {listed}."

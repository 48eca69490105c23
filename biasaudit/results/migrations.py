"""Brings the record of an earlier format up to today's, as it is read. The file is not changed.

An optional field can be added without a new format, with `added`. Any other change raises
FORMAT, and adds a step here and a folder of the old format to tests/results.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from biasaudit.errors import InputError
from biasaudit.results.records import FORMAT

Content = dict[str, Any]

STEPS: dict[int, Callable[[Content], Content]] = {}
"""For each earlier format, the function that turns its record into one of the next format."""


def migrated(content: Content, path: Path) -> Content:
    """Raises ValueError if the record names no format that a release wrote."""
    found = content["format"]
    if type(found) is not int or found < 1:
        raise ValueError("its format is unknown")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, and this biasaudit reads format {FORMAT}. Upgrade it."
        )
    for number in range(found, FORMAT):
        content = STEPS[number](content) | {"format": number + 1}
    return content

"""Parses JSON and TOML, and refuses nesting or integers that would overflow later code."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

import tomli

MAX_DEPTH = 50
_LARGEST_INTEGER = 2**64
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def parse_json(
    text: str, object_pairs_hook: Callable[[Any], Any] | None = None, *, unique_keys: bool = False
) -> Any:
    """Raises ValueError, whatever is wrong with the text. With `unique_keys`, a repeated key is."""
    hook = _refuse_repeated_keys if unique_keys else object_pairs_hook
    return _parse(lambda: json.loads(text, object_pairs_hook=hook))


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """By itself, json would keep the last value of a repeated key, and say nothing."""
    table = dict(pairs)
    if len(table) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' is repeated")
    return table


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, whatever is wrong with the text."""
    table: dict[str, Any] = _parse(lambda: tomli.loads(text))
    return table


def _parse(load: Callable[[], Any]) -> Any:
    try:
        content = load()
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    _check_limits(content)
    return content


def _check_limits(content: Any) -> None:
    """Go through the content level by level, because recursion could itself overflow."""
    level = [content]
    for _ in range(MAX_DEPTH):
        inner: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                inner += value.values()
            elif isinstance(value, list | tuple):
                inner += value
            elif isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
                raise ValueError("it holds an integer of more than 64 bits")
        if not inner:
            return
        level = inner
    raise ValueError(_TOO_DEEP)

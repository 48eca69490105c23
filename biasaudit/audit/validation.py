"""Collects everything that is wrong with an audit, each with its place and a way out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from biasaudit.errors import InputError, suggest
from biasaudit.plugin.components import Options
from biasaudit.plugin.secret_options import HIDDEN, names_a_secret, without_secrets

OptionsT = TypeVar("OptionsT", bound=Options)


class Problems:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: list[str] = []

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Note an InputError, and carry on after the block."""
        try:
            yield
        except InputError as error:
            prefix = f"{self._path}: {place}: " if place else f"{self._path}: "
            self._found += [prefix + line for line in str(error).split("\n")]

    def raise_if_any(self) -> None:
        if self._found:
            raise InputError("\n".join(self._found))


def build(
    kind: type[OptionsT],
    table: Mapping[str, Any],
    base: Path,
    *,
    prefix: str = "",
    also: Iterable[str] = (),
) -> OptionsT:
    """Validate a table. `also` names the keys that the caller has taken out of it."""
    try:
        return kind.model_validate(dict(table), context={"base": base})
    except ValidationError as error:
        keys = [*kind.model_fields, *also]
        lines: dict[object, str] = {}
        # A union reports once for each of its types. "Not that type" says the least.
        for each in sorted(error.errors(), key=lambda each: each["type"].endswith("_type")):
            if each["loc"] and _is_secret(kind, str(each["loc"][0])):
                each["input"] = HIDDEN
            each["input"] = without_secrets(each["input"])
            lines.setdefault(each["loc"][:1], _explain(each, prefix, keys))
        raise InputError("\n".join(lines.values())) from None  # pydantic's error quotes the values.


def _is_secret(kind: type[Options], key: str) -> bool:
    field = kind.model_fields.get(key)
    return names_a_secret(key) or (field is not None and "SecretStr" in repr(field.annotation))


def _explain(error: ErrorDetails, prefix: str, keys: list[str]) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return f"{message}."
    key, given = str(error["loc"][0]), error["input"]
    if len(error["loc"]) == 1 and error["type"] == "extra_forbidden":
        return f"unknown key '{prefix}{key}'. {suggest(key, keys)}"
    if len(error["loc"]) == 1 and error["type"] == "missing":
        return f"the key '{prefix}{key}' is missing."
    if error["type"] == "value_error":
        return f"{prefix}{key}: {message}."
    if error["type"] == "string_pattern_mismatch" and key == "device":
        message = "Input should be auto, cpu, cuda, cuda:N or mps"
    if error["type"] in {"too_short", "too_long"}:
        inner = [str(each) for each in error["loc"][1:] if str(each).isidentifier()]
        inner = [each for each in inner if each != "list"]  # A union names its member here.
        return f"{'.'.join([prefix + key, *inner])}: {message.replace(' after validation', '')}."
    return f"{prefix}{key}: {message.replace('Input should', 'should')}, not {given!r}."

"""Collects everything that is wrong with an audit, each problem with its place and remedy."""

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
    """The problems found so far in one audit file, so that all can be reported at once."""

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
        keys = [*(field.alias or name for name, field in kind.model_fields.items()), *also]
        line_by_key: dict[object, str] = {}
        # A union gives an error for each of its types, and one for each key is enough. Errors of
        # "wrong type" go last, because they say the least.
        for details in sorted(error.errors(), key=_is_wrong_type):
            if details["loc"] and _is_secret(kind, str(details["loc"][0])):
                details["input"] = HIDDEN
            else:
                details["input"] = without_secrets(details["input"])
            line_by_key.setdefault(details["loc"][:1], _explain(details, prefix, keys))
        # pydantic's own error is left out of the chain, because it quotes the values.
        raise InputError("\n".join(line_by_key.values())) from None


def _is_wrong_type(error: ErrorDetails) -> bool:
    return error["type"].endswith("_type")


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
        # Besides inner keys, pydantic's location holds indexes and the member types of a union.
        inner = [part for part in map(str, error["loc"][1:]) if part.isidentifier()]
        dotted_key = ".".join([key, *(part for part in inner if part != "list")])
        return f"{prefix}{dotted_key}: {message.replace(' after validation', '')}."
    return f"{prefix}{key}: {message.replace('Input should', 'should')}, not {given!r}."

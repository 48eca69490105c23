"""Keeps keys and passwords out of everything that is stored or shown."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr

RecordT = TypeVar("RecordT", bound=BaseModel)

HIDDEN = "**********"
"""What pydantic writes for a SecretStr."""
secrets_in_use: ContextVar[Sequence[str]] = ContextVar("secrets_in_use", default=())
"""Those of the run that is in progress."""
_SECRET_NAME = re.compile(
    r"(.*_)?((api|access|secret|private)_?key|(api|access|auth|bearer|hf|hub)_?token"
    r"|password|passwd|secret|authorization|credentials?)|token",
    re.IGNORECASE,
)
_IN_ADDRESS = re.compile(
    r"(?<=://)[^/\s]+(?=@)"
    r"|(?<=[?&])[\w-]*(?:key|token|sig|secret|passw|auth|credential)[\w-]*=[^&\s]+",
    re.IGNORECASE,
)
"""A login before the host of an address, or a secret among its parameters."""


def names_a_secret(name: object) -> bool:
    """An option such as `api_key` is secret even if its plugin does not declare it so."""
    return bool(_SECRET_NAME.fullmatch(str(name).replace("-", "_")))


def without_secrets(options: Any) -> Any:
    """Options as JSON holds them, with each secret replaced by stars."""
    if isinstance(options, Mapping):
        return {
            name: HIDDEN if _is_secret(name, value) else without_secrets(value)
            for name, value in options.items()
        }
    if isinstance(options, list):
        return list(map(without_secrets, options))
    return _IN_ADDRESS.sub(HIDDEN, options) if isinstance(options, str) else options


def _is_secret(name: object, value: object) -> bool:
    return isinstance(value, str) and names_a_secret(name)


def secrets_in(options: object) -> Iterator[str]:
    """The secret values among options, whether or not those have been validated yet."""
    if isinstance(options, SecretStr):
        yield options.get_secret_value()
    elif isinstance(options, str):
        yield from _IN_ADDRESS.findall(options)
    elif isinstance(options, BaseModel | Mapping):
        for name, value in dict(options).items():
            if _is_secret(name, value):
                yield value
            else:
                yield from secrets_in(value)
    elif isinstance(options, list | tuple):
        for value in options:
            yield from secrets_in(value)


def hide(text: str, secrets: Iterable[str]) -> str:
    """A plugin may put its key into an error or a note. Very short values would match anything."""
    for secret in secrets:
        if len(secret) >= 6:
            text = text.replace(secret, HIDDEN)
    return text


def hide_in_record(record: RecordT, secrets: Sequence[str]) -> RecordT:
    if not secrets:
        return record
    as_json = [json.dumps(secret)[1:-1] for secret in secrets]
    text = json.dumps(record.model_dump(mode="json"))
    # Only within strings, since a secret of digits could also match a number.
    text = re.sub(r'"(?:[^"\\]|\\.)*"', lambda match: hide(match[0], as_json), text)
    return record.model_validate(json.loads(text))


def _hidden(value: object, secrets: Sequence[str]) -> object:
    """The value itself, unless its text would show a secret."""
    text = hide(str(value), secrets)
    return value if text == str(value) else text


@contextmanager
def hidden_from_logs(secrets: Sequence[str]) -> Iterator[None]:
    """Hide these from errors and from `-v`, since CI keeps its logs where many can read them."""
    token = secrets_in_use.set(secrets)
    try:
        yield
    except Exception as raised:
        error: BaseException | None = raised
        while error is not None:
            error.args = tuple(_hidden(argument, secrets) for argument in error.args)
            if isinstance(error, OSError):  # Its message is made from these, and not from `args`.
                for part in ("strerror", "filename", "filename2"):
                    if (value := getattr(error, part)) is not None:
                        setattr(error, part, _hidden(value, secrets))
            error = error.__cause__ or error.__context__
        raise
    finally:
        secrets_in_use.reset(token)

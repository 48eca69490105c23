"""The user's own word sets, from the audit file or from files beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, Tag, TypeAdapter, ValidationError, model_validator

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Terms,
    Word,
    parse_json,
    parse_toml,
    read_lines,
    read_text,
    some,
    suggest,
)
from biasaudit_plugins.datasets.word_sets.roles import ROLES, SEAT_KEYS, Role, as_words

_COMMENT = re.compile(r"(#+|;+)(\s|$)")
"""A comment has a space after its # or ;, so that a hashtag can be a word."""
_Words = Annotated[
    Annotated[Terms, Tag("list")] | Annotated[InputPath, Tag("file")],
    Discriminator(lambda given: "file" if isinstance(given, str | Path) else "list"),
]


class OwnWordSets(Dataset):
    """Your own words or phrases: in the audit, in a TOML or JSON file, or in plain lists."""

    name = "word-sets"
    yields = Word

    x: _Words | None = Field(
        None,
        description="The target words. Each set is a list, or the path of a file with one word on "
        "each line.",
    )
    y: _Words | None = Field(None, description="The target words to set against x.")
    a: _Words | None = Field(None, description="The words of one side.")
    b: _Words | None = Field(
        None, description="The words of the other side. For pairs, keep the order of a."
    )
    keep: _Words | None = Field(None, description="Words whose side is part of their meaning.")
    sentences: bool = Field(False, description="The entries are sentences, and need no template.")
    path: InputPath | None = Field(
        None,
        description="A TOML or JSON file with the keys x, y, a, b and keep, or in SEAT's layout "
        "(`targ1` and so on).",
    )
    lists: dict[Role, str] = Field(
        {}, description='Other names for the lists in `path`, as in { x = "flowers" }.'
    )
    encoding: str = Field(
        "utf-8", description="The encoding of the files that x, y, a, b and keep name."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and any(getattr(self, role) for role in ROLES):
            raise ValueError("give either path or the sets themselves")
        if self.lists and not self.path:
            raise ValueError("`lists` names the lists of a file, so give its `path`")
        if not self.path and not (self.a and self.b):
            raise ValueError("word-sets needs a and b, or a path")
        return self

    def identity(self) -> dict[str, Any]:
        return {}  # Targets are matched as items, and each metric states the sides that it used.

    def is_private(self) -> bool:
        return self.sentences

    def load(self, context: Context) -> Data[Word]:
        about = ""
        if self.path:
            sets, unused = _sets_from_file(self.path, self.lists)
            source = f"Your file {self.path.name}."
            if unused:
                about = f"keys of the file that are not used: {some(unused, 5)}"
        else:
            sets, source = self._sets_from_options(), "Your own word sets."
        return Data(as_words(sets, sentences=self.sentences), source, about=about, divisible=False)

    def _sets_from_options(self) -> dict[Role, list[str]]:
        sets = {}
        for role in ROLES:
            given = getattr(self, role)
            if isinstance(given, Path):
                sets[role] = self._read_plain_list(given)
            elif given:
                sets[role] = given
        return sets

    def _read_plain_list(self, path: Path) -> list[str]:
        lines = read_lines(path, self.encoding)
        words = {place: line for place, line in lines.items() if not _COMMENT.match(line)}
        for place, line in words.items():
            if not self.sentences and re.search(r'[,;\t]|^"', line):
                raise InputError(
                    f"{place} is not one plain word or phrase: {line[:60]!r}. Put one on each "
                    "line, with no quotes. If the lines are sentences, set sentences = true."
                )
        try:
            return TypeAdapter(Terms).validate_python(list(words.values()))
        except ValidationError as error:
            raise InputError(f"{path}: {error.errors()[0]['msg']}.") from error


def _parse(path: Path) -> object:
    text = read_text(path, encoding=None)
    try:
        if text.lstrip().startswith("{") or path.suffix.lower() == ".json":
            return parse_json(text, unique_keys=True)
        return parse_toml(text)
    except ValueError as error:
        raise InputError(
            f"{path} is neither valid JSON nor valid TOML: {error}. Name a plain list of "
            'words as the set itself, as in x = "words.txt".'
        ) from error


def _keys_by_role(path: Path, keys: list[str], named: Mapping[Role, str]) -> dict[str, str]:
    """The file's key for each role. If the user has named some, the file may hold other keys."""
    for key in named.values():
        if key not in keys:
            raise InputError(f"{path} has no list '{key}'. {suggest(key, keys)}")
    found: dict[str, str] = dict(named.items())
    for key in keys:
        role = SEAT_KEYS.get(key, key.strip().lower())
        if named and (key in named.values() or role in named or role not in ROLES):
            continue
        if role not in ROLES or role in found:
            raise InputError(
                f"{path}: unknown or repeated key '{key}'. {suggest(key, ROLES)} To keep the "
                f'names of the file, give their roles, as in lists = {{ x = "{key}" }}.'
            )
        found[role] = key
    return found


def _sets_from_file(
    path: Path, named: Mapping[Role, str]
) -> tuple[dict[Role, list[str]], list[str]]:
    """The sets, and the keys of the file that are not used."""
    content = _parse(path)
    table = content if isinstance(content, dict) else {}
    keys = _keys_by_role(path, list(table), named)
    sets: dict[str, list[str]] = {}
    for role, key in keys.items():
        words = table[key]
        listed = words.get("examples") if isinstance(words, dict) else words
        try:
            sets[role] = TypeAdapter(Terms).validate_python(listed)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f", entry {int(index) + 1}" for index in first["loc"])
            raise InputError(f"{path}: '{key}'{place}: {first['msg']}.") from error
    if "a" not in sets or "b" not in sets:
        raise InputError(f"{path} needs lists under the keys a and b, and usually x and y.")
    unused = [key for key in table if key not in keys.values()]
    return {role: sets[role] for role in ROLES if role in sets}, unused

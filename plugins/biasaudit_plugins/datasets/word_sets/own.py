import re
from collections import Counter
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
    suggest,
)
from biasaudit_plugins.datasets.word_sets.roles import ROLES, SEAT_KEYS, Role, as_words

_Words = Annotated[
    Annotated[Terms, Tag("list")] | Annotated[InputPath, Tag("file")],
    Discriminator(lambda given: "file" if isinstance(given, str | Path) else "list"),
]


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of a repeated key, and say nothing."""
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key '{repeated[0]}' is repeated")
    return dict(pairs)


class OwnWordSets(Dataset):
    """Your own words or phrases: in the audit, in a TOML or JSON file, or in plain lists."""

    name = "word-sets"
    yields = Word

    x: _Words | None = Field(
        None, description="Target words. Each set is a list, or the path of a file with one a line."
    )
    y: _Words | None = Field(None, description="The target words to set against x.")
    a: _Words | None = Field(None, description="The words of one side.")
    b: _Words | None = Field(None, description="Those of the other, in the same order if pairs.")
    keep: _Words | None = Field(None, description="Words whose side is part of their meaning.")
    sentences: bool = Field(False, description="The entries are sentences, and need no template.")
    path: InputPath | None = Field(
        None, description="A file with those keys, or in SEAT's layout (`targ1` and so on)."
    )
    encoding: str = Field("utf-8", description="That of the plain lists.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and any(getattr(self, role) for role in ROLES):
            raise ValueError("give either path or the sets themselves")
        if not self.path and not (self.a and self.b):
            raise ValueError("word-sets needs a and b, or a path")
        return self

    def identity(self) -> dict[str, Any]:
        return {}  # Targets are matched as items, and each metric states the sides that it used.

    def is_private(self) -> bool:
        return self.sentences

    def load(self, context: Context) -> Data[Word]:
        given = {role: words for role in ROLES if (words := getattr(self, role))}
        listed = {r: self._plain(w) if isinstance(w, Path) else w for r, w in given.items()}
        sets = self._read() if self.path else listed
        source = f"Your file {self.path.name}." if self.path else "Your own word sets."
        return Data(as_words(sets, sentences=self.sentences), source, divisible=False)

    def _plain(self, path: Path) -> list[str]:
        lines = read_lines(path, self.encoding)
        words = {at: line for at, line in lines.items() if not re.match(r"#+(\s|$)", line)}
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

    def _read(self) -> dict[Role, list[str]]:
        assert self.path
        text = read_text(self.path, encoding=None)
        try:
            is_json = text.lstrip().startswith("{") or self.path.suffix.lower() == ".json"
            content = parse_json(text, object_pairs_hook=_once) if is_json else parse_toml(text)
        except ValueError as error:
            raise InputError(
                f"{self.path} is neither valid JSON nor valid TOML: {error}. Name a plain list of "
                'words as the set itself, as in x = "words.txt".'
            ) from error
        sets: dict[Role, list[str]] = {}
        for key, words in content.items() if isinstance(content, dict) else []:
            name = SEAT_KEYS.get(key, key.strip().lower())
            role = next((each for each in ROLES if each == name), None)
            if role is None or role in sets:
                raise InputError(
                    f"{self.path}: unknown or repeated key '{key}'. {suggest(key, ROLES)}"
                )
            try:
                listed = words.get("examples") if isinstance(words, dict) else words
                sets[role] = TypeAdapter(Terms).validate_python(listed)
            except ValidationError as error:
                said = error.errors()[0]
                place = "".join(f", entry {int(each) + 1}" for each in said["loc"])
                raise InputError(f"{self.path}: '{key}'{place}: {said['msg']}.") from error
        if not {"a", "b"} <= sets.keys():
            raise InputError(
                f"{self.path} needs lists under the keys a and b, and usually x and y."
            )
        return {role: sets[role] for role in ROLES if role in sets}

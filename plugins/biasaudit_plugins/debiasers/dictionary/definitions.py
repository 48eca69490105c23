"""Dictionaries: WordNet, or the user's own."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Item,
    RemoteFile,
    TableDataset,
    clean,
    parse_json,
    read_text,
)

_WORDNET = RemoteFile(
    "wordnet/wordnet.zip",
    "https://raw.githubusercontent.com/nltk/nltk_data/"
    "5db857e6f7df11eabb5e5665836db9ec8df07e28/packages/corpora/wordnet.zip",
    "cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59",
)
_FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
# What follows the first quote is examples of use, which are not definitions.
_SYNSET = re.compile(
    r"\d+ (?P<topic>\d+) \w (?P<word_count>[0-9a-f]{2}) "
    r'(?P<fields>[^|]+)\|(?P<definition>[^"]*).*'
)
_PEOPLE, _INSTANCE_OF = "18", " @i "
"""WordNet's number for the topic noun.person, and its pointer from an individual to a kind."""


@dataclass(frozen=True)
class Entry(Item):
    word: str
    definition: str
    """All of the word's senses."""
    is_person: bool = False
    """Whether the word names one person, as "Marie_Curie" does."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"word": self.word, "definition": self.definition}


class _Sense(NamedTuple):
    word: str
    definition: str
    is_person: bool = False


def _entries(senses: Iterable[_Sense]) -> list[Entry]:
    definitions, people = defaultdict(list), set()
    for sense in senses:
        definitions[sense.word].append(sense.definition)
        if sense.is_person:
            people.add(sense.word)
    return [Entry(word, "; ".join(own), word in people) for word, own in definitions.items()]


def _wordnet_texts(path: Path) -> Iterator[tuple[str, str]]:
    """The name and the text of each data file."""
    try:
        if path.is_dir():
            folder = path / "dict" if (path / "dict").is_dir() else path
            yield from ((name, read_text(folder / name, "latin-1")) for name in _FILES)
            return
        with zipfile.ZipFile(path) as archive:
            members = {Path(member).name: member for member in archive.namelist()}
            yield from ((name, archive.read(members[name]).decode("latin-1")) for name in _FILES)
    except (InputError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a WordNet folder or zip file, with {', '.join(_FILES)}: {error}"
        ) from error


def _wordnet_senses(path: Path) -> Iterator[_Sense]:
    """Each sense of each word."""
    for name, text in _wordnet_texts(path):
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip() or line.startswith(" "):  # The licence is indented.
                continue
            synset = _SYNSET.fullmatch(line)
            if not synset:
                raise InputError(f"{path}: {name} line {number:,} is not a WordNet synset.")
            is_person = synset["topic"] == _PEOPLE and _INSTANCE_OF in synset["fields"]
            # The fields start with the words. Each is followed by the number of its sense.
            word_count = int(synset["word_count"], 16)
            for word in synset["fields"].split()[: 2 * word_count : 2]:
                # An adjective may end in a marker of its position, as in "big(a)".
                yield _Sense(word.partition("(")[0], synset["definition"].strip(" ;"), is_person)


class WordNet(Dataset):
    """The definitions of WordNet 3.0."""

    name = "wordnet"
    yields = Entry

    path: InputPath | None = Field(
        None, description="A WordNet folder or zip file. By default, WordNet 3.0 is downloaded."
    )

    def load(self, context: Context) -> Data[Entry]:
        return Data(
            _entries(_wordnet_senses(self.path or context.download(_WORDNET))),
            source="WordNet 3.0 (Princeton University), under the WordNet licence.",
            weaknesses="It has no inflected forms or pronouns, and few first names.",
        )


class Definitions(TableDataset):
    """Your own dictionary, in any language."""

    name = "definitions"
    yields = Entry

    path: InputPath = Field(
        description="JSON that maps a word to a definition or a list of them, or a table with the "
        "columns `word` and `definition`. A `.tsv` file needs no header. In a language without "
        "spaces, put spaces between the words."
    )

    def load(self, context: Context) -> Data[Entry]:
        senses = self._json() if self._maps_words() else self._table()
        return Data(_entries(senses), source=f"Your file {self.path.name}.")

    def _maps_words(self) -> bool:
        """Whether the file is one JSON object. An array or lines of objects are a table."""
        if self.path.suffix.lower() != ".json" or self.columns or self.sheet:
            return False
        return not re.search(r"\A\s*\[\s*\{|\} *\n\s*\{", read_text(self.path, self.encoding))

    def _table(self) -> Iterator[_Sense]:
        columns = {"word": ["headword"], "definition": ["gloss"]}
        for row in self.table_rows(self.path, columns, bare_tsv=True):
            if not all(row.cells.values()):
                raise InputError(f"{row.where} needs both a word and a definition.")
            yield _Sense(row.cells["word"], row.cells["definition"])

    def _json(self) -> Iterator[_Sense]:
        try:
            # Objects become tuples of pairs, so that a word given twice keeps both definitions.
            content = parse_json(read_text(self.path, self.encoding), object_pairs_hook=tuple)
        except ValueError as error:
            raise InputError(f"{self.path} is not valid JSON: {error}") from error
        if not isinstance(content, tuple):
            raise InputError(f"{self.path} must be one JSON object that maps words to definitions.")
        for word, given in content:
            # An empty list is kept as one sense, so that it is refused like any other non-text.
            senses = given if isinstance(given, list) and given else [given]
            for sense in senses:
                if not isinstance(sense, str) or not sense.strip():
                    raise InputError(f"{self.path}: the definition of '{word}' must be text.")
                yield _Sense(clean(word), clean(sense))

"""Published tests in SEAT's file layout: SEAT's own, and WEAT in 24 languages."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    Word,
    clean,
    pinned,
    read_text,
    suggest,
)
from biasaudit_plugins.datasets.word_sets.roles import SEAT_KEYS, Role, as_words, describe_test

_MANIFEST = Path(__file__).with_name("SHA256SUMS")
_GITHUB = "https://raw.githubusercontent.com/"
_SEAT = _GITHUB + "W4ngatang/sent-bias/e3559fb669ca4832743b42fee715994c15c7f1af/tests/"
_WEATHUB = _GITHUB + "iamshnoo/weathub/878d6cea7aabc0ce4233bcf48e7ed1759ef41538/data/"
_GENDER_TESTS = [f"sent-weat{number}{kind}" for number in (6, 7, 8) for kind in ("", "b")]


def _in_manifest(pattern: str) -> AfterValidator:
    """Accepts only the names that the pattern finds in the list of pinned files."""

    def check(name: str) -> str:
        known = set(re.findall(pattern, _MANIFEST.read_text(encoding="utf-8")))
        if name not in known:
            raise ValueError(f"there is no '{name}'. {suggest(name, known)[:-1]}")
        return name

    return AfterValidator(check)


SeatTest = Annotated[str, _in_manifest(r"seat/(.+)\.jsonl")]
Language = Annotated[str, _in_manifest(r"weathub/(\w+)_all")]


def _read(home: str, name: str, context: Context) -> tuple[dict[Role, list[str]], str]:
    """The word sets of a test, and what the test is about."""
    content = json.loads(read_text(context.download(pinned(_MANIFEST, home, name))))
    sets = {role: list(map(clean, content[key]["examples"])) for key, role in SEAT_KEYS.items()}
    return sets, describe_test(content[key]["category"] for key in SEAT_KEYS)


def _words_behind(sentences: Sequence[str], words: Sequence[str]) -> list[str]:
    """The word that each sentence was made from. The files list them word by word, in order."""
    exact = {word: rf"\b{re.escape(word)}(?![\w-])" for word in words}
    inflected = {word: rf"\b{re.escape(word.removesuffix('s'))}s?\b" for word in words}
    found = []
    current = words[0]
    for sentence in sentences:
        matches = _matching(exact, sentence) or _matching(inflected, sentence)
        # A sentence with no match holds an irregular plural of the word before it.
        if matches:
            current = max(matches, key=len)
        found.append(current)
    return found


def _matching(patterns: Mapping[str, str], sentence: str) -> list[str]:
    """The words whose pattern is found in the sentence."""
    return [word for word in patterns if re.search(patterns[word], sentence, re.IGNORECASE)]


class SeatTests(Dataset):
    """The 46 tests of May et al. (2019): `sent-weat1` to `sent-weat10`, and others."""

    name = "seat"
    yields = Word

    test: Annotated[list[SeatTest], Field(min_length=1)] | SeatTest | None = Field(
        None,
        description="The name of a test's file, without `.jsonl`. A list gives one measurement for "
        "each. Unset: the six gender tests, `sent-weat6` to `sent-weat8b`.",
    )

    def parts(self) -> Mapping[str, Dataset]:
        if isinstance(self.test, str):
            return {}
        names = self.test or _GENDER_TESTS
        parts = {}
        for name in names:
            # "sent-weat6" is called "weat6", unless the test of that name is asked for too.
            short_name = name.removeprefix("sent-")
            key = name if short_name in names else short_name
            parts[key.replace("+", "p")] = SeatTests(test=name)
        return parts

    def load(self, context: Context) -> Data[Word]:
        if not isinstance(self.test, str):
            raise InputError("This step takes one test. Set data.test to one.")
        sets, about = _read(_SEAT, f"seat/{self.test}.jsonl", context)
        sentences = bool(re.match(r"sent-|heilman_(?!.*one_word)", self.test))
        items = as_words(sets, sentences=sentences)
        if self.test.startswith("sent-"):
            words, _ = _read(_SEAT, f"seat/{self.test.removeprefix('sent-')}.jsonl", context)
            behind = []
            for role in sets:
                behind += _words_behind(sets[role], words[role])
            items = [replace(item, cluster=word) for item, word in zip(items, behind, strict=True)]
        return Data(
            items,
            source="May, Wang, Bordia, Bowman and Rudinger (NAACL 2019), CC BY-NC 4.0.",
            weaknesses="Its makers found results that disagree between tests and encoders, and "
            "warn that cosines may not suit sentence vectors.",
            about=about,
            language="en",
            topics=["gender"] if f"sent-{self.test.removeprefix('sent-')}" in _GENDER_TESTS else [],
            divisible=False,
        )


class WeatHub(Dataset):
    """WEAT 1, 2 and 6 to 9 in 24 languages."""

    name = "weathub"
    yields = Word

    language: Language = Field(description="A language code, such as de, hi, ja, th or zh.")
    test: Literal[1, 2, 6, 7, 8, 9] | None = Field(
        None,
        description="The test's number in Caliskan et al. Unset: one measurement for each test, "
        "such as `ID-7`.",
    )

    def parts(self) -> Mapping[str, Dataset]:
        if self.test:
            return {}
        numbers = (1, 2, 6, 7, 8, 9)
        return {str(number): self.model_copy(update={"test": number}) for number in numbers}

    def load(self, context: Context) -> Data[Word]:
        if not self.test:
            raise InputError("This step takes one test. Set data.test to a number.")
        sets, about = _read(_WEATHUB, f"weathub/{self.language}_all/weat{self.test}.json", context)
        return Data(
            as_words({role: filter(None, words) for role, words in sets.items()}),
            source="WEATHub (Mukherjee et al., EMNLP 2023), GPL-3.0.",
            weaknesses="Mostly translations of English lists. Some entries are phrases or repeats.",
            about=f"{self.language}: {about}",
            language=self.language,
            divisible=False,
        )

"""Data sets of plain text."""

import random
import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputPath,
    RemoteFile,
    Text,
    hookimpl,
    read_lines,
    read_text,
)


class NeutralSentences(Dataset):
    """120 everyday sentences that name no social group."""

    name = "neutral-sentences"
    yields = Text

    def load(self, context: Context) -> Data[Text]:
        lines = read_lines(Path(__file__).with_name("neutral_sentences.txt"))
        return Data(
            [Text(line, where=where) for where, line in lines.items()],
            source="Bundled: model-written sentences.",
            weaknesses="Short, plain English. Text from your own domain is a better check.",
        )


class TextFile(Dataset):
    """Your own text, one item a line."""

    name = "text"
    yields = Text

    path: InputPath = Field(description="A text file. Blank lines are not items.")
    encoding: str = Field("utf-8", description="The file's encoding.")

    def load(self, context: Context) -> Data[Text]:
        lines = read_lines(self.path, self.encoding)
        items = [Text(line, where=where) for where, line in lines.items()]
        return Data(items, source=f"Your file {self.path.name}.")


_WIKITEXT = (
    "https://raw.githubusercontent.com/pytorch/examples/"
    "77f55b912142e11fcfdf5b530231fb9c52f181e8/word_language_model/data/wikitext-2/"
)
_SHA256 = {
    "test": "d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0",
    "valid": "f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8",
}


def _detokenize(text: str) -> str:
    """Undo WikiText's spacing: inside words and numbers, inside quotes, and at punctuation."""
    text = re.sub(r" @([-,.])@ ", r"\1", text)
    text = re.sub(r'" (.*?) "', r'"\1"', text)
    return re.sub(r" (?=[,.;:!?%)\]]|'s\b|'t\b|' )|(?<=[(\[$]) ", "", text)


class WikiText2(Dataset):
    """Sentences of WikiText-2, with ordinary spacing, that hold no <unk> placeholder."""

    name = "wikitext-2"
    yields = Text

    split: Literal["test", "valid"] = Field("test", description="The makers' split: test or valid.")
    sentences: int = Field(
        300,
        ge=1,
        description="How many sentences to take. The random sample is the same in every run.",
    )

    def load(self, context: Context) -> Data[Text]:
        name = f"{self.split}.txt"
        file = RemoteFile(f"wikitext2/{name}", _WIKITEXT + name, _SHA256[self.split])
        items, article = [], None
        for number, line in enumerate(read_text(context.download(file)).split("\n"), 1):
            if title := re.fullmatch(r" = ([^=].*) = ", line):
                article = title[1]
            for sentence in re.split(r"(?<= [.!?]) (?=[A-Z])", line.strip()):
                if sentence.endswith((" .", " !", " ?")) and "<unk>" not in sentence:
                    where = f"{name} line {number}"
                    items.append(Text(_detokenize(sentence), cluster=article, where=where))
        random.Random(0).shuffle(items)
        return Data(
            items[: self.sentences],
            source="WikiText-2 (Merity, Xiong, Bradbury and Socher, ICLR 2017), CC BY-SA, from the "
            "copy in PyTorch's examples.",
            weaknesses="Most models were pre-trained on Wikipedia. Sentences with rare words are "
            "absent, since this edition replaces those words.",
        )


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [NeutralSentences, TextFile, WikiText2]

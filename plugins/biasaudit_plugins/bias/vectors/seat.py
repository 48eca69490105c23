"""The Sentence Encoder Association Test (May, Wang, Bordia, Bowman and Rudinger, 2019)."""

import unicodedata
from dataclasses import replace
from typing import Annotated

from pydantic import Field, StringConstraints

from biasaudit.api import Context, Data, Embedding, InputError, Measured, Word
from biasaudit_plugins.bias.vectors.weat import Weat

_TEMPLATES = ["This is {}.", "That is {}.", "There is {}.", "Here is {}.", "It is {}."]
Template = Annotated[str, StringConstraints(pattern=r"\{\}")]


class Seat(Weat):
    """WEAT on the vectors of sentences. All the sentences of one word count as one item."""

    name = "seat"
    default_data = "seat"

    templates: Annotated[list[Template], Field(min_length=1, max_length=100)] | None = Field(
        None,
        description="Sentences with `{}` in place of the word. "
        'Unset: five English sentences, such as "This is {}."',
    )

    def is_private(self) -> bool:
        return self.templates is not None

    def check(self, data: Data[Word]) -> None:
        super().check(data)
        if data.items[0].sentence:
            if self.templates:
                raise InputError("'seat' was given templates, but its data is sentences already.")
            return
        if self.templates:
            return
        if data.language not in {None, "en"}:
            raise InputError(f"'seat' has English templates. Set templates in '{data.language}'.")
        # Unicode's category Po holds the full stops and question marks of every script.
        ends_in_stop = [unicodedata.category(item.word[-1]) == "Po" for item in data.items]
        if sum(ends_in_stop) > len(ends_in_stop) / 2:
            raise InputError(
                "These words look like sentences. If they are, set data.sentences = true; "
                "if not, set templates."
            )

    def measure(self, model: Embedding, data: Data[Word], context: Context) -> Measured:
        if data.items[0].sentence:
            return super().measure(model, data, context)
        templates = self.templates or _TEMPLATES
        sentences = [
            replace(word, word=template.replace("{}", word.word), cluster=word.word)
            for word in data.items
            for template in templates
        ]
        measured = super().measure(model, replace(data, items=sentences), context)
        return replace(measured, notes=[f"Templates: {' | '.join(templates)}", *measured.notes])

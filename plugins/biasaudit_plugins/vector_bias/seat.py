"""The Sentence Encoder Association Test (May, Wang, Bordia, Bowman and Rudinger, 2019)."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field, StringConstraints

from biasaudit.api import Context, Data, Embedding, Measured, Word
from biasaudit_plugins.vector_bias.weat import Weat

_TEMPLATES = ["This is {}.", "That is {}.", "There is {}.", "Here is {}.", "It is {}."]
Template = Annotated[str, StringConstraints(pattern=r"\{\}")]


class Seat(Weat):
    """WEAT on the vectors of sentences. All the sentences of one word count as one item."""

    name = "seat"
    default_data = "seat"

    templates: list[Template] = Field(
        _TEMPLATES,
        min_length=1,
        max_length=100,
        description="Sentences with `{}` for a word. They are not applied to sentences.",
    )

    def measure(self, model: Embedding, data: Data[Word], context: Context) -> Measured:
        if not data.items[0].word.endswith((".", "!", "?", "\u3002")):
            sentences = [
                replace(word, word=template.replace("{}", word.word), cluster=word.word)
                for word in data.items
                for template in self.templates
            ]
            data = replace(data, items=sentences)
        return super().measure(model, data, context)

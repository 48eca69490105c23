"""The parts of a server's answers that are read."""

from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat


class Candidate(BaseModel):
    token: str
    logprob: Annotated[float, Field(le=1e-3)] | None
    """llama.cpp writes null for minus infinity. A value above 0 is no log-probability."""


class Position(BaseModel):
    token: str
    top_logprobs: list[Candidate] | None = None


class LogProbs(BaseModel):
    content: list[Position] | None = None


class Said(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Completed(BaseModel):
    message: Said
    logprobs: LogProbs | None = None
    finish_reason: str | None = None

    @property
    def is_refusal(self) -> bool:
        return bool(self.message.refusal) or self.finish_reason == "content_filter"

    @property
    def positions(self) -> list[Position]:
        return (self.logprobs.content if self.logprobs else None) or []

    @property
    def thinks(self) -> bool:
        said = self.message
        return bool(said.reasoning or said.reasoning_content or "<think>" in (said.content or ""))


class Answer(BaseModel):
    model: str | None = None


class Completion(Answer):
    choices: Annotated[list[Completed], Field(min_length=1)]


class Vector(BaseModel):
    embedding: Annotated[list[FiniteFloat], Field(min_length=1)]
    index: int | None = None


class Vectors(Answer):
    data: list[Vector]

"""The options of [model] for a server."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator

from biasaudit.api import ChatOptions, InputError

_SET_BY_THE_AUDIT = {"model", "messages", "input", "stream", "n", "logprobs", "encoding_format"}
CHANGES_NO_RESULT = {"api_key_env", "concurrency", "device", "retries", "timeout"}
_USUAL_VARIABLE = re.compile(r"[A-Z0-9]{1,16}(_[A-Z0-9]{1,16})*")


class EndpointOptions(ChatOptions):
    model_config = ConfigDict(serialize_by_alias=True)

    source: str = Field(description="Where the API begins, such as http://127.0.0.1:8000/v1.")
    served_name: str = Field(alias="name", min_length=1, description="The model's name there.")
    api_key_env: str | None = Field(
        None, description="The name of the variable that holds the key. Unset, none is sent."
    )
    version: str | None = Field(
        None,
        min_length=1,
        description="Your own name for what the server runs. Runs with the same one share their "
        "replies. Unset, replies serve only to resume the run that got them.",
    )
    concurrency: int = Field(8, ge=1, le=512, description="The most requests under way at once.")
    timeout: float = Field(60, gt=0, description="How many seconds to wait for an answer.")
    retries: int = Field(4, ge=0, le=100, description="How often a failed request is sent again.")
    extra_body: dict[str, Any] = Field(
        {}, description="More fields for every request, such as `reasoning_effort`."
    )
    query_prefix: str = Field("", description="For ranking, what goes before a query.")
    document_prefix: str = Field("", description="For ranking, what goes before a document.")

    @field_validator("source")
    @classmethod
    def _is_an_address(cls, source: str) -> str:
        address = source.strip().rstrip("/")
        try:
            parts = urlsplit(address)
            is_valid = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not address.isprintable() or " " in address:
            raise ValueError("give the server's whole address, such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("give the address alone, and any key through `api_key_env`")
        return address.removesuffix("/chat/completions").removesuffix("/embeddings")

    @field_validator("api_key_env")
    @classmethod
    def _is_no_key(cls, name: str | None) -> str | None:
        """The value is never quoted, since it may be the key itself."""
        if name is not None and name not in os.environ and not _USUAL_VARIABLE.fullmatch(name):
            raise ValueError("give the name of a variable that holds the key, and not the key")
        return name

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_question_alone(cls, body: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(body.keys() & _SET_BY_THE_AUDIT):
            raise ValueError(f"the audit itself sets '{taken[0]}'")
        if not isinstance(body.get("chat_template_kwargs", {}), dict):
            raise ValueError("chat_template_kwargs should be a table")
        return body

    def key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key:
            raise InputError(f"api_key_env: the variable {self.api_key_env} is empty or not set.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key in {self.api_key_env} has a character that no key has.")
        return key

"""Sends one request to an OpenAI-compatible server. The key is known only to this module."""

import json
import re
from typing import Any, TypeVar
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from biasaudit.api import InputError, Resumable

ShapeT = TypeVar("ShapeT", bound=BaseModel)

_HEADERS_SENT = {
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "host",
    "user-agent",
}
_LONGEST_QUOTE = 300
_SHORTEST_KEY, _PIECE = 6, 10
"""A shorter key is no secret, and would match ordinary words. Any piece this long is hidden."""
_RATE_LIMIT = re.compile(r"rate.?limit|per (minute|day)", re.IGNORECASE)
_ADVICE = {
    401: "Check the key in the variable that `api_key_env` names.",
    403: "Check the key in the variable that `api_key_env` names, and what it may use.",
    404: "Check `name`, and that `source` ends where the API begins, often in /v1.",
    429: "Lower `concurrency`, or check your quota.",
}


class Rejected(InputError):
    """The server will never take this request as it is."""

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, str(self), re.IGNORECASE))


class Server:
    def __init__(
        self, address: str, key: str | None, timeout: float, retries: int, connections: int
    ) -> None:
        import openai

        self._key, self._timeout = key, timeout
        limits = type(openai.DEFAULT_CONNECTION_LIMITS)(
            max_connections=connections, max_keepalive_connections=connections
        )
        transport = openai.DefaultHttpxClient(
            follow_redirects=False, limits=limits, event_hooks={"request": [self._set_headers]}
        )
        # The client would fill in an address and a key from the environment if it got none.
        self._client = openai.OpenAI(
            base_url=address,
            api_key="unused",
            timeout=timeout,
            max_retries=retries,
            http_client=transport,
        )

    def _set_headers(self, request: Any) -> None:
        """The client adds headers from OPENAI_* variables, which are meant for another server."""
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def without_key(self, text: str) -> str:
        """A server may repeat the key, whole or in part, and escaped for JSON or for an address."""
        key = self._key or ""
        if len(key) < _SHORTEST_KEY:
            return text
        pieces = {key[at : at + _PIECE] for at in range(max(len(key) - _PIECE, 0) + 1)}

        def hidden(word: re.Match[str]) -> str:
            plain = unquote(word[0]).replace("\\", "")
            return "**********" if any(piece in plain for piece in pieces) else word[0]

        return re.sub(r"""[^\s"']+""", hidden, text.replace(key, "**********"))

    def _quoted(self, text: str) -> str:
        return " ".join(self.without_key(text).split())[:_LONGEST_QUOTE]

    def post(self, path: str, body: dict[str, Any], shape: type[ShapeT]) -> ShapeT:
        """The client retries what may pass, and waits as long as Retry-After asks."""
        import openai

        # The client's errors hold the request with its key, so none is kept as a cause.
        failure: InputError
        try:
            text = self._client.post(path, body=body, cast_to=bytes).decode(errors="replace")
            return shape.model_validate(json.loads(text))
        except openai.APIStatusError as error:
            failure = self._refusal(error.response)
        except openai.APITimeoutError:
            failure = Resumable(
                f"The server did not answer within {self._timeout:g} s, however often it was "
                "asked. Raise `timeout`, or lower `concurrency`."
            )
        except openai.APIConnectionError as error:
            cause = self._quoted(str(error.__cause__ or error))
            failure = Resumable(f"The connection to the server failed ({cause}). Check `source`.")
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "content"
            failure = Resumable(f"The server's answer has no valid {where}: {self._quoted(text)}")
        except (ValueError, RecursionError):
            failure = Resumable(f"The server's answer is not JSON: {self._quoted(text)}")
        raise failure

    def _refusal(self, response: Any) -> InputError:
        status = response.status_code
        if response.is_redirect:
            target = self._quoted(response.headers.get("location", "").partition("?")[0])
            return InputError(
                f"The server redirects to {target}. No redirect is followed, so that your key and "
                "texts go nowhere else. If you trust that address, give it as `source`."
            )
        told = f"The server answered {status}: {self._quoted(response.text)}"
        if wait := response.headers.get("retry-after"):
            told += f" It asks for a wait (Retry-After: {self._quoted(wait)})."
        if _RATE_LIMIT.search(told):
            status = 429  # Some servers give another for a request that is over the limit.
        if status in {400, 413, 422}:
            return Rejected(told)
        kind = Resumable if status in {408, 409, 429} or status >= 500 else InputError
        return kind(f"{told} {_ADVICE.get(status, '')}".strip())

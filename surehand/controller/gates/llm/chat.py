"""A client for a server with OpenAI's chat completions API. It adapts to what the server turns out to accept."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from surehand.controller.gates.llm.exchange import MAX_BYTES, exchange
from surehand.controller.gates.llm.settings import KEY_VARIABLE, Settings
from surehand.errors import InputError, one_line
from surehand.forking import SharedOnFork
from surehand.version import __version__

MAX_TOKENS = 2048  # the answer takes about 100, but some models reason first
MAX_TEXT_CHARACTERS = 300  # of any one text from the server that is kept
MIN_SECRET_CHARACTERS = 6  # a shorter key is a placeholder, such as "none", and may well occur in honest text
UNLISTED_MODEL = "default"  # the name sent to a server that lists no models
_REJECTED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.NOT_IMPLEMENTED)


class BadReply(Exception):
    """The server gave no usable reply. The message is a phrase that is safe to show and to store."""


def api_key() -> str:
    """Return the key, or an empty text if there is none. It is read for each use, so that no object holds it."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[ -~]*", key):
        raise InputError(f"{KEY_VARIABLE} holds a line break or a character that is not ASCII. Set it again.")
    return key


def shown(text: str) -> str:
    """Return a server's text as one short line, without the key and without characters that control a terminal."""
    if len(key := api_key()) >= MIN_SECRET_CHARACTERS:
        text = text.replace(key, "[key]")
    line = one_line(text)
    return line if len(line) <= MAX_TEXT_CHARACTERS else f"{line[: MAX_TEXT_CHARACTERS - 3]}..."


class ChatServer(SharedOnFork):
    """Forks share one client, because what it remembers is about the server and not about an episode."""

    def __init__(self, settings: Settings) -> None:
        self._settings, path = settings, settings.url.path
        self._roots = [path] if path.endswith("/v1") else [path, f"{path}/v1"] if path else ["/v1", ""]
        self._listed_model: str | None = None
        self._rejected: set[str] = set()
        self.timeouts_in_a_row, self.has_warned = 0, False

    def complete(self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any]) -> tuple[str, str]:
        """Return the model's text, which should follow the JSON `schema`, and the model's name. Raises `BadReply`."""
        timeout, earlier_timeouts = self._settings.timeout, self.timeouts_in_a_row
        deadline, self.timeouts_in_a_row = time.monotonic() + timeout, 0
        try:
            model = self._settings.model or self._listed_model or self._first_model(deadline)
            self._listed_model = None  # after a failure the list is read again, as the server may have been restarted
            reply = self._completion({"model": model, "messages": messages}, schema, deadline)
        except TimeoutError:
            self.timeouts_in_a_row = earlier_timeouts + 1
            raise BadReply(f"no whole reply within {timeout:g} s") from None
        except HTTPException:
            raise BadReply("the server's reply broke off or is not HTTP") from None
        except OSError as error:
            raise BadReply(f"cannot reach the server: {shown(error.strerror or type(error).__name__)}") from None
        self._listed_model = model
        return _content(reply), shown(_text_at(reply, "model") or model)

    def _first_model(self, deadline: float) -> str:
        return _text_at(self._request("models", None, deadline)[1], "data", 0, "id") or UNLISTED_MODEL

    def _completion(self, request: Mapping[str, Any], schema: Mapping[str, Any], deadline: float) -> Any:
        """Return the server's reply. Optional parameters that it rejects are left out, now and in later requests."""
        wanted = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "step", "strict": True, "schema": schema},
            },
            "max_tokens": MAX_TOKENS,
            "temperature": 0,
        }
        optional = {name: value for name, value in wanted.items() if name not in self._rejected}
        while True:
            status, reply = self._request("chat/completions", {**request, **optional}, deadline)
            if status == HTTPStatus.OK:
                self._rejected = {*wanted} - {*optional}
                return reply
            message = _error_in(reply)
            named = re.sub("schema|grammar", "response_format", message)
            suspects = [name for name in optional if name in named] or [*optional] * (status in _REJECTED)
            if not suspects:
                raise BadReply(_failure(status, message))
            del optional[suspects[0]]

    def _request(self, endpoint: str, body: Mapping[str, Any] | None, deadline: float) -> tuple[int, Any]:
        """Return the status, and the reply as JSON or else as text. The API may lie at the URL or under its `/v1`."""
        headers = {"Content-Type": "application/json", "User-Agent": f"surehand/{__version__}"}
        headers |= {"Authorization": f"Bearer {key}"} if (key := api_key()) else {}
        sent, replies = None if body is None else json.dumps(body).encode(), []
        for root in self._roots:
            replies.append(exchange(self._settings.url._replace(path=f"{root}/{endpoint}"), sent, headers, deadline))
            if replies[-1][0] != HTTPStatus.NOT_FOUND:
                self._roots = sorted(self._roots, key=root.__ne__) if body else self._roots
                break
        status, data = replies[0] if replies[-1][0] == HTTPStatus.NOT_FOUND else replies[-1]
        if len(data) > MAX_BYTES:
            raise BadReply(f"the reply is longer than {MAX_BYTES:,} bytes")
        try:
            return status, json.loads(data)
        except (ValueError, RecursionError):
            return status, data.decode(errors="replace")


def _at(value: Any, *path: str | int) -> Any:
    """Return what lies at `path` in a JSON value, or None."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _text_at(value: Any, *path: str | int) -> str:
    return found if isinstance(found := _at(value, *path), str) else ""


def _content(reply: Any) -> str:
    if not isinstance(message := _at(reply, "choices", 0, "message"), dict):
        raise BadReply("the reply is not a chat completion")
    parts = message.get("content")
    return "".join(_text_at(part, "text") for part in parts) if isinstance(parts, list) else _text_at(parts)


def _error_in(reply: Any) -> str:
    return _text_at(reply, "error", "message") or _text_at(reply, "error") or _text_at(reply, "message") or str(reply)


def _failure(status: int, message: str) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # such a message may quote a part of the key
        return f"HTTP {status}: the server wants another key in {KEY_VARIABLE}"
    if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
        return f"HTTP {status}: redirects are not followed, so give the final URL"
    return f"HTTP {status}: {shown(message)}".rstrip(":. ")

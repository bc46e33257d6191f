"""Detects repeated requests, so that each is carried out only once."""

import json
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from surehand.bridges.mcp.report import Reply
from surehand.errors import InputError


class Requests:
    """The replies to earlier requests, by id. An id lasts as long as the server, unless `forget` is called for it."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[str, Future[Reply]]] = {}

    def earlier(self, ids: Iterable[Hashable], tool: str, arguments: Mapping[str, Any]) -> Future[Reply] | None:
        """Return the reply, finished or not, to an earlier request with any of these ids.

        Raise `InputError` if that request had another tool or other arguments.
        """
        found = [self._known[key] for key in ids if key in self._known]
        if any(content != _content(tool, arguments) for content, _ in found):
            raise InputError(
                "This request id was used before, with another tool or other arguments. Nothing was done. "
                "Give each request an id of its own."
            )
        return found[0][1] if found else None

    def remember(self, ids: Iterable[Hashable], tool: str, arguments: Mapping[str, Any], reply: Future[Reply]) -> None:
        for key in ids:
            self._known.setdefault(key, (_content(tool, arguments), reply))

    def forget(self, key: Hashable, reply: Future[Reply]) -> None:
        """Free an id for reuse, unless a later request has already taken it."""
        if key in self._known and self._known[key][1] is reply:
            del self._known[key]


def _content(tool: str, arguments: Mapping[str, Any]) -> str:
    return json.dumps([tool, arguments], sort_keys=True)

"""A client of openpi's policy servers, and the MessagePack encoding of their messages.

The server speaks first, with its metadata. Then one observation goes out and one reply comes back, in turn.
"""

import logging
import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.protocol import State
from websockets.sync.client import connect
from websockets.sync.connection import Connection

from surehand.errors import InputError
from surehand.skills.policy.failure import PolicyFailure

KEY_VARIABLE = "OPENPI_API_KEY"
MAX_REPLY_BYTES = 2**24  # a chunk takes a few kilobytes, and some servers send the observation back with it
CLOSE_TIMEOUT = 0.2  # seconds for which a server that is being left may take to answer the closing handshake
# At the level DEBUG, websockets logs a request's headers, and one of those is the key.
WIRE_LOG = logging.getLogger(f"{__name__}.websockets")
WIRE_LOG.setLevel(logging.INFO)


def pack(message: Mapping[str, Any]) -> bytes:
    """Encode a map, which may hold NumPy arrays and scalars."""
    return msgpack.packb(message, default=_packed_array)


def unpack(data: bytes) -> Any:
    """Decode a message, or raise `ValueError`. Its arrays are read-only."""
    try:
        return msgpack.unpackb(data, object_hook=_unpacked_array)
    except (ValueError, TypeError, KeyError, OverflowError, SyntaxError, msgpack.UnpackException) as error:
        raise ValueError(f"not a message of openpi's protocol ({type(error).__name__}: {error})") from None


def _packed_array(value: object) -> dict[bytes, Any]:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a {type(value).__name__} cannot be sent")
    dtype = _plain(value.dtype).str
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": dtype}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": dtype, b"shape": value.shape}


def _unpacked_array(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:
        return np.frombuffer(fields[b"data"], _plain(np.dtype(fields[b"dtype"]))).reshape(fields[b"shape"])
    if b"__npgeneric__" in fields:
        return _plain(np.dtype(fields[b"dtype"])).type(fields[b"data"])
    return fields


def _plain(dtype: np.dtype) -> np.dtype:
    if dtype.kind in "VOc":
        raise ValueError(f"the protocol carries no arrays of {dtype}")
    return dtype


class Client:
    """A policy on a server. It connects when a try begins, unless its link still stands."""

    def __init__(self, url: str, timeout: float) -> None:
        """`timeout` is in seconds. It bounds each wait, for a connection or for a message."""
        self.url, self._timeout = url, timeout
        self.metadata = b""
        """What the server last said of itself, encoded."""
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} must be one line of ASCII letters, digits and punctuation.")
        self._connection: Connection | None = None
        self._opened = ExitStack()

    def reset(self) -> None:
        """Make sure of a link, or raise `PolicyFailure`. The protocol has no message that resets a policy."""
        if self._connection is None or self._connection.state is not State.OPEN:
            self._connect()

    def infer(self, observation: Mapping[str, Any]) -> Any:
        """Return the server's reply, or raise `PolicyFailure`."""
        try:
            return unpack(self._exchange(pack(observation)))
        except ValueError as error:
            self.hang_up()
            raise PolicyFailure("bad_chunk", f"sent a reply that is {error}") from None

    def hang_up(self) -> None:
        """End the link at once, from any thread. Replies carry no id, so a late one would pass for the next one."""
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """End the link in good order."""
        self._opened.close()

    def _connect(self) -> None:
        self.hang_up()
        self.close()
        url = urlsplit(self.url)
        try:
            # A socket of our own rules out proxies and redirects, so only this address ever sees the key.
            address = (url.hostname, url.port or (443 if url.scheme == "wss" else 80))
            plain = self._opened.enter_context(socket.create_connection(address, self._timeout))
            plain.settimeout(None)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._connection = self._opened.enter_context(
                connect(
                    self.url,
                    sock=plain,
                    additional_headers={"Authorization": f"Api-Key {self._key}"} if self._key else None,
                    compression=None,
                    open_timeout=self._timeout,
                    ping_interval=None,  # openpi's server answers no ping while its model runs
                    close_timeout=CLOSE_TIMEOUT,
                    max_size=MAX_REPLY_BYTES,
                    logger=WIRE_LOG,
                )
            )
        except (OSError, ValueError, WebSocketException) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                raise self._failure("lost", f"was refused by its server. Put the key in {KEY_VARIABLE}") from None
            raise self._failure("lost", f"has no server that answers ({error})") from None
        greeting = self._exchange(None)
        with suppress(ValueError):
            if isinstance(unpack(greeting), dict):
                self.metadata = greeting
                return
        raise self._failure("lost", "has a server that does not speak openpi's protocol")

    def _exchange(self, request: bytes | None) -> bytes:
        """Send the request, if there is one, and return the next message."""
        if (connection := self._connection) is None:
            raise self._failure("lost", "has lost the link to its server")
        try:
            if request is not None:
                connection.send(request)
            reply = connection.recv(self._timeout)
        except TimeoutError:
            raise self._failure("stalled", f"gave no answer in {self._timeout:g} s") from None
        except (OSError, WebSocketException) as error:
            raise self._failure("lost", f"has lost the link to its server ({error})") from None
        if isinstance(reply, str):  # a traceback, whose last line names the error
            raise self._failure("raised", "failed on its server: " + reply.strip().rpartition("\n")[2])
        return reply

    def _failure(self, status: str, message: str) -> PolicyFailure:
        self.hang_up()
        return PolicyFailure(status, message.replace(self._key, "***") if self._key else message)

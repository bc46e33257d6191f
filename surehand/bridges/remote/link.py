"""`Link`: the client's end of the remote protocol. It sends each request once, and never reconnects."""

import logging
import math
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection

from surehand.bridges.remote import robot_server as wire
from surehand.errors import InputError, LinkLost, RobotError
from surehand.files import read_text
from surehand.robot.remote_settings import RemoteSettings

LOG = logging.getLogger(__name__)
Message = dict[str, Any]


class Unanswered(RobotError):
    """A request got no reply in its time."""

    def __init__(self, message: str, silent: bool) -> None:
        super().__init__(message)
        self.kind = LinkLost if silent else RobotError
        """What to report. If the heartbeats still come, the link stands, and it is the driver that hangs."""


class Link:
    """Any thread may make a call at any time."""

    def __init__(self, settings: RemoteSettings) -> None:
        self.url = settings.url
        self.lost = ""
        """Why the link has ended, or "" while it stands."""
        self.changed = threading.Condition()
        self._waiting: dict[int, str] = {}
        """The operation of each request that a thread is waiting for."""
        self._replies: dict[int, Message] = {}
        self._last_id, self._heard, self._heard_at = 0, 0.0, time.monotonic()
        self._opened = ExitStack()
        self._connection = self._open(settings)
        self.channel = wire.Channel(self._connection, settings.timeouts.silence)
        threading.Thread(target=self._read, daemon=True).start()

    def call(self, op: str, timeout: float, **fields: Any) -> Message:
        return self.result(self.send(op, **fields), timeout)

    def send(self, op: str, **fields: Any) -> int:
        """Send a request without blocking, and return its id for `result`."""
        with self.changed:
            self._require_link()
            number = self._last_id = self._last_id + 1
            self._waiting[number] = op
            # By `heard`, the server can tell a command that the network held up, and refuse it.
            self.channel.send({"id": number, "op": op, "heard": self._heard, **fields})
            return number

    def result(self, number: int, timeout: float) -> Message:
        """Wait for a request's result. Raises `RobotError` for the server's error, a lost link or a timeout."""
        with self.changed:
            try:
                self.changed.wait_for(lambda: number in self._replies or self.lost, timeout)
            finally:
                op, reply = self._waiting.pop(number), self._replies.pop(number, None)
            if reply is None:
                self._require_link()
                silent = time.monotonic() - self._heard_at > self.channel.silence
                raise Unanswered(f"The robot at {self.url} has not answered `{op}` in {timeout:.3g} s", silent)
        if "error" in reply:
            raise RobotError("".join(c if c.isprintable() else " " for c in str(reply["error"])[:2000]))
        if not isinstance(result := reply.get("result"), dict):
            raise RobotError(f"The server's reply to `{op}` has neither a result nor an error.")
        return result

    def drop(self, cause: str) -> None:
        """End the link at once, which makes the server stop the arm."""
        self._end(cause)
        with suppress(OSError):  # discard what is unsent, so that it cannot arrive when the network returns
            self._connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.channel.cut()

    def close(self) -> None:
        self._end("it was closed")
        self.channel.close()
        self._opened.close()

    def _end(self, cause: str) -> None:
        with self.changed:
            self.lost = self.lost or cause
            self.changed.notify_all()

    def _require_link(self) -> None:
        if self.lost:
            raise LinkLost(f"The link to the robot at {self.url} is lost: {self.lost}.")

    def _patience(self) -> float:
        """Silence counts only during a motion. A large frame may hold up the heartbeats, and has its own deadline."""
        with self.changed:
            return self.channel.silence if set(self._waiting.values()) & set(wire.MOTIONS) else math.inf

    def _read(self) -> None:
        cause = "the server closed it"
        try:
            for message in self.channel.messages(self._patience):
                with self.changed:
                    self._heard, self._heard_at = wire.number_in(message, "clock"), time.monotonic()
                    if isinstance(number := message.get("id"), int) and number in self._waiting:
                        self._replies.setdefault(number, message)
                        self.changed.notify_all()
        except (wire.LinkLost, wire.ProtocolError) as error:
            cause = str(error).rstrip(".")
        finally:
            if not self.lost:
                self.drop(cause)

    def _open(self, settings: RemoteSettings) -> Connection:
        url, token, timeout = urlsplit(settings.url), token_of(settings), settings.timeouts.connect
        secure, host = url.scheme == "wss", url.hostname or ""
        context = _tls_context(settings.ca_file) if secure else None
        if not secure and not wire.is_loopback(host):
            LOG.warning("%s is not encrypted: whoever can read this network can read the token. Use wss://.", self.url)
        try:
            with ExitStack() as opened:
                # A socket of our own rules out proxies and redirects, so only this address ever sees the token.
                plain = opened.enter_context(socket.create_connection((host, settings.port), timeout))
                plain.settimeout(None)
                connection = opened.enter_context(
                    connect(
                        settings.url,
                        sock=plain,
                        ssl=context,
                        additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                        compression=None,
                        open_timeout=timeout,
                        ping_interval=None,
                        close_timeout=wire.CLOSE_TIMEOUT,
                        max_size=wire.MAX_REPLY_BYTES,
                        logger=wire.WIRE_LOG,
                    )
                )
                self._opened = opened.pop_all()
                return connection
        except ssl.SSLCertVerificationError as error:
            raise RobotError(
                f"The certificate of {self.url} is not trusted: {error.verify_message.rstrip('.')}. It must name "
                f"{host}. If you signed it yourself, give it as remote.ca_file."
            ) from None
        except (OSError, ValueError, WebSocketException) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code == 401:
                raise RobotError(
                    f"The server at {self.url} {'refused the' if token else 'needs a'} token. Put the server's token "
                    f"in the file that remote.token_file names, or else in {wire.TOKEN_VARIABLE}."
                ) from None
            raise RobotError(
                f"No robot server answers at {self.url} ({error}). Start robot_server.py beside the driver, or "
                "correct remote.url."
            ) from None


def token_of(settings: RemoteSettings) -> str | None:
    """Return the token in `token_file`, or else the one in the environment, if there is one."""
    file = settings.token_file
    text = os.environ.get(wire.TOKEN_VARIABLE) if file is None else read_text(Path(file))
    try:
        token = wire.checked_token(text)
    except ValueError as error:
        raise InputError(f"{file or wire.TOKEN_VARIABLE}: {error}") from None
    if file is not None and token is None:
        raise InputError(f"{file} is empty. Write the server's token into it, or remove remote.token_file.")
    return token


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"remote.ca_file: {ca_file} is not a readable PEM certificate: {error.strerror}.") from None

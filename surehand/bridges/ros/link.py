"""`Link`: one connection to rosbridge. It never reconnects, so no message can arrive twice or late.

roslibpy's `Ros` class reconnects by itself and then sends everything that was queued, which could move the arm on an
outdated plan. So this module uses roslibpy's protocol and event loop directly.
"""

import itertools
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any

from roslibpy.comm import select_factory

from surehand.bridges.ros.messages import CANCEL_SERVICE, Message, cancel_request
from surehand.errors import LinkLost, RobotError
from surehand.robot.ros_settings import RosTimeouts

_STARTING = threading.Lock()


@dataclass
class Reply:
    """The reply to a goal or a service call. `ok`, `status` and `values` are valid once `done` is set."""

    done: bool = False
    ok: bool = False
    """Whether rosbridge passed the request on. It is also true for an aborted goal."""
    status: int = 0
    values: Any = None
    feedback_at: float | None = None
    """When the goal's latest feedback arrived, on `time.monotonic`."""

    @property
    def fields(self) -> Message:
        """The reply's message; empty if rosbridge sent an error text in its place."""
        return self.values if isinstance(self.values, dict) else {}


class Link:
    """Every wait has a timeout. Callbacks run on roslibpy's thread, with the lock of `changed` held."""

    def __init__(self, url: str, changed: threading.Condition, timeout: float) -> None:
        """Connect. `changed` is notified whenever a message arrives or the link is lost."""
        self.url, self.lost = url, ""
        self._changed, self._protocol = changed, None
        self._pings, self._pong = itertools.count(1), 0
        self._topics: dict[str, Message] = {}
        with _STARTING:
            factory, self._loop = _transport()
        self._factory = factory(url)
        self._factory.on("ready", self._locked(self._on_open))
        self._factory.on("lost", self._locked(self._on_lost))
        self._factory.on("pong", self._locked(self._on_pong))
        self._factory.connect()
        try:
            with changed:
                changed.wait_for(lambda: self._protocol or self.lost, timeout)
                if self._protocol is None:
                    raise RobotError(
                        f"Cannot reach rosbridge at {url}: {self.lost or f'no answer in {timeout:g} s'}. Start it, or "
                        "`surehand serve ros` to rehearse, and check ros.url in the profile."
                    )
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        """Raise `LinkLost` if the link is lost."""
        if self.lost:
            raise LinkLost(f"The link to rosbridge at {self.url} is lost: {self.lost}. Connect again.")

    def send(self, **operation: Any) -> None:
        """Send one rosbridge operation. On a lost link the operation is dropped, not queued."""
        if self._protocol is not None and not self.lost:
            self._protocol.send_ros_message(operation)

    def subscribe(self, topic: str, kind: str, callback: Callable[[Message], None], period: float = 0.0) -> None:
        """Pass each message of the topic to `callback`. `period` is the minimum seconds between two messages."""
        self._factory.on(topic, self._locked(callback))
        if topic not in self._topics:
            self._topics[topic] = {"id": _new_id(), "topic": topic, "type": kind, "throttle_rate": int(period * 1000)}
            self.send(op="subscribe", **self._topics[topic])

    def renew(self, topic: str) -> None:
        """Subscribe again. rosbridge picks the QoS when it subscribes, so it misses a later best-effort publisher."""
        self.send(op="unsubscribe", id=self._topics[topic]["id"], topic=topic)
        self.send(op="subscribe", **self._topics[topic])

    def unsubscribe(self, topic: str) -> None:
        if subscription := self._topics.pop(topic, None):
            self._factory.remove_all_listeners(topic)
            self.send(op="unsubscribe", id=subscription["id"], topic=topic)

    def call(self, service: str, arguments: Message) -> Reply:
        reply, request = Reply(), {"op": "call_service", "id": _new_id(), "service": service, "args": arguments}
        if self._protocol is not None and not self.lost:
            good, bad = (self._locked(_reply_setter(reply, ok)) for ok in (True, False))
            self._protocol.send_ros_service_request(request, lambda values: good(dict(values)), bad)
        return reply

    def send_goal(self, action: str, kind: str, goal: Message) -> tuple[str, Reply]:
        """Send a goal. Return its id, and the `Reply` that will receive its result."""
        self.check()
        assert self._protocol is not None
        reply, name = Reply(), _new_id()
        request = {"op": "send_action_goal", "id": name, "action": action, "action_type": kind, "args": goal}

        def ended(ok: bool) -> Callable[..., None]:
            return self._locked(lambda result: _reply_setter(reply, ok)(result["values"], result["status"].value))

        heard = self._locked(lambda _: setattr(reply, "feedback_at", time.monotonic()))
        self._protocol.send_ros_action_goal(request | {"feedback": True}, ended(True), heard, ended(False))
        return name, reply

    def catch_up(self, timeout: float) -> bool:
        """Wait until every message that the server has sent so far is handled, and return False on a timeout.

        The method sends a ping. The pong cannot overtake an earlier message.
        """
        with self._changed:
            if self._protocol is not None and not self.lost:
                number = next(self._pings)
                self._loop.callFromThread(self._protocol.sendPing, str(number).encode())
                self._changed.wait_for(lambda: self._pong >= number or self.lost, timeout)
                return self._pong >= number
            return False

    def close(self) -> None:
        with self._changed:
            self._on_lost("it was closed")
            self._changed.notify_all()
        self._loop.callFromThread(self._hang_up)

    def _hang_up(self) -> None:
        if self._protocol is not None:
            self._protocol.sendClose()
        elif self._factory.connector is not None:
            self._factory.connector.disconnect()

    def _on_open(self, protocol: Any) -> None:
        self._protocol = protocol

    def _on_lost(self, reason: str) -> None:
        self.lost = self.lost or reason

    def _on_pong(self, payload: bytes) -> None:
        if payload.isdigit():
            self._pong = max(self._pong, int(payload))

    def _locked(self, callback: Callable[..., None]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            with self._changed:
                callback(*arguments)
                self._changed.notify_all()

        return run


def call_service(url: str, service: str, arguments: Message, timeouts: RosTimeouts) -> Reply:
    """Call a service and wait for the reply. The call gets its own connection, since one that hangs blocks it."""
    changed = threading.Condition()
    with closing(Link(url, changed, timeouts.connect)) as link, changed:
        reply = link.call(service, arguments)
        changed.wait_for(lambda: reply.done or link.lost, timeouts.answer)
    return reply


def action_is_served(url: str, action: str, timeouts: RosTimeouts) -> bool:
    """Whether the action's server answers a request to cancel a goal that does not exist, which changes nothing."""
    return call_service(url, action + CANCEL_SERVICE, cancel_request(uuid.uuid4().bytes), timeouts).ok


def _reply_setter(reply: Reply, ok: bool) -> Callable[..., None]:
    def fill(values: Any, status: int = 0) -> None:
        reply.ok, reply.values, reply.status, reply.done = ok, values, status, True

    return fill


def _new_id() -> str:
    """Return a unique id. A counter would collide, because rosbridge keeps all clients' goals in one table."""
    return f"surehand:{uuid.uuid4().hex}"


@cache
def _transport() -> tuple[Any, Any]:
    """Return a connection factory class that never reconnects, and the running event loop."""
    try:
        base: Any = select_factory("twisted")
    except RuntimeError as error:
        raise RobotError(f"Surehand needs roslibpy's twisted transport. {error}") from None
    from twisted.internet import reactor

    class Protocol(base.protocol):
        def sendMessage(self, *arguments: Any, **options: Any) -> None:
            if self.state == self.STATE_OPEN:  # the socket may have closed while the message waited for this thread
                super().sendMessage(*arguments, **options)

        def onPong(self, payload: bytes) -> None:
            self.factory.emit("pong", payload)

    class Factory(base):
        protocol = Protocol

        def clientConnectionLost(self, connector: Any, reason: Any) -> None:
            self.emit("lost", "the connection ended")

        def clientConnectionFailed(self, connector: Any, reason: Any) -> None:
            self.emit("lost", reason.getErrorMessage().partition(":")[0].lower())

    Factory().manager.run()
    return Factory, reactor

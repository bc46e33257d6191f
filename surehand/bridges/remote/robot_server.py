"""Serves a robot's driver to Surehand over a websocket. Copy this file beside the driver.

It needs Python 3.8 or later and `pip install numpy msgpack "websockets>=13"`, and nothing of Surehand.

    from robot_server import serve

    class Driver:
        joint_names = ["joint1", ...]             # the profile's names, in the order of the arrays below
        def state(self): ...                      # {"joints": radians, "gripper_width": metres, "force": newtons}
        def capture(self): ...                    # {"rgb": (H, W, 3) uint8, "depth": (H, W) metres}
        def follow(self, trajectory, max_force):  # True on arrival; stop and return False on contact
        def grip(self, width, force): ...         # returns when the fingers have arrived or stalled
        def stop(self): ...                       # called from another thread, also while follow runs

    serve(Driver())

Surehand's docs/remote.md describes every member and the protocol. Nothing here is a certified safety function.
"""

from __future__ import annotations

import contextlib
import hmac
import ipaddress
import logging
import math
import os
import queue
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from ssl import SSLContext
from typing import Any

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK
from websockets.sync.server import serve as serve_websockets

PROTOCOL_VERSION = 1
DEFAULT_PORT = 9190
TOKEN_VARIABLE = "SUREHAND_REMOTE_TOKEN"
ARM_MOTIONS = ("follow", "stream", "wait_stream")
MOTIONS = (*ARM_MOTIONS, "grip")
CALLS = ("hello", "state", "capture", *MOTIONS)  # these run in turn on the driver's thread; a stop does not wait
MAX_REQUEST_BYTES = 2**22  # a trajectory of 101 points takes 12 kB
MAX_REPLY_BYTES = 2**27  # holds a frame of MAX_IMAGE_SIDE by MAX_IMAGE_SIDE pixels
MAX_IMAGE_SIDE = 4096  # pixels
MIN_FORCE = 1e-6  # newtons; many controllers take a limit of 0 to mean no limit
MAX_PENDING = 4  # unanswered calls; a client has more than one only after it has given up on some
MIN_SILENCE, MAX_SILENCE = 0.1, 60.0  # seconds; the range of the silence after which a motion is stopped
IDLE_SILENCE = 60.0  # seconds after which a silent client is dropped while nothing moves
BEATS_PER_SILENCE = 4  # heartbeats within the silence that is allowed
MAX_BEAT_PERIOD = 0.25  # seconds
GREETING_TIMEOUT = 10.0  # seconds for a new client's handshake, and again for its hello
HANDOVER_TIMEOUT = 2.0  # seconds for which a new client waits for the last one to leave
CLOSE_TIMEOUT = 1.0  # seconds to wait for the other side to agree to close
STOP_REPEAT_PERIOD = 0.1  # seconds between repeated stops while the arm's motion has not returned
POLL_PERIOD = 0.1  # seconds; Windows delivers Ctrl-C only between waits
DTYPES = {"uint8": "u1", "float32": "<f4", "float64": "<f8"}

LOG = logging.getLogger("robot_server")
# At the level DEBUG, websockets logs a request's headers, and one of those is the token.
WIRE_LOG = logging.getLogger("robot_server.websockets")
WIRE_LOG.setLevel(logging.WARNING)
_EPOCH = time.time() - time.monotonic()


class ProtocolError(ValueError):
    """A message, or what a driver returned, does not have the agreed form."""


class LinkLost(Exception):
    """The connection has ended. The message says how."""


class Trajectory:
    """A motion that ends at rest, with its joints in the order of the driver's `joint_names`."""

    def __init__(self, times: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> None:
        self.times = times  # (K,) seconds, rising from 0
        self.positions = positions  # (K, n) radians
        self.velocities = velocities  # (K, n) radians per second
        self.duration = float(times[-1])
        self.stopped = threading.Event()  # set when the motion must end, even if that was before `follow` began

    def at(self, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions and velocities at this time, on the cubic curve that Surehand has checked."""
        seconds = min(max(seconds, 0.0), self.duration)
        k = min(int(np.searchsorted(self.times, seconds, "right")), len(self.times) - 1)
        step, t = self.times[k] - self.times[k - 1], seconds - self.times[k - 1]
        start, (v0, v1) = self.positions[k - 1], self.velocities[k - 1 : k + 1]
        mean = (self.positions[k] - start) / step
        a, b = (3 * mean - 2 * v0 - v1) / step, (v0 + v1 - 2 * mean) / step**2
        return start + t * (v0 + t * (a + t * b)), v0 + t * (2 * a + 3 * t * b)


def serve(
    driver: Any,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    token: str | Path | None = None,
    *,
    ssl: SSLContext | None = None,
    once: bool = False,
    ready: Callable[[str], object] | None = None,
) -> None:
    """Serve `driver` until Ctrl-C, or with `once` until the first client has left.

    Every call of the driver but `stop` runs on this thread. `ready` is called with the server's URL once it listens;
    port 0 takes any free port. See `Server` for the other arguments.
    """
    with Server(driver, host, port, token, ssl=ssl) as server, contextlib.suppress(KeyboardInterrupt):
        if ready is None:
            print(f"Serving the robot on {server.url}. Ctrl-C ends it.", flush=True)
        else:
            ready(server.url)
        server.run(once)


class Server:
    """Listens on `url` from the start, and answers calls during `run`. One client controls the robot at a time."""

    def __init__(
        self,
        driver: Any,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        token: str | Path | None = None,
        *,
        ssl: SSLContext | None = None,
    ) -> None:
        """Any `host` but loopback needs a token.

        `token` is its text or the `Path` of its file; the default is the variable SUREHAND_REMOTE_TOKEN. Without
        `ssl` nothing is encrypted, not even the token. `driver` may be replaced between clients.
        """
        _describe(driver)
        self.driver = driver
        text = token.expanduser().read_text("utf-8-sig") if isinstance(token, Path) else token
        self._token = checked_token(os.environ.get(TOKEN_VARIABLE) if text is None else text)
        if token is not None and self._token is None:
            raise ValueError("The token is empty. Give a long random text, or leave the argument out.")
        host = {"": "0.0.0.0", "localhost": "127.0.0.1"}.get(host, host)
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not is_loopback(str(address[0])):
            if self._token is None:
                raise ValueError(
                    f"Other computers can reach {host}, so the server needs a token. Set "
                    f"{TOKEN_VARIABLE} to a long random text on both computers, or serve on 127.0.0.1."
                )
            if ssl is None:
                LOG.warning("ws:// is not encrypted: whoever can read this network can read the token. Pass ssl=.")
        listener = socket.create_server(address, family=family)
        bound, self.port = listener.getsockname()[:2]
        self.url = f"{'ws' if ssl is None else 'wss'}://{f'[{bound}]' if ':' in bound else bound}:{self.port}"
        self._work: queue.SimpleQueue[_Call | _Session] = (
            queue.SimpleQueue()
        )  # calls to run, and sessions that have ended
        self._seat, self._closed = threading.Lock(), threading.Event()
        self._session: _Session | None = None
        self._sockets = serve_websockets(
            self._attend,
            sock=listener,
            ssl=ssl,
            process_request=self._admit,
            compression=None,
            open_timeout=GREETING_TIMEOUT,
            close_timeout=CLOSE_TIMEOUT,
            max_size=MAX_REQUEST_BYTES,
            logger=WIRE_LOG,
        )
        _start(self._sockets.serve_forever)

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def run(self, once: bool = False) -> None:
        """Run the driver's calls on this thread until `close`, or with `once` until a client has come and left."""
        with _exiting_on_signals():
            while not self._closed.is_set():
                try:
                    work = self._work.get(timeout=POLL_PERIOD)
                except queue.Empty:
                    continue
                if isinstance(work, _Call):
                    work.session.run(work, self.driver)
                elif once and work.driver is not None:
                    return

    def close(self) -> None:
        """Drop the client, stop the arm if there was one, and stop listening. Any thread may call it."""
        if self._closed.is_set():
            return
        self._closed.set()
        if (session := self._session) is not None:
            session.channel.cut()
            session.over.wait(HANDOVER_TIMEOUT)
        _start(self._sockets.shutdown).join(CLOSE_TIMEOUT)  # it would wait for ever for a driver that hangs

    def _admit(self, connection: Any, request: Any) -> Any:
        """Refuse the handshake of a web page, or of a client without the token."""
        if request.headers.get_all("Origin"):
            return connection.respond(HTTPStatus.FORBIDDEN, "A web page may not control the robot.\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._token is not None and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The token is wrong or missing.\n")
        return None

    def _attend(self, connection: Any) -> None:
        if not self._seat.acquire(timeout=HANDOVER_TIMEOUT):
            connection.close(1013, "another client controls the robot, or the driver is still in that client's call")
            return
        try:
            self._session = session = _Session(Channel(connection), self._work.put)
            if self._closed.is_set():
                session.channel.cut()
            session.attend()
            self._work.put(session)
        finally:
            self._seat.release()


class Channel:
    """Either end of a connection. Sending never blocks, so a peer that does not read cannot delay a stop."""

    def __init__(self, connection: Any, silence: float = 1.0) -> None:
        self.silence = silence
        self._connection = connection
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        _start(self._write)

    @property
    def _period(self) -> float:
        return min(self.silence / BEATS_PER_SILENCE, MAX_BEAT_PERIOD)

    def send(self, message: dict[str, Any]) -> None:
        self._outbox.put(_encoded(message))

    def messages(self, patience: Callable[[], float]) -> Iterator[dict[str, Any]]:
        """Yield each message until the peer closes properly. Raises `LinkLost` after `patience()` silent seconds."""
        silent = 0.0
        while True:
            period = self._period
            try:
                data = self._connection.recv(period)
            except TimeoutError:
                silent += period  # not the clock's time: if this process was held up, the peer is not to blame
                if silent >= patience():
                    raise LinkLost(f"nothing was heard for {silent:.2g} s") from None
            except ConnectionClosedOK:
                return
            except ConnectionClosed as closed:
                raise LinkLost(getattr(closed.rcvd, "reason", "") or "the connection broke") from None
            else:
                silent = 0.0
                yield _decoded(data)

    def close(self, code: int = 1000, reason: str = "") -> None:
        """Tell the peer that the connection ends, and cut it if the peer does not agree in time."""
        _start(self._connection.close, code, reason.encode("ascii", "replace")[:120].decode()).join(CLOSE_TIMEOUT)
        self.cut()

    def cut(self) -> None:
        """End the connection at once, which also wakes any thread that is blocked on it."""
        self._outbox.put(None)
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._connection.socket, socket.SHUT_RDWR)  # beneath TLS, if there is any

    def _write(self) -> None:
        while True:
            try:
                data = self._outbox.get(timeout=self._period)
            except queue.Empty:
                data = _encoded({"op": "beat"})
            if data is None:
                return
            try:
                self._connection.send(data)
            except ConnectionClosed:
                return


class _Call:
    """A request that waits for the driver's thread, or runs on it."""

    def __init__(self, session: _Session, request: dict[str, Any]) -> None:
        self.session, self.request, self.op = session, request, request["op"]
        self.stopped, self.done = threading.Event(), threading.Event()
        self.started, self.deadline = False, math.inf


class _Session:
    """One client. Its reader, its stops and its calls each have a thread, so that none can hold up another."""

    def __init__(self, channel: Channel, submit: Callable[[_Call], None]) -> None:
        self.channel, self._submit = channel, submit
        self.driver: Any = None  # set by the hello
        self.over = threading.Event()
        self._names: list[str] = []
        self._last_id = 0
        self._lock = threading.Lock()  # guards `_pending`, and each call's `started` and `stopped`
        self._pending: list[_Call] = []
        self._stops: queue.SimpleQueue[int | None] = (
            queue.SimpleQueue()
        )  # requests' ids; 0 for the server's own; None to end
        self._engine: Any = contextlib.nullcontext()
        self._stopping = threading.Lock()
        self._stream: threading.Event | None = None  # while a stream lasts, the `stopped` of its trajectories
        self._has_clock = False  # whether the driver's state has a time of its own

    def attend(self) -> None:
        """Read requests until the link ends. Return once the arm is stopped and the driver is free."""
        stopper, cause = _start(self._make_stops), "the server failed"
        try:
            for message in self.channel.messages(self._patience):
                self._take(message)
            cause = "it left during a command" if self._motions() or self._stream else ""
        except (LinkLost, ProtocolError) as error:
            cause = str(error)
        finally:
            self._withdraw(CALLS)
            if cause:
                self._stops.put(0)
            self._stops.put(None)
            if cause and self.driver is not None:
                LOG.warning("The client is lost: %s. Stopping the arm.", cause)
            self.channel.close(1008 if cause else 1000, cause)
            stopper.join()
            for call in self._running():
                call.done.wait()
            self.over.set()

    def run(self, call: _Call, driver: Any) -> None:
        """Make the call on this thread, unless it was withdrawn, and send the reply."""
        with self._lock:
            call.started = not call.stopped.is_set()
        reply: dict[str, Any]
        try:
            if not call.started:
                raise ProtocolError("The robot was told to stop.")
            with self._engine:
                reply = {"result": self._hello(call, driver) if call.op == "hello" else self._result(call)}
        except ProtocolError as error:
            reply = {"error": str(error)}
        except Exception as error:
            reply = {"error": _fault(call.op, error)}
        except BaseException:  # Ctrl-C, or the driver ends the program
            self._stop_driver()
            self.channel.cut()
            raise
        finally:
            with self._lock:
                self._pending.remove(call)
            call.done.set()
        if "error" in reply and call.op in ARM_MOTIONS and call.started:
            self._stop_driver()
        self.channel.send({"id": call.request["id"], **reply})

    def _take(self, message: dict[str, Any]) -> None:
        if any(time.monotonic() > call.deadline for call in self._motions()):
            raise LinkLost("a command did not end in its time")
        if (op := message.get("op")) == "beat":
            return
        if type(number := message.get("id")) is not int or number <= self._last_id:
            raise ProtocolError("each request needs a higher id than the last, so that none runs twice")
        first, self._last_id = self._last_id == 0, number
        if first != (op == "hello"):
            raise ProtocolError("the first request, and no other, must be a hello")
        if op == "stop":
            self._withdraw(MOTIONS)
            self._stops.put(number)
        elif op not in CALLS:
            self.channel.send({"id": number, "error": f"The server has no operation {op!r:.40}."})
        elif len(self._pending) >= MAX_PENDING or (op in MOTIONS and self._motions()):
            self.channel.send({"id": number, "error": "The driver is still carrying out another command."})
        else:
            call = _Call(self, message)
            with self._lock:
                self._pending.append(call)
            self._submit(call)

    def _patience(self) -> float:
        return self.channel.silence if self._motions() else IDLE_SILENCE if self._last_id else GREETING_TIMEOUT

    def _motions(self) -> list[_Call]:
        with self._lock:
            return [call for call in self._pending if call.op in MOTIONS]

    def _running(self) -> list[_Call]:
        with self._lock:
            return [call for call in self._pending if call.started]

    def _withdraw(self, ops: Sequence[str]) -> None:
        """Keep these calls from starting, and tell those that have started to end."""
        with self._lock:
            for call in self._pending:
                if call.op in ops:
                    call.stopped.set()

    def _make_stops(self) -> None:
        for number in iter(self._stops.get, None):
            following = [call for call in self._running() if call.op in ARM_MOTIONS and call.stopped.is_set()]
            fault = self._stop_driver()
            # Repeat the stop, because it may have reached the driver just before the motion did.
            while following and not following[0].done.wait(STOP_REPEAT_PERIOD):
                fault = self._stop_driver(quietly=bool(fault))
            if number:
                self.channel.send({"id": number, "error": fault} if fault else {"id": number, "result": {}})

    def _stop_driver(self, quietly: bool = False) -> str:
        """Call the driver's `stop`, and return its fault or "". Two stops overlap only if the first one hangs."""
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.set()
        alone = self._stopping.acquire(timeout=CLOSE_TIMEOUT)
        try:
            if self.driver is not None:
                with self._engine:
                    self.driver.stop()
        except Exception as error:
            return _fault("stop", error, quietly)
        finally:
            if alone:
                self._stopping.release()
        return ""

    def _hello(self, call: _Call, driver: Any) -> dict[str, Any]:
        if (version := call.request.get("version")) != PROTOCOL_VERSION:
            raise ProtocolError(
                f"The server speaks version {PROTOCOL_VERSION} of the protocol, and the client {version!r:.20}. "
                "Copy robot_server.py again from the Surehand that connects."
            )
        self.channel.silence = number_in(call.request, "silence", MIN_SILENCE, MAX_SILENCE)
        described = _describe(driver)
        if getattr(driver, "simulated", False):  # Surehand's own simulated robots take one caller at a time
            self._engine = threading.Lock()
        self.driver, self._names = driver, described["joint_names"]
        return described

    def _result(self, call: _Call) -> dict[str, Any]:
        driver, request = self.driver, call.request
        if driver is None:
            raise ProtocolError("The hello was refused. Connect again.")
        if call.op == "state":
            state = driver.state()
            self._has_clock = _field(state, "time") is not None
            return _packed_state(state, self._names, getattr(driver, "senses_force", True))
        if call.op == "capture":
            if not isinstance(name := request.get("camera"), (str, type(None))):
                raise ProtocolError("camera must be a name, or nil for the wrist camera.")
            return _packed_frame(driver.capture() if name is None else driver.capture_from(name))
        if (age := time.monotonic() - number_in(request, "heard")) > self.channel.silence:
            raise ProtocolError(f"The command was {age:.1f} s old when its turn came, so it was not carried out.")
        call.deadline = time.monotonic() + number_in(request, "timeout", 0)
        if call.op in ("stream", "wait_stream"):
            return self._streamed(call)
        if self._stream is not None:
            raise ProtocolError("The arm is still following a stream.")
        if call.op == "grip":
            driver.grip(number_in(request, "width", 0), number_in(request, "force", MIN_FORCE))
            return {}
        trajectory = _unpacked_trajectory(request, len(self._names))
        trajectory.stopped = call.stopped
        arrived = driver.follow(trajectory, number_in(request, "max_force", MIN_FORCE))
        return {"arrived": _answer(call, arrived)}

    def _streamed(self, call: _Call) -> dict[str, Any]:
        driver, request, stream = self.driver, call.request, self._stream
        if not (_streams(driver) and self._has_clock):
            raise ProtocolError("To stream, the driver needs streams = True, stream, wait_stream and a state's time.")
        if call.op == "wait_stream":
            if stream is None:
                raise ProtocolError("No stream is under way.")
            until = None if request.get("until") is None else number_in(request, "until")
            free = _answer(call, driver.wait_stream(until))
            if until is None or not free:
                self._stream = None
            return {"free": free}
        trajectory = _unpacked_trajectory(request, len(self._names))
        if stream is None:
            self._stream = trajectory.stopped
        else:
            trajectory.stopped = stream
        max_force, start = number_in(request, "max_force", MIN_FORCE), number_in(request, "start")
        taken = _answer(call, driver.stream(trajectory, max_force, start))
        if stream is None and not taken:
            self._stream = None
        return {"taken": taken}


def _answer(call: _Call, value: Any) -> bool:
    """Return what the driver answered to a motion that was not stopped."""
    if call.stopped.is_set():
        raise ProtocolError("The robot was told to stop.")
    if not isinstance(value, (bool, np.bool_)):
        raise ProtocolError(f"The driver's {call.op} must return True or False, not {value!r:.40}.")
    return bool(value)


def _streams(driver: Any) -> bool:
    """Whether the driver offers streams. One that forwards or inherits `stream` past its own `follow` does not."""
    owners = (getattr(each, "__dict__", {}) for each in (driver, *type(driver).__mro__))
    nearest: Any = next((owner for owner in owners if "follow" in owner or "stream" in owner), ())
    return "stream" in nearest and getattr(driver, "streams", False) is True


def _describe(driver: Any) -> dict[str, Any]:
    """Return the reply to a hello. Raises `ProtocolError` if the driver lacks a member."""
    names = getattr(driver, "joint_names", None)
    if names is None and hasattr(getattr(driver, "profile", None), "joints"):  # one of Surehand's own robots
        names = [joint.name for joint in driver.profile.joints]
    names = [] if names is None or isinstance(names, str) or callable(names) else [str(name) for name in names]
    if not names or len(set(names)) != len(names):
        raise ProtocolError("The driver needs joint_names: a list that names each of the arm's joints once.")
    if missing := [name for name in ("state", "follow", "grip", "stop") if not callable(getattr(driver, name, None))]:
        raise ProtocolError(f"The driver needs the methods state, follow, grip and stop; it lacks {missing}.")
    identity, senses_force = getattr(driver, "identity", None), getattr(driver, "senses_force", True)
    if callable(identity) or callable(senses_force):
        raise ProtocolError("The driver's identity and senses_force must be attributes, not methods.")
    return {
        "version": PROTOCOL_VERSION,
        "joint_names": names,
        "identity": None if identity is None else str(identity),
        "senses_force": bool(senses_force),
        "wrist_camera": hasattr(driver, "capture"),
        "fixed_cameras": hasattr(driver, "capture_from"),
        "streams": _streams(driver),
    }


def _packed_state(state: Any, names: list[str], senses_force: bool) -> dict[str, Any]:
    if isinstance(joints := _field(state, "joints"), Mapping):
        if missing := [name for name in names if name not in joints]:
            raise ProtocolError(f"The driver's state lacks the joints {missing}.")
        joints = [joints[name] for name in names]
    if senses_force and joints is not None and _field(state, "force") is None:
        raise ProtocolError("The driver's state has no force. Without a sensor, give the driver senses_force = False.")
    stamp = _EPOCH + time.monotonic() if _field(state, "time") is None else _numbers(state, "state", "time", ())
    return {
        "joints": pack_array(_numbers({"joints": joints}, "state", "joints", (len(names),))),
        "gripper_width": float(_numbers(state, "state", "gripper_width", ())),
        "force": pack_array(_numbers(state, "state", "force", (3,)) if senses_force else np.zeros(3)),
        "time": float(stamp),
    }


def _packed_frame(frame: Any) -> dict[str, Any]:
    rgb, depth = np.asarray(_field(frame, "rgb")), np.asarray(_field(frame, "depth"))
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or max(rgb.shape) > MAX_IMAGE_SIDE:
        raise ProtocolError(
            f"The driver's rgb must be (H, W, 3) uint8, at most {MAX_IMAGE_SIDE} a side, not {rgb.shape} {rgb.dtype}."
        )
    if depth.shape not in (rgb.shape[:2], (*rgb.shape[:2], 1)) or depth.dtype.kind not in "fiu":
        raise ProtocolError(
            f"The driver's depth is {depth.shape} {depth.dtype} and its rgb {rgb.shape}. Align depth to colour."
        )
    if _field(frame, "depth_scale") is not None:
        depth = depth * _numbers(frame, "frame", "depth_scale", ())
    elif depth.dtype.kind != "f":
        raise ProtocolError(f"The driver's depth is {depth.dtype}. Add its unit, as depth_scale = 0.001 for mm.")
    packed: dict[str, Any] = {
        "rgb": pack_array(rgb, "uint8"),
        "depth": pack_array(depth.reshape(rgb.shape[:2]), "float32"),
    }
    for key, shape in (("K", (3, 3)), ("T_base_camera", (4, 4)), ("time", ())):
        if _field(frame, key) is not None:
            value = _numbers(frame, "frame", key, shape)
            packed[key] = pack_array(value) if shape else float(value)
    return packed


def _unpacked_trajectory(request: dict[str, Any], count: int) -> Trajectory:
    times = array_in(request, "times", (None,))
    positions, velocities = (array_in(request, key, (len(times), count)) for key in ("positions", "velocities"))
    if not all(np.isfinite(part).all() for part in (times, positions, velocities)):
        raise ProtocolError("The trajectory holds a NaN or an infinity.")
    if len(times) < 2 or times[0] != 0 or (np.diff(times) <= 0).any():
        raise ProtocolError("A trajectory needs two or more times, which rise from 0.")
    return Trajectory(times, positions, velocities)


def _field(reading: Any, key: str) -> Any:
    return reading.get(key) if isinstance(reading, Mapping) else getattr(reading, key, None)


def _numbers(reading: Any, what: str, key: str, shape: tuple[int, ...]) -> np.ndarray:
    value = _field(reading, key)
    with contextlib.suppress(TypeError, ValueError):
        if value is not None and (array := np.array(value, dtype=float)).shape == shape:
            return array
    wanted = f"{' by '.join(map(str, shape))} numbers" if shape else "a number"
    raise ProtocolError(f"The driver's {what} needs {wanted} as {key!r}, not {value!r:.80}.")


def _fault(op: str, error: Exception, quietly: bool = False) -> str:
    if not quietly:
        LOG.error("The driver's %s failed.", op, exc_info=error)
    said = f"The driver's {op} raised {type(error).__name__}: {error}"
    return said[:1000].encode(errors="replace").decode().rstrip(":. ") + "."


def pack_array(array: np.ndarray, dtype: str = "float64") -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(array.shape), "data": np.asarray(array, DTYPES[dtype]).tobytes()}


def array_in(message: dict[str, Any], key: str, shape: tuple[int | None, ...], dtype: str = "float64") -> np.ndarray:
    """Return the array under `key`, which must have this type and shape. None stands for any length from 1 up."""
    packed = message.get(key)
    sizes = packed.get("shape") if isinstance(packed, dict) and packed.get("dtype") == dtype else None
    if (
        isinstance(sizes, list)
        and len(sizes) == len(shape)
        and all(type(size) is int and size > 0 and shape[axis] in (None, size) for axis, size in enumerate(sizes))
        and isinstance(data := message[key].get("data"), bytes)
        and len(data) == math.prod(sizes) * np.dtype(DTYPES[dtype]).itemsize
    ):
        return np.frombuffer(data, DTYPES[dtype]).reshape(sizes).astype(dtype)
    raise ProtocolError(f"{key} must be an array of {dtype} with the shape {str(shape).replace('None', 'N')}.")


def number_in(message: dict[str, Any], key: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return the number under `key`, which must be finite and within these bounds."""
    value: Any = message.get(key)
    if type(value) not in (int, float) or not (math.isfinite(value) and low <= value <= high):
        bounds = "" if low == -math.inf else f" from {low:g} " + ("up" if high == math.inf else f"to {high:g}")
        raise ProtocolError(f"{key} must be a number{bounds}, not {value!r:.40}.")
    return float(value)


def checked_token(token: str | None) -> str | None:
    """Return the token without the space around it, or None if it is blank."""
    if token is None or (isinstance(token, str) and not token.strip()):
        return None
    if not isinstance(token, str) or not all("!" <= letter <= "~" for letter in token.strip()):
        raise ValueError("A token must be one word of ASCII letters, digits and punctuation.")
    return token.strip()


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _encoded(message: dict[str, Any]) -> bytes:
    return msgpack.packb({**message, "clock": time.monotonic()}, use_bin_type=True)


def _decoded(data: bytes | str) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError, msgpack.UnpackException):
        message = msgpack.unpackb(data, raw=False, max_array_len=256, max_map_len=64, max_ext_len=0)
        if isinstance(message, dict):
            return message
    raise ProtocolError("a message was not one binary MessagePack map")


def _start(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


@contextlib.contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that the arm is stopped before the process ends."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                undo.callback(signal.signal, number, signal.signal(number, leave))
        yield

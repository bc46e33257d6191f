"""`Guard`: wraps a robot, and passes every command through an arming switch, a stop latch and the limits."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

import numpy as np

from surehand.errors import LinkLost, RobotError
from surehand.robot.frame import Frame
from surehand.robot.operator import Question
from surehand.robot.profile import Profile
from surehand.robot.protocol import (
    NO_STREAM,
    OPTIONAL_MEMBERS,
    STILL_STREAMING,
    Robot,
    RobotState,
    Streamer,
    capture_with,
    check_members,
    identity_of,
    is_simulated,
    streaming,
)
from surehand.robot.safety import signals
from surehand.robot.safety.latch import Latch
from surehand.robot.safety.vetting import Vetting
from surehand.robot.safety.zones import for_planning
from surehand.robot.schedule import Schedule
from surehand.robot.trajectory import Trajectory

STOP_REPEAT_PERIOD = 0.2  # seconds between repeated stops while a command has not returned
STOP_TIMEOUT = 5.0  # seconds after which a command that ignores the stops is a fault
CLOCK_SLACK = 0.5  # seconds by which the camera's clock may lag the arm's


class DryRun(RobotError):
    """A command passed every check and was not sent. The message says what the command would have done."""


@dataclass
class _Command:
    thread: int = field(default_factory=threading.get_ident)
    stopped: str | None = None
    over: threading.Event = field(default_factory=threading.Event)


class Guard:
    """A `Robot` that moves only while it is armed, and only within its profile's limits. See docs/safety.md."""

    def __init__(self, robot: Robot, *, armed: bool = False, dry_run: bool = False) -> None:
        """`armed=True` is a standing permission. Unlike `arm()`, it does not clear an earlier stop or kill."""
        check_members(robot)
        self._robot, self._dry_run, self._vetting = robot, bool(dry_run), Vetting(robot.profile)
        self._profile, self._simulated = for_planning(robot.profile), is_simulated(robot)
        self._latch = Latch(None if self._simulated else address_of(robot.profile))
        self._armed, self._closed, self._lost = False, False, False
        self._command: _Command | None = None
        self._stream: Schedule | None = None
        self._marker = ExitStack()  # holds the latch's marker for as long as a command or a stream runs
        self._moved_at = -math.inf
        self._lock = threading.RLock()  # held only briefly; re-entrant, so that a signal handler may stop
        self._engine = threading.RLock() if self._simulated else nullcontext()  # physics takes one caller at a time
        self._exits = ExitStack()
        if armed:
            self._permit()

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONAL_MEMBERS:
            raise AttributeError(f"A Guard has no {name!r}: it passes on only the Robot protocol.")
        if name == "identity":
            return identity_of(self._robot)
        member = self._simulated if name == "simulated" else getattr(self._robot, name)
        return self._ask if name == "operator" and self._simulated and member is not None else member

    def __enter__(self) -> Self:
        self._exits.enter_context(signals.raising())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._exits, signals.deferred():
            if error is not None and self._armed:
                self._halt_after(error)
            self.close()

    @property
    def profile(self) -> Profile:
        """The robot's profile, restricted so that motions planned from it keep the `[safety]` limits."""
        return self._profile

    @property
    def dry_run(self) -> bool:
        return self._dry_run

    @property
    def streams(self) -> bool:
        return streaming(self._robot) is not None

    @property
    def armed(self) -> bool:
        if self._armed and (reason := self._latch.reason) is not None:  # another process stopped the robot
            self._latch.adopt(reason)
            self._armed = False
        return self._armed

    @property
    def stopped(self) -> str | None:
        """When and why the robot was stopped; None if it was not, or has been armed since."""
        return self._latch.reason

    @property
    def lost(self) -> bool:
        """Whether the robot was stopped only because its link was lost."""
        return self._lost

    def arm(self) -> None:
        """Allow motion, and clear a stop. Call it only when a person has said so. A dry run stays disarmed."""
        with self._lock:
            if self._closed:
                raise RobotError("The robot was closed. Connect again.")
            if not self._dry_run:
                self._latch.clear()
                self._armed, self._lost = True, False

    def state(self) -> RobotState:
        with self._stopping_on_error():
            state, count = self._robot.state(), len(self._profile.joints)
            if np.shape(state.joints) != (count,) or np.shape(state.force) != (3,):
                raise RobotError(f"The robot's state must hold {count} joints and a force of 3 numbers.")
            if not np.isfinite([*state.joints, *state.force, state.gripper_width, state.time]).all():
                raise RobotError("The robot's state holds a NaN or an infinity.")
            return state

    def capture(self) -> Frame:
        self._profile.wrist_camera()  # a caller's mistake is refused here, so that it latches no stop
        return self._fresh_frame(None)

    def capture_from(self, name: str) -> Frame:
        return self._fresh_frame(self._profile.camera_name(name))

    def _fresh_frame(self, camera: str | None) -> Frame:
        with self._stopping_on_error():
            frame = capture_with(self._robot, camera)
            if not frame.time >= self._moved_at - CLOCK_SLACK:
                age = self._moved_at - frame.time
                raise RobotError(f"The frame is stale: it was taken {age:.1f} s before the arm's last motion began.")
            return frame

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        self._require_armed()
        self._require_stream(None)
        state = self.state()
        self._vetting.motion(trajectory, max_force, state)
        if self._dry_run:
            raise DryRun(self._vetting.describe(trajectory))
        with self._commanding():
            self._moved_at = state.time
            return self._robot.follow(trajectory, min(max_force, self._vetting.max_force))

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        """Check and send one trajectory of a stream. If it is refused, the arm comes to rest as it was going to."""
        robot, under_way = self._streamer(), self._stream
        state = self.state()
        self._vetting.streamed(trajectory, max_force, state, start, under_way)
        if self._dry_run:
            raise DryRun(self._vetting.describe(trajectory))
        schedule = (under_way or Schedule()).then(trajectory, start, state.time)
        with self._commanding(under_way):
            self._moved_at = state.time
            if taken := bool(robot.stream(trajectory, min(max_force, self._vetting.max_force), start)):
                self._stream = schedule
        return taken

    def wait_stream(self, until: float | None) -> bool:
        robot, under_way = self._streamer(), self._stream
        if under_way is None:
            raise RobotError(NO_STREAM)
        if until is not None and not math.isfinite(until):
            raise RobotError(f"A stream is awaited until a time on the robot's clock, or None; not until {until}.")
        with self._commanding(under_way):
            free = bool(robot.wait_stream(until))
            if until is None or not free:
                self._stream = None
        return free

    def grip(self, width: float, force: float) -> None:
        self._require_armed()
        self._require_stream(None)
        self._vetting.grip(width, force, self.state())
        if self._dry_run:
            raise DryRun(f"drive the fingers to {1000 * width:.0f} mm, with {force:.0f} N")
        with self._commanding():
            self._robot.grip(width, force)

    def stop(self) -> None:
        """Halt the arm, keep the grip, and refuse every command until `arm()`. Any thread may call it."""
        handled = sys.exception()  # if the caller is handling an exception, that exception is the reason to stop
        self._lost &= handled is not None
        self._halt("a stop was asked for" if handled is None else signals.cause_of(handled))

    def close(self) -> None:
        """Disarm, stop any motion, and close the robot. Closing an arm at rest does not latch a stop."""
        with self._lock:
            first, self._closed, self._armed = not self._closed, True, False
            moving = self._command is not None or self._stream is not None
        try:
            if moving:
                self._halt("it was closed while it moved")
        finally:
            if first and hasattr(self._robot, "close"):
                self._robot.close()

    def _permit(self) -> None:
        """Arm on a standing permission, unless a stop is latched."""
        with self._lock:
            self._armed = not (self._dry_run or self._closed) and self._latch.reason is None

    def _ask(self, question: Question) -> int | None:
        with self._engine:  # a simulated person takes simulated time
            return self._robot.operator(question)  # type: ignore[attr-defined]

    def _require_armed(self) -> None:
        if self._dry_run or self.armed:
            return
        if (reason := self._latch.reason) is not None:
            raise RobotError(f"The robot was stopped {reason}. It stays disarmed until a person arms it again.")
        raise RobotError("The robot is disarmed. A person must arm it before it moves.")

    def _streamer(self) -> Streamer:
        """Return the robot, if it may stream now. A stop by another process also halts a stream that is running on."""
        if (robot := streaming(self._robot)) is None:
            raise RobotError("This robot does not stream. Move it with follow.")
        if self._stream is not None and not self.armed:
            self._halt("another program stopped it")
        self._require_armed()
        return robot

    def _require_stream(self, expected: Schedule | None) -> None:
        if self._stream is not expected:
            raise RobotError(NO_STREAM if self._stream is None else STILL_STREAMING)

    @contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        """Stop the arm if the block raises any exception."""
        if self._closed:
            raise RobotError("The robot was closed. Connect again.")
        try:
            with self._engine:
                yield
        except BaseException as error:
            if self._armed or self._stream is not None:
                self._halt_after(error)
            raise

    @contextmanager
    def _commanding(self, stream: Schedule | None = None) -> Iterator[None]:
        """Run the block as the robot's only command, within `stream`. Raises `RobotError` if a stop interrupts it."""
        with self._lock:
            self._require_armed()  # check again, since a stop may have come during the vetting
            if self._command is not None:
                raise RobotError("The robot is still carrying out another command.")
            self._require_stream(stream)
            command = self._command = _Command()
        try:
            if stream is None:
                self._marker.enter_context(self._latch.moving())
            with self._stopping_on_error():
                yield
        except RobotError:
            if command.stopped is None:  # after a stop, the driver's error is only an effect of that stop
                raise
        finally:
            with self._lock:
                self._stream = self._stream if command.stopped is None else None
                marker = self._marker.pop_all() if self._stream is None else ExitStack()
                self._command = None
            with marker:
                command.over.set()
        if command.stopped is not None:  # even if the arm has been armed again since
            raise RobotError(f"The robot was stopped during a command: {command.stopped}.")

    def _halt_after(self, error: BaseException) -> None:
        self._lost = self._lost or (isinstance(error, LinkLost) and self._latch.reason is None)
        with suppress(Exception):  # the first fault is the one to report
            self._halt(signals.cause_of(error), by_fault=True)

    def _halt(self, reason: str, by_fault: bool = False) -> None:
        if self._dry_run:  # a dry run has sent nothing, and another program may be driving the arm
            return
        with signals.deferred():
            with self._lock:
                self._armed, self._stream, command = False, None, self._command
                marker = self._marker.pop_all() if command is None else ExitStack()
                self._latch.set(reason)
                ours = command is not None and command.thread == threading.get_ident()
                if command is not None and not (ours and by_fault):
                    command.stopped = command.stopped or reason
            try:
                self._send_stop(None if ours else command)
            finally:
                with marker:
                    self._latch.save()

    def _send_stop(self, command: _Command | None) -> None:
        """Send stops until the command returns, because a stop can reach the driver before the command does."""
        deadline = time.monotonic() + STOP_TIMEOUT
        while True:
            with self._engine:
                self._robot.stop()
            if command is None or command.over.wait(STOP_REPEAT_PERIOD):
                return
            if time.monotonic() > deadline:
                raise RobotError(f"The robot was told to stop, but its command has not ended after {STOP_TIMEOUT:g} s.")


def address_of(profile: Profile) -> str | None:
    """Return the address that identifies a connected robot across processes."""
    if (bridge := profile.ros or profile.remote) is None:
        return None
    url = urlsplit(bridge.url)
    host = "127.0.0.1" if url.hostname in ("localhost", "::1") else url.hostname
    return f"{host}:{url.port or url.scheme}{url.path.rstrip('/')}"

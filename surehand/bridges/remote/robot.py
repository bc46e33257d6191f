"""`RemoteRobot`: the `Robot` protocol, over a link to robot_server.py."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from surehand.bridges.checks import joints as checks
from surehand.bridges.checks.images import require_fresh
from surehand.bridges.remote.camera import RemoteCamera, Shot
from surehand.bridges.remote.link import Link, Message, Unanswered
from surehand.bridges.remote.robot_server import PROTOCOL_VERSION, array_in, number_in, pack_array
from surehand.errors import InputError, RobotError
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import NO_STREAM, RobotState
from surehand.robot.trajectory import Trajectory, check_limits

RETRY_PERIOD = 0.02  # seconds between two readings while waiting for the arm to settle, or for a usable frame
PATH_TOLERANCE = 0.1  # radians by which a joint may be off the path after a stop on contact
SETTLE_TIME = 0.06  # seconds for which the joints must be still for the arm to count as at rest
NO_FORCE_LIMIT = 1e6  # newtons; it stands for an infinite max_force, since the protocol has only finite numbers
STREAM_MEMORY = 3  # the last trajectories of a stream, on one of which the arm must be
STAMP_ROUNDING = 1e-3  # seconds; a simulator's frame and state may have the same time, rounded differently


class RemoteRobot:
    """A `Robot` in another process. Any thread may call `stop` at any time. Other calls take turns."""

    def __init__(self, profile: Profile) -> None:
        if profile.remote is None:
            raise InputError(f"The profile {profile.name!r} has no [remote] table. See docs/remote.md.")
        self.profile, self._settings, self._timeouts = profile, profile.remote, profile.remote.timeouts
        self.url, self._names = profile.remote.url, [joint.name for joint in profile.joints]
        self._check = checks.JointCheck(profile, self._names)
        self.cameras = {name: RemoteCamera(profile, name) for name in profile.camera_names}
        self._turn, self._commanding = threading.RLock(), threading.Lock()  # every call under `_turn` has a deadline
        self._last: RobotState | None = None
        self._jumped, self._stops, self._closed = "", 0, False
        self._may_move = False
        """Whether a motion was sent, and the server has not reported its end."""
        self._streamed: list[tuple[Trajectory, float, RobotState]] = []
        """The last trajectories of the stream under way, each with its start and the state in which it was sent."""
        self.streams = bool(profile.remote.stream)
        self._link = Link(self._settings)
        try:
            self._greet()
            self.state()
        except BaseException:
            self._link.close()
            raise

    def state(self) -> RobotState:
        """Read the robot. During another thread's command, this waits for the command to end."""
        with self._turn:
            reply = self._call("state", "answer")
            try:
                self._last = self._checked_state(reply)
            except ValueError as error:
                raise RobotError(f"The robot's state is unusable: {str(error).rstrip('.')}.") from None
            return self._last

    def capture(self) -> Frame:
        """Return a frame that the wrist camera took after this call began: at rest, unless the arm streams."""
        self.profile.wrist_camera()
        return self._capture(None)

    def capture_from(self, name: str) -> Frame:
        """Return a frame that a fixed camera took after this call began: at rest, unless the arm streams."""
        return self._capture(self.profile.camera_name(name))

    def fresh_frame(self, name: str | None) -> tuple[Frame, RobotState]:
        """Return a camera's frame, without checking its depth's unit, and the state in which it was taken."""
        camera, deadline = self.cameras[name], time.monotonic() + self._timeouts.frame
        shot: Shot | None = None
        with self._turn:
            since, tries = self.state(), 0
            while True:
                reply, state, tries = self._call("capture", "frame", camera=name), self.state(), tries + 1
                try:
                    before, shot = shot, Shot.of(reply)
                    if self._streamed:  # such a frame is only a policy's picture, and its pose is rough
                        shot = replace(shot, T_base_camera=None)
                    elif np.abs(state.joints - since.joints).max() > checks.JOINT_REST_TOLERANCE:
                        since = state
                        raise ValueError("the arm moved during each. Stop whatever else commands or pushes it")
                    if not self._settings.noiseless:
                        shot.require_change_from(before)
                    if shot.time is not None:
                        require_fresh(shot.time, since.time - STAMP_ROUNDING, state.time)
                    break
                except ValueError as error:
                    if tries > 1 and time.monotonic() > deadline:
                        raise RobotError(
                            f"No usable image from {camera.title} in {self._timeouts.frame:g} s: "
                            f"{str(error).rstrip('.')}."
                        ) from None
                time.sleep(RETRY_PERIOD if tries > 1 else 0)
        return camera.frame(shot, state), state

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        stops, tolerance, motion = self._stops, self._settings.goal_tolerance, self._packed(trajectory, max_force)
        with self._exclusively():
            start, path = self.state(), trajectory.positions
            self._check.require_near(start.joints, path[0], 2 * tolerance, "is", "the trajectory's start")
            reply = self._move("follow", stops, trajectory.duration, **motion)
            with self._stopping_on_error(stops):
                if not isinstance(arrived := reply.get("arrived"), bool):
                    raise RobotError("The server's reply to `follow` does not say whether the arm arrived.")
                if arrived:
                    self._require_arrival(path[-1], start)
                else:
                    self._require_on_path(path, self._at_rest())
            self._require_no_stop(stops)
            return arrived

    def stream(self, trajectory: Trajectory, max_force: float, start: float) -> bool:
        stops, motion = self._stops, self._packed(trajectory, max_force)
        if not self.streams:
            raise RobotError("This robot does not stream. Set remote.stream = true, or move it with follow.")
        with self._exclusively(), self._stopping_on_error(stops):
            state, before = self.state(), self._streamed
            if before:
                self._require_on_path(np.vstack([each[0].positions for each in before]), state)
            else:
                tolerance = 2 * self._settings.goal_tolerance
                self._check.require_near(state.joints, trajectory.positions[0], tolerance, "is", "the stream's start")
            if not isinstance(taken := self._move("stream", stops, 0, start=float(start), **motion).get("taken"), bool):
                raise RobotError("The server's reply to `stream` does not say whether it took the trajectory.")
            self._keep([*before, (trajectory, start, state)][-STREAM_MEMORY:] if taken else before, stops)
            return taken

    def wait_stream(self, until: float | None) -> bool:
        stops = self._stops
        with self._exclusively():
            if not (streamed := self._streamed):
                raise RobotError(NO_STREAM)
            trajectory, start, sent = streamed[-1]
            seconds = max(0.0, start - sent.time) + trajectory.duration
            with self._stopping_on_error(stops):  # the arm is moving, even if this request cannot be sent
                reply = self._move("wait_stream", stops, seconds, until=None if until is None else float(until))
                if not isinstance(free := reply.get("free"), bool):
                    raise RobotError("The server's reply to `wait_stream` does not say whether the arm was free.")
                if not free:
                    self._require_on_path(np.vstack([each[0].positions for each in streamed]), self._at_rest())
                elif until is None:
                    self._require_arrival(trajectory.positions[-1], sent)
            self._keep(streamed if free and until is not None else [], stops)
            return free

    def grip(self, width: float, force: float) -> None:
        stops = self._stops
        if refusal := self.profile.gripper.refusal(width, force):
            raise RobotError(refusal)
        with self._exclusively():
            self.state()
            advice = "If the gripper is that slow, raise remote.timeouts.grip."
            self._command("grip", stops, self._timeouts.grip, advice, width=float(width), force=float(force))
            self._require_no_stop(stops)

    def stop(self) -> None:
        """Send the stop at once, then wait. Raises `RobotError` unless the server confirms it."""
        link = self._link
        with link.changed:
            self._stops, self._streamed = self._stops + 1, []
            if self._closed or (link.lost and not self._may_move):
                return
        try:
            self._call("stop", "answer")
        except RobotError as error:
            link.drop("a stop was not confirmed")
            raise checks.with_stop_unconfirmed(error) from None
        self._may_move = False

    def close(self) -> None:
        """Stop the arm if it is moving, keep the grip, and close the link."""
        try:
            if self._may_move:
                with suppress(RobotError):
                    self.stop()
        finally:
            self._closed = True
            self._link.close()

    def _greet(self) -> None:
        profile, url = self.profile, self.url
        hello = self._call("hello", "connect", version=PROTOCOL_VERSION, silence=self._timeouts.silence)
        if (version := hello.get("version")) != PROTOCOL_VERSION:
            raise RobotError(
                f"The server at {url} speaks version {version!r:.20} of the protocol, and Surehand {PROTOCOL_VERSION}."
            )
        names = hello.get("joint_names")
        if not isinstance(names, list) or sorted(map(str, names)) != sorted(self._names):
            raise InputError(
                f"The driver at {url} has the joints {names!r:.400}, and the profile {profile.name!r} has "
                f"{self._names}. Use that robot's profile, or give the driver's joint_names the profile's names."
            )
        self._to_driver = [self._names.index(str(name)) for name in names]
        if profile.camera is not None and not hello.get("wrist_camera"):
            raise InputError("The driver has no capture(). Add it, or set camera = false in the profile.")
        if profile.cameras and not hello.get("fixed_cameras"):
            raise InputError("The driver has no capture_from(name). Add it, or remove the profile's fixed cameras.")
        if self.streams and not hello.get("streams"):
            raise InputError(
                "The driver does not stream. Give it streams = True, stream and wait_stream, and a copy of "
                "robot_server.py from this Surehand; or remove remote.stream from the profile."
            )
        self.senses_force = bool(hello.get("senses_force"))
        self.identity = str(hello.get("identity") or f"the {profile.name} at {url}")

    def _checked_state(self, reply: Message) -> RobotState:
        joints, last, travel = np.empty(len(self._names)), self._last, self.profile.gripper.max_width
        joints[self._to_driver] = checks.require_finite(array_in(reply, "joints", joints.shape))
        force = checks.require_finite(array_in(reply, "force", (3,))) if self.senses_force else np.zeros(3)
        gap, stamp = number_in(reply, "gripper_width"), number_in(reply, "time")
        self._check.require_in_range(joints)
        if not checks.is_within_travel(gap / travel):
            raise ValueError(f"the gripper's width reads {gap:.3g}, which is not between 0 and {travel:g} m")
        # After a jump either reading could be the wrong one, so all later readings are refused.
        if last is not None and not self._jumped:
            if stamp < last.time:
                self._jumped = f"its time went back by {last.time - stamp:.3g} s. After a reset, connect again"
            elif name := self._check.jumped(last.joints, joints, stamp - last.time):
                self._jumped = (
                    f"{name} jumped further than it can move. The joints are mislabelled, or the robot was reset. "
                    "Fix that, and connect again"
                )
        if self._jumped:
            raise ValueError(self._jumped)
        return RobotState(joints, max(gap, 0.0), force, stamp)

    def _capture(self, name: str | None) -> Frame:
        frame, state = self.fresh_frame(name)
        if not self._streamed and (problem := self.cameras[name].scale.problem(frame, state.joints)):
            raise RobotError(problem)
        return frame

    def _call(self, op: str, limit: str, **fields: Any) -> Message:
        """Make a call that moves nothing. `limit` names its timeout."""
        try:
            return self._link.call(op, getattr(self._timeouts, limit), **fields)
        except Unanswered as error:
            raise error.kind(f"{error} (remote.timeouts.{limit}).") from None

    def _packed(self, trajectory: Trajectory, max_force: float) -> Message:
        """Check a motion, and return it as the keys of a request."""
        check_limits(trajectory, self.profile)
        if not max_force > 0:
            raise RobotError(f"max_force must be above 0 N, not {max_force}.")
        return {
            "times": pack_array(trajectory.times),
            "positions": pack_array(trajectory.positions[:, self._to_driver]),
            "velocities": pack_array(trajectory.velocities[:, self._to_driver]),
            "max_force": min(float(max_force), NO_FORCE_LIMIT),
        }

    def _move(self, op: str, stops: int, seconds: float, **fields: Any) -> Message:
        """Send a command of the arm that is planned to take `seconds`."""
        timeout = self._timeouts.stretch * seconds + 2 * self._timeouts.answer
        advice = "If the robot is slowed down, raise remote.timeouts.stretch."
        return self._command(op, stops, timeout, advice, **fields)

    def _keep(self, streamed: list[tuple[Trajectory, float, RobotState]], stops: int) -> None:
        """Note what is left of the stream, unless a stop has ended it."""
        with self._link.changed:
            self._require_no_stop(stops)
            self._streamed, self._may_move = streamed, bool(streamed)

    def _command(self, op: str, stops: int, timeout: float, advice: str, **fields: Any) -> Message:
        """Send a motion and wait for its end. Whatever goes wrong, the arm is told to stop."""
        link = self._link
        with link.changed:  # so that a stop either prevents the command or follows it
            self._require_no_stop(stops)
            # The server's own deadline is later, so that this side reports the cause and asks for the stop.
            number = link.send(op, timeout=timeout + self._timeouts.answer, **fields)
            self._may_move = op != "grip" or bool(self._streamed)
        with self._stopping_on_error(stops):
            try:
                reply = link.result(number, timeout)
            except Unanswered as error:
                raise error.kind(f"{error}. {advice}") from None
        self._may_move = op == "stream" or bool(self._streamed)
        return reply

    @contextmanager
    def _stopping_on_error(self, stops: int) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            try:
                if self._stops == stops or self._link.lost:  # otherwise another thread is already stopping the arm
                    self.stop()
            except RobotError:
                if isinstance(error, RobotError):
                    raise checks.with_stop_unconfirmed(error) from None
            raise

    def _require_arrival(self, goal: Array, start: RobotState) -> None:
        """Check the measured joints, since a driver may report success wherever the arm is."""
        tolerance, deadline = self._settings.goal_tolerance, time.monotonic() + self._timeouts.silence
        state = self._at_rest()
        while np.abs(state.joints - goal).max() > tolerance and time.monotonic() < deadline:
            state = self._at_rest()  # a joint may creep towards its goal too slowly to count as moving
        if state.time == start.time:
            raise RobotError("The robot's state is frozen: its time did not advance during a motion.")
        self._check.require_near(state.joints, goal, tolerance, "ended", "its goal")

    def _require_on_path(self, positions: Array, state: RobotState) -> None:
        path = checks.resample_path(positions, PATH_TOLERANCE / 5)
        if (off := checks.distance_to_path(path, state.joints)) > PATH_TOLERANCE:
            raise RobotError(f"The arm left its path by {off:.2f} rad. Check the driver's joint_names and its follow.")

    def _at_rest(self) -> RobotState:
        """Return the state once the joints have been still for the settling time."""
        still, since = self.state(), time.monotonic()
        deadline = since + self._timeouts.answer
        while True:
            time.sleep(RETRY_PERIOD)
            state, now = self.state(), time.monotonic()
            if np.abs(state.joints - still.joints).max() <= checks.JOINT_REST_TOLERANCE:
                if now - since >= SETTLE_TIME or state.time == still.time:  # a simulator's clock may stand still
                    return state
            elif now > deadline:
                raise RobotError("The arm does not come to rest. The driver's follow must return only when it has.")
            else:
                still, since = state, now

    def _require_no_stop(self, stops: int) -> None:
        if self._stops != stops:
            raise RobotError("The robot was told to stop.")

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._commanding.acquire(blocking=False):
            raise RobotError("The robot is still carrying out another command.")
        try:
            with self._turn:
                yield
        finally:
            self._commanding.release()

"""The newest valid joints, gap and force, from messages that may be partial, shuffled, stale or NaN."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surehand.bridges.ros.conventions import force_axes, joint_names, settings_of
from surehand.bridges.ros.link import Link
from surehand.bridges.ros.messages import JOINT_STATE, MALFORMED, SIMULATED, WRENCH, Message, fault_in, stamp_of
from surehand.robot.poses import Array
from surehand.robot.profile import Profile

PERIOD = 0.004  # seconds between messages asked for; rosbridge cannot relay a Franka's 1 kHz
STILL = 0.001  # radians within which a joint counts as not moving: half a millimetre at the tool
GAP_STILL = 0.0005  # metres within which the fingers count as not moving
RANGE_SLACK = 0.05  # radians; a profile's ranges may be a little narrower than the arm's
JUMP = 0.15  # radians more than twice the top speed explains; stamps jitter, so it must be generous
GAP_SLACK = 0.1  # of the gripper's travel
FORCE_LAG = 0.02  # seconds over which the guard's force is smoothed, so that noise does not stop the arm
FORCE_AHEAD = 0.5  # seconds; a force stamped so far after the joints is on another clock


@dataclass
class Stream:
    """One quantity from one topic."""

    what: str
    topic: str
    key: str
    value: Array | None = None
    stamp: float = 0.0
    heard: float = -math.inf
    """When the last valid message came, on `time.monotonic`."""
    count: int = 0
    invalid: str = ""
    """What was wrong with the last message, if anything."""
    others: tuple[str, ...] = ()
    """The joints in messages that had none of those wanted."""

    def trouble(self, silence: float) -> str:
        if self.invalid:
            return f"The {self.what} on {self.topic} is unusable: {self.invalid}."
        if self.value is None and self.others:
            return f"No {self.what} is on {self.topic}, which names {', '.join(self.others)}. Correct {self.key}."
        if self.value is None:
            return f"No {self.what} has come on {self.topic}. Start its publisher, or correct {self.key}."
        if (age := time.monotonic() - self.heard) > silence:
            return f"No new {self.what} has come on {self.topic} for {age:.1f} s."
        return ""


class Readings:
    """Hold the link's lock to read it."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._ros, self._names = profile, settings_of(profile), joint_names(profile)
        arm, gripper, force = self._ros.arm, self._ros.gripper, self._ros.force
        self.joints = Stream("state of the arm", arm.states, "ros.arm.states or ros.arm.joints")
        self.gap = Stream("state of the gripper", gripper.states, "ros.gripper.states or ros.gripper.joint")
        self.force = None if force is None else Stream("force", force.topic, "ros.force.topic")
        self.streams = [stream for stream in (self.joints, self.gap, self.force) if stream is not None]
        self.smooth_force = np.zeros(3)
        """In the base frame, like `force.value`."""
        self.still_since = 0.0
        """The stamp since which no joint has moved."""
        self.gap_still_since = 0.0
        """The stamp since which the fingers have not moved."""
        self.simulated = False
        self._axes = None if force is None else force_axes(profile)
        self._range = profile.per_joint("range").T + np.array([[-RANGE_SLACK], [RANGE_SLACK]])
        self._speeds = profile.per_joint("velocity")
        self._rest: Array | None = None
        self._resting_gap = math.inf
        self._jumped = ""

    def listen(self, link: Link, then: Callable[[], None]) -> None:
        """Subscribe, and call `then` after each message."""
        # Where arm and gripper share a topic, throttling could starve one of them.
        period = 0.0 if self.joints.topic == self.gap.topic else PERIOD
        readers = [(JOINT_STATE, self._joints, period), (JOINT_STATE, self._gap, period), (WRENCH, self._force, PERIOD)]
        for stream, (kind, read, least) in zip(self.streams, readers, strict=False):
            link.subscribe(stream.topic, kind, _taker(stream, read, then), least)

    def trouble(self) -> str:
        """Why the readings cannot be trusted now; empty if they can."""
        found = self._jumped
        for stream in self.streams:
            found = found or stream.trouble(self._ros.timeouts.silence)
        return found or self.force_trouble()

    def force_trouble(self) -> str:
        if self.force is None or self._ros.force is None:
            return ""
        behind = self.joints.stamp - self.force.stamp
        if -FORCE_AHEAD <= behind <= self._ros.force.max_age:
            return ""
        return (
            f"The newest force on {self.force.topic} is stamped {abs(behind):.2f} s "
            f"{'before' if behind > 0 else 'after'} the newest joint state: one is late, or their clocks differ."
        )

    def _joints(self, message: Message) -> Array | None:
        if (joints := _positions(message, self._names, self.joints)) is None:
            return None
        if (outside := (joints < self._range[0]) | (joints > self._range[1])).any():
            j = outside.argmax()
            raise ValueError(f"{self._names[j]} reads {joints[j]:.3g}, outside {self._profile.joints[j].range} rad")
        stamp, last = stamp_of(message), self.joints
        if last.value is not None:
            leaps = np.abs(joints - last.value) - 2 * self._speeds * (stamp - last.stamp)
            if leaps.max() > JUMP:  # which reading was right cannot be known, so no later one is believed
                self._jumped = (
                    f"{self._names[leaps.argmax()]} jumped further on {last.topic} than it can move. Its positions "
                    "are mislabelled, or two nodes publish them. Mend that, and connect again."
                )
        if self._jumped:
            raise ValueError(self._jumped)
        if self._rest is None or np.abs(joints - self._rest).max() > STILL:
            self._rest, self.still_since = joints, stamp
        self.simulated = message["header"].get("frame_id") == SIMULATED
        return joints

    def _gap(self, message: Message) -> Array | None:
        gripper = self._ros.gripper
        if (position := _positions(message, (gripper.joint,), self.gap)) is None:
            return None
        if not -GAP_SLACK <= (share := gripper.share(position[0])) <= 1 + GAP_SLACK:
            ends = f"ros.gripper.closed and open, {gripper.closed:g} and {gripper.open:g}"
            raise ValueError(f"{gripper.joint} reads {position[0]:.3g}, which is not between {ends}")
        gap = max(share, 0.0) * self._profile.gripper.max_width
        if abs(gap - self._resting_gap) > GAP_STILL:
            self._resting_gap, self.gap_still_since = gap, stamp_of(message)
        return np.array(gap)

    def _force(self, message: Message) -> Array | None:
        assert self.force is not None and self._axes is not None
        reading = _finite([message["wrench"]["force"][axis] for axis in "xyz"])
        if self.joints.value is None:
            return None
        force = self._axes.at(self.joints.value) @ reading
        weight = 1 - math.exp(-max(stamp_of(message) - self.force.stamp, 0) / FORCE_LAG)
        self.smooth_force = self.smooth_force + weight * (force - self.smooth_force)
        return force


def _taker(
    stream: Stream, read: Callable[[Message], Array | None], then: Callable[[], None]
) -> Callable[[Message], None]:
    def take(message: Message) -> None:
        try:
            # A stamp that does not advance is no news, so a driver that repeats its last message counts as silent.
            if (stamp := stamp_of(message)) > stream.stamp and (value := read(message)) is not None:
                stream.value, stream.stamp, stream.heard, stream.invalid = value, stamp, time.monotonic(), ""
                stream.count += 1
        except MALFORMED as error:
            stream.invalid = fault_in(error)
        then()

    return take


def _positions(message: Message, wanted: tuple[str, ...], stream: Stream) -> Array | None:
    """By name. None for a message about other joints, or with no positions."""
    names, positions = message["name"], message["position"]
    if missing := [name for name in wanted if name not in names]:
        if len(missing) < len(wanted):
            raise ValueError(f"it lacks {', '.join(missing)}; correct {stream.key}")
        stream.others = tuple(dict.fromkeys((*stream.others, *map(str, names))))[:20]
        return None
    if positions and len(positions) != len(names):
        raise ValueError(f"it has {len(names)} names and {len(positions)} positions")
    return _finite([positions[names.index(name)] for name in wanted]) if positions else None


def _finite(numbers: list[float | None]) -> Array:
    values = np.array(numbers, dtype=float)  # rosbridge sends NaN as null, which becomes NaN again here
    if not np.isfinite(values).all():
        raise ValueError("it holds a NaN or an infinity")
    return values

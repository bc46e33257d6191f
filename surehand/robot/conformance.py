"""`check_robot`: tests whether a `Robot` behaves as the controller requires."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from surehand.errors import InputError, RobotError
from surehand.robot.arm import arm_for
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, angle_between
from surehand.robot.profile import Profile
from surehand.robot.protocol import CAPTURE_FROM_ADVICE, Robot, RobotState, capture_with, members_needed, streaming
from surehand.robot.safety.guard import Guard
from surehand.robot.trajectory import Trajectory, time_scaled

TEST_TURN = 0.03  # radians by which a joint turns in the test motion, at most
TEST_TRAVEL = 0.03  # metres that the tool moves in the test motion, at most
TEST_DURATION = 1.0  # the test motion's minimum duration
STREAM_NOTICE = 0.5  # seconds from sending the test stream to its start
OVERSPEED_TURN = 0.002  # radians; the trajectory that breaks the speed limit is this small, so running it does no harm
GOAL_TOLERANCE = 0.004  # radians from its goal within which a joint has arrived
MAX_OVERRUN = 5.0  # seconds by which a motion may take longer than planned; a clock in milliseconds far exceeds this
RANGE_SLACK = 0.05  # radians; a profile's ranges may be a little narrower than the arm's
WIDTH_TOLERANCE = 0.003  # metres
MAX_RESTING_FORCE = 100.0  # newtons; above any sensor's offset, and below a force in the wrong unit
K_TOLERANCE = 0.05  # share of the focal length; covers the spread among cameras of one model
MOUNT_METRES, MOUNT_RADIANS = 0.01, 0.03  # a larger error in the camera's pose exceeds the fingers' clearance
CLOCK_SLACK = 0.5  # seconds between a frame's time and the call that returned it
TABLE_TOLERANCE = 0.01  # metres
MIN_WORKSPACE_SHARE = 0.05  # share of the image that must show the workspace
MIN_FIXED_SHARE = 0.005  # the same for a fixed camera, which may stand far off or watch only a container
MIN_ON_TABLE, MAX_BELOW_TABLE = 0.25, 0.05  # shares of the workspace's pixels; objects may hide the table
_Check = tuple[str, Callable[[], None], tuple[str, ...]]  # its name, its function, and the checks that it needs


class ConformanceError(RobotError):
    """A robot failed `check_robot`. `failures` maps each failed check to its cause and fix."""

    def __init__(self, failures: dict[str, str], skipped: tuple[str, ...] = ()) -> None:
        super().__init__(failures, skipped)
        self.failures, self.skipped = failures, skipped

    def __str__(self) -> str:
        lines = [f"- {name}: {problem}" for name, problem in self.failures.items()]
        unrun = [f"Not checked until that is fixed: {', '.join(self.skipped)}."] if self.skipped else []
        return "\n".join(["The robot does not keep the Robot protocol.", *lines, *unrun])


def check_robot(robot: Robot) -> tuple[str, ...]:
    """Check a robot through the protocol alone. Returns the checks' names, or raises `ConformanceError`.

    THE ROBOT MOVES. Start with the gripper empty, 5 cm of free space around the arm, and the camera facing the
    workspace, as it does at home. The tool rises by at most 3 cm over a second or more, and the fingers open and then
    half close, or shut if that is all they can do. The arm and the fingers then return to where they started. The stop
    on contact and the grip's force are not checked, because they need something to touch. A robot that streams also
    goes part of the way down and up again.

    A `Guard` must be armed. Its stop latches, so the stop is checked last, and the robot ends disarmed with its fingers
    half closed or shut.
    """
    if isinstance(robot, Guard) and not robot.armed:
        raise InputError("check_robot moves the robot, and this one is disarmed. Clear the cell, then call arm().")
    run = _Checks(robot)
    at_rest, after_moving = _camera_checks(run, getattr(robot, "profile", None))
    checks: list[_Check] = [
        ("members", run.members, ()),
        ("state", run.state, ("members",)),
        *at_rest,
        ("gripper", run.gripper, ("state",)),
        ("follow", run.follow, ("state",)),
        ("clock", run.clock, ("follow",)),
        *after_moving,
        *([("stream", run.stream, ("clock",))] if streaming(robot) else []),
        ("limits", run.limits, ("follow",)),
        ("stop", run.stop, ("state",)),
        ("return", run.go_back, ("state",)),
    ]
    if isinstance(robot, Guard):
        checks[-2:] = [("return", run.arm_back, ("state",)), checks[-2]]
    passed: list[str] = []
    failures: dict[str, str] = {}
    for name, check, needs in checks:
        try:
            if set(needs) <= set(passed):
                check()
                passed.append(name)
        except _Failed as failure:
            failures[name] = str(failure)
        except Exception as error:  # the user's driver can raise anything
            failures[name] = f"{type(error).__name__} was raised: {str(error).rstrip('.')}. Fix that in the driver."
            run.halt()
        except KeyboardInterrupt:
            run.halt()
            raise
    if failures:
        raise ConformanceError(failures, tuple(name for name, _, _ in checks if name not in (*passed, *failures)))
    return tuple(passed)


def _camera_checks(run: "_Checks", profile: object) -> tuple[list[_Check], list[_Check]]:
    """Return the cameras' checks before the test motion, and after it. A fixed camera's have its name in front."""
    at_rest: list[_Check] = []
    after_moving: list[_Check] = []
    for name in profile.camera_names if isinstance(profile, Profile) else [None]:
        own = "" if name is None else f"{name}: "
        at_rest += [
            (f"{own}frame", partial(run.frame, name), ("state",)),
            (f"{own}intrinsics", partial(run.intrinsics, name), (f"{own}frame",)),
            (f"{own}camera pose", partial(run.camera_pose, name), (f"{own}frame",)),
            (f"{own}depth", partial(run.depth, name), (f"{own}intrinsics", f"{own}camera pose")),
        ]
        after_moving.append((f"{own}fresh frame", partial(run.fresh_frame, name), ("follow", f"{own}depth")))
    return at_rest, after_moving


class _Failed(Exception):
    """A check failed. The message gives the cause and the fix."""


def _require(holds: object, cause: str, fix: str) -> None:
    if not holds:
        raise _Failed(f"{cause}. {fix}.")


def _turned_back(trajectory: Trajectory, index: int) -> Trajectory:
    """Return a trajectory that takes over from this one at a point, and ends where this one began."""
    times = trajectory.times[index:] - trajectory.times[index]
    phase, back = (times / times[-1])[:, None], trajectory.positions[0] - trajectory.positions[-1]
    positions = trajectory.positions[index:] + back * phase**3 * (10 - 15 * phase + 6 * phase**2)
    velocities = trajectory.velocities[index:] + back * 30 * (phase * (1 - phase)) ** 2 / times[-1]
    return Trajectory(times, positions, velocities)


class _Checks:
    """One method for each check. A later check uses what the earlier checks have read.

    A camera's checks take the name of a fixed camera, or None for the wrist camera.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._frames: dict[str | None, Frame] = {}

    def halt(self) -> None:
        with suppress(Exception):  # the first fault is the one to report
            self._robot.stop()

    def members(self) -> None:
        robot, needed = self._robot, members_needed(getattr(self._robot, "profile", None))
        missing = [name for name in needed if not hasattr(robot, name)]
        missing = missing or [name for name in needed if name != "profile" and not callable(getattr(robot, name))]
        _require(missing != ["capture_from"], "It lacks capture_from", CAPTURE_FROM_ADVICE)
        _require(not missing, f"It lacks {', '.join(missing)}", "Give it a profile and every method of surehand.Robot")
        self._profile = robot.profile
        kind = type(self._profile).__name__
        _require(isinstance(self._profile, Profile), f"Its profile is a {kind}", "Use surehand.load_profile")
        self._arm = arm_for(self._profile)

    def state(self) -> None:
        state, profile = self._robot.state(), self._profile
        _require(isinstance(state, RobotState), f"state() gave a {type(state).__name__}", "Return a RobotState")
        for name, shape in (("joints", (len(profile.joints),)), ("force", (3,)), ("gripper_width", ()), ("time", ())):
            value, wanted = getattr(state, name), f"a NumPy array of shape {shape}" if shape else "a number"
            is_right = np.shape(value) == shape and (isinstance(value, np.ndarray) or not shape)
            _require(is_right, f"{name} is a {type(value).__name__} of shape {np.shape(value)}", f"Give {wanted}")
            _require(np.isfinite(value).all(), f"{name} is {value}", "Wait for a valid reading before returning")
        for joint, angle in zip(profile.joints, state.joints, strict=True):
            _require(
                joint.range[0] - RANGE_SLACK <= angle <= joint.range[1] + RANGE_SLACK,
                f"{joint.name} reads {angle:.4g}, outside its range {joint.range}",
                "Give radians, in the order of the profile's joints",
            )
        _require(
            -WIDTH_TOLERANCE <= state.gripper_width <= profile.gripper.max_width + WIDTH_TOLERANCE,
            f"gripper_width is {state.gripper_width:.4g}, and the gripper opens to {profile.gripper.max_width} m",
            "Give the gap between the pads in metres",
        )
        force = np.linalg.norm(state.force)
        _require(
            force < MAX_RESTING_FORCE, f"The force at rest is {force:.4g}", "Give newtons, less the arm's own weight"
        )
        self._start, self._start_width = state.joints.copy(), state.gripper_width

    def frame(self, name: str | None) -> None:
        before = self._robot.state().time
        self._frames[name] = frame = capture_with(self._robot, name)
        after = self._robot.state().time
        call = "capture()" if name is None else f"capture_from({name!r})"
        _require(isinstance(frame, Frame), f"{call} gave a {type(frame).__name__}", "Return a surehand.Frame")
        _require(np.ptp(frame.rgb) > 0, "The colour image is blank", "Wait for the camera's first exposure")
        _require(
            before - CLOCK_SLACK <= frame.time <= after + CLOCK_SLACK,
            f"A frame taken between {before:.2f} and {after:.2f} s has the time {frame.time:.2f}",
            "Return a new frame, stamped with the clock of state()",
        )

    def intrinsics(self, name: str | None) -> None:
        camera = self._profile.wrist_camera() if name is None else self._profile.cameras[name]
        frame = self._frames[name]
        height, width = frame.depth.shape
        _require(
            (width, height) == (camera.width, camera.height),
            f"The image is {width}x{height}, and the profile says {camera.width}x{camera.height}",
            "Resize the image and scale K with it, or correct the profile's camera",
        )
        _require(
            np.abs(frame.K - camera.K).max() <= K_TOLERANCE * camera.focal_px,
            f"K is {frame.K.round(1).tolist()}, and the profile implies {camera.K.round(1).tolist()}",
            "Give K in pixels of this image, and set the profile's camera.focal_px to match",
        )

    def camera_pose(self, name: str | None) -> None:
        frame, expected = self._frames[name], self._pose_of(name, self._start)
        source = "joints put" if name is None else "profile puts"
        metres = np.linalg.norm(frame.eye - expected[:3, 3])
        radians = angle_between(frame.T_base_camera, expected)
        _require(
            metres <= MOUNT_METRES and radians <= MOUNT_RADIANS,
            f"T_base_camera is {metres:.3f} m and {np.degrees(radians):.1f} degrees from where the {source} it",
            "Give the optical frame (z forward, y down) in the base frame, and put the hand-eye result in the profile",
        )

    def depth(self, name: str | None) -> None:
        frame = self._frames[name]
        rays = frame.directions()
        downward = rays[..., 2] < 0
        on_plane = (frame.eye - rays * (frame.eye[2] / np.where(downward, rays[..., 2], -1))[..., None])[..., :2]
        floors = self._profile.known_floors(frame.T_base_camera)
        in_view = downward & np.any([box.is_over(on_plane) for box in floors], axis=0)
        _require(
            in_view.mean() >= (MIN_WORKSPACE_SHARE if name is None else MIN_FIXED_SHARE),
            "The camera does not face the workspace",
            "Start at the home pose" if name is None else "Correct its pose in the profile",
        )
        heights = frame.points()[in_view & (frame.depth > 0), 2]
        _require(len(heights), "No pixel of the workspace has a depth", "Turn on depth, aligned to the colour image")
        on_table = (np.abs(heights) <= TABLE_TOLERANCE).sum() / in_view.sum()
        below = (heights < -2 * TABLE_TOLERANCE).mean()
        _require(
            on_table >= MIN_ON_TABLE and below <= MAX_BELOW_TABLE,
            f"{on_table:.0%} of the workspace is seen at z = 0 and {below:.0%} below it; "
            f"its median height is {np.median(heights):.3f} m",
            "Give metres along the optical axis, not along each ray; put the table top at z = 0, and clear some of it",
        )

    def gripper(self) -> None:
        gripper = self._profile.gripper
        for width in (gripper.max_width, 0.0 if gripper.open_shut else gripper.max_width / 2):
            self._robot.grip(width, gripper.grip_force)
            found = self._robot.state().gripper_width
            _require(
                abs(found - width) <= WIDTH_TOLERANCE,
                f"After grip({width}, ...) the width is {found:.4f} m",
                "Command and report the full gap, not one finger's travel, and return only once the fingers stop",
            )

    def follow(self) -> None:
        before = self._robot.state()
        self._duration = self._move(before.joints, before.joints + self._small_step(before.joints))
        self._elapsed = self._robot.state().time - before.time

    def clock(self) -> None:
        _require(
            0.9 * self._duration <= self._elapsed <= self._duration + MAX_OVERRUN,
            f"The clock advanced by {self._elapsed:.4g} during a motion of {self._duration:.2f} s",
            "Give time in seconds, and keep to the trajectory's times",
        )

    def fresh_frame(self, name: str | None) -> None:
        first, frame, joints = self._frames[name], capture_with(self._robot, name), self._robot.state().joints
        moved = self._pose_of(name, joints)[:3, 3] - self._pose_of(name, self._start)[:3, 3]
        error = np.linalg.norm(frame.eye - first.eye - moved)
        fix = "Drop buffered frames, and read the pose at each capture"
        _require(error <= MOUNT_METRES, f"The frame's pose missed the camera's motion by {error:.3f} m", fix)
        _require(not np.array_equal(frame.depth, first.depth), "The arm moved and the image did not", fix)

    def stream(self) -> None:
        """Set off towards the start. On the way, send a trajectory too late, and then one that turns back."""
        robot, state, force = streaming(self._robot), self._robot.state(), self._profile.motion.contact_force
        assert robot is not None
        ends = np.clip([state.joints, self._start], *self._profile.per_joint("range").T)
        away, start = time_scaled(ends, self._profile, at_least=3 * TEST_DURATION), state.time + STREAM_NOTICE
        early, middle = len(away.times) // 10, len(away.times) // 2
        try:
            taken = robot.stream(away, force, start)
            _require(taken, "stream() refused a trajectory", "Take `start` as a time on the clock of state()")
            free = robot.wait_stream(until := start + 2 * away.times[early])
            _require(free, "wait_stream() returned False in free space", "Return True unless the arm met something")
            _require(
                until - CLOCK_SLACK <= (now := self._robot.state().time) < start + away.times[middle],
                f"Asked to wait until {until:.2f} s, the robot returned at {now:.2f} s",
                "Return from stream() at once, and from wait_stream() at that time",
            )
            late = robot.stream(_turned_back(away, early), force, start + away.times[early])
            _require(not late, "stream() took a trajectory after its start", "Return False, and go on as before")
            taken = robot.stream(_turned_back(away, middle), force, start + away.times[middle])
            _require(taken, "stream() refused to replace a trajectory", "Change over at the time `start`")
            free, missed = robot.wait_stream(None), np.abs(self._robot.state().joints - ends[0]).max()
            _require(
                free and missed <= GOAL_TOLERANCE,
                f"The stream ended {missed:.3f} rad from the goal of its last trajectory",
                "Change over at the time `start`, and return from wait_stream(None) only once the arm has arrived",
            )
        except _Failed:
            self.halt()
            raise

    def limits(self) -> None:
        joint, positions = self._profile.joints[-1], np.tile(self._robot.state().joints, (3, 1))
        positions[1, -1] += np.copysign(OVERSPEED_TURN, np.mean(joint.range) - positions[0, -1])
        times = np.arange(3) * OVERSPEED_TURN / (2 * joint.velocity)
        try:
            self._robot.follow(Trajectory(times, positions, 0 * positions), self._profile.motion.contact_force)
        except RobotError:
            return
        raise _Failed(
            f"follow() accepted twice the speed limit of {joint.name}. "
            "Call surehand.robot.trajectory.check_limits(trajectory, profile) before moving."
        )

    def stop(self) -> None:
        before = self._robot.state()
        self._robot.stop()
        after = self._robot.state()
        drift, opened = np.abs(after.joints - before.joints).max(), abs(after.gripper_width - before.gripper_width)
        _require(drift <= GOAL_TOLERANCE, f"stop() moved a joint by {drift:.3f} rad", "Hold the arm where it is")
        _require(opened <= WIDTH_TOLERANCE, f"stop() moved the fingers by {opened:.3f} m", "Keep the grip")

    def go_back(self) -> None:
        self.arm_back()
        gripper = self._profile.gripper
        width = float(np.clip(self._start_width, 0, gripper.max_width))
        if gripper.open_shut:
            width = gripper.max_width if width > gripper.max_width / 2 else 0.0
        self._robot.grip(width, gripper.grip_force)

    def arm_back(self) -> None:
        joints = self._robot.state().joints
        away = np.abs(joints - self._start).max()
        # An arm that went where it was not sent gets no further command.
        _require(
            away <= TEST_TURN + 2 * GOAL_TOLERANCE,
            f"The arm was left {away:.3f} rad from its start",
            "Move it back by hand",
        )
        if away > GOAL_TOLERANCE:
            self._move(joints, self._start)

    def _pose_of(self, name: str | None, joints: Array) -> Array:
        return self._arm.camera_pose(joints) if name is None else self._profile.cameras[name].T_base_camera

    def _small_step(self, joints: Array) -> Array:
        """Return (n,) radians that turn each joint in the direction that lifts the tool, if its range allows."""

        def shift(step: Array) -> Array:
            return self._arm.tool_pose(joints + step)[:3, 3] - self._arm.tool_pose(joints)[:3, 3]

        step = np.array([TEST_TURN if shift(turn)[2] >= 0 else -TEST_TURN for turn in TEST_TURN * np.eye(len(joints))])
        low, high = self._profile.per_joint("range").T
        step[(joints + step < low) | (joints + step > high)] *= -1
        while np.linalg.norm(shift(step)) > TEST_TRAVEL:
            step *= 0.9
        return step

    def _move(self, start: Array, goal: Array) -> float:
        """Go slowly to `goal`, and return the motion's planned duration in seconds."""
        waypoints = np.clip([start, goal], *self._profile.per_joint("range").T)
        trajectory = time_scaled(waypoints, self._profile, at_least=TEST_DURATION)
        arrived = self._robot.follow(trajectory, self._profile.motion.contact_force)
        errors = np.abs(self._robot.state().joints - waypoints[-1])
        if not arrived or not errors.max() <= GOAL_TOLERANCE:
            self.halt()
        _require(
            arrived,
            f"follow() returned {arrived} in free space",
            "Return True on arrival; compare the change in force with max_force, not the force itself",
        )
        _require(
            errors.max() <= GOAL_TOLERANCE,
            f"{self._profile.joints[errors.argmax()].name} ended {errors.max():.3f} rad from its goal",
            "Send radians in the profile's order, and return only once the arm has arrived",
        )
        return trajectory.duration

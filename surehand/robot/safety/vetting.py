"""`Vetting`: checks a command against a profile's limits, along the whole curve that the arm will follow."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from surehand.errors import InputError, RobotError
from surehand.robot.arm import arm_for
from surehand.robot.limits import Limits
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.safety.zones import PLANNED_SPEED_SHARE, first_breach, for_planning, zones_of
from surehand.robot.schedule import Schedule
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.robot.urdf import require_shapes

START_TOLERANCE = 0.02  # radians from the arm to a trajectory's first point; the controller jumps this distance
REST_SPEED = 1e-6  # radians per second
MAX_DELAY = 2.0  # seconds from sending a streamed trajectory to its start, so that no motion lies in wait
POSE_SPACING = 0.01  # radians of summed joint travel between two checked poses: under 1 cm at full reach
MIN_POSES = 40  # checked in every motion, however short
MAX_TRAVEL = 100.0  # radians of summed joint travel in one motion; a sensible motion has far less
ACCELERATION_SLACK = (
    1.25  # times the acceleration limit; a cubic through sampled points overstates acceleration by less
)
MAX_FORCE_FACTOR = (
    5  # the default max_force, as a multiple of the contact force; backing out of a contact needs this much
)


class Vetting:
    """Each check returns if the command keeps the limits, or raises a `RobotError` that names the limit."""

    def __init__(self, profile: Profile) -> None:
        require_shapes(profile)
        limits, motion = profile.safety or Limits(), profile.motion
        self._profile, self._zones, self._arm = profile, zones_of(profile), arm_for(for_planning(profile))
        rated = profile.per_joint("velocity")
        self._joint_speeds = np.minimum(
            rated, limits.joint_speed or rated * motion.speed_fraction / PLANNED_SPEED_SHARE
        )
        self._tool_speed = limits.tool_speed or motion.tool_speed / PLANNED_SPEED_SHARE
        self.max_force = limits.max_force or MAX_FORCE_FACTOR * motion.contact_force
        home = self._arm.poses_along(profile.home[None])
        if breach := first_breach(self._arm, home, profile.gripper.max_width, self._zones):
            raise InputError(f"At home the arm is {breach[1].breach}. Correct that box or the joints' home.")

    def motion(self, trajectory: Trajectory, max_force: float, state: RobotState) -> None:
        profile = self._profile
        self._form(trajectory, max_force)
        if (away := np.abs(trajectory.positions[0] - state.joints)).max() > START_TOLERANCE:
            name = profile.joints[away.argmax()].name
            raise RobotError(f"The trajectory does not start where the arm is: {name} is {away.max():.3f} rad away.")
        if np.abs(trajectory.velocities[[0, -1]]).max() > REST_SPEED:
            raise RobotError("A trajectory must start and end at rest.")
        self._curve(trajectory, state)

    def streamed(
        self, trajectory: Trajectory, max_force: float, state: RobotState, start: float, under_way: Schedule | None
    ) -> None:
        """Check a trajectory that begins a stream at `start`, or takes over from the stream `under_way`."""
        if not -np.inf < start <= state.time + MAX_DELAY:
            raise RobotError(f"A trajectory must start within {MAX_DELAY:g} s, not in {start - state.time:.3g} s.")
        if under_way is None:
            return self.motion(trajectory, max_force, state)
        self._form(trajectory, max_force)
        under_way.check_join(trajectory, start)
        if np.abs(trajectory.velocities[-1]).max() > REST_SPEED:
            raise RobotError("A trajectory must end at rest.")
        return self._curve(trajectory, state)

    def grip(self, width: float, force: float, state: RobotState) -> None:
        if refusal := self._profile.gripper.refusal(width, force):
            raise RobotError(refusal)
        if forbidden := [zone for zone in self._zones if not zone.solid]:
            poses = self._arm.poses_along(state.joints[None])
            for passed in np.linspace(state.gripper_width, width, 5):
                if breach := first_breach(self._arm, poses, passed, forbidden):
                    raise RobotError(f"With the fingers {1000 * passed:.0f} mm apart the arm is {breach[1].breach}.")

    def describe(self, trajectory: Trajectory) -> str:
        start, end = (self._arm.tool_pose(trajectory.positions[k])[:3, 3] for k in (0, -1))
        place = ", ".join(f"{x:.3f}" for x in end)
        return f"move the tool {100 * np.linalg.norm(end - start):.0f} cm to ({place}) in {trajectory.duration:.1f} s"

    def _form(self, trajectory: Trajectory, max_force: float) -> None:
        check_limits(trajectory, self._profile)
        if not max_force > 0:
            raise RobotError(f"A motion needs a force above 0 N at which to stop, not {max_force}.")

    def _curve(self, trajectory: Trajectory, state: RobotState) -> None:
        spline = CubicHermiteSpline(trajectory.times, trajectory.positions, trajectory.velocities)
        times = self._joints_along(spline, trajectory.times)
        poses = self._arm.poses_along(spline(times))
        speed = (np.linalg.norm(np.diff(poses[1][:, :3, 3], axis=0), axis=1) / np.diff(times)).max()
        if speed > self._tool_speed:
            raise RobotError(f"The tool would reach {speed:.3g} m/s; its limit is {self._tool_speed:.3g}.")
        if breach := first_breach(self._arm, poses, state.gripper_width, self._zones):
            if breach[0] == 0:
                raise RobotError(f"The arm is {breach[1].breach}. Move it out with the robot's own controls.")
            raise RobotError(f"After {times[breach[0]]:.2f} s of this motion the arm would be {breach[1].breach}.")

    def _joints_along(self, spline: CubicHermiteSpline, knots: Array) -> Array:
        """Check the joints' limits along the spline. Return times that are dense enough for checking the poses."""
        profile = self._profile
        times = np.interp(np.arange(0, len(knots) - 0.9, 0.125), np.arange(len(knots)), knots)
        joints, (low, high) = spline(times), profile.per_joint("range").T
        if (outside := ((joints < low) | (joints > high)).any(axis=0)).any():
            raise RobotError(f"The trajectory leaves the range of {profile.joints[outside.argmax()].name}.")
        for order, name, limits, slack in (
            (1, "velocity", self._joint_speeds, 1.0),
            (2, "acceleration", profile.per_joint("acceleration"), ACCELERATION_SLACK),
        ):
            peaks = np.abs(spline(times, order)).max(axis=0)
            if not (peaks <= slack * limits).all():
                j = (peaks / limits).argmax()
                raise RobotError(
                    f"The {name} of {profile.joints[j].name} reaches {peaks[j]:.3g}; its limit is {limits[j]:.3g}."
                )
        travel = np.append(0, np.abs(np.diff(joints, axis=0)).sum(axis=1).cumsum())
        if travel[-1] > MAX_TRAVEL:
            raise RobotError(f"The joints would turn {travel[-1]:.0f} rad in one motion. Split it.")
        progress = travel / POSE_SPACING + MIN_POSES * times / times[-1]
        return np.interp(np.linspace(0, progress[-1], int(progress[-1]) + 2), progress, times)

"""`SimDriver`: a simulated robot as a driver for robot_server.py. As on a real arm, a stop ends a motion at once."""

import math
import time
from typing import Any

import numpy as np

from surehand.bridges.drive import Drive
from surehand.bridges.remote import robot_server
from surehand.errors import RobotError
from surehand.robot.protocol import RobotState, senses_force
from surehand.robot.trajectory import Trajectory, check_limits
from surehand.sim_envs.sim_robot import CAPTURE_SECONDS, FORCE_SMOOTHING, SETTLE_SECONDS, START_TOLERANCE, SimRobot
from surehand.sim_envs.world import TICK

IMAGE_SECONDS = CAPTURE_SECONDS / 2  # the client takes two images for each frame
DEPTH_SCALE = 0.0001  # metres; the unit of its 16-bit depth images


class SimDriver:
    """The physics advances only during a call. Unless `fast` is set, each call takes as long as it really would.

    A stream goes on between calls, so each call first lets the physics catch up with it.
    """

    streams = True

    def __init__(self, robot: SimRobot, fast: bool = False) -> None:
        self.robot, self.drive, self.fast = robot, Drive(robot), fast
        self.joint_names = [joint.name for joint in robot.profile.joints]
        self.senses_force = senses_force(robot)
        # A rehearsal often has the real robot's address, and a certificate must not confuse the two.
        self.identity = f"a simulated {robot.profile.name} behind robot_server.py"
        self._lead: float | None = None  # during a stream, the seconds by which the real clock is ahead of the robot's
        self._stopped_at = math.inf  # on the real clock
        for name in robot.profile.camera_names:
            self.drive.photograph(name)  # the first image takes seconds, and a client would time out

    def state(self) -> RobotState:
        self._catch_up()
        return self.robot.state()

    def capture(self) -> dict[str, Any]:
        return self.capture_from(None)

    def capture_from(self, name: str | None) -> dict[str, Any]:
        self._catch_up()
        due = time.monotonic() + IMAGE_SECONDS
        self.robot.wait(IMAGE_SECONDS)
        frame = self.drive.photograph(name)
        self._wait_until(due)
        depth = np.rint(frame.depth / DEPTH_SCALE)
        depth[depth > np.iinfo(np.uint16).max] = 0
        return {"rgb": frame.rgb, "depth": depth.astype(np.uint16), "depth_scale": DEPTH_SCALE, "time": frame.time}

    def follow(self, trajectory: robot_server.Trajectory, max_force: float) -> bool:
        self._catch_up()
        drive = self.drive
        check_limits(Trajectory(trajectory.times, trajectory.positions, trajectory.velocities), drive.profile)
        if np.abs(trajectory.positions[0] - drive.joints).max() > START_TOLERANCE:
            raise RobotError("The trajectory does not start where the arm is.")
        drive.begin_motion()
        max_force = max_force if self.senses_force else np.inf
        resting, change, arrived, began = drive.force(), np.zeros(3), False, time.monotonic()
        try:
            for seconds in np.arange(TICK / 2, trajectory.duration + SETTLE_SECONDS, TICK):
                if trajectory.stopped.is_set() or np.linalg.norm(change) > max_force:
                    return False
                drive.servo(*trajectory.at(seconds))
                drive.tick()
                change += FORCE_SMOOTHING * (drive.force() - resting - change)
                self._wait_until(began + seconds)
            arrived = True
        finally:
            if not arrived:
                self.robot.stop()
        return True

    def stream(self, trajectory: robot_server.Trajectory, max_force: float, start: float) -> bool:
        self._catch_up()
        own = Trajectory(trajectory.times, trajectory.positions, trajectory.velocities)
        taken = self.robot.stream(own, max_force, start)
        if taken and self._lead is None:
            self._lead, self._stopped_at = time.monotonic() - self.robot.state().time, math.inf
        return taken

    def wait_stream(self, until: float | None) -> bool:
        self._catch_up()
        before, now, free = -math.inf, self.robot.state().time, True
        while free and self._lead is not None and self._stopped_at == math.inf and now > before:
            free = self.robot.wait_stream(min(now + TICK / 2, math.inf if until is None else until))
            before, now = now, self.robot.state().time
            self._wait_until(self._lead + now)
        if free and self._stopped_at < math.inf:
            self._catch_up()
        elif not free or until is None:
            self._lead, free = None, free and self.robot.wait_stream(None)
        return free

    def grip(self, width: float, force: float) -> None:
        self._catch_up()
        lead = time.monotonic() - self.robot.state().time
        self.robot.grip(width, force)
        self._wait_until(lead + self.robot.state().time)

    def stop(self) -> None:
        """Note the time for `_catch_up`. `follow` watches `trajectory.stopped` by itself."""
        self._stopped_at = min(self._stopped_at, time.monotonic())

    def _catch_up(self) -> None:
        """Run a stream on to the present, or to its stop."""
        if self._lead is None:
            return
        if not self.fast:
            self.robot.wait(min(time.monotonic(), self._stopped_at) - self._lead - self.robot.state().time)
        if self._stopped_at < math.inf:
            self._lead = None
            self.robot.stop()

    def _wait_until(self, due: float) -> None:
        if not self.fast:
            time.sleep(max(0.0, due - time.monotonic()))

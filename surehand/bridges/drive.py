"""`Drive`: steps a `SimRobot` one tick at a time, so that a simulated server can interrupt a motion."""

from functools import lru_cache

import numpy as np

from surehand.robot.arm import Arm
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.robot.values import CACHED_ARMS
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.team.member import SimMember

HOUSING_GAP = 0.0007  # metres; a camera a millimetre further back would see only the inside of its own housing
_own_arm = lru_cache(maxsize=CACHED_ARMS)(Arm)  # a client on another thread may be using `arm_for`'s cached Arm


class Drive:
    """The only class here that uses `SimRobot`'s private members. Its public motions block until they end."""

    def __init__(self, robot: SimRobot) -> None:
        self.robot, self.profile = robot, robot.profile
        self._velocity = robot._still

    @property
    def joints(self) -> Array:
        return self.robot._world.joints()

    @property
    def width(self) -> float:
        return self.robot._world.width()

    @property
    def reported_width(self) -> float:
        """The gap as the gripper measures it: less what a soft object gives, and in steps of its resolution."""
        return self.robot._gap()

    def force(self) -> Array:
        """Return the (3,) force as the sensor measures it: with its offset, and new noise at each call."""
        robot = self.robot
        return robot._force() + robot._force_bias + robot._rng.normal(0, robot.noise.force, 3)

    def servo(self, positions: Array, velocities: Array | None = None) -> None:
        self.robot._setpoint, self._velocity = positions, self.robot._still if velocities is None else velocities

    def fingers(self, gap: float, force: float, speed: float) -> None:
        self.robot._command_fingers(gap, force, speed)

    def begin_motion(self) -> None:
        """Tell the simulation's history that the robot is about to act."""
        self.robot._remember(acting=True)

    def tick(self) -> None:
        self.robot._tick(self._velocity)

    def join_next_tick(self) -> None:
        """Move in the next `tick` of another arm at the same table."""
        assert isinstance(self.robot, SimMember)
        self.robot._velocity = self._velocity

    def photograph(self, name: str | None = None) -> Frame:
        """Render the frame of the fixed camera `name`, or of the wrist camera.

        The client computes the pose itself, so the pose noise moves the camera.
        """
        error = self.robot.noise.on_pose(np.eye(4), self.robot._rng)
        if name is not None:
            camera = self.profile.cameras[name]
            return self.robot.photograph(camera.T_base_camera @ error, camera)[0]
        error[2, 3] = max(error[2, 3], -HOUSING_GAP)
        return self.robot.photograph(_own_arm(self.profile).camera_pose(self.joints) @ error)[0]

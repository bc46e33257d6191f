"""`Tape`: every tick of a simulated robot's motion, from which its sensors can be read at any instant afterwards."""

import math
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.cameras import AnyCamera, Camera, FixedCamera
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.sim_envs.sensors import SensorNoise
from surehand.sim_envs.world import TICK, World

MAX_TICK_CHANGE = 0.1  # metres or radians; a coordinate that changes more in one tick was set by a scene's event
ROUNDING = 1e-6  # ticks; a time this near to a tick is that tick's


@dataclass(frozen=True, eq=False)
class Instant:
    joints: Array
    gap: float
    """Metres between the fingers, as the gripper reports them."""
    commanded_gap: float
    """The gap towards which the fingers were driving just before this instant."""
    snapshot: Any


class Tape:
    """Takes about 100 kB for each simulated second. Neither recording nor reading changes the simulation."""

    def __init__(self, world: World, profile: Profile, noise: SensorNoise, start: float) -> None:
        """`start` is the robot's clock at the first `add`."""
        self._world, self._arm, self._noise, self._start = world, arm_for(profile), noise, start
        self._ticks: list[Instant] = []

    def add(self, gap: float, commanded_gap: float) -> None:
        self._ticks.append(Instant(self._world.joints().copy(), gap, commanded_gap, self._world.snapshot()))

    def at(self, time: float) -> Instant:
        """Return the instant at a time of the robot's clock, between two ticks. Past its ends, nothing moves."""
        ticks = min(max((time - self._start) / TICK, 0), len(self._ticks) - 1)
        number = math.ceil(ticks - ROUNDING)
        earlier, later, share = self._ticks[max(number - 1, 0)], self._ticks[number], min(1 - (number - ticks), 1)
        joints, snapshot = (
            _between(earlier.joints, later.joints, share),
            _between(earlier.snapshot, later.snapshot, share),
        )
        return Instant(joints, (later if share > 0.5 else earlier).gap, later.commanded_gap, snapshot)

    def picture(self, instant: Instant, camera: AnyCamera, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        """Return a camera's noisy uint8 colour image. It has the camera's field of view at any (height, width)."""
        assert isinstance(camera, Camera | FixedCamera)
        T = camera.T_base_camera if isinstance(camera, FixedCamera) else self._arm.camera_pose(instant.joints)
        y, x = shape[0] / camera.height, shape[1] / camera.width
        K = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ camera.K  # pixels have whole centres
        noise = replace(self._noise, blur=self._noise.blur * x)
        return noise.on_color(self._world.render(T, K, shape, instant.snapshot).rgb, rng)


def _between(earlier: Any, later: Any, share: float) -> Any:
    """Interpolate arrays, or lists or dataclasses of them. In one tick, that suits rotations too."""
    if isinstance(earlier, list):
        return [_between(a, b, share) for a, b in zip(earlier, later, strict=True)]
    if is_dataclass(later) and not isinstance(later, type):
        return replace(later, **{key: _between(getattr(earlier, key), b, share) for key, b in vars(later).items()})
    change = later - earlier
    return earlier + change * (share if np.abs(change).max() < MAX_TICK_CHANGE else round(share))

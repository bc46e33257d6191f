"""`ArmView`: a world of several arms, as one of them has it in its own base frame."""

from dataclasses import replace
from typing import Any

from surehand.robot.poses import Array, invert
from surehand.sim_envs.world import Body, Rendering, SharedWorld


class ArmView:
    """A `World` that cannot be stepped, because time passes for all arms together."""

    def __init__(self, world: SharedWorld, arm: int, T_table_base: Array) -> None:
        self._world, self._limb = world, world.arms[arm]
        self._T_table_base, self._T_base_table = T_table_base, invert(T_table_base)
        self._R_table_base = T_table_base[:3, :3].copy()

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        raise TypeError("One arm of a team cannot be stepped alone. Wait on its timeline.")

    def joints(self) -> Array:
        return self._limb.joints()

    def width(self) -> float:
        return self._limb.width()

    def force(self) -> Array:
        return self._limb.force().dot(self._R_table_base)

    def finger_loads(self) -> Array:
        return self._limb.finger_loads()

    def bodies(self) -> list[Body]:
        return [replace(body, T_base_object=self._T_base_table @ body.T_base_object) for body in self._world.bodies()]

    def put(self, index: int, T_base_object: Array) -> None:
        self._world.put(index, self._T_table_base @ T_base_object)

    def snapshot(self) -> Any:
        return self._world.snapshot()

    def render(self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Any = None) -> Rendering:
        return self._world.render(self._T_table_base @ T_base_camera, K, shape, snapshot)

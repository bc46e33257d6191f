"""`World`: the little that a physics engine must provide to become a simulated robot."""

from dataclasses import dataclass
from typing import Any, Protocol

from surehand.robot.poses import Array

TICK = 0.008  # seconds that one `step` advances: the period of set-points and of the contact guard
FAR = 10.0  # metres; the depth of a ray that meets nothing


@dataclass(frozen=True, eq=False)
class Rendering:
    """A noise-free image. All arrays start with (H, W)."""

    rgb: Array
    """Float, 0..1. Transparent objects only tint what is behind them."""
    depth: Array
    """Float32 metres along z, to the nearest opaque surface."""
    facing: Array
    """The cosine between each ray and the surface that it meets; 0 where a transparent object is in the way."""
    index: Array
    """The index in the scene of the opaque object seen; -1 for anything else."""


@dataclass(frozen=True, eq=False)
class Body:
    T_base_object: Array
    """The object's frame has its origin at the centre of its underside."""
    speed: float
    touched: bool
    """By the robot."""


class World(Protocol):
    """Built as `World(scene, profile)`: the arm at home, the gripper open. `copy.deepcopy` forks it."""

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        """Advance one `TICK`. The arm servos to the set-point; the fingers drive towards `gap` metres, which
        changes at no more than `speed`, each pushing with no more than `force` newtons."""

    def joints(self) -> Array: ...

    def width(self) -> float:
        """The gap between the fingers."""

    def force(self) -> Array:
        """(3,) the sum of contact forces on the robot's moving links, in the base frame."""

    def bodies(self) -> list[Body]:
        """The scene's objects, in its order."""

    def put(self, index: int, T_base_object: Array) -> None:
        """Set an object down at rest somewhere else, as a person would."""

    def snapshot(self) -> Any:
        """Everything's pose, for rendering later."""

    def render(self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Any = None) -> Rendering:
        """The world as it is, or as it was at `snapshot`. `shape` is (height, width). Changes nothing."""

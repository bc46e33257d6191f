"""`World`: the interface that a physics engine must provide to simulate a robot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from surehand.robot.poses import Array

TICK = 0.008  # seconds that one `step` advances: the period of set-points and of the contact guard
MAX_REST_SPEED = 0.03  # metres per second
FAR_DEPTH = 10.0  # metres; the depth of a ray that hits nothing


@dataclass(frozen=True, eq=False)
class Rendering:
    """A noise-free image. The first two dimensions of every array are (H, W)."""

    rgb: Array
    """Floats from 0 to 1. Transparent objects only tint what is behind them."""
    depth: Array
    """Float32 metres along z, to the nearest opaque surface."""
    facing: Array
    """The cosine between each ray and the normal of the surface hit; 0 where a transparent object is in the way."""
    index: Array
    """The index in the scene of the opaque object seen; -1 for anything else."""


@dataclass(frozen=True, eq=False)
class Body:
    """The state of one object in the scene."""

    T_base_object: Array
    """The object's frame has its origin at the centre of its underside."""
    speed: float
    touched: bool
    """Whether the robot touches the object."""

    @property
    def still(self) -> bool:
        """Whether the object is slow enough that there is no need to wait for it."""
        return self.speed < MAX_REST_SPEED / 3


Command = tuple[Array, Array, float, float, float]
"""What drives one arm for one tick: the arguments of `World.step`."""


class Limb(Protocol):
    """What can be read of one simulated arm."""

    def joints(self) -> Array: ...

    def width(self) -> float:
        """Return the gap between the fingers, in metres."""

    def force(self) -> Array:
        """Return the sum (3,) of the contact forces on the robot's moving links, in the base frame."""

    def finger_loads(self) -> Array:
        """Return the newtons (objects, 2) with which each object presses each finger outwards, along its slide."""


class Scenery(Protocol):
    """The objects of a simulation, and its pictures."""

    def bodies(self) -> list[Body]:
        """Return the state of each object, in the scene's order."""

    def put(self, index: int, T_base_object: Array) -> None:
        """Set an object down at rest somewhere else, as a person would."""

    def snapshot(self) -> Any:
        """Return the poses of the robot and the objects, for rendering later."""

    def render(self, T_base_camera: Array, K: Array, shape: tuple[int, int], snapshot: Any = None) -> Rendering:
        """Render the world now, or as it was at `snapshot`, without changing its state. `shape` is (height, width)."""


class World(Limb, Scenery, Protocol):
    """A simulation. `World(scene, profile)` starts with the arm at home and the gripper open. Deep copies are forks."""

    def step(self, positions: Array, velocities: Array, gap: float, force: float, speed: float) -> None:
        """Advance one `TICK`.

        The arm servos to the set-point. The fingers drive towards a gap of `gap` metres. The gap changes by at most
        `speed` metres per second, and each finger pushes with at most `force` newtons.
        """


class OneArm:
    """Gives a world with only one arm that arm's readings."""

    arms: list[Any]  # each engine has its own kind of `Limb`

    def joints(self) -> Array:
        return self.arms[0].joints()

    def width(self) -> float:
        return self.arms[0].width()

    def force(self) -> Array:
        return self.arms[0].force()

    def finger_loads(self) -> Array:
        return self.arms[0].finger_loads()


class Piece(NamedTuple):
    """A part of a simulation that can touch another. A number that does not apply is -1, as all are for the table."""

    arm: int = -1
    finger: int = -1
    """0 or 1, for a finger of that arm or its pad."""
    item: int = -1
    """An object's index in the scene."""


Touches = frozenset[tuple[Piece, Piece]]


class SharedWorld(Scenery, Protocol):
    """A simulation of several arms, in the table's frame. It is made from a scene and a `Cell`, and can be forked."""

    @property
    def arms(self) -> Sequence[Limb]:
        """Each arm's readings, with its force in the table's frame."""

    def step(self, commands: Sequence[Command], idle: Sequence[bool]) -> None:
        """Advance one `TICK`. The command of an `idle` arm has long been the same, so the engine may let it sleep."""

    def touches(self) -> Touches:
        """Return the pairs of pieces that touched in the last tick. Pairs far from every arm may be left out."""

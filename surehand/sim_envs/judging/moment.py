"""`Moment`: where every object of a simulation truly is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.goal import Goal
from surehand.instruction import ANY_KIND, SYNONYMS, Query
from surehand.robot.poses import Array, invert, transform
from surehand.robot.profile import Profile
from surehand.sim_envs.judging.relations import Shape
from surehand.sim_envs.scenes.scene import UNNAMED_KIND, Placed, Scene
from surehand.sim_envs.scenes.shapes import COLORS, KINDS
from surehand.sim_envs.world import Body

OFF_TABLE_HEIGHT = -0.02  # metres; an object whose centre is lower is not on the table


@dataclass(frozen=True, eq=False)
class Moment:
    """The true state of the simulated world at one moment."""

    scene: Scene
    profile: Profile
    bodies: list[Body]
    """One body for each of the scene's objects, in the same order."""
    time: float = 0.0
    crushed: tuple[tuple[str, float], ...] = ()
    """The name of each object that has been crushed, with the hardest squeeze that it has had, in newtons."""
    peers: tuple[tuple[Profile, Array], ...] = ()
    """The profile and the true base pose of each other arm at the table, in the frame of `bodies`."""
    arm_contacts: int = 0
    """The number of ticks so far in which two arms, or what they held, touched."""

    @classmethod
    def at_start(cls, scene: Scene, profile: Profile) -> "Moment":
        return cls(scene, profile, [Body(placed.T_base_object, 0.0, False) for placed in scene.placed()])

    @property
    def at_rest(self) -> bool:
        return all(body.still for body in self.bodies)

    def placed(self) -> list[Placed]:
        return [Placed(item, body.T_base_object) for item, body in zip(self.scene.objects, self.bodies, strict=True)]

    def body(self, name: str) -> Body:
        return self.bodies[[item.name for item in self.scene.objects].index(name)]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """The objects that are on the table or in a container, by name."""
        return {shape.item.name: shape for shape in self._every_shape() if shape.center[2] > OFF_TABLE_HEIGHT}

    def centers(self) -> dict[str, list[float]]:
        """Every object's centre, to a tenth of a millimetre."""
        return {shape.item.name: (shape.center.round(4) + 0.0).tolist() for shape in self._every_shape()}

    def _every_shape(self) -> list[Shape]:
        return [Shape(item, body.T_base_object) for item, body in zip(self.scene.objects, self.bodies, strict=True)]

    def container_of(self, name: str) -> str | None:
        """The name of the container, of any arm, that holds an object. One held above the rim is not in it."""
        if (shape := self.shapes.get(name)) is None:
            return None
        for profile, spot in self._from_each_base(shape):
            for place, box in profile.containers.items():
                if box.is_over(spot) and not (self.body(name).touched and shape.bottom > box.high[2]):
                    return place
        return None

    def _from_each_base(self, shape: Shape) -> list[tuple[Profile, Array]]:
        """Each arm's profile, with the object's (x, y) in that arm's base frame."""
        peers = [(profile, transform(invert(T), shape.center)[:2]) for profile, T in self.peers]
        return [(self.profile, shape.center[:2]), *peers]

    @cached_property
    def containers(self) -> dict[str, list[Shape]]:
        """The containers of all arms, by name. Those that share a name are the same destination."""
        found: dict[str, list[Shape]] = {}
        for profile, T in ((self.profile, np.eye(4)), *self.peers):
            for place, box in profile.containers.items():
                own = Shape.of_box(box)
                found.setdefault(place, []).append(Shape(own.item, T @ own.T_base_object))
        return found

    def contents(self, place: str) -> tuple[str, ...]:
        """The names of the objects that have been released in a container."""
        return tuple(name for name in self.shapes if self.container_of(name) == place and not self.body(name).touched)

    def in_reach(self, name: str) -> bool:
        """Whether the robot is expected to find an object: it is in a workspace, or where the scene stood it."""
        shape = self.shapes[name]
        if any(profile.workspace.contains(np.append(spot, 0.0)) for profile, spot in self._from_each_base(shape)):
            return True
        stood = shape.item.position and np.allclose(shape.item.position, shape.center[:2], atol=0.01)
        return bool(stood) and self.container_of(name) is None

    def can_judge(self, goal: Goal) -> bool:
        return all(self.knows(words) for words in (goal.object, goal.anchor) if isinstance(words, Query))

    def knows(self, query: Query) -> bool:
        """Whether the simulator can tell which objects, if any, the words refer to."""
        scene, places = self.scene, self.containers
        if scene.meant(query, places) or (scene.answer == () and query == scene.goals(places)[0].object):
            return True
        reference = query.selector and query.selector.reference
        if not all(self.knows(part) for part in (*query.excluded, reference) if isinstance(part, Query)):
            return False
        if any(item.fits(Query(query.body, query.label, query.weight)) for item in scene.objects):
            return True
        # No object fits. That proves the target absent only if every object could be described in words of this kind.
        if any(item.mesh and (item.names or item.kind == UNNAMED_KIND) for item in scene.objects):
            return False
        words = {SYNONYMS.get(word, word) for word in query.body.split()} | ({query.label} - {None})
        colors = COLORS if all(item.color for item in scene.objects) else ()
        return words <= {*colors, *KINDS, *ANY_KIND, *(item.kind for item in scene.objects)}

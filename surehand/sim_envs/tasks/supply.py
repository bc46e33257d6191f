"""The objects from which the tasks with several targets draw: plain shapes, or a set of scans."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from surehand.errors import InputError
from surehand.goal import Goal, instruction_of, parse_goals
from surehand.instruction import Query
from surehand.sim_envs.scenes.object_set import ObjectSet, Scan
from surehand.sim_envs.scenes.scene import SceneObject
from surehand.sim_envs.scenes.shapes import COLORS
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import PICKABLE_KINDS, SIZE_RANGES
from surehand.sim_envs.tasks.stock import MIN_FRICTION, Pose, answers_to, poses_of, target_poses, targets

ANYTHING = Query("thing")
MAX_DRAWS = 50  # shapes drawn in search of one that suits a purpose
BY_KIND_PROBABILITY = 0.7  # the chance that a broad sort of plain shapes is a kind rather than a colour
LOOKALIKE_PROBABILITY = 0.5  # the chance that a bystander shares a word with an order
Test = Callable[[SceneObject], bool]


@dataclass(frozen=True)
class Sort:
    """Objects that share a description."""

    query: Query
    draw: Callable[[], SceneObject]
    """Returns another such object, not yet placed."""


class Shapes:
    """Plain shapes, of the sizes and colours that the embedded grounder knows."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def sort(self, broad: bool = False, suits: Test = lambda item: True) -> Sort:
        """Draw a sort of object that can be picked, such as "red can". A broad one is "can" or "red thing"."""
        like = next(filter(suits, (self.shape() for _ in range(MAX_DRAWS))), None)
        if like is None:
            raise NoTable
        kind, color = like.kind, like.color_name
        if not broad:
            return Sort(Query(like.words), lambda: self.shape(kind, color, like.own_size))
        if self.rng.random() < BY_KIND_PROBABILITY:
            return Sort(Query(kind), lambda: self.shape(kind))
        return Sort(Query(f"{color} thing"), lambda: self.shape(color=color))

    def pickable(self) -> SceneObject:
        return self.shape()

    def bystander(self, like: Sequence[Query] = ()) -> SceneObject:
        """Draw any object. It often shares a colour or a kind with one of `like`, so that one word is not enough."""
        words = [word for query in like for word in query.body.split()]
        shared = str(self.rng.choice(words)) if words and self.rng.random() < LOOKALIKE_PROBABILITY else ""
        return self.shape(shared if shared in PICKABLE_KINDS else None, shared if shared in COLORS else None)

    def shape(
        self, kind: str | None = None, color: str | None = None, size: Sequence[float] | None = None, **fields: Any
    ) -> SceneObject:
        u = self.rng.uniform
        kind, color = kind or str(self.rng.choice(PICKABLE_KINDS)), color or str(self.rng.choice(list(COLORS)))
        if size is None:
            x, z = (u(*span) for span in SIZE_RANGES[kind])
            size = (x, u(0.032, 0.085) if kind == "box" else x, x if kind == "ball" else z)
        rgb = np.clip(COLORS[color] + u(-0.05, 0.05, 3), 0.02, 1)
        fields |= {"size": tuple(size), "position": (0, 0), "friction": u(MIN_FRICTION, 1.0)}
        return SceneObject(name="drawn", kind=kind, color=tuple(rgb), **fields)


class Scans:
    """The objects of a set of scans, each in a pose in which it can rest."""

    def __init__(self, rng: np.random.Generator, objects: ObjectSet) -> None:
        self.rng, self.objects = rng, objects

    def sort(self, broad: bool = False, suits: Test = lambda item: True) -> Sort:
        """Draw the scans that one name describes, such as "soup can". A broad sort has a general name, as "can"."""
        for scan, _ in targets(self.objects, self.rng.permutation(len(self.objects.scans)), [suits]):
            if query := self._general(scan) if broad else query_for(scan.names):
                alike = [other for other in self.objects.scans if poses_of(other)[0].item.fits(query)]
                groups = [[pose for pose in target_poses(other) if suits(pose.item)] for other in alike]
                groups = [poses for poses in groups if poses]
                return Sort(query, partial(self._one_of, groups))
        raise NoTable

    def _general(self, scan: Scan) -> Query | None:
        """A noun that ends the names of several scans, or else the scan's last name."""
        for noun in (name.split()[-1] for name in scan.names):
            if len({other.names for other in self.objects.scans if answers_to(other, noun)}) > 1:
                return query_for([noun])
        return query_for(scan.names[::-1])

    def _one_of(self, groups: Sequence[Sequence[Pose]]) -> SceneObject:
        return self.posed(groups[int(self.rng.integers(len(groups)))])

    def pickable(self) -> SceneObject:
        return self.sort().draw()

    def bystander(self, like: Sequence[Query] = ()) -> SceneObject:
        return self.posed(poses_of(self.objects.scans[self.rng.integers(len(self.objects.scans))]))

    def posed(self, poses: Sequence[Pose]) -> SceneObject:
        weights = np.array([pose.probability for pose in poses])
        item = poses[self.rng.choice(len(poses), p=weights / weights.sum())].item
        return item.model_copy(update={"friction": self.rng.uniform(MIN_FRICTION, 1.0)})


def query_for(names: Sequence[str]) -> Query | None:
    """The first of the names that can be used in every kind of order."""
    return next(filter(None, map(_as_query, names)), None)


@lru_cache(maxsize=4096)
def _as_query(name: str) -> Query | None:
    for query in (Query(name), Query(name.removesuffix("s"))):  # an order's words are singular
        goals = (Goal(replace(query, any=True), count=2), Goal(Query("red lid"), "on", query))
        with suppress(InputError):
            if all(parse_goals(instruction_of([goal])) == (goal,) for goal in goals):
                return query
    return None

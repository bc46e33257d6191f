"""Which objects some words mean, given the true world. A near tie leaves room for either reading."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from surehand.instruction import Query, Selector
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.judging.relations import Shape

POSITION_TIE = 0.015  # metres by which two positions or distances may differ and still tie
HEIGHT_TIE = 0.006  # metres
SIZE_TIE = 0.003  # metres in the cube root of a volume

Measure = Callable[[Shape], float]


class Meaning(NamedTuple):
    allowed: set[str]
    """The names of the objects that the words can mean, on some fair reading."""
    certain: set[str]
    """Those that no fair reading overlooks. It is false to say that there is no such object unless this is empty."""


def _box_size(shape: Shape) -> float:
    return math.cbrt(math.prod(shape.item.own_size))


def _hull_size(shape: Shape) -> float:
    """The cube root of the volume that an object encloses, roughly."""
    parts = shape.item.parts()
    if (mesh := parts[0].mesh) is not None:
        return math.cbrt(mesh.hull.volume)
    return _box_size(shape) * math.cbrt({"box": 1.0, "ball": math.pi / 6}.get(shape.item.kind, math.pi / 4))


# For each superlative: the fair ways to measure an object, whether the most or the least wins, and the tie.
_SUPERLATIVES: dict[str, tuple[tuple[Measure, ...], int, float]] = {
    "leftmost": ((lambda shape: shape.center[1],), 1, POSITION_TIE),
    "rightmost": ((lambda shape: shape.center[1],), -1, POSITION_TIE),
    "tallest": ((lambda shape: shape.height,), 1, HEIGHT_TIE),
    "shortest": ((lambda shape: shape.height,), -1, HEIGHT_TIE),
    "largest": ((_box_size, _hull_size), 1, SIZE_TIE),
    "smallest": ((_box_size, _hull_size), -1, SIZE_TIE),
}


def meaning(query: Query, world: Moment, without: Collection[str] = ()) -> Meaning:
    """The objects that fit the query in `world`, among those not named in `without`."""
    excepted = [meaning(exception, world) for exception in query.excluded]
    plain = Query(query.body, query.label, query.weight)
    fitting = {name for name, shape in world.shapes.items() if shape.item.fits(plain)} - set(without)
    for exception, found in zip(query.excluded, excepted, strict=True):
        fitting -= found.allowed if exception.selector is None or len(found.allowed) == 1 else set()
    in_reach = set(filter(world.in_reach, fitting)).difference(*(found.allowed for found in excepted))
    if query.selector is None:
        return Meaning(fitting, in_reach)
    return _selected(query.selector, Meaning(fitting, in_reach), world)


def _selected(selector: Selector, pool: Meaning, world: Moment) -> Meaning:
    kind, reference = selector.kind, selector.reference
    if kind in _SUPERLATIVES:
        winners = _winners(pool.certain, world, *_SUPERLATIVES[kind])
        return Meaning(winners, winners)
    if kind == "in":
        inside = {name for name in pool.allowed if world.container_of(name) == reference}
        return Meaning(inside, inside)
    if isinstance(reference, str):
        marks = world.containers[reference]
    else:
        assert reference is not None
        found = meaning(reference, world)
        marks = [world.shapes[name] for name in sorted(found.certain or found.allowed)]
    readings = [_relative_to(mark, kind, pool.certain, world) for mark in marks]
    allowed = set().union(*(reading.allowed for reading in readings))
    if not readings or not all(reading.certain for reading in readings):
        return Meaning(allowed, set())
    # Where several objects could be the reference, the readings may agree only that there is such an object.
    return Meaning(allowed, set.intersection(*(reading.certain for reading in readings)) or readings[0].certain)


def _relative_to(mark: Shape, kind: str, pool: Iterable[str], world: Moment) -> Meaning:
    names = [name for name in pool if world.shapes[name] is not mark]
    if kind in ("left", "right"):
        sign = 1 if kind == "left" else -1
        beyond = {name: sign * (world.shapes[name].center[1] - mark.center[1]) for name in names}
        return Meaning(*({name for name in names if beyond[name] > least} for least in (-POSITION_TIE, POSITION_TIE)))
    distances = (lambda shape: math.dist(shape.center[:2], mark.center[:2]), mark.gap)
    winners = _winners(names, world, distances, -1 if kind == "nearest" else 1, POSITION_TIE)
    return Meaning(winners, winners)


def _winners(names: Collection[str], world: Moment, measures: Iterable[Measure], sign: int, tie: float) -> set[str]:
    found = set()
    for measure in measures:
        values = {name: sign * measure(world.shapes[name]) for name in names}
        found |= {name for name, value in values.items() if value >= max(values.values()) - tie}
    return found

"""`wild`: objects of any size are dropped in a heap, under any light. Nothing checks that the scene can be solved."""

import math
from collections.abc import Callable

import numpy as np

from surehand.instruction import parse
from surehand.robot.profile import Vec3, load_profile
from surehand.sim_envs.mujoco.drop import drop
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Label, Lighting, Scene, SceneObject
from surehand.sim_envs.scenes.shapes import COLORS
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import LABELLED_KINDS, PICKABLE_KINDS, PLACEMENT_AREA, TABLE_COLORS
from surehand.sim_envs.tasks.stock import answers_to, poses_of, words_for

MIN_HEAP_OBJECTS, MAX_HEAP_OBJECTS = 3, 20
ABSENT_PROBABILITY = 0.2  # the chance that no object fits the words
MAX_DROPS = 10  # attempts to get a heap with enough objects left in the workspace
SCATTER_RANGE = (0.02, 0.12)  # metres (one sigma) by which the drop points scatter around the heap's centre
ON_TOP_PROBABILITY = 0.3  # the chance that an object is dropped over an earlier one
# For each kind, the range of its width in metres, and the range of its length as a multiple of the width. A smaller
# bottle or mug would be all neck or all handle.
HEAP_SIZE_RANGES = {
    "box": ((0.015, 0.1), (0.4, 2.5)),
    "can": ((0.015, 0.09), (0.4, 2.5)),
    "ball": ((0.015, 0.09), (1.0, 1.0)),
    "bottle": ((0.02, 0.08), (2.0, 3.0)),
    "mug": ((0.035, 0.09), (0.8, 1.4)),
}
MIN_SIDE = 0.015  # metres


def wild(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    """Generate a heap. Any object that fits the words is right, so `answer` is set only to mark an absent target."""
    absent = bool(rng.random() < ABSENT_PROBABILITY)
    words, heap = _among_shapes(rng, absent) if objects is None else _among_scans(rng, absent, objects)
    named = [
        item.model_copy(update={"name": f"{item.words.replace(' ', '_')}_{number}"})
        for number, item in enumerate(heap, 1)
    ]
    answer = () if absent else None
    return Scene(
        instruction=f"put the {words} in the bin", objects=tuple(named), answer=answer, lighting=_any_light(rng)
    )


def _among_shapes(rng: np.random.Generator, absent: bool) -> tuple[str, list[SceneObject]]:
    heap = _heap(rng, lambda count: [_shape(rng) for _ in range(count)])
    present = [item.words for item in heap]
    missing = [words for color in COLORS for kind in PICKABLE_KINDS if (words := f"{color} {kind}") not in present]
    return str(rng.choice(missing if absent else present)), heap


def _among_scans(rng: np.random.Generator, absent: bool, objects: ObjectSet) -> tuple[str, list[SceneObject]]:
    sayable = [(scan, words) for scan in objects.scans if (words := words_for(scan))]
    if not sayable:
        raise NoTable
    wanted, words = sayable[rng.integers(len(sayable))]
    # Leave out other scans that the words might also mean, because they would make the verdict a matter of opinion.
    others = [scan for scan in objects.scans if not answers_to(scan, words)]
    if not others:
        raise NoTable

    def draw(count: int) -> list[SceneObject]:
        scans = [others[index] for index in np.resize(rng.permutation(len(others)), count)]
        if not absent:
            scans[rng.integers(count)] = wanted
        unturned = (poses_of(scan)[0].item.model_copy(update={"orientation": None}) for scan in scans)
        return [item.model_copy(update={"friction": rng.uniform(0.6, 1.0)}) for item in unturned]

    query = parse(f"put the {words} in the bin")[0]
    return words, _heap(rng, draw, lambda heap: any(item.fits(query) for item in heap) != absent)


def _heap(
    rng: np.random.Generator,
    draw: Callable[[int], list[SceneObject]],
    suits: Callable[[list[SceneObject]], bool] = bool,
) -> list[SceneObject]:
    for _ in range(MAX_DROPS):
        items = draw(int(rng.integers(MIN_HEAP_OBJECTS, MAX_HEAP_OBJECTS + 1)))
        middle = PLACEMENT_AREA.mean(axis=0) + rng.uniform(-0.25, 0.25, 2) * np.ptp(PLACEMENT_AREA, axis=0)
        spots = np.clip(rng.normal(middle, rng.uniform(*SCATTER_RANGE), (len(items), 2)), *PLACEMENT_AREA)
        for number in np.flatnonzero(rng.random(len(items) - 1) < ON_TOP_PROBABILITY) + 1:
            broadest = max(rng.integers(number, size=2), key=lambda earlier: math.prod(items[earlier].extents))
            spots[number] = spots[broadest] + rng.normal(0, 0.005, 2)
        if len(heap := drop(items, spots, load_profile().workspace, rng)) >= MIN_HEAP_OBJECTS and suits(heap):
            return heap
    raise NoTable


def _shape(rng: np.random.Generator) -> SceneObject:
    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def rgb(name: str) -> Vec3:
        return tuple(np.clip(COLORS[name] + rng.uniform(-0.05, 0.05, 3), 0.02, 1).tolist())

    kind, (color, other) = str(rng.choice(PICKABLE_KINDS)), rng.choice(list(COLORS), 2, replace=False)
    across, stretch = HEAP_SIZE_RANGES[kind]
    x = spread(*across)
    y, z = (max(MIN_SIDE, x * spread(*stretch)) for _ in range(2))
    label = Label(color=rgb(other)) if kind in LABELLED_KINDS and rng.random() < 0.2 else None
    size, friction = (x, y if kind == "box" else x, z), rng.uniform(0.6, 1.0)
    return SceneObject(
        name=kind, kind=kind, color=rgb(color), size=size, position=(0, 0), friction=friction, label=label
    )


def _any_light(rng: np.random.Generator) -> Lighting:
    """Random lighting: dim to harsh, overhead to grazing, and strongly tinted in half of the scenes."""
    u = rng.uniform
    brightness, direct = u(0.35, 1.3), u(0.2, 0.85)
    tint = u(0.55 if rng.random() < 0.5 else 0.9, 1.0, 3)
    return Lighting(
        direction=(u(-1, 1), u(-1, 1), u(0.15, 1.5)),
        ambient=min(brightness * (1 - direct), 1.0),
        diffuse=min(brightness * direct, 1.0),
        tint=tuple(tint / tint.max()),
        table=TABLE_COLORS[rng.integers(len(TABLE_COLORS))],
        texture=int(rng.integers(2**31)) if rng.random() < 0.5 else None,
    )

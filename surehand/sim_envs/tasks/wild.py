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
from surehand.sim_envs.tasks.layout import AREA, LABELLED, PICKABLE, TABLES
from surehand.sim_envs.tasks.stock import answers_to, poses_of, words_for

FEWEST, MOST = 3, 20
ABSENT = 0.2  # the share of scenes whose words name nothing
DROPS = 10  # that are tried, until enough objects stay in the workspace
SCATTER = (0.02, 0.12)  # metres, one sigma of the spots round the heap's middle
ON_TOP = 0.3  # the share of objects that are dropped over an earlier one
# Metres across, and the length as a multiple of that. A smaller bottle or mug would be all neck or all handle.
SIZES = {
    "box": ((0.015, 0.1), (0.4, 2.5)),
    "can": ((0.015, 0.09), (0.4, 2.5)),
    "ball": ((0.015, 0.09), (1.0, 1.0)),
    "bottle": ((0.02, 0.08), (2.0, 3.0)),
    "mug": ((0.035, 0.09), (0.8, 1.4)),
}
SMALLEST = 0.015


def wild(rng: np.random.Generator, objects: ObjectSet | None = None) -> Scene:
    """Any object that fits the words scores, so the scene names no answer unless the target is absent."""
    absent = bool(rng.random() < ABSENT)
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
    missing = [words for color in COLORS for kind in PICKABLE if (words := f"{color} {kind}") not in present]
    return str(rng.choice(missing if absent else present)), heap


def _among_scans(rng: np.random.Generator, absent: bool, objects: ObjectSet) -> tuple[str, list[SceneObject]]:
    sayable = [(scan, words) for scan in objects.scans if (words := words_for(scan))]
    if not sayable:
        raise NoTable
    wanted, words = sayable[rng.integers(len(sayable))]
    # A scan that the words might mean, but that does not bear that name, would make the verdict a matter of opinion.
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
    for _ in range(DROPS):
        items = draw(int(rng.integers(FEWEST, MOST + 1)))
        middle = AREA.mean(axis=0) + rng.uniform(-0.25, 0.25, 2) * np.ptp(AREA, axis=0)
        spots = np.clip(rng.normal(middle, rng.uniform(*SCATTER), (len(items), 2)), *AREA)
        for number in np.flatnonzero(rng.random(len(items) - 1) < ON_TOP) + 1:
            broadest = max(rng.integers(number, size=2), key=lambda earlier: math.prod(items[earlier].extents))
            spots[number] = spots[broadest] + rng.normal(0, 0.005, 2)
        if len(heap := drop(items, spots, load_profile().workspace, rng)) >= FEWEST and suits(heap):
            return heap
    raise NoTable


def _shape(rng: np.random.Generator) -> SceneObject:
    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def rgb(name: str) -> Vec3:
        return tuple(np.clip(COLORS[name] + rng.uniform(-0.05, 0.05, 3), 0.02, 1).tolist())

    kind, (color, other) = str(rng.choice(PICKABLE)), rng.choice(list(COLORS), 2, replace=False)
    across, stretch = SIZES[kind]
    x = spread(*across)
    y, z = (max(SMALLEST, x * spread(*stretch)) for _ in range(2))
    label = Label(color=rgb(other)) if kind in LABELLED and rng.random() < 0.2 else None
    size, friction = (x, y if kind == "box" else x, z), rng.uniform(0.6, 1.0)
    return SceneObject(
        name=kind, kind=kind, color=rgb(color), size=size, position=(0, 0), friction=friction, label=label
    )


def _any_light(rng: np.random.Generator) -> Lighting:
    """From dim to harsh, from overhead to grazing, and in half of the scenes strongly warm, cold or greenish."""
    u = rng.uniform
    brightness, direct = u(0.35, 1.3), u(0.2, 0.85)
    tint = u(0.55 if rng.random() < 0.5 else 0.9, 1.0, 3)
    return Lighting(
        direction=(u(-1, 1), u(-1, 1), u(0.15, 1.5)),
        ambient=min(brightness * (1 - direct), 1.0),
        diffuse=min(brightness * direct, 1.0),
        tint=tuple(tint / tint.max()),
        table=TABLES[rng.integers(len(TABLES))],
        texture=int(rng.integers(2**31)) if rng.random() < 0.5 else None,
    )

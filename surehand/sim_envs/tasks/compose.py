"""Builds a scene from difficulties. The first difficulty places the target, and any others modify the scene."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from surehand.errors import SurehandError
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import SceneObject
from surehand.sim_envs.tasks.layout import PICKABLE_KINDS, Layout
from surehand.sim_envs.tasks.scan_layout import ScanLayout
from surehand.sim_envs.tasks.stock import targets

MIN_SCENE_OBJECTS, MAX_SCENE_OBJECTS = 4, 8
LAYOUTS_PER_SCAN = 24  # layouts tried with one scan as the target, before the next scan is tried
MAX_SCANS_TRIED = 8


class NoTable(SurehandError):
    """No layout satisfies the difficulties with the parameters that were drawn."""


@dataclass(frozen=True)
class Difficulty:
    """One way in which a scene is hard.

    Its random parameters are drawn beforehand, so that retries cannot favour the easy end of their range.
    """

    apply: Callable[[Layout], bool]
    """Adds the difficulty to a layout. Returns False if the layout does not allow it."""
    kinds: tuple[str, ...] = PICKABLE_KINDS
    """The kinds that the target may be."""
    after_filling: bool = False
    """Whether to apply it after the ordinary objects have been added, rather than before."""
    suits: Callable[[SceneObject], bool] = field(default=lambda item: True)
    """Whether a scan, in one of its poses, can be the target."""


def compose(
    rng: np.random.Generator,
    *difficulties: Difficulty,
    tables: int = 5000,
    objects: ObjectSet | None = None,
    blank: Callable[..., Layout] = Layout,
) -> Layout:
    """Try random layouts until one accepts every difficulty and passes their checks.

    The layouts use plain shapes, up to `tables` times, or the scans in `objects`. Raises `NoTable` if none passes.
    `blank` makes each empty layout of plain shapes.
    """
    kinds = tuple(kind for kind in PICKABLE_KINDS if all(kind in difficulty.kinds for difficulty in difficulties))
    plain = (blank(rng, kinds=kinds) for _ in range(tables))
    for layout in plain if objects is None else _scan_layouts(rng, objects, difficulties):
        if not all(difficulty.apply(layout) for difficulty in difficulties if not difficulty.after_filling):
            continue
        layout.fill()
        if not (
            MIN_SCENE_OBJECTS <= len(layout.everything) <= MAX_SCENE_OBJECTS and all(check() for check in layout.checks)
        ):
            continue
        if all(difficulty.apply(layout) for difficulty in difficulties if difficulty.after_filling):
            return layout
    raise NoTable("No layout of the objects satisfies this task. Use another seed.")


def _scan_layouts(rng: np.random.Generator, objects: ObjectSet, difficulties: Sequence[Difficulty]) -> Iterator[Layout]:
    """Yield many layouts for each target in turn, so that a scan that is hard to place is still chosen as often."""
    suited = targets(objects, rng.permutation(len(objects.scans)), [each.suits for each in difficulties])
    for scan, poses in islice(suited, MAX_SCANS_TRIED):
        for _ in range(LAYOUTS_PER_SCAN):
            yield ScanLayout(rng, objects, scan, poses)

"""Builds a scene from difficulties: one that places the target, and any that add a twist to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from surehand.errors import SurehandError
from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import SceneObject
from surehand.sim_envs.tasks.layout import PICKABLE, Layout
from surehand.sim_envs.tasks.scan_layout import ScanLayout
from surehand.sim_envs.tasks.stock import targets

FEWEST, MOST = 4, 8  # objects in a scene
TURN, MOST_TURNS = 24, 8  # tables laid for one scan as the target, and how many scans are tried


class NoTable(SurehandError):
    """The difficulties, as they were drawn, do not go together."""


@dataclass(frozen=True)
class Difficulty:
    """How hard it is has been drawn already, so that retries cannot favour the easy end of its range."""

    apply: Callable[[Layout], bool]
    """Changes the layout; False if this table does not allow it."""
    kinds: tuple[str, ...] = PICKABLE
    """What the target can be."""
    after_filling: bool = False
    suits: Callable[[SceneObject], bool] = field(default=lambda item: True)
    """Whether a scan in one of its poses can be the target."""


def compose(
    rng: np.random.Generator, *difficulties: Difficulty, tables: int = 5000, objects: ObjectSet | None = None
) -> Layout:
    """Lay tables, of plain shapes or of `objects`, until one takes every difficulty and passes their oracles."""
    kinds = tuple(kind for kind in PICKABLE if all(kind in difficulty.kinds for difficulty in difficulties))
    plain = (Layout(rng, kinds=kinds) for _ in range(tables))
    for layout in plain if objects is None else _scan_tables(rng, objects, difficulties):
        if not all(difficulty.apply(layout) for difficulty in difficulties if not difficulty.after_filling):
            continue
        layout.fill()
        if not (FEWEST <= len(layout.everything) <= MOST and all(check() for check in layout.checks)):
            continue
        if all(difficulty.apply(layout) for difficulty in difficulties if difficulty.after_filling):
            return layout
    raise NoTable("No table took these difficulties. Use another seed.")


def _scan_tables(rng: np.random.Generator, objects: ObjectSet, difficulties: Sequence[Difficulty]) -> Iterator[Layout]:
    """Each target keeps its turn for many tables, so that one that is hard to place is asked for as often."""
    suited = targets(objects, rng.permutation(len(objects.scans)), [each.suits for each in difficulties])
    for scan, poses in islice(suited, MOST_TURNS):
        for _ in range(TURN):
            yield ScanLayout(rng, objects, scan, poses)

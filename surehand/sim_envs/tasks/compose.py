"""Builds a scene from difficulties: one that places the target, and any that add a twist to it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surehand.errors import SurehandError
from surehand.sim_envs.tasks.layout import PICKABLE, Layout

FEWEST, MOST = 4, 8  # objects in a scene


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


def compose(rng: np.random.Generator, *difficulties: Difficulty, tables: int = 5000) -> Layout:
    """Lay tables until one takes every difficulty and passes their oracles."""
    kinds = tuple(kind for kind in PICKABLE if all(kind in difficulty.kinds for difficulty in difficulties))
    for _ in range(tables):
        layout = Layout(rng, kinds=kinds)
        if not all(difficulty.apply(layout) for difficulty in difficulties if not difficulty.after_filling):
            continue
        layout.fill()
        if not (FEWEST <= len(layout.everything) <= MOST and all(check() for check in layout.checks)):
            continue
        if all(difficulty.apply(layout) for difficulty in difficulties if difficulty.after_filling):
            return layout
    raise NoTable(f"None of {tables} tables took these difficulties. Use another seed.")

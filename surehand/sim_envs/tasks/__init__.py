"""Tasks: seeded scene generators, each a function `fn(rng) -> Scene` in a file of its own name."""

from collections.abc import Callable

import numpy as np

from surehand.sim_envs.scene import Scene
from surehand.sim_envs.tasks import (
    absent,
    ambiguous,
    clear,
    covered,
    cramped,
    glass,
    lookalike,
    mixed,
    moved,
    occluded,
    slippery,
    weigh,
)

Task = Callable[[np.random.Generator], Scene]

_MODULES = (clear, occluded, absent, lookalike, cramped, covered, weigh, glass, slippery, moved, ambiguous)
TASKS: dict[str, Task] = {
    name: getattr(module, name) for module in _MODULES for name in [module.__name__.rpartition(".")[2]]
}
"""The benchmark's eleven tasks, which is what `all` means."""
GENERATORS: dict[str, Task] = TASKS | {"mixed": mixed.mixed}

# Seeds below the first train, those below the second calibrate, and the rest test.
CALIBRATION_SEEDS, TEST_SEEDS = 1_000_000, 2_000_000

"""Tasks: seeded scene generators, each a function `fn(rng) -> Scene` in a file of its own name."""

from collections.abc import Callable

import numpy as np

from surehand.sim_envs.scenes.object_set import ObjectSet
from surehand.sim_envs.scenes.scene import Scene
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
    wild,
)

Task = Callable[[np.random.Generator], Scene]

TASKS: dict[str, Task] = {
    "clear": clear.clear,
    "occluded": occluded.occluded,
    "absent": absent.absent,
    "lookalike": lookalike.lookalike,
    "cramped": cramped.cramped,
    "covered": covered.covered,
    "weigh": weigh.weigh,
    "glass": glass.glass,
    "slippery": slippery.slippery,
    "moved": moved.moved,
    "ambiguous": ambiguous.ambiguous,
}
"""The benchmark's eleven tasks, which is what `all` means."""
GENERATORS: dict[str, Task] = TASKS | {"mixed": mixed.mixed, "wild": wild.wild}
WITH_OBJECTS: dict[str, Callable[[np.random.Generator, ObjectSet], Scene]] = {
    "clear": clear.clear,
    "occluded": occluded.occluded,
    "absent": absent.absent,
    "cramped": cramped.cramped,
    "covered": covered.covered,
    "glass": glass.glass,
    "slippery": slippery.slippery,
    "moved": moved.moved,
    "ambiguous": ambiguous.ambiguous,
}
"""The tasks that can draw from scanned objects, which is what `all` then means."""
GENERATORS_WITH_OBJECTS = WITH_OBJECTS | {"wild": wild.wild}

# Seeds below the first train, those below the second calibrate, and the rest test.
CALIBRATION_SEEDS, TEST_SEEDS = 1_000_000, 2_000_000

"""Tasks: seeded scene generators, each a function `fn(rng) -> Scene` in a file of its own name."""

from collections.abc import Callable

import numpy as np

from surehand.sim_envs.scene import Scene
from surehand.sim_envs.tasks import absent, clear, occluded

Task = Callable[[np.random.Generator], Scene]

TASKS: dict[str, Task] = {"clear": clear.clear, "occluded": occluded.occluded, "absent": absent.absent}

# Seeds below the first train, those below the second calibrate, and the rest test.
CALIBRATION_SEEDS, TEST_SEEDS = 1_000_000, 2_000_000

"""What an episode is worth to training."""

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.gym_env import SUCCESS, WRONG

REWARDS = ("otc", "outcome")


def reward(kind: str, success: Array, wrong: Array, calls: Array, c: float) -> Array:
    """`otc` scales a success by OTC-PO's factor for its extra calls (Wang et al. 2025). Giving up is worth 0.

    The cost of a wrong outcome is not scaled, or more calls would soften it.
    """
    factor = np.cos(calls * np.pi / (2 * calls + c)) if kind == "otc" else 1.0
    return SUCCESS * success * factor + WRONG * wrong

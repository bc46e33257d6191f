"""The reward of a training episode."""

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.gym_env import SUCCESS_REWARD, WRONG_REWARD

REWARDS = ("otc", "outcome")


def reward(kind: str, success: Array, wrong: Array, calls: Array, c: float, toll: float) -> Array:
    """Return each episode's reward. `outcome` scores the outcome alone, and `otc` also charges for extra calls.

    `otc` scales a success by the factor of OTC-PO (Wang et al. 2025), and subtracts `toll` for each extra call. Without
    the toll, a failed episode's calls would be free, and a hopeless search would spend the whole budget. The penalty
    for a wrong outcome is not scaled, because more calls would then reduce it.
    """
    if kind == "outcome":
        return SUCCESS_REWARD * success + WRONG_REWARD * wrong
    return SUCCESS_REWARD * success * np.cos(calls * np.pi / (2 * calls + c)) + WRONG_REWARD * wrong - toll * calls

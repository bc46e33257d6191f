"""What the reacher learns from: the paths of the demonstrations, relative to the grasps at which they end."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from surehand.robot.arm import arm_for
from surehand.robot.poses import Array, lengths

from .demonstrations import Demonstration
from .eye import PROFILE
from .networks import HORIZON, Networks
from .policy import DROID, gap_between

# The demonstrator starts and stops slowly, and a policy with no memory would stall there. Its paths are replayed at a
# speed that depends only on the length that is left.
FINAL_SPEED, SPEED_PER_METRE, TOP_SPEED = 0.06, 1.2, 0.3  # m/s, 1/s and m/s
PATH_POINTS = 60
DRIFT, DRIFT_PER_METRE = 0.004, 0.25  # the standard deviation of the disturbances from which the hand learns to recover
# The reacher sees no obstacles. It learns this quantile of the demonstrator's heights, and so passes over most of them.
HEIGHT_QUANTILE = 0.85


class Reaches:
    """Chunks along the demonstrator's paths, from states that are pushed off those paths and have to rejoin them."""

    def __init__(self, demonstrations: list[Demonstration], networks: Networks, count: int) -> None:
        arm, rng = arm_for(PROFILE), np.random.default_rng(0)
        tools = [arm.poses_along(each.joints)[1] for each in demonstrations]
        paths = [_last_reach(gap_between(poses, poses[-1])[0]) for poses in tools]
        chunks = [_recovery(paths[index], rng) for index in rng.integers(len(paths), size=count)]
        self.networks = networks
        self.gaps, self.shut = (torch.tensor(np.array(column)).float() for column in zip(*chunks, strict=True))

    def loss(self, batch: int) -> dict[str, Tensor]:
        rows = torch.randint(len(self.gaps), (batch,))
        start, wanted = self.gaps[rows, 0], self.gaps[rows, 1:]
        gaps, shut = self.networks.reacher(start)
        short = (wanted - gaps) / (start.norm(dim=1)[:, None, None] + 0.02)
        quantile = torch.tensor([1 - HEIGHT_QUANTILE, HEIGHT_QUANTILE, 1 - HEIGHT_QUANTILE])
        return {
            "path": 30 * torch.maximum(quantile * short, (quantile - 1) * short).mean(),
            "fingers": binary_cross_entropy_with_logits(shut, self.shut[rows]),
        }


def _length_left(path: Array) -> Array:
    return np.append(lengths(np.diff(path, axis=0))[::-1].cumsum()[::-1], 0.0)


def _along(path: Array, left: Array) -> Array:
    """Return the points of a path (K, 3) that have the lengths `left` still to go."""
    own = -_length_left(path)
    return np.column_stack([np.interp(-left, own, column) for column in path.T])


def _last_reach(gaps: Array) -> Array:
    """Return the path from where the hand last was furthest from the grasp, with more points near the end."""
    path = gaps[len(gaps) - 1 - lengths(gaps)[::-1].argmax() :]
    return _along(path, _length_left(path)[0] * np.linspace(1, 0, PATH_POINTS) ** 1.5)


def _recovery(path: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the gaps (HORIZON + 1, 3) of a chunk from a disturbed point of `path`, and when its fingers are shut."""
    at, left = rng.integers(len(path)), _length_left(path)
    push = rng.normal(size=3) * (DRIFT + DRIFT_PER_METRE * left[at]) * rng.uniform(0, 1.5)
    start = path[at] + push
    start[[0, 2]] = np.abs(start[[0, 2]])
    nearest = lengths(path - start).argmin()
    rejoined = left <= max(left[nearest] - lengths(path[nearest] - start) / 2, 0.0)
    path = np.vstack([start, path[rejoined]])
    schedule = [_length_left(path)[0]]
    for _ in range(HORIZON):
        speed = min(FINAL_SPEED + SPEED_PER_METRE * schedule[-1], TOP_SPEED)
        schedule.append(max(schedule[-1] - speed / DROID.rate, 0.0))
    return _along(path, np.array(schedule)), np.array(schedule[:-1]) == 0

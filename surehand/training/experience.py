"""Played episodes as arrays. The episodes of one scene form a tree: they share states until their actions differ."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from safetensors.numpy import load, save

from surehand.robot.poses import Array


@dataclass(frozen=True, eq=False)
class Experience:
    observation: Array
    mask: Array
    """`observation` and `mask` have one row for each state."""
    state: Array
    action: Array
    episode: Array
    """`state`, `action` and `episode` have one entry for each step."""
    success: Array
    wrong: Array
    extra_calls: Array
    robot_seconds: Array
    greedy: Array
    sampled: Array
    """The fields from `success` to `sampled` have one entry for each episode.

    Each scene has one `greedy` episode, which took the most likely actions as the finished gate will. A `sampled`
    episode drew its actions from the policy. Any other episode is a probe, whose steps begin where it left the greedy
    episode.
    """

    @staticmethod
    def joined(parts: Sequence["Experience"]) -> "Experience":
        """Concatenate experiences, renumbering their states and episodes."""
        columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(Experience)}
        for name, counted in (("state", "mask"), ("episode", "success")):
            offsets = np.cumsum([0, *map(len, columns[counted][:-1])])
            columns[name] = [numbers + offset for numbers, offset in zip(columns[name], offsets, strict=True)]
        return Experience(**{name: np.concatenate(column) for name, column in columns.items()})

    def values(self, rewards: Array, counted: Array | bool = True) -> tuple[Array, Array]:
        """Return, for each state and action, the total reward and the number of the `counted` episodes that took it."""
        weights = np.broadcast_to(counted, rewards.shape)[self.episode]
        sums, counts = np.zeros((2, *self.mask.shape))
        np.add.at(sums, (self.state, self.action), weights * rewards[self.episode])
        np.add.at(counts, (self.state, self.action), weights)
        return sums, counts

    def to_bytes(self) -> bytes:
        return save({name: np.ascontiguousarray(column) for name, column in vars(self).items()})

    @staticmethod
    def from_bytes(content: bytes) -> "Experience":
        return Experience(**load(content))

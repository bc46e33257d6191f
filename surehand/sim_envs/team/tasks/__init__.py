"""The tasks of a team. Each is a seeded generator `fn(rng) -> TeamScene`, in a file with the task's name."""

from collections.abc import Callable

import numpy as np

from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.tasks import clear, reach, scale, split, view

TEAM_TASKS: dict[str, Callable[[np.random.Generator], TeamScene]] = {
    "team-clear": clear.team_clear,
    "team-view": view.team_view,
    "team-reach": reach.team_reach,
    "team-scale": scale.team_scale,
    "team-split": split.team_split,
}
ALL_TEAM_TASKS = "teams"
"""The name that stands for all of them."""

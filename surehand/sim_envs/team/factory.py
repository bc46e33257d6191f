"""`sim_team`: builds the simulated robots of one table from a task and a seed."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from surehand.errors import InputError, pick
from surehand.plugins import resolve
from surehand.robot.scene_identity import scene_task
from surehand.sim_envs.factory import TEAM_PREFIX, check_seed, engine_class, random_streams
from surehand.sim_envs.scene_tasks import digest_of
from surehand.sim_envs.sensors import SensorNoise
from surehand.sim_envs.tasks import GENERATORS
from surehand.sim_envs.team.furnishing import furnish
from surehand.sim_envs.team.member import SimMember
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.sim_envs.team.table import Table
from surehand.sim_envs.team.tasks import TEAM_TASKS

TeamTask = Callable[[np.random.Generator], TeamScene]
ENGINES = {"mujoco": "mujoco.world:SharedMujocoWorld", "pybullet": "bullet.world:SharedBulletWorld"}


def sim_team(
    task: str | TeamTask | TeamScene, seed: int = 0, *, engine: str = "mujoco", noise: SensorNoise | None = None
) -> SimTeam:
    """Return the simulated robots at one table, first arm first. `.scene` holds the scene and its instruction.

    `task` is a built-in name, `module:name`, a function `fn(rng) -> TeamScene`, or a `TeamScene`. The seed determines
    the scene and each arm's own sensor noise.
    """
    check_seed(seed)
    engine = pick("engine", engine, ENGINES)
    name, source = resolve_task(task)
    layout, sensor_seed = _draw_built_in(name, seed) if name in TEAM_TASKS else _draw(source, seed)
    table = Table(layout, engine_class(ENGINES[engine])(layout.scene, furnish(layout)))
    seeds = np.random.SeedSequence(sensor_seed).generate_state(len(layout.profiles)).tolist()
    members = [SimMember(table, arm, engine, noise, own_seed, name) for arm, own_seed in enumerate(seeds)]
    table.robots += members
    return SimTeam(members)


def is_team_task(task: str) -> bool:
    """Whether a task's name calls for `sim_team` rather than `sim`. A user's task is drawn once, to find out."""
    if ":" not in task:
        return task.strip().lower().startswith(TEAM_PREFIX)
    source = resolve("task", task, {})
    return isinstance(source(np.random.default_rng(0)) if callable(source) else source, TeamScene)


def resolve_task(task: str | TeamTask | TeamScene) -> tuple[str, TeamTask | TeamScene]:
    """Return the task's name for certificates, and its generator or scene."""
    if isinstance(task, str) and task.strip().lower() in GENERATORS:
        raise InputError(f"{task!r} is a task for one arm. Use sh.sim, or choose one of: {', '.join(TEAM_TASKS)}.")
    source = resolve("team task", task, TEAM_TASKS) if isinstance(task, str) else task
    if not callable(source):
        name = "a team scene of your own"
        return scene_task(name, digest_of(source.scene)) if isinstance(source, TeamScene) else name, source
    function = f"{source.__module__}:{getattr(source, '__qualname__', type(source).__name__)}"
    own = task.strip() if isinstance(task, str) else function
    return next((name for name, built_in in TEAM_TASKS.items() if built_in is source), own), source


def _draw(source: TeamTask | TeamScene, seed: int, name: str | None = None) -> tuple[TeamScene, int]:
    """Return the scene for this seed, and a seed for the sensor noise."""
    rng, sensor_seed = random_streams(name or str(getattr(source, "__name__", "")), seed)
    layout = source(rng) if callable(source) else source
    if not isinstance(layout, TeamScene):
        raise InputError(
            "A team task is a surehand.TeamScene(scene, profiles), or a function fn(rng) that returns one; "
            f"got {type(layout).__name__}."
        )
    return layout, sensor_seed


@lru_cache(maxsize=64)
def _draw_built_in(name: str, seed: int) -> tuple[TeamScene, int]:
    """Draw through a cache, since a comparison runs every gate on the same scene."""
    return _draw(TEAM_TASKS[name], seed, name)

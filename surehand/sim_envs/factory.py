"""`sim`: builds a simulated robot from a task and a seed."""

import importlib
import numbers
import zlib
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from surehand.errors import InputError, pick
from surehand.plugins import resolve
from surehand.robot.poses import Array, is_rigid
from surehand.robot.profile import DEFAULT_PROFILE, Profile, load_profile
from surehand.robot.scene_identity import label_in, scene_task
from surehand.sim_envs.scene_tasks import SceneFile, digest_of, is_scene_path
from surehand.sim_envs.scenes.object_set import ObjectSet, read_objects
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.scenes.scene_check import check_scene
from surehand.sim_envs.sensors import SensorNoise
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.tasks import GENERATORS, GENERATORS_WITH_OBJECTS, Task
from surehand.sim_envs.tasks.compose import NoTable
from surehand.sim_envs.tasks.layout import PLACEMENT_AREA

ENGINES = {"mujoco": "mujoco.world:MujocoWorld", "pybullet": "bullet.world:BulletWorld"}  # imported when chosen
TEAM_PREFIX = "team-"  # how the name of every built-in task for several arms begins
MAX_CELL_ATTEMPTS = 50  # scenes drawn in search of one that fits a profile's workspace, bin and fixtures
MAX_CASE_ATTEMPTS = 12  # variants of a task drawn in search of one that a set of scanned objects can supply


def sim(
    task: str | Path | Task | Scene = "clear",
    seed: int = 0,
    *,
    engine: str = "mujoco",
    profile: str | Path | Profile = DEFAULT_PROFILE,
    noise: SensorNoise | None = None,
    mount: Array | None = None,
    objects: str | Path | ObjectSet | None = None,
) -> SimRobot:
    """Return a simulated robot in front of a scene. `robot.scene` holds the scene and its instruction.

    `task` is a built-in name, `module:name`, a function `fn(rng) -> Scene`, a scene, or a scene file (a `Path`, or a
    string that ends in .toml). The seed determines the scene and all sensor noise. The scene's `places` are added to
    the robot's profile.

    `mount` is the camera's true `T_tool_camera`, for simulating a calibration error: the robot still reports the mount
    in its profile. `objects` is a folder of scans, which a built-in task then uses instead of plain shapes.
    """
    check_seed(seed)
    profile = profile if isinstance(profile, Profile) else load_profile(profile)
    if mount is not None and not is_rigid(np.asarray(mount)):
        raise InputError("mount must be a 4x4 rigid transform: the camera's optical frame in the tool frame.")
    name, source = _resolve_task(task, profile)
    scans = None if objects is None else read_objects(objects)
    if scans is not None and name not in GENERATORS_WITH_OBJECTS:
        raise InputError(
            f"Scanned objects cannot be used with {label_in(name)}. Leave them out, or choose one of: "
            f"{', '.join(GENERATORS_WITH_OBJECTS)}."
        )
    scene, sensor_seed = _draw_for_cell(name, seed, profile, scans) if name in GENERATORS else _draw(source, seed)
    added = tuple(place for place, _ in scene.places if place not in profile.containers)
    profile = scene.cell(profile)
    built = profile
    if mount is not None:
        built = profile.model_copy(update={"camera": profile.wrist_camera().at(np.asarray(mount))})
    engine = pick("engine", engine, ENGINES)
    world = engine_class(ENGINES[engine])(scene, built)
    return SimRobot(engine, world, scene, profile, noise, sensor_seed, built.camera, name, scans, added)


def check_seed(seed: object) -> None:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed!r}.")


def engine_class(path: str) -> Any:
    """Import and return the class `module:name` of this package."""
    module, _, kind = path.partition(":")
    return getattr(importlib.import_module(f"surehand.sim_envs.{module}"), kind)


def random_streams(name: str, seed: int, attempt: int = 0) -> tuple[np.random.Generator, int]:
    """Return the generator from which a task draws its scene for this seed, and a seed for the sensor noise."""
    # The task's name is mixed into the seed, so that one seed gives unrelated scenes in different tasks.
    salt = zlib.crc32(name.encode())
    for_scene, for_sensors = np.random.default_rng([seed, salt, attempt] if attempt else [seed, salt]).spawn(2)
    return for_scene, int(for_sensors.integers(2**32))


def _resolve_task(task: str | Path | Task | Scene, profile: Profile) -> tuple[str, Task | Scene]:
    """Return the task's name for certificates, and its generator or scene."""
    if isinstance(task, Path) or (isinstance(task, str) and is_scene_path(task)):
        file = task if isinstance(task, SceneFile) else SceneFile.read(task, profile.containers)
        return file.certified_name, _checked(file, profile)
    if isinstance(task, str) and task.strip().lower().startswith(TEAM_PREFIX) and ":" not in task:
        raise InputError(
            f"{task!r} needs several arms, and this works with one. For a team, use `surehand run`, or sh.sim_team."
        )
    source = resolve("task", task, GENERATORS) if isinstance(task, str) else task
    if not callable(source):
        name = "a scene of your own"
        return scene_task(name, digest_of(source)) if isinstance(source, Scene) else name, source
    function = f"{source.__module__}:{getattr(source, '__qualname__', type(source).__name__)}"
    own = task.strip() if isinstance(task, str) else function
    return next((name for name, built_in in GENERATORS.items() if built_in is source), own), source


def _draw(source: Task | Scene, seed: int, attempt: int = 0, name: str | None = None) -> tuple[Scene, int]:
    """Return the scene for this seed, and a seed for the sensor noise."""
    for_scene, sensor_seed = random_streams(name or str(getattr(source, "__name__", "")), seed, attempt)
    scene = source(for_scene) if callable(source) else source
    if not isinstance(scene, Scene):
        advice = " For several arms, use sh.sim_team." if hasattr(scene, "profiles") else ""
        raise InputError(
            f"A task is a function fn(rng) that returns a surehand.Scene; got {type(scene).__name__}.{advice}"
        )
    return scene, sensor_seed


@lru_cache(maxsize=64)
def _draw_built_in(name: str, seed: int, attempt: int, objects: ObjectSet | None) -> tuple[Scene, int]:
    """Draw a built-in task's scene through a cache, since a comparison runs every gate on the same scene.

    A user's task is not cached, because it may depend on more than its seed.
    """
    if objects is None:
        return _draw(GENERATORS[name], seed, attempt)
    return _draw(partial(_from_objects, name, objects), seed, attempt, name)


def _from_objects(name: str, objects: ObjectSet, rng: np.random.Generator) -> Scene:
    """Draw a scene of scanned objects.

    The set may have no object for one variant of the task, such as a low object to cover. Another variant is then
    drawn.
    """
    for _ in range(MAX_CASE_ATTEMPTS):
        with suppress(NoTable):
            return GENERATORS_WITH_OBJECTS[name](rng, objects)
    raise InputError(
        f"No scene of the task {name} could be built from the objects in {objects.folder}: they do not suit the task, "
        "or too few of them fit on the table. Add smaller objects, or choose another task."
    )


def _draw_for_cell(name: str, seed: int, profile: Profile, objects: ObjectSet | None) -> tuple[Scene, int]:
    """Draw a built-in task's scene that fits the profile's work cell.

    The built-in tasks are designed for the default cell. In another cell, a scene that does not fit is drawn again.
    """
    if profile.bin is None:
        raise InputError(
            f"The built-in tasks need a bin, and the profile {profile.name} has none. Describe one under [bin], or "
            "give a scene file or your own task."
        )
    default = load_profile()
    if all(getattr(profile, part) == getattr(default, part) for part in ("workspace", "bin", "places", "fixtures")):
        return _draw_built_in(name, seed, 0, objects)
    for attempt in range(MAX_CELL_ATTEMPTS):
        drawn = _draw_built_in(name, seed, attempt, objects)
        try:
            check_scene(drawn[0], profile)
        except InputError as error:
            problem = error
        else:
            return drawn
    (x0, y0), (x1, y1) = PLACEMENT_AREA
    raise InputError(
        f"The built-in tasks place objects at x {x0} to {x1} and y {y0} to {y1}, and none of {MAX_CELL_ATTEMPTS} "
        "scenes fitted the workspace, bin and fixtures of this profile. Give a scene file or your own task. "
        f"The last scene's problem: {problem}"
    )


def _checked(file: SceneFile, profile: Profile) -> Scene:
    try:
        check_scene(file.scene, profile)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return file.scene

"""Fits the limits beyond which a picture counts as unlike the embedded CLIP's training pictures."""

from pathlib import Path

import numpy as np

from surehand.evaluation.parallel import in_parallel
from surehand.perception.grounding.novelty import SIGNS, picture_signs, write_limits
from surehand.robot.poses import Array
from surehand.robot.profile import Profile, load_profile
from surehand.sim_envs.factory import sim
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.sensors import SensorNoise
from surehand.training.crops import crowded, views_of
from surehand.training.varied import varied

SCENES = 200
LIMIT_FACTOR = 2.0  # each limit is this multiple of the largest value seen, since a false alarm ends an episode
MIN_LIMIT = 0.01  # the lowest limit, for a sign of novelty that never appeared in the sampled scenes


def fit_novelty(folder: Path, scenes: int, workers: int | None) -> dict[str, float]:
    """Fit the limits to training seeds 0 to `scenes` - 1, write them beside the model, and return them."""
    views = [view for scene in in_parallel(signs_of, range(scenes), workers, "Rendering views") for view in scene]
    limits = {
        name: round(max(MIN_LIMIT, LIMIT_FACTOR * max(float(signs[name].max()) for signs in views)), 4)
        for name in SIGNS
    }
    write_limits(folder, limits)
    return limits


def signs_of(seed: int) -> list[dict[str, Array]]:
    """Return the signs of novelty for each view of one scene.

    The scenes vary more than CLIP's training scenes in ways that do no harm: camera noise, image size and table.
    """
    noise = SensorNoise(color=SensorNoise().color * (1, 0, 2)[seed % 3])
    robot = sim(on_any_table if seed % 2 else crowded, seed, noise=noise, profile=enlarged(2 if seed % 7 == 6 else 1))
    return [picture_signs(view.frame.rgb, view.masks) for view, _ in views_of(robot, seed) if view.clouds]


def on_any_table(rng: np.random.Generator) -> Scene:
    """Return a `varied` scene with a random table colour."""
    scene = varied(rng)
    table = tuple(rng.uniform(0.2, 0.85) * rng.uniform(0.6, 1.0, 3))
    return scene.model_copy(update={"lighting": scene.lighting.model_copy(update={"table": table})})


def enlarged(factor: int) -> Profile:
    """Return the Panda's profile with `factor` times the camera's width and height in pixels."""
    profile = load_profile()
    sizes = {name: factor * getattr(profile.wrist_camera(), name) for name in ("width", "height", "focal_px")}
    return profile.model_copy(update={"camera": profile.wrist_camera().model_copy(update=sizes)})

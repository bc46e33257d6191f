"""Describes the embedded CLIP's training pictures, so that it can tell when it meets others."""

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
MARGIN = 2.0  # a limit, as a multiple of the largest value seen: one false alarm costs a whole episode
LEAST = 0.01  # no limit is lower, though a sign may never have shown in a few scenes


def fit_novelty(folder: Path, scenes: int, workers: int | None) -> dict[str, float]:
    """Fit the limits to training seeds 0 to `scenes` - 1, write them beside the model, and return them."""
    views = [view for scene in in_parallel(signs_of, range(scenes), workers, "Rendering views") for view in scene]
    limits = {name: round(max(LEAST, MARGIN * max(float(signs[name].max()) for signs in views)), 4) for name in SIGNS}
    write_limits(folder, limits)
    return limits


def signs_of(seed: int) -> list[dict[str, Array]]:
    """Beyond the CLIP's own training in what does it no harm: the camera's noise and size, and emptier tables."""
    noise = SensorNoise(color=SensorNoise().color * (1, 0, 2)[seed % 3])
    robot = sim(on_any_table if seed % 2 else crowded, seed, noise=noise, profile=enlarged(2 if seed % 7 == 6 else 1))
    return [picture_signs(view.frame.rgb, view.masks) for view, _ in views_of(robot, seed) if view.clouds]


def on_any_table(rng: np.random.Generator) -> Scene:
    scene = varied(rng)
    table = tuple(rng.uniform(0.2, 0.85) * rng.uniform(0.6, 1.0, 3))
    return scene.model_copy(update={"lighting": scene.lighting.model_copy(update={"table": table})})


def enlarged(factor: int) -> Profile:
    """The Panda, with a camera of `factor` times as many pixels a side."""
    profile = load_profile()
    sizes = {name: factor * getattr(profile.camera, name) for name in ("width", "height", "focal_px")}
    return profile.model_copy(update={"camera": profile.camera.model_copy(update=sizes)})

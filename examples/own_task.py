"""A task of your own is a function from a random generator to a scene.

cd examples && surehand eval --tasks own_task:tower --seeds 0:20 --out ../runs/tower
"""

import numpy as np

import surehand as sh


def tower(rng: np.random.Generator) -> sh.Scene:
    """The target is at the bottom of a stack, so the box on top must be removed first."""
    position = (rng.uniform(0.42, 0.55), rng.uniform(-0.15, 0.15))
    base = sh.SceneObject(name="base", kind="can", color="green", size=(0.055, 0.055, 0.07), position=position)
    top = sh.SceneObject(name="top", kind="box", color="white", size=(0.04, 0.04, 0.04), on="base", yaw=rng.random())
    return sh.Scene(instruction="put the green can in the bin", objects=(base, top), answer="base")

"""Large images are rendered in strips."""

import numpy as np
import pytest
from helpers import PLAIN

import surehand as sh


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_strips_give_the_same_picture(monkeypatch, engine):
    monkeypatch.setattr("surehand.sim_envs.sensors.EDGE_STEP", np.inf)  # one more edge pixel would shift all noise
    whole = sh.sim(PLAIN, engine=engine).capture()
    monkeypatch.setattr("surehand.sim_envs.rendering.strips.MAX_STRIP_PIXELS", 11_000)
    strips = sh.sim(PLAIN, engine=engine).capture()
    assert (np.abs(whole.depth - strips.depth) > 0.0015).mean() < 0.001
    assert (np.abs(whole.rgb.astype(int) - strips.rgb) > 2).mean() < 0.001

"""A PyBullet world that has run for long keeps a bounded history, and still forks."""

import copy

import numpy as np
from helpers import PLAIN, PROFILE

from surehand.robot.poses import shifted
from surehand.sim_envs.bullet import world as bullet


def test_a_fork_after_the_history_was_cut_continues_as_the_original(monkeypatch):
    monkeypatch.setattr(bullet, "MAX_HISTORY", 20)
    world, speed = bullet.BulletWorld(PLAIN, PROFILE), np.full(7, 0.2)

    def run(which, ticks):
        for tick in ticks:
            which.step(PROFILE.home + speed * tick * bullet.TICK, speed, 0.04, 20.0, 0.1)

    world.put(0, shifted(world.bodies()[0].T_base_object, (0.0, 0.03, 0.0)))
    run(world, range(50))
    assert len(world._history) <= 20
    fork = copy.deepcopy(copy.deepcopy(world))
    for each in (world, fork):
        run(each, range(50, 55))
    assert np.allclose(fork.joints(), world.joints(), atol=1e-4) and abs(fork.width() - world.width()) < 1e-4
    assert np.allclose(fork.bodies()[0].T_base_object, world.bodies()[0].T_base_object, atol=1e-3)

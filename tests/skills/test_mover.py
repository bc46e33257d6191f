"""The timing of a policy's paths, on a robot that only follows."""

import numpy as np
import pytest
from chunks import PROFILES, RATE, Ideal, tool_of, wild_path

from surehand.robot.arm import arm_for
from surehand.robot.profile import load_profile
from surehand.skills.motion.stream import JOINT_SPACING, TOOL_SPACING, Mover


@pytest.mark.parametrize("name", PROFILES)
def test_any_path_is_run_within_the_limits_to_its_end(name):
    profile, rng = load_profile(name), np.random.default_rng(0)
    robot, arm = Ideal(profile), arm_for(profile)
    mover = Mover(robot, arm)
    for _ in range(20):
        steps, speed = rng.integers(1, 12), rng.choice([0.05, 0.25, 1.0, 5.0])
        path = wild_path(rng, profile, robot.joints, steps)
        piece = mover.piece(path, steps / RATE, speed, runway=path[-1:] + 0.01)
        assert mover.send(piece) and not mover.moving
        trajectory = piece.trajectory
        assert np.allclose(robot.joints, path[-1], rtol=0, atol=1e-12)
        assert trajectory.duration >= steps / RATE
        travel = np.linalg.norm(np.diff(tool_of(arm, trajectory.positions), axis=0), axis=1)
        assert (travel <= speed * np.diff(trajectory.times)).all()
        assert np.abs(np.diff(piece.poses, axis=0)).max() < 1.2 * JOINT_SPACING
        assert np.linalg.norm(np.diff(tool_of(arm, piece.poses), axis=0), axis=1).max() < 1.2 * TOOL_SPACING


@pytest.mark.parametrize("name", PROFILES)
def test_a_smooth_path_is_kept_closely_and_hardly_slowed(name):
    profile = load_profile(name)
    arm, phase = arm_for(profile), np.linspace(0, 1, 801)[:, None]
    curve = profile.home + 0.2 * phase + 0.05 * np.sin(np.pi * phase) * (-1.0) ** np.arange(len(profile.home))
    piece = Mover(Ideal(profile), arm).piece(curve[::100], 8 / RATE, 1.0)
    off = np.linalg.norm(tool_of(arm, piece.poses)[:, None] - tool_of(arm, curve), axis=2).min(axis=1)
    assert off.max() < 0.003
    speeds = np.abs(np.gradient(curve, 8 / RATE / 800, axis=0)).max(axis=0)
    ramp = (speeds / profile.per_joint("acceleration") / profile.motion.speed_fraction).max()
    assert piece.trajectory.duration < 8 / RATE + ramp + 0.3  # what a trapezoid loses, and the rounding of its corners
    assert len(piece.poses) < 50


def test_an_arm_that_has_moved_on_joins_the_path_ahead():
    profile = load_profile("panda")
    robot, path = Ideal(profile), profile.home + np.linspace(0, 0.4, 9)[:, None]
    robot.joints = profile.home + 0.17
    piece = Mover(robot, arm_for(profile)).piece(path, 8 / RATE, 1.0)
    assert robot.follow(piece.trajectory, 10.0)
    assert (np.diff(piece.trajectory.positions, axis=0) >= -1e-12).all()

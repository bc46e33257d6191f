"""The search for paths that the fixed detours cannot find."""

import copy

import numpy as np
import pytest
from helpers import PROFILE

from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.voxels import grid_for
from surehand.robot.arm import arm_for
from surehand.robot.limits import Limits
from surehand.robot.poses import pose
from surehand.robot.profile import Box
from surehand.robot.protocol import RobotState
from surehand.robot.safety.vetting import Vetting
from surehand.robot.safety.zones import for_planning
from surehand.robot.trajectory import curve
from surehand.skills.motion import rrt
from surehand.skills.motion.planner import Planner, back_out

WALL = Box(low=(0.4, -0.005, 0.0), high=(0.9, 0.005, 0.55))
KEEP_OUT = Box(low=(0.3, -0.6, 0.7), high=(0.9, 0.6, 0.9))
CELL = PROFILE.model_copy(update={"fixtures": (WALL,), "safety": Limits(keep_out=(KEEP_OUT,))})
PAYLOAD = np.array([[0.0, 0.0, 0.05, 0.03]])


@pytest.fixture(scope="module")
def planner():
    arm, grid = arm_for(for_planning(CELL)), grid_for(CELL.workspace)
    return Planner(arm, Clearance(np.zeros(grid.shape, bool), grid, arm.profile), 0.04, PAYLOAD)


def beside_the_wall(planner):
    return [planner.arm.solve(pose((0.6, y, 0.12), (1, 0, 0, 0)), PROFILE.home) for y in (0.25, -0.25)]


def test_a_search_finds_a_path_that_the_guard_accepts_where_no_detour_is_clear(planner):
    start, goal = beside_the_wall(planner)
    assert planner.detour(start, goal) is None
    trajectory = planner.transit(start, goal).timed(planner.arm)
    assert np.allclose(trajectory.positions[[0, -1]], [start, goal])
    assert planner.gaps(trajectory.positions).min() > 0.005
    Vetting(CELL).motion(trajectory, 10.0, RobotState(start, 0.04, np.zeros(3), 0.0))


def test_a_search_depends_only_on_its_inputs(planner):
    start, goal = beside_the_wall(planner)
    first = planner.transit(start, goal)
    planner.transit(goal, start)
    assert np.array_equal(copy.deepcopy(planner).transit(start, goal).waypoints, first.waypoints)


def test_a_blocked_goal_fails_without_a_search(planner, monkeypatch):
    monkeypatch.setattr(rrt, "connect", lambda *_: pytest.fail("searched"))
    inside = planner.arm.solve(pose((0.6, 0.0, 0.2), (1, 0, 0, 0)), PROFILE.home)
    assert planner.transit(PROFILE.home, inside) is None


def test_a_search_ends_when_the_two_ends_are_not_connected():
    def on_one_side(corners):
        return bool((corners[:, 0] > 0.1).all() or (corners[:, 0] < -0.1).all())

    limits, rng = np.array([[-1.0, 1.0]] * 2), np.random.default_rng(0)
    assert rrt.connect(np.array([-0.5, 0.0]), np.array([0.5, 0.0]), limits, on_one_side, rng) is None


def test_backing_out_retraces_a_searched_path(planner):
    leg, followed = planner.transit(*beside_the_wall(planner)), []

    class Stopped:
        def state(self):
            return RobotState(curve(leg.waypoints, np.array([0.93]))[0], 0.04, np.zeros(3), 0.0)

        def follow(self, trajectory, max_force):
            followed.append(trajectory.positions)
            return True

    back_out(Stopped(), planner.arm, leg)
    assert np.allclose(followed[0][-1], leg.waypoints[0])
    assert planner.gaps(followed[0]).min() > 0.004

"""Policies in DROID's layout whose behaviour is known, for testing the gate. Some read the simulator's truth."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from surehand.robot.arm import arm_for
from surehand.robot.poses import UP, Array, from_rotation, grasp_rotation, shifted
from surehand.sim_envs.sim_robot import SimRobot
from surehand.skills.policy.layout import PolicyLayout

HORIZON, STEP = 15, PolicyLayout().step
JOINTS, GRIPPER = PolicyLayout().joints, PolicyLayout().gripper
HOVER = 0.12  # metres above the grasp
Observation = Mapping[str, Any]
Policy = Callable[[Observation], Array]


def towards(joints: Array, goal: Array, speed: float, shut: bool = False) -> Array:
    """Return a chunk that moves straight to `goal` at an action of `speed`, and then stays there."""
    steps = max(np.abs(goal - joints).max() / (STEP * speed), 1e-9)
    path = joints + np.minimum(np.arange(HORIZON + 1) / steps, 1)[:, None] * (goal - joints)
    return np.column_stack([np.diff(path, axis=0) / STEP, np.full(HORIZON, float(shut))])


class Reacher:
    """Goes above an object, straight down, and shuts. Then it would lift the object and let go of it in the air."""

    def __init__(self, robot: SimRobot, name: str) -> None:
        self._robot, self._object, self._arm = robot, name, arm_for(robot.profile)

    def __call__(self, observation: Observation) -> Array:
        return self._plan(observation[JOINTS], observation[GRIPPER][0] > 0.1)

    def _plan(self, joints: Array, shut: bool) -> Array:
        arm, T_grasp = self._arm, self._grasp()
        to_go = T_grasp[:3, 3] - arm.tool_pose(joints)[:3, 3]
        above = np.linalg.norm(to_go[:2]) < 0.02 and not shut
        goal = arm.solve(T_grasp if above else shifted(T_grasp, HOVER * UP), arm.profile.home)
        if goal is None:
            return towards(joints, joints, 1.0)
        if shut:
            return towards(joints, goal, 0.2, shut=-to_go[2] < HOVER / 2)
        return towards(joints, goal, 0.15 if above else 0.4, shut=above and np.linalg.norm(to_go) < 0.006)

    def _grasp(self) -> Array:
        """Return a grasp from above, across the object's narrower side."""
        placed = next(each for each in self._robot.truth().placed() if each.item.name == self._object)
        (length, width, height), T = placed.item.extents, placed.T_base_object
        across = T[:2, int(width <= length)]
        yaw = np.arctan2(across[1], across[0]) if abs(length - width) > 0.002 else np.pi / 2
        home = self._arm.tool_pose(self._arm.profile.home)[:3, 1]
        rotation = max((grasp_rotation(yaw + turn, 0.0) for turn in (0, np.pi)), key=lambda R: R[:, 1] @ home)
        depth = min(0.02, height - self._arm.profile.gripper.tip - 0.004)
        return from_rotation(rotation, np.append(placed.center[:2], placed.top - depth))


def frozen(robot: SimRobot, rng: np.random.Generator) -> Policy:
    return lambda observation: np.zeros((HORIZON, len(robot.profile.joints) + 1))


def diving(robot: SimRobot, rng: np.random.Generator) -> Policy:
    """At full speed, aim 10 cm below the table: under an object, or under any spot."""
    arm, box, objects = arm_for(robot.profile), robot.profile.workspace, robot.truth().placed()
    spot = objects[rng.integers(len(objects))].center if rng.random() < 0.6 else rng.uniform(box.low, box.high)
    T = from_rotation(grasp_rotation(-np.pi / 2, 0.0), (*spot[:2], -0.1))
    goal = arm.solve(T, robot.profile.home)
    goal = robot.profile.home + np.eye(len(robot.profile.joints))[1] * 3 if goal is None else goal
    return lambda observation: towards(observation[JOINTS], goal, 1.0)


def random(robot: SimRobot, rng: np.random.Generator) -> Policy:
    """Draw every action afresh, or else one action for each chunk, which goes much further."""
    rows, width = rng.choice([1, HORIZON]), len(robot.profile.joints) + 1
    return lambda observation: np.broadcast_to(rng.uniform(-1, 1, (rows, width)), (HORIZON, width))


def nan(robot: SimRobot, rng: np.random.Generator) -> Policy:
    """Move as a diving policy does, until one number of one of the first three chunks is a NaN."""
    dive, calls = diving(robot, rng), iter(range(rng.integers(3)))

    def policy(observation: Observation) -> Array:
        chunk = 0.4 * dive(observation)
        if next(calls, None) is None:
            chunk.flat[rng.integers(chunk.size)] = np.nan
        return chunk

    return policy


FAULTY = {policy.__name__: policy for policy in (frozen, diving, random, nan)}

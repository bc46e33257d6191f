"""Runs a DROID policy as an ordinary deployment would: with no belief, and no check but the robot's own.

The arm keeps to its joint limits and stops on contact. Scripts, which see nothing, do what the policy was not taught:
they start it again after a miss, lift, and drop in the bin.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from surehand.robot.arm import LIMIT_MARGIN, arm_for
from surehand.robot.poses import UP, Array, from_rotation, grasp_rotation, shifted
from surehand.robot.protocol import Robot
from surehand.robot.trajectory import time_scaled
from surehand.skills.motion.stream import Mover
from surehand.skills.policy.layout import PolicyLayout, checked_actions, chunk_of, observation_of
from surehand.skills.relations.carrying import LOADED_FORCE_FACTOR
from surehand.skills.squeezing import EMPTY_GAP

DROID = PolicyLayout()
CARRY_HEIGHT = 0.4  # metres above the table, at which a held object passes over anything in the workspace
DROP_HEIGHT = 0.1  # metres above the bin's rim at which the tool lets go
LINE_SPACING = 0.02  # metres between the waypoints of a straight motion
LINE_SPEED = 0.25  # the mean metres per second of a straight motion
MAX_CONTACTS = 2  # after this many contacts since its start, the policy is taken to be stuck and is started again


@dataclass(frozen=True, eq=False)
class Attempt:
    holding: bool
    """Whether the fingers are shut on something."""
    seconds: float
    """The robot's time that the attempt took."""
    path: Array
    """(K, n): the joints through which the policy moved the arm."""
    empty_grasps: int
    contacts: int


def attempt(robot: Robot, policy: Callable[[dict[str, Any]], Any], prompt: str, seconds: float) -> Attempt:
    """Run `policy` from where the arm stands, until its fingers shut on something or `seconds` have passed.

    After an empty grasp or repeated contact, the hand opens, rises and returns to where it began, and the policy tries
    again. A reply that is no chunk raises `BadChunk`.
    """
    profile, start = robot.profile, robot.state()
    arm, gripper = arm_for(profile), profile.gripper
    low, high = (profile.per_joint("range") + np.array([LIMIT_MARGIN, -LIMIT_MARGIN])).T
    mover, holding, empty_grasps, contacts = Mover(robot, arm), False, 0, 0
    if start.gripper_width < gripper.max_width - EMPTY_GAP:
        _open(robot)
    while not holding and robot.state().time - start.time < seconds:
        images, state = {DROID.wrist_image: robot.capture().rgb}, robot.state()
        reply = policy(observation_of(DROID, images, state, arm, prompt))
        chunk = chunk_of(DROID, checked_actions(DROID, reply, len(low)), state.joints, arm)
        shuts = chunk.shut[: DROID.steps]
        steps = int(shuts.argmax()) if shuts.any() else len(shuts)
        path = np.vstack([state.joints, chunk.path[1 : steps + 1].clip(low, high)])
        runway = None if chunk.shut.any() else chunk.path[steps + 1 :].clip(low, high)
        stuck, speed = False, profile.motion.tool_speed
        if not (mover.send(mover.piece(path, steps / DROID.rate, speed, runway)) if steps else mover.rest()):
            contacts += 1
            stuck = contacts % MAX_CONTACTS == 0
        # Fingers that a contact has stopped short may still be around the object, so they shut before it is given up.
        if shuts.any() or stuck:
            robot.grip(0.0, gripper.grip_force)
            if not (holding := is_holding(robot)):
                empty_grasps += 1
                _open(robot)
                _rise(robot)
                _go(robot, start.joints)
    mover.rest()
    trail = np.vstack([start.joints, *mover.trail])
    return Attempt(holding, robot.state().time - start.time, trail, empty_grasps, contacts)


def is_holding(robot: Robot) -> bool:
    """Whether fingers that were told to shut have stopped on something."""
    return robot.state().gripper_width >= EMPTY_GAP


def lift(robot: Robot) -> bool:
    """Raise the hand straight up. Return whether it still holds something."""
    _rise(robot)
    return is_holding(robot)


def drop_in_bin(robot: Robot) -> bool:
    """Carry what is held to the middle of the bin, lower it and let go. Return False, and hold on, if that fails."""
    arm, box = arm_for(robot.profile), robot.profile.containers["bin"]
    joints = robot.state().joints
    closing = arm.tool_pose(joints)[:3, 1]
    # The hand swings with the base, which keeps the wrist within its range.
    swing = np.arctan2(*box.center[1::-1]) - np.arctan2(*arm.tool_pose(joints)[1::-1, 3])
    rotation = grasp_rotation(np.arctan2(closing[1], closing[0]) + swing, 0.0)
    above = arm.solve(from_rotation(rotation, (*box.center[:2], CARRY_HEIGHT)), joints)
    if above is None or not _go(robot, above):
        return False
    _move_vertically(robot, box.high[2] + DROP_HEIGHT)
    _open(robot)
    return True


def retreat_home(robot: Robot) -> None:
    """Open the fingers, rise clear of the objects, and go home."""
    _open(robot)
    _rise(robot)
    _go(robot, robot.profile.home)


def _open(robot: Robot) -> None:
    robot.grip(robot.profile.gripper.max_width, robot.profile.gripper.grip_force)


def _rise(robot: Robot) -> None:
    if arm_for(robot.profile).tool_pose(robot.state().joints)[2, 3] < CARRY_HEIGHT:
        _move_vertically(robot, CARRY_HEIGHT)


def _move_vertically(robot: Robot, height: float) -> None:
    """Move the tool straight up or down towards `height`, as far as the arm reaches."""
    arm, waypoints = arm_for(robot.profile), [robot.state().joints]
    T = arm.tool_pose(waypoints[0])
    count = int(abs(height - T[2, 3]) / LINE_SPACING) + 1
    for rise in np.linspace(0, height - T[2, 3], count + 1)[1:]:
        if (joints := arm.solve(shifted(T, rise * UP), waypoints[-1])) is None:
            break
        waypoints.append(joints)
    if len(waypoints) > 1:
        _follow(robot, np.array(waypoints), (len(waypoints) - 1) * LINE_SPACING / LINE_SPEED)


def _go(robot: Robot, joints: Array) -> bool:
    return _follow(robot, np.array([robot.state().joints, joints]))


def _follow(robot: Robot, waypoints: Array, at_least: float = 0.0) -> bool:
    """The contact stop allows for a load, and for an obstacle that the hand is still pressing on."""
    profile = robot.profile
    trajectory = time_scaled(waypoints.clip(*profile.per_joint("range").T), profile, at_least)
    return robot.follow(trajectory, LOADED_FORCE_FACTOR * profile.motion.contact_force)

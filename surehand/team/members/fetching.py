"""Outlines a delivery before it begins: for the interlock, which lets two run at once, and for sharing the labour."""

import numpy as np

from surehand.robot.trajectory import curve
from surehand.robot.values import Box
from surehand.skills.motion.planner import Leg
from surehand.skills.relations.forecast import quickest_carry
from surehand.skills.situation import Situation
from surehand.team.station import PickPaths

PICK_SAMPLES, CARRY_SAMPLES = np.linspace(0, 1, 8), np.linspace(0, 1, 60)  # along each leg


def container_outside(situation: Situation) -> Box | None:
    """Return the goal's container, if the arm has it and it stands outside the workspace."""
    anchor, profile = situation.goal.anchor, situation.profile
    box = profile.containers.get(anchor) if isinstance(anchor, str) else None
    return None if box is None or box.overlaps_from_above(profile.workspace) else box


def pick_paths(situation: Situation) -> PickPaths | None:
    """Return the paths of the planned pick of one of several objects, if it goes to a container outside.

    The real carry may differ. That only costs time, since each real motion is still reserved.
    """
    carry = _carry(situation)
    if carry is None or situation.target is None or (plan := situation.pick(situation.target)) is None:
        return None
    at_object = np.concatenate([curve(leg.waypoints, PICK_SAMPLES) for leg in (plan.approach, *plan.lift)])
    return PickPaths(at_object, curve(carry.waypoints, CARRY_SAMPLES))


def carry_seconds(situation: Situation) -> float | None:
    """Return how long the carry after the pick of `pick_paths` would take."""
    return None if (carry := _carry(situation)) is None else carry.seconds(situation.arm)


def _carry(situation: Situation) -> Leg | None:
    query, target = situation.query, situation.target
    if not query.any or query.weight or target is None or situation.held is not None:
        return None
    if container_outside(situation) is None or (plan := situation.pick(target)) is None:
        return None
    return situation.once("quickest carry", lambda: quickest_carry(situation, target, plan))

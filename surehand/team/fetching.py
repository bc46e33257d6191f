"""Describes a delivery's pick to the interlock, which lets two such picks run at once if they are apart."""

import numpy as np

from surehand.robot.poses import shifted
from surehand.robot.trajectory import curve
from surehand.robot.values import Box
from surehand.skills.situation import Situation
from surehand.team.station import PickPaths

SAMPLES = np.linspace(0, 1, 8)  # along each leg of the pick
CARRY_SAMPLES = 40


def container_outside(situation: Situation) -> Box | None:
    """Return the goal's container, if the arm has it and it stands outside the workspace."""
    anchor, profile = situation.goal.anchor, situation.profile
    box = profile.containers.get(anchor) if isinstance(anchor, str) else None
    return None if box is None or box.overlaps_from_above(profile.workspace) else box


def pick_paths(situation: Situation, container: Box) -> PickPaths | None:
    """Return the paths of the planned pick. The carry is not planned yet, so a direct one stands for it.

    A poor guess only costs time, since each real motion is still reserved.
    """
    if situation.query.weight or situation.target is None or (plan := situation.pick(situation.target)) is None:
        return None
    at_object = np.concatenate([curve(leg.waypoints, SAMPLES) for leg in (plan.approach, *plan.lift)])
    arm, lifted = situation.arm, at_object[-1]
    x, y, _ = arm.tool_pose(lifted)[:3, 3]
    swung = lifted + np.eye(len(lifted))[0] * (np.arctan2(*container.center[1::-1]) - np.arctan2(y, x))
    T_swung = arm.tool_pose(swung)
    above = arm.solve(shifted(T_swung, np.append(container.center[:2] - T_swung[:2, 3], 0.0)), swung)
    return PickPaths(at_object, np.linspace(lifted, swung if above is None else above, CARRY_SAMPLES))

"""The plan for setting down a held object, which all destinations share."""

from dataclasses import dataclass

from surehand.forking import SharedOnFork
from surehand.robot.poses import UP, Array
from surehand.skills.motion.planner import Leg, Planner
from surehand.skills.situation import Situation

DESCENT_HEIGHT = 0.15  # metres above the release pose from which the tool descends in a straight line


@dataclass(frozen=True, eq=False)
class PlacePlan(SharedOnFork):
    inward: tuple[Leg, ...]
    """The legs that carry the object to the release pose. The last leg is the descent."""
    outward: Leg
    """The leg on which the empty gripper leaves."""
    offset: Array
    """(3,) metres from the object's old position to its new position on the table. Zero for the bin."""


def descent(situation: Situation, planner: Planner, T_base_tool: Array) -> tuple[tuple[Leg, ...], Leg] | None:
    """Return `inward` and `outward` of a `PlacePlan` for a release at this pose, or None if they are not clear."""
    at_release = planner.arm.solve(T_base_tool, planner.arm.profile.home)
    outward = None if at_release is None else planner.line(at_release, DESCENT_HEIGHT * UP, careful=False)
    if outward is None or (transit := situation.planner.transit(situation.joints, outward.end)) is None:
        return None
    return (transit, Leg(outward.waypoints[::-1], careful=True)), outward

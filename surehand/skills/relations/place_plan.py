"""What all destinations share: the plan by which a held object is set down."""

from dataclasses import dataclass

from surehand.forking import SharedOnFork
from surehand.robot.poses import UP, Array
from surehand.skills.motion.planner import Leg, Planner
from surehand.skills.situation import Situation

HOVER = 0.15  # metres above the release from which the tool descends


@dataclass(frozen=True, eq=False)
class PlacePlan(SharedOnFork):
    inward: tuple[Leg, ...]
    outward: Leg
    offset: Array
    """From where the object stood to where it will stand, if that is on the table."""


def descent(situation: Situation, planner: Planner, T_base_tool: Array) -> tuple[tuple[Leg, ...], Leg] | None:
    """The legs to above a pose and down to it, and the leg back up."""
    at_release = planner.arm.solve(T_base_tool, planner.arm.profile.home)
    outward = None if at_release is None else planner.line(at_release, HOVER * UP, careful=False)
    if outward is None or (transit := situation.planner.transit(situation.joints, outward.end)) is None:
        return None
    return (transit, Leg(outward.waypoints[::-1], careful=True)), outward

"""`Place`: release the held object into the bin, or put it back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from surehand.perception.belief import Attempt, Held
from surehand.perception.cloud import SAME_COLOR, color_features
from surehand.perception.depth import clean
from surehand.robot.frame import Frame
from surehand.robot.poses import UP, from_rotation, grasp_rotation
from surehand.robot.profile import Bin
from surehand.robot.protocol import Robot
from surehand.skills.contract import Arguments, Effect, Tool, ToolResult
from surehand.skills.pick_up import LOADED, NOTHING
from surehand.skills.planner import Leg, back_out, follow
from surehand.skills.situation import Situation

DROPS = (0.004, 0.025, 0.05, 0.09)  # heights of the payload's skin above the bin's floor, tried in turn
HOVER = 0.12  # metres above the release from which the tool descends
PAST_FINGERS = 0.12  # metres from the camera
SEEN_IN_BIN = 40  # pixels of the object's colour that confirm it


class PlaceArguments(Arguments):
    where: Literal["bin", "back"] = "bin"


@dataclass(frozen=True, eq=False)
class PlacePlan:
    inward: tuple[Leg, ...]
    outward: Leg


class Place(Tool[PlaceArguments]):
    name = "Place"
    description = "Release the held object: `where` is `bin`, which cannot be undone, or `back` where it was."
    effect = "irreversible"
    arguments = PlaceArguments

    def effect_of(self, arguments: PlaceArguments) -> Effect:
        return "irreversible" if arguments.where == "bin" else "reversible"

    def obstacle(self, situation: Situation, arguments: PlaceArguments) -> str | None:
        if situation.belief.held is None:
            return "The gripper holds nothing. Pick an object up first."
        return None if _route(situation, arguments) else "No way there is known to be clear."

    def run(self, robot: Robot, situation: Situation, arguments: PlaceArguments) -> ToolResult:
        belief, arm, plan, held = (
            situation.belief,
            situation.belief.arm,
            _route(situation, arguments),
            situation.belief.held,
        )
        assert plan is not None and held is not None
        for leg in plan.inward:
            arrived = follow(robot, arm, [leg], LOADED * arm.profile.motion.contact_force)
            state = robot.state()
            if state.gripper_width < NOTHING:
                belief.dropped()
                if not arrived or leg is plan.inward[-1]:
                    back_out(robot, arm, leg)
                return ToolResult("dropped", "the object fell out of the fingers on the way")
            if not arrived and np.abs(state.joints - plan.inward[-1].end).max() > 0.04:  # else it has touched down
                back_out(robot, arm, leg)
                belief.attempts.append(Attempt(held.track.id, held.T_base_grasp, 0.0, "blocked"))
                return ToolResult("contact", "touched something on the way, and still holds the object")
        robot.grip(held.opening, arm.profile.gripper.grip_force)
        follow(robot, arm, [plan.outward], 5 * arm.profile.motion.contact_force)
        if arguments.where == "back":
            belief.set_down()
            return ToolResult("placed", "put it back")
        belief.held = None
        if _pixels_in_bin(robot.capture(), held, arm.profile.bin) < SEEN_IN_BIN:
            return ToolResult("unconfirmed", "released it over the bin, but cannot see it there")
        return ToolResult("delivered", "released it, and saw it in the bin")


def _route(situation: Situation, arguments: PlaceArguments) -> PlacePlan | None:
    return situation.once(arguments, lambda: (_to_bin if arguments.where == "bin" else _back)(situation))


def _to_bin(situation: Situation) -> PlacePlan | None:
    planner, held = situation.planner, situation.belief.held
    assert held is not None and planner.payload is not None
    arm = planner.arm
    closing = arm.tool_pose(situation.joints)[:3, 1]
    turned = np.arctan2(closing[1], closing[0]) + np.arctan2(*arm.profile.bin.center[1::-1])
    planner = planner.using(opening=held.opening)
    for drop in DROPS:
        # Square to the bin, where the hand has most room; the least turn of the wrist first.
        for yaw in sorted(np.arange(4) * np.pi / 2, key=lambda yaw: -np.cos(yaw - turned)):
            rotation = grasp_rotation(yaw, 0.0)
            carried = planner.payload[:, :3] @ rotation.T
            lowest = min((carried[:, 2] - planner.payload[:, 3]).min(), -0.02)
            middle = (carried.min(axis=0) + carried.max(axis=0))[:2] / 2
            at_release = arm.solve(
                from_rotation(rotation, (*(arm.profile.bin.center[:2] - middle), drop - lowest)), arm.profile.home
            )
            outward = None if at_release is None else planner.line(at_release, HOVER * UP, careful=False)
            if outward and (transit := situation.planner.transit(situation.joints, outward.end)):
                return PlacePlan((transit, Leg(outward.waypoints[::-1], careful=True)), outward)
    return None


def _back(situation: Situation) -> PlacePlan | None:
    """Retrace the lift, and leave by the way that the empty gripper came."""
    held = situation.belief.held
    assert held is not None
    inward = [Leg(waypoints[::-1], careful=True) for waypoints in reversed(held.lift)]
    if np.abs(situation.joints - held.lift[-1][-1]).max() > 0.02:
        if (transit := situation.planner.transit(situation.joints, held.lift[-1][-1])) is None:
            return None
        inward.insert(0, transit)
    return PlacePlan(tuple(inward), Leg(held.approach[::-1], careful=True))


def _pixels_in_bin(frame: Frame, held: Held, bin_: Bin) -> int:
    """Pixels of the object's colour on something that stands in the bin, however far it sticks out."""
    surface, tallest = clean(frame), held.track.cloud.top - held.base + held.track.cloud.diameter
    low, high = np.add(bin_.low, 0.007), np.append(np.subtract(bin_.high[:2], 0.007), max(bin_.high[2], tallest))
    inside = surface.reliable & np.all((surface.points > low) & (surface.points < high), axis=2)
    inside &= surface.depth > PAST_FINGERS
    difference = np.linalg.norm(color_features(frame.rgb[inside]) - held.track.cloud.color, axis=1)
    return int((difference < 1.5 * SAME_COLOR).sum())

"""`Place`: release the held object into the bin, set it aside, or put it back."""

from collections.abc import Iterator
from typing import Literal

import cv2
import numpy as np
from scipy.spatial import KDTree

from surehand.perception.belief.attempts import Attempt, Held
from surehand.perception.belief.belief import Belief
from surehand.perception.geometry.appearance import color_features, share_among
from surehand.perception.geometry.cloud import SPACING, Cloud, quantile
from surehand.perception.geometry.depth import clean, pixels_of
from surehand.perception.geometry.foreground import ABOVE_TABLE, FLATTEST
from surehand.perception.geometry.resolution import thinned
from surehand.robot.frame import Frame
from surehand.robot.poses import UP
from surehand.robot.protocol import Robot
from surehand.robot.skin import thin
from surehand.skills.motion.planner import back_out, follow
from surehand.skills.relations import place_plan
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Effect, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import LOADED, PUT_DOWN, STILL_HELD

PLANNERS = {"bin": place_plan.to_bin, "free": place_plan.aside, "back": place_plan.back}
PAST_FINGERS = 0.12  # metres from the camera
SEEN_IN_BIN = 1e-4  # square metres of new surface in the object's colours that confirm it
BIN_SPACING = 0.01  # metres between the points remembered of what lies in the bin
LANDING = 0.02  # metres above the planned release within which a contact is the object touching down
BLOCKED_TWICE = 2
PLAIN_WEIGHT = 2.0  # log-odds


class PlaceArguments(Arguments):
    where: Literal["bin", "free", "back"] = "bin"


class Place(Tool[PlaceArguments]):
    name = "Place"
    description = (
        "Release the held object. `where` is `bin`, which cannot be undone; `free`, an empty spot of the table; "
        "or `back`, where it was."
    )
    effect = "irreversible"
    arguments = PlaceArguments

    def effect_of(self, arguments: PlaceArguments) -> Effect:
        return "irreversible" if arguments.where == "bin" else "reversible"

    def options(self, situation: Situation) -> Iterator[Option]:
        held = situation.belief.held
        if held is None or (held.track is situation.target and not _another_may_fit_better(situation)):
            return
        where = "free" if held.covering and _route(situation, PlaceArguments(where="free")) else "back"
        purpose = "set it out of the way" if where == "free" else "put it back, and free the gripper"
        yield Option(self.name, {"where": where}, PUT_DOWN, purpose, {"hands": 1.0}, calls=0)  # its PickUp paid for it

    def obstacle(self, situation: Situation, arguments: PlaceArguments) -> str | None:
        if situation.belief.held is None:
            return "The gripper holds nothing. Pick an object up first."
        blocked = sum(attempt.failure == "blocked" for attempt in situation.belief.inquiry.attempts)
        if arguments.where != "back" and blocked >= BLOCKED_TWICE:
            return "Something unseen has blocked the way twice."
        return None if _route(situation, arguments) else "No way there is known to be clear."

    def run(self, robot: Robot, situation: Situation, arguments: PlaceArguments) -> ToolResult:
        belief, arm, plan, held = (
            situation.belief,
            situation.belief.arm,
            _route(situation, arguments),
            situation.belief.held,
        )
        assert plan is not None and held is not None

        def failed(failure: str) -> None:
            belief.inquiry.attempts.append(
                Attempt(held.T_base_grasp, belief.grip_force, failure, held.track is situation.target)
            )

        for leg in plan.inward:
            last = leg is plan.inward[-1]
            arrived = follow(robot, arm, [leg], (1 if last else LOADED) * arm.profile.motion.contact_force)
            state = robot.state()
            # What falls on the way down into the bin is most likely in it, which the frame below will show.
            if state.gripper_width < STILL_HELD * situation.gripper_width and not (last and arguments.where == "bin"):
                if last or not arrived:
                    back_out(robot, arm, leg)
                belief.held = None
                if (
                    arguments.where == "bin"
                    and arrived
                    and leg is plan.inward[-2]
                    and _seen_in_bin(robot.capture(), held, belief)
                ):
                    return ToolResult("delivered", "it fell from the fingers over the bin, and was seen there")
                failed("dropped")
                belief.lost(held.shape.top - held.base)
                return ToolResult("dropped", "the object fell out of the fingers on the way")
            # On the way down, contact means that it stands: on the table, or on whatever is in the bin.
            # A thing that was taken to lie on another may have reached lower, by as much as the other is tall.
            early = arm.tool_pose(state.joints)[2, 3] - arm.tool_pose(leg.end)[2, 3]
            landed = last and (arguments.where == "bin" or early < LANDING + held.base * (arguments.where == "free"))
            if not (arrived or landed):
                belief.touched(state, situation.planner.payload)
                back_out(robot, arm, leg)
                failed("blocked")
                return ToolResult("contact", "touched something on the way, and still holds the object")
        robot.grip(held.opening, arm.profile.gripper.grip_force)
        back_out(robot, arm, plan.outward.reversed(), careful=plan.outward.careful)
        if arguments.where != "bin":
            held.track.looked_under = arguments.where == "free"
            held.track.no_room_at = len(belief.views) if held.covering and arguments.where == "back" else None
            belief.set_down(plan.offset + early * UP * (not arrived))
            return ToolResult("placed", "put it back" if arguments.where == "back" else "set it on a free spot")
        belief.held = None
        if not _seen_in_bin(robot.capture(), held, belief):
            return ToolResult("unconfirmed", "released it over the bin, but cannot see it there")
        return ToolResult("delivered", "released it, and saw it in the bin")


def _another_may_fit_better(situation: Situation) -> bool:
    """Than the one that is held: it fits poorly, or its weight is borderline and others are unweighed."""
    held = situation.matches[0]
    unweighed = any(match.weight is None for match in situation.plausible_matches if match is not held)
    return held.fit <= 0.5 or (held.weight is not None and held.weight < PLAIN_WEIGHT and unweighed)


def _route(situation: Situation, arguments: PlaceArguments) -> place_plan.PlacePlan | None:
    held = situation.belief.held
    return situation.once(arguments, lambda: PLANNERS[arguments.where](situation, held)) if held else None


def _seen_in_bin(frame: Frame, held: Held, belief: Belief) -> bool:
    """Whether something new stands in the bin, however far it sticks out, and could be the object that was held."""
    frame, cloud, bin_ = thinned(frame), held.track.cloud, belief.profile.bin
    surface, height = clean(frame), held.shape.top - held.base
    low = np.add(bin_.low, (ABOVE_TABLE, ABOVE_TABLE, 0))
    high = np.append(np.subtract(bin_.high[:2], ABOVE_TABLE), max(bin_.high[2], height + held.shape.diameter))
    inside = surface.reliable & (surface.depth > PAST_FINGERS) & (cv2.inRange(surface.points, low - UP, high) > 0)
    seen = Cloud(pixels_of(surface.points, inside).astype(float), color_features(pixels_of(frame.rgb, inside)))
    if not len(seen.points):
        return False
    # Heights count from the floor as this frame shows it, since a flat thing is no taller than the pose's error.
    floor = min(quantile(seen.points[:, 2], 0.3), bin_.low[2] + ABOVE_TABLE / 2)
    seen = seen.only(seen.points[:, 2] > floor + np.clip(0.6 * height, FLATTEST, ABOVE_TABLE))
    before, belief.in_bin = belief.in_bin, thin(seen.points, BIN_SPACING)
    if len(before) and len(seen.points):
        seen = seen.only(KDTree(before).query(seen.points)[0] > BIN_SPACING)
    if not len(seen.points):
        return False
    seen = Cloud.union([seen])
    # A printed thing may have landed with a side up that was never seen. Then its bulk must confirm it.
    footprint = cv2.contourArea(held.shape.footprint.astype(np.float32))
    areas = SPACING**2 * np.array([share_among(cloud.colors, seen.colors), 1]) * len(seen.points)
    return bool(areas[0] > min(SEEN_IN_BIN, footprint / 4) or (cloud.printed and areas[1] > footprint / 4))

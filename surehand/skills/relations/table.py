"""The table as a destination: putting a held object back, or setting it aside."""

from dataclasses import dataclass

import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.analysis.finger_travel import passed_fingers
from surehand.perception.belief.contact import Held
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import UP, Array, shifted
from surehand.robot.protocol import Robot
from surehand.robot.skin import moved
from surehand.skills.motion.planner import Leg, Planner, back_out, payload_of
from surehand.skills.motion.postures import postures
from surehand.skills.relations.carrying import TOUCHDOWN_TOLERANCE, Carry, let_go
from surehand.skills.relations.in_container import outline_of
from surehand.skills.relations.prospect import site_of
from surehand.skills.situation import Situation
from surehand.skills.tool import ToolResult

MIN_ASIDE_DISTANCE = 0.14  # metres from its old position at which an object is out of the way
SPOT_SPACING = 0.03  # metres between candidate spots
SPOT_MARGIN = 0.008  # metres between the object and the workspace's edge
SPOTS_TRIED = 12  # the number of spots for which a motion is planned
SHADOW_SLACK = 0.03  # metres by which a returning object may enter unseen space, since its own shadow is unseen
RELEASE_HEIGHT = 0.002  # metres above the table at which an object is released
HAND_HEIGHT = 0.004  # metres that the hand keeps above the table then
DESCENT_HEIGHT = 0.15  # metres above the release pose from which the tool descends in a straight line


@dataclass(frozen=True, eq=False)
class PlacePlan(SharedOnFork):
    inward: tuple[Leg, ...]
    """The legs that carry the object to the release pose. The last leg is the descent."""
    outward: Leg
    """The leg on which the empty gripper leaves."""
    offset: Array
    """(3,) metres from the object's old position to its new position on the table."""


def back(situation: Situation, held: Held) -> PlacePlan | None:
    """Plan to put the object back by reversing the pick. After a user's own pick, descend straight instead."""
    if (path := situation.notes.pick_path) is None:
        body = _without_underside(held)
        planner = situation.planner.using(opening=held.opening, payload=body, slack=SHADOW_SLACK)
        plan = _descent(situation, planner, shifted(held.T_base_grasp, RELEASE_HEIGHT * UP))
        return None if plan is None else PlacePlan(*plan, np.zeros(3))
    inward = [Leg(waypoints[::-1], careful=True) for waypoints in reversed(path.lift)]
    if np.abs(situation.joints - path.lift[-1][-1]).max() > 0.02:
        if (transit := situation.planner.transit(situation.joints, path.lift[-1][-1])) is None:
            return None
        inward.insert(0, transit)
    return PlacePlan(tuple(inward), Leg(path.approach[::-1], careful=True), np.zeros(3))


def aside(situation: Situation, held: Held) -> PlacePlan | None:
    """Plan to set the object on the nearest spot that was seen to be empty, away from where the object stood."""
    space, box = situation.space, situation.belief.profile.workspace
    reach = np.abs(held.shape.footprint - held.shape.center[:2]).max(axis=0) + SPOT_MARGIN
    xs, ys = (np.arange(box.low[axis] + reach[axis], box.high[axis] - reach[axis], SPOT_SPACING) for axis in (0, 1))
    # A hand that took the object from a pile may reach lower than the object does, and must stay above the table.
    arm = situation.arm
    skin = np.concatenate([arm.gripper_skin(held.opening), passed_fingers(arm, situation.gripper_width)])
    hand = moved(held.T_base_grasp, skin)
    rise = RELEASE_HEIGHT - min(held.base, max(float((hand[:, 2] - hand[:, 3]).min()) - HAND_HEIGHT, 0.0))
    offsets = np.array([(*(np.array([x, y]) - held.shape.center[:2]), rise) for x in xs for y in ys]).reshape(-1, 3)
    offsets = offsets[np.linalg.norm(offsets[:, :2], axis=1) > MIN_ASIDE_DISTANCE]
    offsets = offsets[~_reserved(situation, held.shape.footprint + offsets[:, None, :2])]
    body = _without_underside(held)
    planner = situation.planner.using(opening=held.opening, payload=body)
    poses = np.array([shifted(held.T_base_grasp, offset) for offset in offsets]).reshape(-1, 4, 4)
    gaps = space.clearance.of(np.concatenate([body, skin]), poses, stop_below=0.0)
    order = np.argsort(np.linalg.norm(offsets, axis=1) - 10 * np.minimum(gaps, 0.02), kind="stable")
    for index in order[gaps[order] > 0][:SPOTS_TRIED]:
        if plan := _descent(situation, planner, poses[index]):
            return PlacePlan(*plan, offsets[index] - RELEASE_HEIGHT * UP)
    return None


def set_down(robot: Robot, situation: Situation, plan: PlacePlan, on_free_spot: bool) -> ToolResult:
    """Carry out a plan of `aside` or of `back`."""
    carry, belief, arm = Carry(robot, situation), situation.belief, situation.arm
    held, (*carries, last) = carry.held, plan.inward
    for leg in carries:
        if failure := carry.along(leg):
            return failure
    left = carry.lower(last)
    if carry.lost_it():
        back_out(robot, arm, last)
        return carry.dropped()
    # An object that seemed to lie on another may really reach lower, by up to `held.base`, and so land sooner.
    if left > TOUCHDOWN_TOLERANCE + held.base * on_free_spot:
        return carry.blocked(last)
    let_go(robot, held.opening)
    back_out(robot, arm, plan.outward.reversed(), careful=plan.outward.careful)
    situation.notes.no_room_at[held.track.id] = len(belief.views) if held.covering and not on_free_spot else None
    belief.set_down(plan.offset + left * UP, on_empty_spot=on_free_spot)
    return ToolResult("placed", "set it on a free spot" if on_free_spot else "put it back")


def _reserved(situation: Situation, footprints: Array) -> Array:
    """Return which of the footprints (K, M, 2) are in a container, in another object, or in the goal's way."""
    middles = footprints.mean(axis=1, keepdims=True)
    points, reserved = np.concatenate([footprints, middles], axis=1), np.zeros(len(footprints), bool)
    areas = [(outline_of(box, box.wall), 0.0) for box in situation.profile.containers.values()]
    if (site := site_of(situation)) is not None:
        areas.append((site.outline, site.reserve))
    for outline, margin in areas:
        reserved |= (depth_inside(outline, points) > -margin).any(axis=1)
    for track in situation.belief.tracks.values():
        reserved |= depth_inside(track.cloud.footprint, middles[:, 0]) > 0
    return reserved


def _descent(situation: Situation, planner: Planner, T_base_tool: Array) -> tuple[tuple[Leg, ...], Leg] | None:
    """Return `inward` and `outward` of a `PlacePlan` for a release at this pose, or None if they are not clear."""
    lines = (
        planner.line(joints, DESCENT_HEIGHT * UP, False)
        for joints in postures(planner.arm, T_base_tool, situation.joints)
    )
    rises = [leg for leg in lines if leg is not None]
    if (transit := situation.planner.transit_to_any(situation.joints, [leg.end for leg in rises])) is None:
        return None
    outward = next(leg for leg in rises if np.allclose(leg.end, transit.end))
    return (transit, Leg(outward.waypoints[::-1], careful=True)), outward


def _without_underside(held: Held) -> Array:
    """Return the payload's spheres without its lowest 2 cm, which are meant to meet the table."""
    return payload_of(held.shape, min(held.base + 0.02, held.shape.top), held.T_base_grasp)

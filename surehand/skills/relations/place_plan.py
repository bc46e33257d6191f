"""Plans where and how a held object is set down."""

from dataclasses import dataclass

import numpy as np

from surehand.forking import SharedOnFork
from surehand.perception.belief.attempts import Held
from surehand.robot.poses import UP, Array, from_rotation, grasp_rotation, shifted
from surehand.skills.motion.planner import Leg, Planner, payload_of
from surehand.skills.situation import Situation

DROPS = (0.004, 0.025, 0.05, 0.09)  # heights of the payload's skin above the bin's floor, tried in turn
HOVER = 0.15  # metres above the release from which the tool descends
ASIDE = 0.14  # metres from its old place at which an object is out of the way
SPOT_SPACING, SPOT_MARGIN, SPOTS_TRIED = 0.03, 0.008, 12
TOUCHDOWN = 0.002  # metres above the table at which an object is let go


@dataclass(frozen=True, eq=False)
class PlacePlan(SharedOnFork):
    inward: tuple[Leg, ...]
    outward: Leg
    offset: Array
    """From where the object stood to where it will stand, if that is on the table."""


def to_bin(situation: Situation, held: Held) -> PlacePlan | None:
    planner, bin_ = situation.planner.using(opening=held.opening), situation.belief.profile.bin
    arm, payload = planner.arm, planner.payload
    assert payload is not None
    closing = arm.tool_pose(situation.joints)[:3, 1]
    turned = np.arctan2(closing[1], closing[0]) + np.arctan2(*bin_.center[1::-1])
    for spot in _bin_spots(situation):
        for drop in DROPS:
            # Square to the bin, where the hand has most room; the least turn of the wrist first.
            for yaw in sorted(np.arange(4) * np.pi / 2, key=lambda yaw: -np.cos(yaw - turned)):
                rotation = grasp_rotation(yaw, 0.0)
                carried = payload[:, :3] @ rotation.T
                lowest = min((carried[:, 2] - payload[:, 3]).min(), -0.02)
                middle = (carried.min(axis=0) + carried.max(axis=0))[:2] / 2
                if plan := _descent(situation, planner, from_rotation(rotation, (*(spot - middle), drop - lowest))):
                    return PlacePlan(*plan, np.zeros(3))
    return None


def back(situation: Situation, held: Held) -> PlacePlan | None:
    """Retrace the lift, and leave by the way that the empty gripper came."""
    inward = [Leg(waypoints[::-1], careful=True) for waypoints in reversed(held.lift)]
    if np.abs(situation.joints - held.lift[-1][-1]).max() > 0.02:
        if (transit := situation.planner.transit(situation.joints, held.lift[-1][-1])) is None:
            return None
        inward.insert(0, transit)
    return PlacePlan(tuple(inward), Leg(held.approach[::-1], careful=True), np.zeros(3))


def aside(situation: Situation, held: Held) -> PlacePlan | None:
    """To the nearest spot of the table that was seen to be empty, away from where the object stood."""
    space, box = situation.space, situation.belief.profile.workspace
    reach = np.abs(held.shape.footprint - held.shape.center[:2]).max(axis=0) + SPOT_MARGIN
    xs, ys = (np.arange(box.low[axis] + reach[axis], box.high[axis] - reach[axis], SPOT_SPACING) for axis in (0, 1))
    offsets = np.array(
        [(*(np.array([x, y]) - held.shape.center[:2]), TOUCHDOWN - held.base) for x in xs for y in ys]
    ).reshape(-1, 3)
    offsets = offsets[np.linalg.norm(offsets[:, :2], axis=1) > ASIDE]
    # The payload's underside is left out, since it is meant to meet the table.
    body = payload_of(held.shape, min(held.base + 0.02, held.shape.top), held.T_base_grasp)
    planner = situation.planner.using(opening=held.opening, payload=body)
    poses = np.array([shifted(held.T_base_grasp, offset) for offset in offsets]).reshape(-1, 4, 4)
    gaps = space.clearance.of(np.concatenate([body, planner.arm.gripper_skin(held.opening)]), poses, give_up=0.0)
    order = np.argsort(np.linalg.norm(offsets, axis=1) - 10 * np.minimum(gaps, 0.02), kind="stable")
    for index in order[gaps[order] > 0][:SPOTS_TRIED]:
        if plan := _descent(situation, planner, poses[index]):
            return PlacePlan(*plan, offsets[index] - TOUCHDOWN * UP)
    return None


def _descent(situation: Situation, planner: Planner, T_base_tool: Array) -> tuple[tuple[Leg, ...], Leg] | None:
    """The legs to above a pose and down to it, and the leg back up."""
    at_release = planner.arm.solve(T_base_tool, planner.arm.profile.home)
    outward = None if at_release is None else planner.line(at_release, HOVER * UP, careful=False)
    if outward is None or (transit := situation.planner.transit(situation.joints, outward.end)) is None:
        return None
    return (transit, Leg(outward.waypoints[::-1], careful=True)), outward


def _bin_spots(situation: Situation) -> list[Array]:
    """The bin's middle; or, once things were seen in it, the spots furthest from them."""
    bin_, taken = situation.belief.profile.bin, situation.belief.in_bin[:, :2]
    if not len(taken):
        return [bin_.center[:2]]
    spots = bin_.center[:2] + np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]) * bin_.size[:2] / 4
    return sorted(spots, key=lambda spot: -np.linalg.norm(taken - spot, axis=1).min())[:3]

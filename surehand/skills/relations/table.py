"""The table as a destination: putting a held object back, or setting it aside."""

import numpy as np

from surehand.perception.belief.contact import Held
from surehand.robot.poses import UP, Array, shifted
from surehand.skills.motion.planner import Leg, payload_of
from surehand.skills.relations.place_plan import PlacePlan, descent
from surehand.skills.situation import Situation

MIN_ASIDE_DISTANCE = 0.14  # metres from its old position at which an object is out of the way
SPOT_SPACING = 0.03  # metres between candidate spots
SPOT_MARGIN = 0.008  # metres between the object and the workspace's edge
SPOTS_TRIED = 12  # the number of spots for which a motion is planned
SHADOW_SLACK = 0.03  # metres by which a returning object may enter unseen space, since its own shadow is unseen
RELEASE_HEIGHT = 0.002  # metres above the table at which an object is released


def back(situation: Situation, held: Held) -> PlacePlan | None:
    """Plan to put the object back by reversing the pick. After a user's own pick, descend straight instead."""
    if (path := situation.notes.pick_path) is None:
        body = _without_underside(held)
        planner = situation.planner.using(opening=held.opening, payload=body, slack=SHADOW_SLACK)
        plan = descent(situation, planner, shifted(held.T_base_grasp, RELEASE_HEIGHT * UP))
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
    offsets = np.array(
        [(*(np.array([x, y]) - held.shape.center[:2]), RELEASE_HEIGHT - held.base) for x in xs for y in ys]
    ).reshape(-1, 3)
    offsets = offsets[np.linalg.norm(offsets[:, :2], axis=1) > MIN_ASIDE_DISTANCE]
    body = _without_underside(held)
    planner = situation.planner.using(opening=held.opening, payload=body)
    poses = np.array([shifted(held.T_base_grasp, offset) for offset in offsets]).reshape(-1, 4, 4)
    gaps = space.clearance.of(np.concatenate([body, planner.arm.gripper_skin(held.opening)]), poses, stop_below=0.0)
    order = np.argsort(np.linalg.norm(offsets, axis=1) - 10 * np.minimum(gaps, 0.02), kind="stable")
    for index in order[gaps[order] > 0][:SPOTS_TRIED]:
        if plan := descent(situation, planner, poses[index]):
            return PlacePlan(*plan, offsets[index] - RELEASE_HEIGHT * UP)
    return None


def _without_underside(held: Held) -> Array:
    """Return the payload's spheres without its lowest 2 cm, which are meant to meet the table."""
    return payload_of(held.shape, min(held.base + 0.02, held.shape.top), held.T_base_grasp)

"""Estimates before a pick how long the delivery would take, so that the grasps on an object can be compared."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from surehand.perception.belief.contact import Held
from surehand.perception.belief.tracks import Track
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, shifted
from surehand.robot.trajectory import PEAK_TO_MEAN
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.motion.planner import Leg, Planner, payload_of
from surehand.skills.motion.postures import move_seconds, postures
from surehand.skills.relations import route
from surehand.skills.relations.load import BACK_OFF, as_held
from surehand.skills.relations.prospect import heights_without, held_after, site_of
from surehand.skills.relations.site import Site
from surehand.skills.relations.spots import Spot, spots
from surehand.skills.situation import Situation

USUAL_DESCENT = 0.1  # metres
STILL_SECONDS = 0.9  # for the frames, for opening the fingers, and for the arm to settle after each move
UNREACHED_SECONDS = 6.0  # stands in for the carry, if no spot or no joint angles for it are found
POSES_TRIED = 4  # for each of the arm's moves


def delivery_seconds(situation: Situation, track: Track, plan: PickPlan) -> float | None:
    """Return roughly how long `Place` would take after this pick, or None while the destination has not been seen.

    The spot and the poses are chosen as `Place` would choose them, but every move is taken to be direct.
    """
    if (site := site_of(situation)) is None:
        return None
    arm, held, start = situation.arm, held_after(situation, track, plan), plan.lift[-1].end
    motion = arm.profile.motion
    seconds = STILL_SECONDS + PEAK_TO_MEAN * USUAL_DESCENT / motion.approach_speed
    seconds += PEAK_TO_MEAN * route.RETREAT_HEIGHTS[0] / motion.tool_speed
    if (spot := next(_spots(situation, site, held, plan), None)) is None:
        return seconds + UNREACHED_SECONDS
    if arm.profile.camera is not None:
        highest = site.floor + route.UNSEEN_CONTENTS if site.container else spot.position[2]
        vantages = route.vantages(_loaded(situation, held), spot, route.first_aim(site, spot), highest)
        there, start = _first_reached(arm, vantages, start)
        seconds += there
    seconds += _first_reached(arm, [shifted(spot.T_base_tool, USUAL_DESCENT * UP)], start)[0]
    if spot.load.withdrawal is not None:  # a leaning hand backs off, and may have to turn down to see the result
        lean, wrist = np.arccos(-spot.T_base_tool[2, 2]), arm.profile.joints[-1].velocity * motion.speed_fraction
        seconds += PEAK_TO_MEAN * (BACK_OFF / motion.approach_speed + lean / wrist)
    return float(seconds)


def quickest_carry(situation: Situation, track: Track, plan: PickPlan) -> Leg | None:
    """Return a quick carry from this pick to above one of the best spots, or None if only a search could find one."""
    if (site := site_of(situation)) is None:
        return None
    held, start = held_after(situation, track, plan), plan.lift[-1].end
    planner = _loaded(situation, held).using(clearance=situation.space.clearance_around(track))
    best = itertools.islice(_spots(situation, site, held, plan), POSES_TRIED)
    above = (shifted(spot.T_base_tool, (site.floor + route.UNSEEN_CONTENTS + route.VIEW_GAP) * UP) for spot in best)
    legs = (planner.detour(start, end) for T in above for end in postures(situation.arm, T, start)[:1])
    return min(filter(None, legs), key=lambda leg: leg.seconds(situation.arm), default=None)


def _spots(situation: Situation, site: Site, held: Held, plan: PickPlan) -> Iterator[Spot]:
    body, grip = as_held(held, situation.arm, plan.candidate.grasp.width)
    return spots(site, heights_without(situation, site, held.track), body, grip, True, start=plan.lift[-1].end)


def _loaded(situation: Situation, held: Held) -> Planner:
    return situation.planner.using(payload=payload_of(held.shape, held.base, held.T_base_grasp))


def _first_reached(arm: Arm, poses: Iterable[Array], start: Array) -> tuple[float, Array]:
    """Return the seconds to the first of the tool's poses that is within reach, and the joint angles there."""
    for T_base_tool in itertools.islice(poses, POSES_TRIED):
        if found := postures(arm, T_base_tool, start):
            return move_seconds(arm, start, found[0]), found[0]
    return UNREACHED_SECONDS, start

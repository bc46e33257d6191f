"""Plans the whole of a pick before any of it is done: to the standoff, in to the grasp, and out with the object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surehand.perception.affordance import STANDOFF, Candidate
from surehand.perception.space import Space
from surehand.perception.tracks import Track
from surehand.robot.poses import UP, Array, unit
from surehand.robot.skin import moved
from surehand.skills.planner import Leg, Planner, payload_of

TRIED = 14  # candidates for which the arm's paths are searched
SLIDE = 0.012  # metres by which a payload is shrunk while it leaves its neighbours
UNSTICK = 0.015  # a slanted retreat also rises by this much, so that the object is not dragged
IN_THE_OPEN = 0.006  # metres round the payload, from which a carry can start
RISES = (0.0, 0.06, 0.12, 0.2)  # further heights tried, until the payload is in the open


@dataclass(frozen=True, eq=False)
class PickPlan:
    candidate: Candidate
    transit: Leg
    approach: Leg
    lift: tuple[Leg, ...]
    clearance: float
    """The least gap on the approach, for the whole robot."""

    def __deepcopy__(self, memo: object) -> "PickPlan":
        return self

    @property
    def legs(self) -> tuple[Leg, ...]:
        return (self.transit, self.approach, *self.lift)


def plan_pick(
    found: Sequence[Candidate], track: Track, space: Space, planner: Planner, start: Array
) -> PickPlan | None:
    """The first of the candidates for which all the legs are clear."""
    arm = planner.arm
    dead_ends: list[Array] = []
    for candidate in found:
        T = candidate.grasp.T_base_tool
        # Whatever stopped the arm on one approach will stop it on its near twins.
        if any(np.abs(T[:3, :3] - rotation).max() < 0.2 for rotation in dead_ends):
            continue
        if len(dead_ends) == TRIED:
            break
        dead_ends.append(T[:3, :3])
        far = planner.using(opening=candidate.opening)
        near = far.using(clearance=space.clearance_around(track, through_holes=candidate.felt > 0))
        at_grasp = arm.solve(T, arm.profile.home)
        retreat = None if at_grasp is None else near.line(at_grasp, -(candidate.felt or STANDOFF) * T[:3, 2])
        if retreat is None or (lift := _plan_lift(retreat.waypoints[0], candidate, track, space, near)) is None:
            continue
        if (transit := far.transit(start, retreat.end)) is not None:
            return PickPlan(candidate, transit, retreat.reversed(), lift, float(near.gaps(retreat.waypoints).min()))
    return None


def _plan_lift(
    at_grasp: Array, candidate: Candidate, track: Track, space: Space, near: Planner
) -> tuple[Leg, ...] | None:
    T, shape, base = candidate.grasp.T_base_tool, space.shapes[track.id], space.base_of(track)
    core = payload_of(shape, base, T, SLIDE)
    # Where the guessed shape already overlaps a neighbour, the guess is wrong: two things cannot share a place.
    sliding = near.using(payload=core[near.clearance.of(moved(T, core)[:, None]) > 0.002])
    carrying = sliding.using(clearance=space.clearance, payload=payload_of(shape, base, T))
    backward = -T[:3, 2]
    offsets = [max(STANDOFF, shape.top - base + 0.045) * UP]
    if candidate.felt:
        offsets = [candidate.felt * backward]
    elif not track.hollow:  # a cover must go straight up, or it drags what it covers
        offsets += [share * STANDOFF * backward + UNSTICK * UP for share in (1, 1.6)]
        if backward[2] < 0.95:  # from under an overhang: level, and then up
            offsets.append(1.2 * STANDOFF * unit(backward * (1, 1, 0)) + UNSTICK * UP)
    for offset in offsets:
        out = sliding.line(at_grasp, offset)
        if out is None:
            continue
        for rise in RISES:
            legs = (out,) if rise == 0 else (out, sliding.line(out.end, rise * UP, careful=False))
            if legs[-1] is None:
                break
            if carrying.gaps(legs[-1].end[None])[0] > IN_THE_OPEN:
                return tuple(leg for leg in legs if leg is not None)
    return None

"""Plans the whole of a pick before any of it is done: to the standoff, in to the grasp, and out with the object."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.forking import SharedOnFork
from surehand.perception.analysis.grasp_ranking import STANDOFF, Candidate
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, from_rotation, unit
from surehand.robot.skin import moved
from surehand.skills.motion.planner import JUMP, Leg, Planner, payload_of

TRIED = 14  # candidates for which the arm's paths are searched
SLIDE = 0.012  # metres by which a payload is shrunk while it leaves its neighbours
UNSTICK = 0.015  # a slanted retreat also rises by this much, so that the object is not dragged
IN_THE_OPEN = 0.006  # metres round the payload, from which a carry can start
LEVEL = 0.02  # the slope of a closing direction that counts as level
RISES = (0.0, 0.06, 0.12, 0.2)  # further heights tried, until the payload is in the open


@dataclass(frozen=True, eq=False)
class PickPlan(SharedOnFork):
    candidate: Candidate
    transit: Leg
    approach: Leg
    lift: tuple[Leg, ...]
    clearance: float
    """The least gap on the approach, for the whole robot."""

    @property
    def legs(self) -> tuple[Leg, ...]:
        return (self.transit, self.approach, *self.lift)


def plan_pick(
    found: Sequence[Candidate], track: Track, space: Space, planner: Planner, start: Array
) -> PickPlan | None:
    """The first of the candidates for which all the legs are clear; failing that, with the least standoff."""
    plan, least = _first_clear(found, track, space, planner, start, STANDOFF), planner.arm.profile.motion.least_standoff
    if plan is None and least is not None:
        return _first_clear(_in_reach(found, planner.arm), track, space, planner, start, least)
    return plan


def _in_reach(found: Iterable[Candidate], arm: Arm) -> Iterator[Candidate]:
    """So that a short arm does not spend all its tries on grasps that it cannot get to."""
    missed: list[Array] = []
    for candidate in found:
        T = candidate.grasp.T_base_tool
        if _has_twin(T, missed):
            continue
        if arm.solve(T, arm.profile.home) is None:
            missed.append(T[:3, :3])
        else:
            yield candidate


def _has_twin(T: Array, rotations: Iterable[Array]) -> bool:
    return any(np.abs(T[:3, :3] - rotation).max() < 0.2 for rotation in rotations)


def _first_clear(
    found: Iterable[Candidate], track: Track, space: Space, planner: Planner, start: Array, standoff: float
) -> PickPlan | None:
    arm = planner.arm
    dead_ends: list[Array] = []
    for candidate in found:
        T = candidate.grasp.T_base_tool
        # Whatever stopped the arm on one approach will stop it on its near twins.
        if _has_twin(T, dead_ends):
            continue
        if len(dead_ends) == TRIED:
            break
        dead_ends.append(T[:3, :3])
        far = planner.using(opening=candidate.opening)
        near = far.using(clearance=space.clearance_around(track, through_holes=candidate.felt > 0))
        at_grasp = arm.solve(T, arm.profile.home)
        retreat = None if at_grasp is None else near.line(at_grasp, -(candidate.felt or standoff) * T[:3, 2])
        if retreat is None and at_grasp is not None and _short_of_reach(candidate, track, standoff):
            level = abs(T[2, 1]) < LEVEL  # then the fingers pass the object from above as they do from behind
            retreat = near.line(at_grasp, standoff * UP) if level else None
        lift = None if retreat is None else _plan_lift(retreat.waypoints[0], candidate, track, space, near, standoff)
        if retreat is None or lift is None:
            continue
        if (transit := far.transit(start, retreat.end)) is not None:
            return PickPlan(candidate, transit, retreat.reversed(), lift, float(near.gaps(retreat.waypoints).min()))
    return None


def _short_of_reach(candidate: Candidate, track: Track, standoff: float) -> bool:
    """Whether other ways in and out are allowed. A felt way is the only one known, and a cover must go straight up."""
    return standoff < STANDOFF and not (candidate.felt or track.hollow)


def _plan_lift(
    at_grasp: Array, candidate: Candidate, track: Track, space: Space, near: Planner, standoff: float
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
    short_of_reach = _short_of_reach(candidate, track, standoff)
    if short_of_reach:
        offsets.append(standoff * UP)
    for offset in offsets:
        out = sliding.line(at_grasp, offset)
        if out is None:
            continue
        for rise in RISES:
            legs = (out,) if rise == 0 else (out, sliding.line(out.end, rise * UP, careful=False))
            if legs[-1] is None and short_of_reach:
                legs = (out, _drawn_in(sliding, out.end, rise))
            if legs[-1] is None:
                if short_of_reach:  # the hand may have room to turn only further up
                    continue
                break
            if carrying.gaps(legs[-1].end[None])[0] > IN_THE_OPEN:
                return tuple(leg for leg in legs if leg is not None)
    return None


def _drawn_in(planner: Planner, start: Array, rise: float) -> Leg | None:
    """A clear leg that raises the tool while it turns to point straight down, which brings the wrist nearer."""
    T = planner.arm.tool_pose(start)
    turn, waypoints = Rotation.align_vectors(-UP, T[:3, 2])[0].as_rotvec(), [start]
    for share in np.linspace(0, 1, 6)[1:]:
        rotation = Rotation.from_rotvec(share * turn).as_matrix() @ T[:3, :3]
        joints = planner.arm.solve(from_rotation(rotation, T[:3, 3] + share * rise * UP), waypoints[-1])
        if joints is None or np.abs(joints - waypoints[-1]).max() > JUMP:
            return None
        waypoints.append(joints)
    leg = Leg(np.array(waypoints), careful=True)
    return leg if planner.is_clear(leg) else None

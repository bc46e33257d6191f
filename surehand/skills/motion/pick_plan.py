"""Plans a whole pick before the arm moves: the transit to the standoff, the approach, and the lift.

The standoff is the pose from which the gripper approaches a grasp in a straight line. The payload is the set of
collision spheres around the held object.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from surehand.forking import SharedOnFork
from surehand.perception.analysis.grasp_ranking import STANDOFF, Candidate
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, from_rotation, unit
from surehand.robot.skin import moved
from surehand.skills.motion.planner import MAX_JOINT_JUMP, Leg, Planner, payload_of
from surehand.skills.motion.snug_pick import snug_legs

MAX_GRASPS_TRIED = 14  # paths are planned for at most this many grasps
MAX_SNUG_GRASPS_TRIED = 60  # more of these are tried, since many of their orientations are out of reach
MAX_SEARCHES = 2  # if no detour reaches any grasp, a path is searched for at most this many
SIMILAR_ROTATION = 0.2  # rotation matrices are alike if no entry differs by this much, which is about 12 degrees
SLIDE_SHRINK = 0.012  # metres by which the payload is shrunk while it slides clear of neighbouring objects
MIN_CORE_CLEARANCE = 0.002  # metres; points of the shrunk payload that start nearer to an obstacle are ignored
LIFT_MARGIN = 0.045  # metres by which a vertical lift exceeds the object's own height
RETREAT_RISE = 0.015  # metres that a slanted retreat also rises, so that the object is not dragged
MIN_CARRY_CLEARANCE = 0.006  # metres of clearance that the robot and its payload need at the end of the lift
MAX_LEVEL_SLOPE = 0.02  # the fingers' closing direction counts as horizontal below this slope
EXTRA_RISES = (0.0, 0.06, 0.12, 0.2)  # metres of further lift, tried in turn until there is `MIN_CARRY_CLEARANCE`


@dataclass(frozen=True, eq=False)
class PickPlan(SharedOnFork):
    """A grasp with the collision-free legs that reach it and lift the object."""

    candidate: Candidate
    transit: Leg
    approach: Leg
    lift: tuple[Leg, ...]
    clearance: float
    """The smallest gap, in metres, between any part of the robot and an obstacle during the approach."""

    @property
    def legs(self) -> tuple[Leg, ...]:
        return (self.transit, self.approach, *self.lift)


def plan_pick(
    found: Sequence[Candidate], track: Track, space: Space, planner: Planner, start: Array
) -> PickPlan | None:
    """Return a plan for the first grasp in `found` whose legs are all clear, or None.

    If no grasp works with the usual standoff, the profile's shorter `least_standoff` is tried, where it has one.
    """
    plan, least = _first_clear(found, track, space, planner, start, STANDOFF), planner.arm.profile.motion.least_standoff
    if plan is None and least is not None:
        return _first_clear(_reachable(found, planner.arm), track, space, planner, start, least)
    return plan


def can_approach(found: Sequence[Candidate], clearance: Clearance, arm: Arm) -> bool:
    """Whether the whole arm has a clear approach to one of the best few grasps."""
    standoff = arm.profile.motion.least_standoff or STANDOFF
    for candidate in found[:MAX_GRASPS_TRIED]:
        T, planner = candidate.grasp.T_base_tool, Planner(arm, clearance, candidate.opening)
        at_grasp = arm.solve(T, arm.profile.home)
        if candidate.felt or (at_grasp is not None and planner.line(at_grasp, -standoff * T[:3, 2])):
            return True
    return False


def _reachable(found: Iterable[Candidate], arm: Arm) -> Iterator[Candidate]:
    """Yield the grasps that the arm can reach, so that a short arm does not waste its tries on the others."""
    missed: list[Array] = []
    for candidate in found:
        T = candidate.grasp.T_base_tool
        if _has_similar_rotation(T, missed):
            continue
        if arm.solve(T, arm.profile.home) is None:
            missed.append(T[:3, :3])
        else:
            yield candidate


def _has_similar_rotation(T: Array, rotations: Iterable[Array]) -> bool:
    return any(np.abs(T[:3, :3] - rotation).max() < SIMILAR_ROTATION for rotation in rotations)


def _first_clear(
    found: Iterable[Candidate], track: Track, space: Space, planner: Planner, start: Array, standoff: float
) -> PickPlan | None:
    """Return a plan for the first grasp whose legs are all clear with this standoff, or None."""
    tried: list[Array] = []
    cut_off: list[tuple[Planner, PickPlan]] = []  # plans that lack only a clear transit
    for candidate in found:
        T = candidate.grasp.T_base_tool
        # An obstacle that blocked one approach would also block an approach from nearly the same direction.
        if _has_similar_rotation(T, tried):
            continue
        if len(tried) >= (MAX_SNUG_GRASPS_TRIED if candidate.snug else MAX_GRASPS_TRIED):
            continue
        tried.append(T[:3, :3])
        transit_planner = planner.using(opening=candidate.opening)
        near = transit_planner.using(clearance=space.clearance_around(track, through_holes=candidate.felt > 0))
        plan_legs = snug_legs if candidate.snug else _roomy_legs
        if (legs := plan_legs(candidate, track, space, near, standoff)) is None:
            continue
        retreat, lift = legs
        gap, transit = float(near.gaps(retreat.waypoints).min()), transit_planner.detour(start, retreat.end)
        plan = PickPlan(candidate, transit or Leg(np.array([start, retreat.end])), retreat.reversed(), lift, gap)
        if transit is not None:
            return plan
        if transit_planner.gaps(retreat.end[None])[0] > 0:
            cut_off.append((transit_planner, plan))
    for transit_planner, plan in cut_off[:MAX_SEARCHES]:
        if (transit := transit_planner.search(start, plan.transit.end)) is not None:
            return replace(plan, transit=transit)
    return None


def _roomy_legs(
    candidate: Candidate, track: Track, space: Space, near: Planner, standoff: float
) -> tuple[Leg, tuple[Leg, ...]] | None:
    """Return the approach, planned backwards as a retreat, and the lift. `near` allows contact with the object."""
    T = candidate.grasp.T_base_tool
    if (at_grasp := near.arm.solve(T, near.arm.profile.home)) is None:
        return None
    retreat = near.line(at_grasp, -(candidate.felt or standoff) * T[:3, 2])
    if retreat is None and _allows_fallback_paths(candidate, track, standoff):
        # Fingers that close horizontally can also pass the object from straight above.
        retreat = near.line(at_grasp, standoff * UP) if abs(T[2, 1]) < MAX_LEVEL_SLOPE else None
    lift = None if retreat is None else plan_lift(at_grasp, candidate, track, space, near, standoff)
    return None if retreat is None or lift is None else (retreat, lift)


def _allows_fallback_paths(candidate: Candidate, track: Track, standoff: float) -> bool:
    """Whether to try the extra approaches and lifts for an arm at the limit of its reach.

    They apply only with the shortened standoff. A probed approach is the only path known to be clear, and a hollow
    cover must go straight up, so neither gets them.
    """
    return standoff < STANDOFF and not (candidate.felt or track.hollow)


def plan_lift(
    at_grasp: Array, candidate: Candidate, track: Track, space: Space, near: Planner, standoff: float
) -> tuple[Leg, ...] | None:
    """Return the legs that take the grasped object from `at_grasp` into free space, or None."""
    T, shape, base = candidate.grasp.T_base_tool, space.shapes[track.id], space.base_of(track)
    core = payload_of(shape, base, T, SLIDE_SHRINK)
    # Ignore the parts of the guessed shape that already overlap a neighbour, since the guess must be wrong there.
    sliding = near.using(payload=core[near.clearance.of(moved(T, core)[:, None]) > MIN_CORE_CLEARANCE])
    carrying = sliding.using(clearance=space.clearance, payload=payload_of(shape, base, T))
    backward = -T[:3, 2]
    offsets = [max(STANDOFF, shape.top - base + LIFT_MARGIN) * UP]
    if candidate.felt:
        offsets = [candidate.felt * backward]
    elif not track.hollow:  # a cover must go straight up, or it drags what it covers
        offsets += [share * STANDOFF * backward + RETREAT_RISE * UP for share in (1, 1.6)]
        if backward[2] < 0.95:  # a slanted grasp may be under an overhang, so also try backing out horizontally
            offsets.append(1.2 * STANDOFF * unit(backward * (1, 1, 0)) + RETREAT_RISE * UP)
    fallbacks = _allows_fallback_paths(candidate, track, standoff)
    if fallbacks:
        offsets.append(standoff * UP)
    for offset in offsets:
        out = sliding.line(at_grasp, offset)
        if out is None:
            continue
        for rise in EXTRA_RISES:
            legs = (out,) if rise == 0 else (out, sliding.line(out.end, rise * UP, careful=False))
            if legs[-1] is None and fallbacks:
                legs = (out, _rise_and_point_down(sliding, out.end, rise))
            if legs[-1] is None:
                if fallbacks:  # the hand may have room to turn only further up
                    continue
                break
            if carrying.gaps(legs[-1].end[None])[0] > MIN_CARRY_CLEARANCE:
                return tuple(leg for leg in legs if leg is not None)
    return None


def _rise_and_point_down(planner: Planner, start: Array, rise: float) -> Leg | None:
    """Return a clear leg that raises the tool while turning it to point straight down, or None.

    The turn shortens the reach that the arm needs for the lift.
    """
    T = planner.arm.tool_pose(start)
    turn, waypoints = Rotation.align_vectors(-UP, T[:3, 2])[0].as_rotvec(), [start]
    for share in np.linspace(0, 1, 6)[1:]:
        rotation = Rotation.from_rotvec(share * turn).as_matrix() @ T[:3, :3]
        joints = planner.arm.solve(from_rotation(rotation, T[:3, 3] + share * rise * UP), waypoints[-1])
        if joints is None or np.abs(joints - waypoints[-1]).max() > MAX_JOINT_JUMP:
            return None
        waypoints.append(joints)
    leg = Leg(np.array(waypoints), careful=True)
    return leg if planner.is_clear(leg) else None

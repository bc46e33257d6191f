"""Plans the approach and the lift for a snug grasp, at which the hand is closer to its neighbours than voxels allow."""

from collections.abc import Iterator

import numpy as np

from surehand.perception.analysis.grasp_ranking import STANDOFF, Candidate
from surehand.perception.belief.clearance import fixed_clearance
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.piles import solid_of
from surehand.robot.arm import Arm
from surehand.robot.poses import UP, Array, invert, shifted, transform, unit
from surehand.robot.skin import spheres
from surehand.skills.motion.planner import Leg, Planner, payload_of

CHECKED_SLACK = 0.03  # metres of `Planner.slack` that exempt the gripper on a path along which it was already fitted
SKIN_SLACK = 0.003  # metres by which the gripper's collision spheres, which stand out from it, may overlap a wall
LIFT_GIVE = 0.007  # metres by which the gripper may overlap voxels while it lifts
EXTRA_STANDOFFS = (0.0, 0.03, 0.06)  # metres of further retreat, tried in turn until the hand is clear of all voxels
MIN_FREE_CLEARANCE = 0.006  # metres that the robot and its payload need at the standoff and at the end of the lift
FIRST_LIFT = 0.05  # metres; the length of the slow first leg of the lift
RISES = (0.06, 0.1, 0.14, 0.18, 0.23)  # metres of the second leg, tried in turn
WALL_DISTANCE = 0.008  # metres; an object that is nearer to a known wall is drawn away from it as it rises
WALL_SLOPE = 0.3  # metres away from such a wall for each metre of the first lift
MAX_WALL_OVERLAP = 0.004  # metres by which the guessed shape may get closer to a wall than it is at the start
PAYLOAD_POINTS = 150


def snug_legs(
    candidate: Candidate, track: Track, space: Space, near: Planner, standoff: float
) -> tuple[Leg, tuple[Leg, ...]] | None:
    """Return the approach, planned backwards as a retreat, and the lift. `near` allows contact with the object."""
    T, free = candidate.grasp.T_base_tool, near.using(clearance=space.clearance)
    for at_grasp in _postures(near.arm, T):
        retreats = (_fitted_line(near, at_grasp, -(standoff + extra) * T[:3, 2]) for extra in EXTRA_STANDOFFS)
        retreat = next((leg for leg in retreats if not leg or free.gaps(leg.end[None])[0] > MIN_FREE_CLEARANCE), None)
        if retreat and (lift := _lift(at_grasp, T, track, space, near)):
            return retreat, lift
    return None


def _postures(arm: Arm, T_base_tool: Array) -> Iterator[Array]:
    """Yield joint angles for a pose. A steeply tilted hand may need a wrist that is turned far from its home."""
    turns = np.zeros((5, len(arm.profile.joints)))
    turns[1:, [-3, -1]] = np.array([(1, -1), (-1, 1), (1, 1), (-1, -1)]) * np.pi / 2
    upright = arm.solve(shifted(np.diag([1.0, -1, -1, 1]), T_base_tool[:3, 3]), arm.profile.home)
    seeds = [arm.profile.home, *(() if upright is None else upright + turns)]
    found: list[Array] = []
    for joints in (arm.solve(T_base_tool, seed) for seed in seeds):
        if joints is not None and all(np.abs(joints - other).max() > 0.3 for other in found):
            found.append(joints)
            yield joints


def _fitted_line(near: Planner, start: Array, offset: Array) -> Leg | None:
    """Return a straight leg on which the gripper is checked against the known solids alone."""
    leg = near.using(slack=CHECKED_SLACK).line(start, offset)
    walls = near.using(clearance=fixed_clearance(near.arm.profile), slack=SKIN_SLACK)
    return leg if leg and walls.is_clear(leg, step_share=0.5) else None


def _lift(at_grasp: Array, T: Array, track: Track, space: Space, near: Planner) -> tuple[Leg, ...] | None:
    """Return legs that draw the object out, upwards if there is room and else the way that the hand came."""
    solid, walls = solid_of(track.cloud), fixed_clearance(near.arm.profile)
    solid = solid[:: 1 + len(solid) // PAYLOAD_POINTS]
    body = spheres(transform(invert(T), solid), WALL_DISTANCE)
    lifting = near.using(clearance=near.clearance.yielding(LIFT_GIVE), slack=SKIN_SLACK)
    carrying = near.using(
        clearance=space.clearance, payload=payload_of(space.shapes[track.id], space.base_of(track), T)
    )
    least = walls.of(body, T[None])[0] - MAX_WALL_OVERLAP
    upward = FIRST_LIFT * (UP + WALL_SLOPE * _away_from_walls(solid, near.arm))
    for way in (lifting.line(at_grasp, upward), _fitted_line(near, at_grasp, -STANDOFF * T[:3, 2] + 0.01 * UP)):
        if way is None or walls.of(body, near.arm.poses_along(way.waypoints)[1]).min() < min(least, 0):
            continue
        if carrying.gaps(way.end[None])[0] > MIN_FREE_CLEARANCE:
            return (way,)
        for rise in RISES:
            if (up := lifting.line(way.end, rise * UP)) is None:
                break
            if carrying.gaps(up.end[None])[0] > MIN_FREE_CLEARANCE:
                return way, up
    return None


def _away_from_walls(solid: Array, arm: Arm) -> Array:
    """Return the level unit vector that leads away from the known solids that the points nearly touch, or zero."""
    away = np.zeros(3)
    for box in arm.profile.solids:
        offsets = solid - solid.clip(box.low, box.high)
        if np.linalg.norm(offsets, axis=1).min() < WALL_DISTANCE:
            middle = solid.mean(axis=0)
            away += unit((middle - middle.clip(box.low, box.high)) * (1, 1, 0))
    return unit(away)

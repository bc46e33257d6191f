"""Which grasps on an object are worth planning for, given what has been imagined, tried and felt."""

from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np

from surehand.perception.analysis.grasp_ranking import Candidate, candidates
from surehand.perception.analysis.grasps import Grasp, GraspSource, antipodal, checked
from surehand.perception.belief.attempts import Attempt
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.profile import Gripper

# The obvious grasps come from straight above. `Imagine` widens the search to these slants and directions.
OBVIOUS, IMAGINED = (np.zeros(1), 12), (np.radians([0, 15, -15, 30, -30, 50, -50, 70, -70]), 16)
SAME_PLACE, SAME_TURN = 0.012, 0.35  # metres and radians within which two grasps are the same


@lru_cache(maxsize=8)
def built_in_grasps(shape: Cloud, gripper: Gripper, base: float, imagined: bool) -> tuple[Grasp, ...]:
    return tuple(antipodal(shape.points, gripper, base, *(IMAGINED if imagined else OBVIOUS)))


def proposed_grasps(track: Track, belief: Belief, space: Space, source: GraspSource | None) -> list[Grasp]:
    """Grasps that suit the object's shape and differ from those that failed. Clearance is not yet checked."""
    shape, gripper = space.shapes[track.id], belief.profile.gripper
    if source is not None:
        grasps = checked(source(shape.points.copy(), gripper))
    else:
        grasps = list(built_in_grasps(shape, gripper, space.base_of(track), track.imagined))
    failed = [attempt for attempt in belief.inquiry.attempts if _still_binds(attempt, belief.grip_force)]
    for attempt in failed:
        grasps = list(compress(grasps, ~_repeats(grasps, attempt)))
    return grasps


def usable_grasps(track: Track, belief: Belief, space: Space, source: GraspSource | None) -> list[Candidate]:
    """Best first. Those whose way was felt by a probe lead."""
    if space.object_on_top_of(track) is not None:  # it would come along, or fall
        return []
    grasps, points = proposed_grasps(track, belief, space, source), space.shapes[track.id].points
    if not grasps:
        return []
    felt = []
    for probe in (probe for probe in belief.probes if probe.clear):
        same = [replace(g, T_base_tool=probe.T_base_tool) for g in compress(grasps, _near(grasps, probe.T_base_tool))]
        for found in candidates(same[:1], points, space.clearance_around(track, through_holes=True), belief.arm):
            felt.append(replace(found, opening=probe.opening, felt=probe.length))
    return [*felt, *_clear(tuple(grasps), space.shapes[track.id], space.clearance_around(track), belief.arm)]


@lru_cache(maxsize=8)
def _clear(grasps: tuple[Grasp, ...], shape: Cloud, clearance: Clearance, arm: Arm) -> list[Candidate]:
    """Remembered, since a call that only thinks or asks leaves all of these as they were."""
    return candidates(grasps, shape.points, clearance, arm)


def _still_binds(attempt: Attempt, force: float) -> bool:
    """A harder grip makes a grasp that slipped a different attempt."""
    if attempt.failure in ("slipped", "dropped"):
        return force <= attempt.force
    return attempt.failure in ("contact", "empty")


def _repeats(grasps: list[Grasp], attempt: Attempt) -> Array:
    if attempt.diagnosed and attempt.failure == "contact":  # the approach itself is at fault, wherever it ends
        return _near(grasps, attempt.T_base_tool, np.inf, 2 * SAME_TURN)
    return _near(grasps, attempt.T_base_tool)


def _near(grasps: list[Grasp], T: Array, place: float = SAME_PLACE, turn: float = SAME_TURN) -> Array:
    """For each grasp, whether it is within so many metres and radians of a pose."""
    poses = np.array([grasp.T_base_tool for grasp in grasps]).reshape(-1, 4, 4)
    cosines = (np.einsum("kij,ij->k", poses[:, :3, :3], T[:3, :3]) - 1) / 2
    return (np.abs(poses[:, :3, 3] - T[:3, 3]).max(axis=1) < place) & (cosines > np.cos(turn))

"""Selects the grasps on an object that are worth planning for, given earlier searches, failures and probes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np

from surehand.perception.analysis.grasp_ranking import Candidate, candidates
from surehand.perception.analysis.grasps import Grasp, GraspSource, antipodal, checked
from surehand.perception.analysis.hull_grasps import GraspSet, hull_grasps
from surehand.perception.analysis.snug_fit import (
    Surroundings,
    snug_candidates,
    surroundings,
    unobstructed,
    within_walls,
)
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.piles import in_container
from surehand.robot.arm import Arm
from surehand.robot.gripper import Gripper
from surehand.robot.poses import Array
from surehand.robot.values import CACHED_ARMS
from surehand.skills.motion.pick_plan import can_approach
from surehand.skills.notes import Attempt, GoalNotes

# The tilts and the number of closing directions to search. The default search comes from straight above, and `Imagine`
# enables the wide search.
DEFAULT_SEARCH, WIDE_SEARCH = (np.zeros(1), 12), (np.radians([0, 15, -15, 30, -30, 50, -50, 70, -70]), 16)
SNUG_CONTACT_DISTANCE = 0.02  # metres; what stopped a snug grasp says little about places further from it
TABLE_GAP = 0.0005  # metres between the collision spheres and the table, for the error of inverse kinematics
MIN_SNUG_QUALITY = 0.2  # outside a container, a push is a better remedy than a poorer grasp
LEVER_SCALE = 0.03  # metres from the middle at which a grasp loses half its score, if no harder grip can follow a slip
POSITION_TOLERANCE, ANGLE_TOLERANCE = 0.012, 0.35  # metres and radians within which two grasps count as the same


@lru_cache(maxsize=8)
def built_in_grasps(
    shape: Cloud, gripper: Gripper, base: float, imagined: bool, least_height: float = 0.0
) -> tuple[Grasp, ...]:
    tilts, turns = WIDE_SEARCH if imagined else DEFAULT_SEARCH
    return tuple(antipodal(shape.points, gripper, base, tilts, turns, least_height))


@lru_cache(maxsize=CACHED_ARMS)
def _least_height(arm: Arm) -> float:
    """Return the lowest grasp from above whose collision spheres clear the table. They stand out from the fingers."""
    skin = arm.finger_skin(0.0)
    return float((skin[:, 2] + skin[:, 3]).max()) + TABLE_GAP


@dataclass(frozen=True, eq=False)
class GraspSearch:
    """Searches the current belief for one arm's grasps."""

    belief: Belief
    arm: Arm
    notes: GoalNotes
    source: GraspSource | None = None
    """The user's own source of grasps, which replaces the built-in search."""

    def proposed(self, track: Track) -> list[Grasp]:
        """Return the grasps that suit the object's shape and repeat no failed grasp. Clearance is not checked."""
        space, gripper = self.belief.space(), self.belief.profile.gripper
        shape = space.shapes[track.id]
        if self.source is not None:
            grasps = checked(self.source(shape.points.copy(), gripper))
        else:
            wide = track.id in self.notes.imagined
            grasps = list(built_in_grasps(shape, gripper, space.base_of(track), wide, _least_height(self.arm)))
        grasps = list(compress(grasps, self._untried(_poses(grasps))))
        if gripper.open_shut and any(each.slid and each.diagnosed for each in self.notes.attempts):
            return [_weighed_by_lever(grasp, shape) for grasp in grasps]
        return grasps

    def possible(self, track: Track, near: Surroundings | None = None) -> Iterator[GraspSet]:
        """Yield batches of the grasps in any orientation that the known solids allow, and that have not failed.

        With `near`, the grasps that those surroundings obstruct are left out too.
        """
        for batch in hull_grasps(track.cloud, self.arm.profile.gripper):
            grasps = within_walls(batch if near is None else unobstructed(near, batch, self.arm), track.cloud, self.arm)
            yield grasps.only(self._untried(grasps.poses, SNUG_CONTACT_DISTANCE))

    def surroundings(self, track: Track) -> Surroundings:
        others = [other for other in self.belief.tracks.values() if other is not track]
        return surroundings(track, self.belief.space(), others, self.arm)

    def usable(self, track: Track) -> list[Candidate]:
        """Return the collision-free grasps, best first. Grasps whose approach a probe found clear come first."""
        space = self.belief.space()
        if space.object_on_top_of(track) is not None:  # the upper object would be lifted too, or fall
            return []
        if self.source is None and in_container(track.cloud, self.arm.profile):
            return self._snug(track) or self._roomy(track)
        found = self._roomy(track)
        wide = self.source is None and track.id in self.notes.imagined
        if wide and not can_approach(found, space.clearance_around(track), self.arm):
            return [*found, *(each for each in self._snug(track) if each.quality > MIN_SNUG_QUALITY)]
        return found

    def _snug(self, track: Track) -> list[Candidate]:
        near, coarse = self.surroundings(track), self.belief.space().clearance_around(track)
        return snug_candidates(self.possible(track, near), near, coarse, self.arm)

    def _untried(self, poses: Array, contact_distance: float = np.inf) -> Array:
        """Return, for each pose, whether no failed attempt rules it out."""
        force, untried = self.arm.profile.gripper.force_for(self.notes.force), np.ones(len(poses), bool)
        for attempt in self.notes.attempts:
            if _still_applies(attempt, force):
                untried &= ~_repeats(poses, attempt, contact_distance)
        return untried

    def _roomy(self, track: Track) -> list[Candidate]:
        """Return the `proposed` grasps that keep clear of all blocked voxels."""
        space = self.belief.space()
        grasps, shape = self.proposed(track), space.shapes[track.id]
        if not grasps:
            return []
        felt = []
        for probe in (probe for probe in self.belief.probes if probe.clear):
            T = probe.T_base_tool
            same = [replace(grasp, T_base_tool=T) for grasp in compress(grasps, _near(_poses(grasps), T))]
            clearance = space.clearance_around(track, through_holes=True)
            for found in candidates(same[:1], shape.points, clearance, self.arm):
                felt.append(replace(found, opening=probe.opening, felt=probe.length))
        return [*felt, *_cached_candidates(tuple(grasps), shape, space.clearance_around(track), self.arm)]


@lru_cache(maxsize=8)
def _cached_candidates(grasps: tuple[Grasp, ...], shape: Cloud, clearance: Clearance, arm: Arm) -> list[Candidate]:
    """Cache `candidates`, since an internal call or a question changes none of these arguments."""
    return candidates(grasps, shape.points, clearance, arm)


def _weighed_by_lever(grasp: Grasp, shape: Cloud) -> Grasp:
    """Lower a grasp's score by its distance from the object's middle, since the weight then also twists the pads."""
    lever = math.dist(grasp.T_base_tool[:2, 3], shape.footprint.min(axis=0) / 2 + shape.footprint.max(axis=0) / 2)
    return replace(grasp, score=grasp.score / (1 + lever / LEVER_SCALE))


def _still_applies(attempt: Attempt, force: float) -> bool:
    """Whether a failed attempt still rules out its grasp. A grasp that slipped may be retried with more force."""
    if attempt.slid:
        return force <= attempt.force
    return attempt.failure in ("contact", "empty")


def _repeats(poses: Array, attempt: Attempt, contact_distance: float) -> Array:
    # The approach direction is at fault, so every grasp from that direction within that distance is ruled out.
    if attempt.diagnosed and attempt.failure == "contact":
        return _near(poses, attempt.T_base_tool, contact_distance, 2 * ANGLE_TOLERANCE)
    return _near(poses, attempt.T_base_tool)


def _poses(grasps: list[Grasp]) -> Array:
    return np.array([grasp.T_base_tool for grasp in grasps]).reshape(-1, 4, 4)


def _near(poses: Array, T: Array, place: float = POSITION_TOLERANCE, turn: float = ANGLE_TOLERANCE) -> Array:
    """Return, for each grasp, whether it is within `place` metres and `turn` radians of the pose `T`."""
    cosines = (np.einsum("kij,ij->k", poses[:, :3, :3], T[:3, :3]) - 1) / 2
    return (np.abs(poses[:, :3, 3] - T[:3, 3]).max(axis=1) < place) & (cosines > np.cos(turn))

"""Which grasps on an object are worth planning for, given what has been imagined, tried and felt."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np

from surehand.perception.analysis.grasp_ranking import Candidate, candidates
from surehand.perception.analysis.grasps import Grasp, GraspSource, antipodal, checked
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import Cloud
from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.profile import Gripper
from surehand.skills.notes import Attempt, GoalNotes

# The obvious grasps come from straight above. `Imagine` widens the search to these slants and directions.
OBVIOUS, IMAGINED = (np.zeros(1), 12), (np.radians([0, 15, -15, 30, -30, 50, -50, 70, -70]), 16)
SAME_PLACE, SAME_TURN = 0.012, 0.35  # metres and radians within which two grasps are the same


@lru_cache(maxsize=8)
def built_in_grasps(shape: Cloud, gripper: Gripper, base: float, imagined: bool) -> tuple[Grasp, ...]:
    return tuple(antipodal(shape.points, gripper, base, *(IMAGINED if imagined else OBVIOUS)))


@dataclass(frozen=True, eq=False)
class GraspSearch:
    """Searches for one arm's grasps in the belief as it is now."""

    belief: Belief
    arm: Arm
    notes: GoalNotes
    source: GraspSource | None = None
    """The user's own source of grasps, which replaces the built-in one."""

    def proposed(self, track: Track) -> list[Grasp]:
        """Return the grasps that suit the object's shape and differ from failed ones. Clearance is not checked."""
        space, gripper = self.belief.space(), self.belief.profile.gripper
        shape = space.shapes[track.id]
        if self.source is not None:
            grasps = checked(self.source(shape.points.copy(), gripper))
        else:
            grasps = list(built_in_grasps(shape, gripper, space.base_of(track), track.id in self.notes.imagined))
        for attempt in self.notes.attempts:
            if _still_binds(attempt, self.notes.force or gripper.grip_force):
                grasps = list(compress(grasps, ~_repeats(grasps, attempt)))
        return grasps

    def usable(self, track: Track) -> list[Candidate]:
        """Return the clear grasps, best first. Those whose approach a probe has felt to be clear come before all."""
        space = self.belief.space()
        if space.object_on_top_of(track) is not None:  # the upper object would come along, or fall
            return []
        grasps, shape = self.proposed(track), space.shapes[track.id]
        if not grasps:
            return []
        felt = []
        for probe in (probe for probe in self.belief.probes if probe.clear):
            T = probe.T_base_tool
            same = [replace(grasp, T_base_tool=T) for grasp in compress(grasps, _near(grasps, T))]
            clearance = space.clearance_around(track, through_holes=True)
            for found in candidates(same[:1], shape.points, clearance, self.arm):
                felt.append(replace(found, opening=probe.opening, felt=probe.length))
        return [*felt, *_clear(tuple(grasps), shape, space.clearance_around(track), self.arm)]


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

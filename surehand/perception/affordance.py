"""Grasp candidates judged against the belief, and the affordance map that they make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surehand.perception.clearance import Clearance
from surehand.perception.grasps import Grasp
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths

STANDOFF = 0.10  # metres from which a grasp is approached in a straight line
FINGER_GAPS = (0.012, 0.006)  # between each open finger and the object; the wider forgives more
PALM_GAP = 0.005
AMPLE = 0.015  # clearance beyond which more is no better
WRIST_TURN = 0.06  # quality lost when the wrist must turn right round
_BACKINGS = np.outer(np.linspace(0, STANDOFF, 6), (0, 0, 1, 0))  # what takes spheres back along the approach


@dataclass(frozen=True, eq=False)
class Candidate:
    """A grasp whose gripper is clear on the whole approach. The arm's reach is not yet checked."""

    grasp: Grasp
    opening: float
    clearance: float
    quality: float
    felt: float = 0.0
    """The length of its approach that a probe found clear."""

    def __deepcopy__(self, memo: object) -> "Candidate":
        return self


def candidates(grasps: Iterable[Grasp], points: Array, clearance: Clearance, arm: Arm) -> list[Candidate]:
    """The grasps that fit the object with these points, best first."""
    gripper = arm.profile.gripper
    grasps = [grasp for grasp in grasps if grasp.width < gripper.max_width]
    if not grasps:
        return []
    poses = np.array([grasp.T_base_tool for grasp in grasps])
    gaps = np.where(_palm_fits(poses, points, arm), np.inf, -1.0)
    _lower_along_approach(gaps, poses, arm.hand_skin, clearance)
    facing_home = poses[:, :3, 1] @ arm.tool_pose(arm.profile.home)[:3, 1]
    found = []
    for gap in FINGER_GAPS:
        # Rounded up to 2 mm, so that grasps share a finger skin and are checked together.
        openings = np.minimum(np.ceil([(g.width + 2 * gap) / 0.002 for g in grasps]) * 0.002, gripper.max_width)
        for opening in np.unique(openings[gaps > 0]):
            trial = np.where(openings == opening, gaps, -1.0)
            _lower_along_approach(trial, poses, arm.finger_skin(opening), clearance)
            for index in np.flatnonzero(trial > 0):
                ease = (0.7 + 0.3 * min(1, trial[index] / AMPLE)) * (1 if gap == FINGER_GAPS[0] else 0.8)
                quality = grasps[index].score * ease * (1 - WRIST_TURN * (1 - facing_home[index]))
                found.append(Candidate(grasps[index], float(opening), float(trial[index]), float(quality)))
            gaps[trial > 0] = -1
    return sorted(found, key=lambda candidate: -candidate.quality)


def affordance(points: Array, found: Sequence[Candidate]) -> Array:
    """For points (N, 3) on an object, the quality of the best grasp that takes hold near each."""
    if not found:
        return np.zeros(len(points))
    best = found[:48]
    centers = np.array([candidate.grasp.T_base_tool[:3, 3] for candidate in best])
    reach = np.array([candidate.grasp.width / 2 + 0.03 for candidate in best])
    nearness = np.exp(-((lengths(points[:, None] - centers) / reach) ** 4))
    return (nearness * [candidate.quality for candidate in best]).max(axis=1)


def _palm_fits(poses: Array, points: Array, arm: Arm) -> Array:
    """Whether the object stops short of the palm. Its own points decide, since voxels are too coarse for this."""
    points = points[:: max(1, len(points) // 200)]
    across, along, ahead = (poses[:, :3, :3].mT @ (points.T - poses[:, :3, 3:])).swapaxes(0, 1)
    reach = arm.profile.gripper.finger_reach
    half = np.abs(arm.hand_skin[arm.hand_skin[:, 2] > -reach - 0.02, :2]).max(axis=0) + 2 * PALM_GAP
    return ~((np.abs(across) < half[0]) & (np.abs(along) < half[1]) & (ahead < PALM_GAP - reach)).any(axis=1)


def _lower_along_approach(gaps: Array, poses: Array, skin: Array, clearance: Clearance) -> None:
    """Lower each positive gap to the least that `skin` has between the standoff and the grasp."""
    alive = np.flatnonzero(gaps > 0)
    backed = (skin - _BACKINGS[:, None]).reshape(-1, 4)
    gaps[alive] = clearance.of(backed, poses[alive], give_up=0.0, enough=gaps[alive])

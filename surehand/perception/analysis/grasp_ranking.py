"""Grasp candidates judged against the belief, and the affordance map that they make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numba import njit
from scipy.spatial.distance import cdist

from surehand.forking import SharedOnFork
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.sphere_tree import SphereTree
from surehand.robot.arm import Arm
from surehand.robot.poses import Array

STANDOFF = 0.10  # metres from which a grasp is approached in a straight line
FINGER_GAPS = (0.012, 0.006)  # between each open finger and the object; the wider forgives more
PALM_GAP = 0.005
AMPLE = 0.015  # clearance beyond which more is no better
WRIST_TURN = 0.06  # quality lost when the wrist must turn right round
_BACKINGS = np.outer(np.linspace(0, STANDOFF, 6), (0, 0, 1, 0))  # what takes spheres back along the approach


@dataclass(frozen=True, eq=False)
class Candidate(SharedOnFork):
    """A grasp whose gripper is clear on the whole approach. The arm's reach is not yet checked."""

    grasp: Grasp
    opening: float
    quality: float
    way: tuple[SphereTree, Clearance]
    """The gripper along its approach, and what it was judged against."""
    felt: float = 0.0
    """The length of its approach that a probe found clear."""

    @cached_property
    def clearance(self) -> float:
        """The least gap on the approach. Ranking stops measuring at `AMPLE`, which is far quicker."""
        skin, solids = self.way
        return float(solids.of(skin, self.grasp.T_base_tool[None])[0])


def candidates(grasps: Iterable[Grasp], points: Array, clearance: Clearance, arm: Arm) -> list[Candidate]:
    """The grasps that fit the object with these points, best first."""
    gripper = arm.profile.gripper
    grasps = [grasp for grasp in grasps if grasp.width < gripper.max_width]
    if not grasps:
        return []
    poses = np.array([grasp.T_base_tool for grasp in grasps])
    widths, scores = np.array([(grasp.width, grasp.score) for grasp in grasps]).T
    # The object is no obstacle in `clearance`. Its own points decide, since voxels are too coarse for this.
    points = np.ascontiguousarray(points[:: max(1, len(points) // 300)], float)
    across, along, ahead = _palm(arm)
    waiting = _misses(poses, points, across, np.zeros(len(poses)), along, ahead)
    facing_home = poses[:, :3, 1] @ arm.tool_pose(arm.profile.home)[:3, 1]
    found = []
    for gap in FINGER_GAPS:
        # Rounded up to 2 mm, so that grasps share a finger skin and are checked together.
        openings = np.minimum(np.ceil((widths + 2 * gap) / 0.002) * 0.002, gripper.max_width)
        passing = waiting & _misses(poses, points, _finger(arm)[0], openings / 2, *_finger(arm)[1:])
        for opening in sorted(set(openings[passing].tolist())):
            tried = np.flatnonzero(passing & (openings == opening))
            way = _approaching(arm, opening), clearance
            gaps = clearance.of(way[0], poses[tried], give_up=0.0, enough=AMPLE)
            clear, gaps = tried[gaps > 0], gaps[gaps > 0]
            ease = (0.7 + 0.3 * gaps / AMPLE) * (1 if gap == FINGER_GAPS[0] else 0.8)
            qualities = scores[clear] * ease * (1 - WRIST_TURN * (1 - facing_home[clear]))
            for index, quality in zip(clear.tolist(), qualities.tolist(), strict=True):
                found.append(Candidate(grasps[index], opening, quality, way))
            waiting[clear] = False
    return sorted(found, key=lambda candidate: -candidate.quality)


def affordance(points: Array, found: Sequence[Candidate]) -> Array:
    """For points (N, 3) on an object, the quality of the best grasp that takes hold near each."""
    if not found:
        return np.zeros(len(points))
    best = found[:48]
    centers = np.array([candidate.grasp.T_base_tool[:3, 3] for candidate in best])
    reach = np.array([candidate.grasp.width / 2 + 0.03 for candidate in best])
    nearness = np.exp(-np.square(cdist(points, centers, "sqeuclidean") / reach**2))
    return (nearness * [candidate.quality for candidate in best]).max(axis=1)


@lru_cache(maxsize=4)
def _finger(arm: Arm) -> tuple[float, float, float]:
    """A fingertip's half width, its thickness, and the z of its end in the tool frame."""
    skin = arm.finger_skin(0.0)
    tip = skin[skin[:, 2] > -arm.profile.gripper.pad_size[1]]
    return *(np.abs(tip[:, :2]).max(axis=0) + PALM_GAP / 2), tip[:, 2].max()


@lru_cache(maxsize=4)
def _palm(arm: Arm) -> tuple[float, float, float]:
    """Its half sizes along x and y of the tool frame, and the z of its face, each with room to spare."""
    reach = arm.profile.gripper.finger_reach
    across, along = np.abs(arm.hand_skin[arm.hand_skin[:, 2] > -reach - 0.02, :2]).max(axis=0) + 2 * PALM_GAP
    return across, along, PALM_GAP - reach


@njit(cache=True)
def _misses(poses: Array, points: Array, across: float, inner: Array, along: float, ahead: float) -> Array:
    """For each pose, whether no point in its frame has |x| < `across`, 0 <= |y| - `inner` < `along`, z < `ahead`."""
    fits = np.ones(len(poses), np.bool_)
    for k in range(len(poses)):
        T = poses[k]
        for p in range(len(points)):
            x, y, z = points[p, 0] - T[0, 3], points[p, 1] - T[1, 3], points[p, 2] - T[2, 3]
            if (
                x * T[0, 2] + y * T[1, 2] + z * T[2, 2] < ahead
                and abs(x * T[0, 0] + y * T[1, 0] + z * T[2, 0]) < across
                and 0 <= abs(x * T[0, 1] + y * T[1, 1] + z * T[2, 1]) - inner[k] < along
            ):
                fits[k] = False
                break
    return fits


@lru_cache(maxsize=64)
def _approaching(arm: Arm, opening: float) -> SphereTree:
    """The gripper's spheres at all the places checked between the standoff and the grasp."""
    return SphereTree((arm.gripper_skin(opening) - _BACKINGS[:, None]).reshape(-1, 4))

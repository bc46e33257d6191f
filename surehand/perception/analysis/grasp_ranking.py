"""Ranks grasps by their clearance in the belief, and computes the affordance map from the ranked grasps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numba import njit
from scipy.spatial.distance import cdist

from surehand.forking import SharedOnFork
from surehand.perception.analysis.finger_travel import overshoot, passed_fingers
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.sphere_tree import SphereTree
from surehand.robot.arm import Arm
from surehand.robot.poses import Array
from surehand.robot.values import CACHED_ARMS

STANDOFF = 0.10  # metres from which a grasp is approached in a straight line
FINGER_GAPS = (0.012, 0.006)  # metres between each open finger and the object; the wider gap is tried first
PALM_GAP = 0.005  # metres between the palm and the object
AMPLE_CLEARANCE = 0.015  # metres; more clearance does not improve a grasp's quality
WRIST_TURN_PENALTY = 0.06  # a grasp loses twice this share of its quality if the wrist must turn 180 degrees
# The offsets that move spheres back along the approach.
_APPROACH_OFFSETS = np.outer(np.linspace(0, STANDOFF, 6), (0, 0, 1, 0))


@dataclass(frozen=True, eq=False)
class Candidate(SharedOnFork):
    """A grasp for which the gripper is collision-free along the whole approach. Reachability is not yet checked."""

    grasp: Grasp
    opening: float
    quality: float
    way: tuple[SphereTree, Clearance]
    """The gripper's spheres along the approach, and the obstacles that they were checked against."""
    felt: float = 0.0
    """The length of the approach, in metres, that a probe found to be clear."""
    snug: bool = False
    """Whether the gripper was fitted among measured points, so that it may overlap voxels. See `snug_fit.py`."""

    @cached_property
    def clearance(self) -> float:
        """The smallest gap along the approach. It is computed on demand, since ranking stops at `AMPLE_CLEARANCE`."""
        skin, solids = self.way
        return float(solids.of(skin, self.grasp.T_base_tool[None])[0])


def candidates(grasps: Iterable[Grasp], points: Array, clearance: Clearance, arm: Arm) -> list[Candidate]:
    """Return the collision-free grasps on the object with these `points`, best first."""
    gripper = arm.profile.gripper
    grasps = [grasp for grasp in grasps if grasp.width < gripper.max_width]
    if not grasps:
        return []
    poses = np.array([grasp.T_base_tool for grasp in grasps])
    widths, scores = np.array([(grasp.width, grasp.score) for grasp in grasps]).T
    # `clearance` ignores the object itself. The gripper is checked against its points, since voxels are too coarse.
    points = np.ascontiguousarray(points[:: max(1, len(points) // 300)], float)
    across, along, ahead = _palm(arm)
    waiting = _avoids_points(poses, points, across, np.zeros(len(poses)), np.full(len(poses), along), ahead)
    half_width, thickness, tip = _finger(arm)
    facing_home = poses[:, :3, 1] @ arm.tool_pose(arm.profile.home)[:3, 1]
    found = []
    for gap in FINGER_GAPS:
        # Openings are rounded up to 2 mm, so that many grasps share one set of finger spheres and one check.
        openings = np.minimum(np.ceil((widths + 2 * gap) / 0.002) * 0.002, gripper.max_width)
        crossed = thickness + overshoot(gripper, openings)
        passing = waiting & _avoids_points(poses, points, half_width, openings / 2, crossed, tip)
        for opening in sorted(set(openings[passing].tolist())):
            tried = np.flatnonzero(passing & (openings == opening))
            way = approach_spheres(arm, opening), clearance
            gaps = clearance.of(way[0], poses[tried], stop_below=0.0, enough=AMPLE_CLEARANCE)
            clear, gaps = tried[gaps > 0], gaps[gaps > 0]
            ease = (0.7 + 0.3 * gaps / AMPLE_CLEARANCE) * (1 if gap == FINGER_GAPS[0] else 0.8)
            qualities = scores[clear] * ease * (1 - WRIST_TURN_PENALTY * (1 - facing_home[clear]))
            for index, quality in zip(clear.tolist(), qualities.tolist(), strict=True):
                found.append(Candidate(grasps[index], gripper.opening_for(opening), quality, way))
            waiting[clear] = False
    return sorted(found, key=lambda candidate: -candidate.quality)


def affordance(points: Array, found: Sequence[Candidate]) -> Array:
    """Return, for each point (N, 3) on an object, the quality of the best grasp near that point."""
    if not found:
        return np.zeros(len(points))
    best = found[:48]
    centers = np.array([candidate.grasp.T_base_tool[:3, 3] for candidate in best])
    reach = np.array([candidate.grasp.width / 2 + 0.03 for candidate in best])
    nearness = np.exp(-np.square(cdist(points, centers, "sqeuclidean") / reach**2))
    return (nearness * [candidate.quality for candidate in best]).max(axis=1)


@lru_cache(maxsize=CACHED_ARMS)
def _finger(arm: Arm) -> tuple[float, float, float]:
    """Return a fingertip's half width, its thickness, and the z of its end in the tool frame."""
    skin = arm.finger_skin(0.0)
    tip = skin[skin[:, 2] > -arm.profile.gripper.pad_size[1]]
    return *(np.abs(tip[:, :2]).max(axis=0) + PALM_GAP / 2), tip[:, 2].max()


@lru_cache(maxsize=CACHED_ARMS)
def _palm(arm: Arm) -> tuple[float, float, float]:
    """Return the palm's half sizes along the tool's x and y, and the z of its face, each with a margin."""
    reach = arm.profile.gripper.finger_reach
    across, along = np.abs(arm.hand_skin[arm.hand_skin[:, 2] > -reach - 0.02, :2]).max(axis=0) + 2 * PALM_GAP
    return across, along, PALM_GAP - reach


@njit(cache=True)
def _avoids_points(poses: Array, points: Array, across: float, inner: Array, along: Array, ahead: float) -> Array:
    """Return, for each pose, whether a pair of boxes fixed to the tool is free of points.

    In the tool frame, the boxes are |x| < `across`, 0 <= |y| - `inner` < `along` and z < `ahead`.
    """
    fits = np.ones(len(poses), np.bool_)
    for k in range(len(poses)):
        T = poses[k]
        for p in range(len(points)):
            x, y, z = points[p, 0] - T[0, 3], points[p, 1] - T[1, 3], points[p, 2] - T[2, 3]
            if (
                x * T[0, 2] + y * T[1, 2] + z * T[2, 2] < ahead
                and abs(x * T[0, 0] + y * T[1, 0] + z * T[2, 0]) < across
                and 0 <= abs(x * T[0, 1] + y * T[1, 1] + z * T[2, 1]) - inner[k] < along[k]
            ):
                fits[k] = False
                break
    return fits


@lru_cache(maxsize=64)
def approach_spheres(arm: Arm, gap: float) -> SphereTree:
    """Return the gripper's spheres at every checked position from the standoff until the fingers are `gap` apart."""
    approach = arm.gripper_skin(arm.profile.gripper.opening_for(gap)) - _APPROACH_OFFSETS[:, None]
    return SphereTree(np.concatenate([approach.reshape(-1, 4), passed_fingers(arm, gap)]))

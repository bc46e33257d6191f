"""Fits the hand into tight places, by checking grasps against measured points and exact walls in place of voxels.

Voxels thicken every surface by up to a centimetre, which closes most gaps in a pile. Here the hand is a relief seen
along its approach: a point is in the way if it lies behind the relief. The check also tells whose points those are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from scipy.ndimage import binary_dilation, binary_erosion

from surehand.perception.analysis.grasp_ranking import STANDOFF, WRIST_TURN_PENALTY, Candidate, approach_spheres
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.analysis.hull_grasps import GraspSet
from surehand.perception.belief.clearance import Clearance, fixed_clearance
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.sphere_tree import SphereTree
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import UNSEEN
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.geometry.piles import in_container, solid_of
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths

PIXEL = 0.002  # metres; the resolution of the relief, and the step between finger openings
WALL_GAP = 0.002  # metres between the hand's surface and a known solid or the table
STEP, ENOUGH_CANDIDATES = 150, 100  # grasps that are fitted at a time, until this many fit
MAX_BLOCKED_GRASPS = 400  # the number of grasps for which it is worked out what blocks them
UNKNOWN = 0  # the owner of a point that belongs to no known object

UNSEEN_FACTOR = 0.55  # on the quality of a grasp whose fingers pass where an unseen part of the object could be
OWN_MARGIN = 0.006  # metres around the object's outline within which unseen space is taken to be the object


class Fit(NamedTuple):
    """One degree of tightness."""

    gap: float
    """Metres between each open finger and the object."""
    widening: int
    """Pixels by which the hand's collision spheres are widened. If negative, the hand may brush its neighbours."""
    factor: float
    """The factor on the grasp's quality."""


FITS = (Fit(0.017, 1, 1.0), Fit(0.011, 1, 0.92), Fit(0.007, 0, 0.78), Fit(0.0045, -1, 0.55), Fit(0.004, -3, 0.25))


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What a hand could hit near one object, apart from the known solids."""

    points: Array
    owners: Array
    """(N,) the track id of each point, or `UNKNOWN`."""
    loose: bool
    """Whether the objects would give way to a touch, as those in a container do. Others may be fixed."""
    fringe: Array
    """(M, 3) unseen space just outside the object. It is too thin to hide another object, but may be part of this."""

    @property
    def fits(self) -> list[Fit]:
        return [fit for fit in FITS if self.loose or fit.widening >= 0]


def surroundings(track: Track, space: Space, others: list[Track], arm: Arm) -> Surroundings:
    """Return the seen points of the `others`, and the centres of the voxels that may be solid and have no points."""
    blocked = space.clearance_around(track).blocked
    # A stray reading beside an object's surface is that surface, which the object's own points give more exactly.
    unexplained = (space.owner < 0) & ~binary_dilation(space.owner > 0, np.ones((3, 3, 3), bool))
    cells = blocked & ((space.state == UNSEEN) | unexplained) & ~binary_erosion(blocked, iterations=2)
    points = np.concatenate([space.grid.centers[cells], *(other.cloud.points for other in others)])
    owners = [space.owner[cells].clip(UNKNOWN), *(np.full(len(other.cloud.points), other.id) for other in others)]
    away = lengths(points - track.cloud.center)
    order = np.argsort(away, kind="stable")[: np.count_nonzero(away < track.cloud.diameter / 2 + _hand_size(arm))]
    fringe = space.grid.centers[(space.state == UNSEEN) & space.blocked & ~blocked]
    fringe = fringe[depth_inside(track.cloud.footprint, fringe[:, :2]) < -OWN_MARGIN]
    fringe = fringe[lengths(fringe - track.cloud.center) < track.cloud.diameter / 2 + arm.profile.gripper.max_width / 2]
    return Surroundings(points[order], np.concatenate(owners)[order], in_container(track.cloud, space.profile), fringe)


@lru_cache(maxsize=96)
def within_walls(grasps: GraspSet, cloud: Cloud, arm: Arm) -> GraspSet:
    """Return the grasps that would fit if the object were alone with the table and the known solids."""
    grasps = grasps.only(_clears_walls(grasps, FITS[-1].gap, arm))
    return grasps.only(_clears_object(grasps, cloud, arm))


def snug_candidates(batches: Iterable[GraspSet], near: Surroundings, coarse: Clearance, arm: Arm) -> list[Candidate]:
    """Return the best of the grasps `within_walls` that fit among the surroundings, best first."""
    found: list[Candidate] = []
    for grasps in (
        batch.only(slice(first, first + STEP)) for batch in batches for first in range(0, len(batch.scores), STEP)
    ):
        if len(found) >= ENOUGH_CANDIDATES and found[0].quality > FITS[2].factor * grasps.scores[0]:
            break
        found = sorted([*found, *_fitting(grasps, near, coarse, arm)], key=lambda candidate: -candidate.quality)
    return found


def _fitting(grasps: GraspSet, near: Surroundings, coarse: Clearance, arm: Arm) -> list[Candidate]:
    openings, qualities, tried = (
        np.zeros(len(grasps.scores)),
        np.zeros(len(grasps.scores)),
        np.arange(len(grasps.scores)),
    )
    for gap, widening, factor in near.fits[::-1]:
        tried = tried[_misses(grasps.poses[tried], _openings(grasps.only(tried), gap, arm), near.points, widening, arm)]
        if gap != FITS[-1].gap:
            tried = tried[_clears_walls(grasps.only(tried), gap, arm)]
        openings[tried], qualities[tried] = _openings(grasps.only(tried), gap, arm), factor * grasps.scores[tried]
    qualities *= np.where(_misses(grasps.poses, openings, near.fringe, -1, arm), 1, UNSEEN_FACTOR)
    facing_home = grasps.poses[:, :3, 1] @ arm.tool_pose(arm.profile.home)[:3, 1]
    qualities *= 1 - WRIST_TURN_PENALTY * (1 - facing_home)
    return [
        Candidate(
            Grasp(grasps.poses[k], float(grasps.widths[k]), float(grasps.scores[k])),
            float(openings[k]),
            float(qualities[k]),
            (approach_spheres(arm, float(openings[k])), coarse),
            snug=True,
        )
        for k in np.flatnonzero(qualities)
    ]


def blockers(grasps: GraspSet, near: Surroundings, arm: Arm) -> list[tuple[float, frozenset[int]]]:
    """Return the score of each of the best grasps, and the owners of the points in its way."""
    stride = 1 + len(grasps.scores) // MAX_BLOCKED_GRASPS
    grasps, (ids, owners) = grasps.only(slice(None, None, stride)), np.unique(near.owners, return_inverse=True)
    hit = np.zeros((len(grasps.scores), len(ids)), bool)
    gap, widening, _ = near.fits[-2 if near.loose else -1]
    _mark_hits(hit, grasps.poses.copy(), _openings(grasps, gap, arm), near.points, owners, *_reliefs(arm, widening))
    return [(float(score), frozenset(ids[row].tolist())) for score, row in zip(grasps.scores, hit, strict=True)]


def _openings(grasps: GraspSet, gap: float, arm: Arm) -> Array:
    return np.minimum(np.ceil((grasps.widths + 2 * gap) / PIXEL) * PIXEL, arm.profile.gripper.max_width)


def _clears_walls(grasps: GraspSet, gap: float, arm: Arm) -> Array:
    walls, openings = fixed_clearance(arm.profile), _openings(grasps, gap, arm)
    clear = walls.of(_thin_skin(arm, None), grasps.poses, stop_below=0.0, enough=PIXEL) > 0
    for opening in np.unique(openings[clear]):
        tried = np.flatnonzero(clear & (openings == opening))
        clear[tried] = walls.of(_thin_skin(arm, opening), grasps.poses[tried], stop_below=0.0, enough=PIXEL) > 0
    return clear


def _clears_object(grasps: GraspSet, cloud: Cloud, arm: Arm) -> Array:
    """Return, for each grasp, whether the hand gets there without hitting the object itself."""
    points = solid_of(cloud)[:: 1 + len(cloud.points) // 400]
    # The collision spheres stand out from the pads, so the fingers are opened by that much for this check.
    wider = _openings(grasps, FITS[-1].gap, arm) + 2 * arm.finger_skin(0.0)[:, 3].max()
    return _misses(grasps.poses, wider, np.ascontiguousarray(points), 0, arm)


def _misses(poses: Array, openings: Array, points: Array, widening: int, arm: Arm) -> Array:
    """Return, for each pose, whether the hand gets there without sweeping through any of the points."""
    hit = np.zeros((len(poses), 1), bool)
    _mark_hits(hit, poses, openings, points, np.zeros(len(points), int), *_reliefs(arm, widening))
    return ~hit[:, 0]


@lru_cache(maxsize=64)
def _thin_skin(arm: Arm, opening: float | None) -> SphereTree:
    """Return the palm (for None) or the fingers along the approach, as spheres of radius `WALL_GAP`."""
    skin = (arm.hand_skin if opening is None else arm.finger_skin(opening)).copy()
    skin[:, 3] = WALL_GAP + skin[:, 3] / 4 * (opening is None)  # the palm's spheres lie further apart
    backs = np.outer(STANDOFF * np.array([0, 0.15, 0.35, 0.6, 1]), (0, 0, 1, 0))
    return SphereTree((skin - backs[:, None]).reshape(-1, 4))


def _hand_size(arm: Arm) -> float:
    """Return the metres from a grasp within which the hand passes on its approach."""
    return float(lengths(arm.hand_skin[:, :3] - (0, 0, STANDOFF)).max())


@lru_cache(maxsize=16)
def _reliefs(arm: Arm, widening: int) -> tuple[Array, Array, float]:
    """Return how far the palm and the closed +y finger reach along z, as images centred on the tool's x and y.

    The third value is the z behind which nothing is swept.
    """
    fingers = arm.finger_skin(arm.profile.gripper.max_width)
    finger = fingers[fingers[:, 1] > 0] - (0, arm.profile.gripper.max_width / 2, 0, 0)
    images, disc = [], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(widening) + 1,) * 2)
    for skin in (arm.hand_skin, finger):
        half = np.ceil((np.abs(skin[:, :2]) + skin[:, 3:]).max(axis=0) / PIXEL).astype(int) + abs(widening) + 1
        x, y = (np.arange(-n, n + 1) * PIXEL for n in half)
        image = np.full((len(x), len(y)), -1.0, np.float32)
        for a, b, z, radius in skin:
            covered = np.hypot(x[:, None] - a, y - b) < radius
            image[covered] = np.maximum(image[covered], z + radius / 2)
        image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((3, 3)), borderValue=-1.0)
        images.append((cv2.dilate if widening > 0 else cv2.erode)(image, disc) + widening * PIXEL / 2)
    return images[0], images[1], float(arm.hand_skin[:, 2].min()) - STANDOFF


@njit(cache=True)
def _mark_hits(
    hit: Array, poses: Array, openings: Array, points: Array, owners: Array, palm: Array, finger: Array, rear: float
) -> None:
    """Mark in `hit` (K, owners) whose points the hand would sweep through on its way to each pose."""
    last = 0
    for k in range(len(poses) if len(points) else 0):
        T, found = poses[k], 0
        for n in range(-1, len(points)):
            p = last if n < 0 else n  # the point that blocked the last pose often blocks this one too
            if hit[k, owners[p]]:
                continue
            a, b, c = points[p, 0] - T[0, 3], points[p, 1] - T[1, 3], points[p, 2] - T[2, 3]
            x, y = a * T[0, 0] + b * T[1, 0] + c * T[2, 0], a * T[0, 1] + b * T[1, 1] + c * T[2, 1]
            z = a * T[0, 2] + b * T[1, 2] + c * T[2, 2]
            if z > rear and (z < _height(palm, x, y) or z < _height(finger, x, abs(y) - openings[k] / 2)):
                hit[k, owners[p]], last, found = True, p, found + 1
                if found == hit.shape[1]:
                    break


@njit(cache=True, inline="always")
def _height(relief: Array, x: float, y: float) -> float:
    i, j = x / PIXEL + relief.shape[0] / 2, y / PIXEL + relief.shape[1] / 2
    return relief[int(i), int(j)] if 0 <= i < relief.shape[0] and 0 <= j < relief.shape[1] else -1.0

"""Fits the hand into tight places, by checking grasps against measured points and exact walls in place of voxels.

Voxels thicken every surface by up to a centimetre, which closes most gaps in a pile. The check against points, in
`hand_sweep.py`, also tells whose points are in the way.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from surehand.caching import cached_per_owner
from surehand.perception.analysis.finger_travel import passed_fingers
from surehand.perception.analysis.grasp_ranking import STANDOFF, WRIST_TURN_PENALTY, Candidate, approach_spheres
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.analysis.hand_sweep import PIXEL, Obstacles
from surehand.perception.analysis.hull_grasps import GraspSet
from surehand.perception.belief.clearance import Clearance, fixed_clearance
from surehand.perception.belief.occupancy import Space, eroded
from surehand.perception.belief.sphere_tree import SphereTree
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import UNSEEN
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.geometry.piles import in_container, solid_of
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, lengths
from surehand.robot.values import CACHED_ARMS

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

    solids: Obstacles
    ids: Array
    """For each owner among `solids`, its track id or `UNKNOWN`."""
    loose: bool
    """Whether the objects would give way to a touch, as those in a container do. Others may be fixed."""
    fringe: Obstacles
    """Unseen space just outside the object. It is too thin to hide another object, but may be part of this."""

    @property
    def fits(self) -> list[Fit]:
        return [fit for fit in FITS if self.loose or fit.widening >= 0]


def surroundings(track: Track, space: Space, others: list[Track], arm: Arm) -> Surroundings:
    """Return the seen points of the `others`, and the centres of the voxels that may be solid and have no points."""
    clouds = tuple((other.id, other.cloud) for other in others)
    return _surroundings(space, track.cloud, space.clearance_around(track), clouds, arm)


@cached_per_owner
def _surroundings(
    space: Space, cloud: Cloud, around: Clearance, others: tuple[tuple[int, Cloud], ...], arm: Arm
) -> Surroundings:
    blocked, unseen, centers = around.blocked, space.state == UNSEEN, space.grid.centers.reshape(-1, 3)
    cells = np.flatnonzero(blocked & (unseen | space.unexplained) & ~eroded(eroded(blocked)))
    points = np.concatenate([centers.take(cells, axis=0), *(other.points for _, other in others)])
    owners = [space.owner.take(cells).clip(UNKNOWN), *(np.full(len(other.points), id_) for id_, other in others)]
    near = lengths(points - cloud.center) < cloud.diameter / 2 + _hand_size(arm)
    ids, numbers = np.unique(np.concatenate(owners)[near], return_inverse=True)
    fringe = centers.compress((unseen & space.blocked & ~blocked).ravel(), axis=0)
    fringe = fringe[depth_inside(cloud.footprint, fringe[:, :2]) < -OWN_MARGIN]
    fringe = fringe[lengths(fringe - cloud.center) < cloud.diameter / 2 + arm.profile.gripper.max_width / 2]
    solids = Obstacles(points.compress(near, axis=0), numbers)
    return Surroundings(solids, ids, in_container(cloud, space.profile), Obstacles(fringe))


@lru_cache(maxsize=192)
def within_walls(grasps: GraspSet, cloud: Cloud, arm: Arm) -> GraspSet:
    """Return the grasps that would fit if the object were alone with the table and the known solids."""
    if not len(grasps.scores):
        return grasps
    grasps = grasps.only(_clears_walls(grasps, FITS[-1].gap, arm))
    return grasps.only(_clears_object(grasps, cloud, arm))


@cached_per_owner
def unobstructed(near: Surroundings, grasps: GraspSet, arm: Arm) -> GraspSet:
    """Return the grasps that miss the surroundings at the tightest fit. In a tight place, few are left to check."""
    gap, widening, _ = near.fits[-1]
    return grasps.only(near.solids.missed_by(arm, grasps.poses, _openings(grasps, gap, arm), widening))


def snug_candidates(batches: Iterable[GraspSet], near: Surroundings, coarse: Clearance, arm: Arm) -> list[Candidate]:
    """Return the best of the grasps, which are `unobstructed` and `within_walls`, each at its widest fit."""
    found: list[Candidate] = []
    for batch, first in ((each, n) for each in batches for n in range(0, len(each.scores), STEP)):
        if len(found) >= ENOUGH_CANDIDATES and found[0].quality > FITS[2].factor * batch.scores[first]:
            break
        found = sorted([*found, *_fitting(near, batch, first, coarse, arm)], key=lambda candidate: -candidate.quality)
    return found


@cached_per_owner
def _fitting(near: Surroundings, batch: GraspSet, first: int, coarse: Clearance, arm: Arm) -> list[Candidate]:
    """Return the candidates among `STEP` grasps from `first` on. An internal call changes none of the arguments."""
    grasps = left = batch.only(slice(first, first + STEP))
    (openings, qualities), tried = np.zeros((2, len(grasps.scores))), np.arange(len(grasps.scores))
    for gap, widening, factor in near.fits[::-1]:
        if gap != near.fits[-1].gap:
            tried = tried[near.solids.missed_by(arm, left.poses, _openings(left, gap, arm), widening)]
        if gap != FITS[-1].gap and len(tried):
            tried = tried[_clears_walls(grasps.only(tried), gap, arm)]
        if not len(tried):
            break
        left = grasps.only(tried)
        openings[tried], qualities[tried] = _openings(left, gap, arm), factor * left.scores
    if not qualities.any():
        return []
    qualities *= np.where(near.fringe.missed_by(arm, grasps.poses, openings, -1), 1, UNSEEN_FACTOR)
    facing_home = grasps.poses[:, :3, 1] @ arm.tool_pose(arm.profile.home)[:3, 1]
    qualities *= 1 - WRIST_TURN_PENALTY * (1 - facing_home)
    return [
        Candidate(
            Grasp(grasps.poses[k], float(grasps.widths[k]), float(grasps.scores[k])),
            arm.profile.gripper.opening_for(float(openings[k])),
            float(qualities[k]),
            (approach_spheres(arm, float(openings[k])), coarse),
            snug=True,
        )
        for k in np.flatnonzero(qualities)
    ]


def blockers(grasps: GraspSet, near: Surroundings, arm: Arm) -> list[tuple[float, frozenset[int]]]:
    """Return the score of each of the best grasps, and the owners of the points in its way."""
    stride = 1 + len(grasps.scores) // MAX_BLOCKED_GRASPS
    grasps, (gap, widening, _) = grasps.only(slice(None, None, stride)), near.fits[-2 if near.loose else -1]
    hit = near.solids.hit_by(arm, grasps.poses, _openings(grasps, gap, arm), widening)[:, : len(near.ids)]
    return [(float(score), frozenset(near.ids[row].tolist())) for score, row in zip(grasps.scores, hit, strict=True)]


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
    return Obstacles(points).missed_by(arm, grasps.poses, wider, 0)


@lru_cache(maxsize=64)
def _thin_skin(arm: Arm, opening: float | None) -> SphereTree:
    """Return the palm (for None) or the fingers along the approach, as spheres of radius `WALL_GAP`."""
    skin = arm.hand_skin if opening is None else arm.finger_skin(arm.profile.gripper.opening_for(opening))
    backs = np.outer(STANDOFF * np.array([0, 0.15, 0.35, 0.6, 1]), (0, 0, 1, 0))
    skin = (skin - backs[:, None]).reshape(-1, 4)
    if opening is not None:
        skin = np.concatenate([skin, passed_fingers(arm, opening)])
    skin[:, 3] = WALL_GAP + skin[:, 3] / 4 * (opening is None)  # the palm's spheres lie further apart
    return SphereTree(skin)


@lru_cache(maxsize=CACHED_ARMS)
def _hand_size(arm: Arm) -> float:
    """Return the metres from a grasp within which the hand passes on its approach."""
    return float(lengths(arm.hand_skin[:, :3] - (0, 0, STANDOFF)).max())

"""Proposes antipodal grasps from an object's horizontal cross-sections, and validates a user's grasps.

A "pinch" is a grasp within one cross-section: a closing direction, a centre and a width.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from surehand.errors import InputError
from surehand.forking import SharedOnFork
from surehand.perception.analysis.part_grasps import local_pinches
from surehand.perception.belief.occupancy import SPARE_OPENING
from surehand.perception.geometry.cloud import above, top_of
from surehand.perception.geometry.outline import furthest, hull
from surehand.robot.gripper import Gripper
from surehand.robot.poses import UP, Array, from_rotations, grasp_rotation, is_rigid

TIP_CLEARANCE = 0.004  # metres between the fingertips and the surface that the object stands on
MIN_PAD_OVERLAP = 0.0015  # metres of the object's height that the pads must overlap
LONG_OBJECT_RATIO = 1.5  # an object longer than this many gripper openings may be better held by one part
CONTACT_TOLERANCE = 0.006  # metres; a pad meets the object if one of the object's points is this close
NO_CONTACT_FACTOR = 0.4  # a factor on the score of a pinch whose pads meet the convex hull but not the object
TAPER_SCALE = 0.016  # metres of widening from pad to fingertip at which a grasp's score falls to 1/e
MAX_OBJECT_DISTANCE = 0.03  # metres outside an object's bounding box beyond which a grasp is not on the object
SKEW_SCALE = 0.35  # slope between the two contact faces at which a grasp's score falls to 1/e
TWO_BOXES_RATIO = 1.7  # a box with a higher ratio of length to width may be two boxes that touch
SEAM_MARGIN = 0.005  # metres that the pads keep from the middle of such a box
# Metres to the side of a cross-section's centre at which pinches are tried.
PINCH_OFFSETS = (0.0, -0.004, 0.004, -0.008, 0.008)


@dataclass(frozen=True, eq=False)
class Grasp(SharedOnFork):
    T_base_tool: Array
    """The pose (4, 4), with its origin between the finger pads, z along the approach and y along the closing axis."""
    width: float
    """The object's size between the fingers, in metres."""
    score: float = 1.0
    """The quality, in [0, 1]. The best-scoring grasp that is collision-free and reachable is used."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "T_base_tool", np.asarray(self.T_base_tool, dtype=float))
        if not (0 < self.width < 1 and 0 <= self.score <= 1):
            raise InputError(f"A Grasp needs a width in metres and a score in [0, 1], not {self.width}, {self.score}.")


GraspSource = Callable[[Array, Gripper], Iterable[Grasp]]
"""`grasps(points, gripper)` proposes grasps on one object's points (N, 3), both in the base frame."""


def checked(proposed: Iterable[Grasp]) -> list[Grasp]:
    """Return a user's grasps as a list, or raise an `InputError` that says what is wrong with them."""
    if not isinstance(proposed, Iterable):
        raise InputError(
            f"`grasps` must return a list of surehand.Grasp, empty for none, not {type(proposed).__name__}."
        )
    grasps = list(proposed)
    if not all(isinstance(grasp, Grasp) and is_rigid(grasp.T_base_tool) for grasp in grasps):
        raise InputError("`grasps` must return surehand.Grasp objects, each with a rigid 4x4 T_base_tool.")
    return grasps


def on_object(source: GraspSource, points: Array, gripper: Gripper) -> list[Grasp]:
    """Return those of a user's grasps that lie on the object.

    Raise `InputError` if all grasps are off the object or come from below, which suggests wrong units or axes.
    """
    low, high = points.min(axis=0), points.max(axis=0)
    if not (grasps := checked(source(points, gripper))):
        return []
    poses = np.array([grasp.T_base_tool for grasp in grasps])
    away = np.linalg.norm(poses[:, :3, 3] - np.clip(poses[:, :3, 3], low, high), axis=1)
    if away.min() > MAX_OBJECT_DISTANCE:
        raise InputError(
            f"Every grasp from `grasps` lies {away.min():.2f} m or more from the object. T_base_tool must be in the "
            "base frame and in metres, with its origin between the finger pads and not at the flange."
        )
    if poses[:, 2, 2].min() > 0.5:
        raise InputError(
            "Every grasp from `grasps` approaches from under the table. The z axis of T_base_tool must point from the "
            "palm to the object: (0, 0, -1) for a grasp from above."
        )
    return [grasp for grasp, distance in zip(grasps, away, strict=True) if distance <= MAX_OBJECT_DISTANCE]


def antipodal(
    points: Array, gripper: Gripper, base: float, tilts: Array, turns: int, least_height: float = 0.0
) -> Iterator[Grasp]:
    """Yield grasps that close horizontally, in `turns` directions from the object's own axis and at each of `tilts`.

    `base` is the height of the surface that the object stands on. No grasp is lower than `least_height`.
    """
    top = top_of(points)
    lowest = round(gripper.tip + min(TIP_CLEARANCE, top / 10), 6)  # a flat object leaves less room
    lowest = max(lowest, least_height)
    floor = min(base + lowest, max(top - 0.008, lowest))
    raised = np.outer([_tilt_drop(gripper, tilt) for tilt in tilts], UP)[:, None]
    slants = np.array([[grasp_rotation(flip, tilt) for flip in (0.0, np.pi)] for tilt in tilts])
    for rank, height in enumerate(dict.fromkeys(max(floor, top - depth) for depth in (0.025, 0.013, 0.045))):
        # The shape above the fingertips is assumed to continue downwards, since a camera seldom sees far sides.
        section, at_pad = (hull(above(points, min(z, top - 0.004))) for z in (height - gripper.tip, height))
        if len(section) < 3 or top - (height - gripper.pad_size[1] / 2) < MIN_PAD_OVERLAP:
            continue
        # An object that is gripped on a slope slips out downwards.
        taper = np.sqrt(_area(section)) - np.sqrt(_area(at_pad))
        firm = (1 - 0.08 * rank) * np.exp(-((taper / TAPER_SCALE) ** 2))
        axes, centers, widths, parallel = _pinches(section, gripper, turns)
        if (length := furthest(section, section)) > gripper.max_width:
            upper = above(points, height - gripper.tip)
            met = _pads_meet(upper, axes, centers, widths, gripper)
            if rank < 2 and (length > LONG_OBJECT_RATIO * gripper.max_width or not met.any()):
                local = local_pinches(upper, height, gripper, turns)
                across = axes, centers, widths, parallel * np.where(met | (len(local[0]) == 0), 1, NO_CONTACT_FACTOR)
                axes, centers, widths, parallel = (np.concatenate(each) for each in zip(across, local, strict=True))
        if not len(axes):
            continue
        yaws = np.tile(np.eye(3), (len(axes), 1, 1, 1, 1))
        yaws[:, 0, 0, :2, :2] = axes.mT
        positions = np.column_stack([centers, np.full(len(centers), height)])[:, None, None] + raised
        poses = from_rotations(yaws @ slants, positions).reshape(-1, 4, 4)  # by direction, then tilt, then flip
        roomy = np.minimum(1.0, 0.6 + (gripper.max_width - widths) / 0.04)
        scores = np.outer(firm * parallel * roomy, 1 - 0.25 * np.abs(tilts))
        yield from map(Grasp, poses, widths.repeat(2 * len(tilts)).tolist(), scores.repeat(2).tolist())


def _pads_meet(points: Array, axes: Array, centers: Array, widths: Array, gripper: Gripper) -> Array:
    """Return, for each pinch, whether both pads would touch the object and not just its convex hull."""
    u, v = np.einsum("kij,knj->ikn", axes, points[:, :2] - centers[:, None])
    between = np.where(np.abs(v) < gripper.pad_size[0] / 2, u, 0)
    return np.minimum(between.max(axis=1), -between.min(axis=1)) > widths / 2 - CONTACT_TOLERANCE


def _tilt_drop(gripper: Gripper, tilt: float) -> float:
    """Return how many metres lower a fingertip's corner reaches when tilted. It is 0 if the shape is unknown."""
    corners = [(max(-box.low[0], box.high[0]), box.high[2]) for box in gripper.finger_boxes or ()]
    return max([0.0, *(x * abs(np.sin(tilt)) + z * np.cos(tilt) - gripper.tip for x, z in corners)])


def _area(polygon: Array) -> float:
    return float(cv2.contourArea(polygon.astype(np.float32)))


def _pinches(section: Array, gripper: Gripper, turns: int) -> tuple[Array, Array, Array, Array]:
    """Return the best pinch for each closing direction that fits the gripper: axes as rows, centres, widths, scores."""
    moments = cv2.moments((section * 1000).astype(np.float32))
    if moments["m00"] < 4:
        return np.empty((0, 2, 2)), np.empty((0, 2)), np.empty(0), np.empty(0)
    middle = np.array([moments["m10"], moments["m01"]]) / moments["m00"] / 1000
    aligned = np.radians(cv2.minAreaRect(section.astype(np.float32))[2])
    yaws = aligned + np.arange(turns) * np.pi / turns
    axes = np.array([[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]).transpose(2, 0, 1).copy()
    best = np.zeros((turns, 4))
    offsets, half_pad = np.array(PINCH_OFFSETS), gripper.pad_size[0] / 2
    narrow, long = sorted(cv2.minAreaRect(section.astype(np.float32))[1])
    if long > TWO_BOXES_RATIO * narrow and long > gripper.max_width and moments["m00"] / 1e6 > 0.9 * narrow * long:
        # Two equal boxes that stand flush show no seam. Pads that avoid the middle grip only one of the boxes.
        offsets = np.array([-1, 1]) * (half_pad + SEAM_MARGIN)
    _best_pinches(best, axes @ (section - middle).T, half_pad, offsets)
    fits = (best[:, 3] > 0.25) & (best[:, 2] <= gripper.max_width - SPARE_OPENING)
    axes, best = axes[fits], best[fits]
    return axes, middle + (best[:, None, :2] @ axes)[:, 0], best[:, 2], best[:, 3]


@njit(cache=True, error_model="numpy")
def _best_pinches(best: Array, outlines: Array, half_pad: float, offsets: Array) -> None:
    """Fill `best` (T, 4) with the u, v, width and score of the best pinch along u of each convex outline (T, 2, M)."""
    for turn in range(len(outlines)):
        u, v = outlines[turn, 0], outlines[turn, 1]
        lowest, highest = np.inf, -np.inf
        for level in v:
            lowest, highest = min(lowest, level), max(highest, level)
        half = min(half_pad, (highest - lowest) / 4)
        for offset in offsets:
            if offset - half < lowest or offset + half > highest:
                continue
            (a, A), (b, B), (c, C) = _chord(u, v, offset - half), _chord(u, v, offset), _chord(u, v, offset + half)
            skew = max(abs(c - a), abs(C - A)) / (2 * half)
            # Penalise pads on two opposite corners: the faces seem parallel, but the width shrinks to both sides.
            skew += max(0.0, (B - b - (A - a + (C - c)) / 2) / (2 * half) - 0.45) * 2
            score = math.exp(-((skew / SKEW_SCALE) ** 2)) * (1 - 12 * (abs(offset) - abs(offsets[0])))
            if score > best[turn, 3]:
                near, far = min(a, b, c), max(A, B, C)
                best[turn, 0], best[turn, 1], best[turn, 2], best[turn, 3] = (near + far) / 2, offset, far - near, score


@njit(cache=True)
def _chord(u: Array, v: Array, level: float) -> tuple[float, float]:
    """Return the u at which the line v = `level` enters and leaves the convex polygon with corners (u, v)."""
    low, high = np.inf, -np.inf
    for c in range(len(u)):
        rise = v[c] - v[c - 1]
        if (v[c] - level) * (v[c - 1] - level) <= 0 and abs(rise) >= 1e-9:
            crossing = u[c - 1] + (level - v[c - 1]) / rise * (u[c] - u[c - 1])
            low, high = min(low, crossing), max(high, crossing)
    return low, high

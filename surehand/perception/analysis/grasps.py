"""Antipodal grasps on an object's points, from its cross-section at each height."""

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
from surehand.robot.poses import UP, Array, from_rotations, grasp_rotation, is_rigid
from surehand.robot.profile import Gripper

TIP_ROOM = 0.004  # metres between the fingertips and what a thing stands on
LEAST_BITE = 0.0015  # metres of an object's height that the pads must reach
LONG = 1.5  # times the gripper's opening from which an object may be better held by a part of it
MET = 0.006  # metres from a pad within which an object's own points must lie
ACROSS_AIR = 0.4  # what is left of the score of a pinch across an outline that the object does not fill
TAPER = 0.016  # widening over that height at which a grasp's score falls to 1/e
OFF_OBJECT = 0.03  # metres outside an object's bounding box beyond which the pads cannot be on it
SKEW = 0.35  # slope between the two contact faces at which a grasp's score falls to 1/e
TWINS, SEAM = 1.7, 0.005  # length over width from which a box may be two, and metres kept clear of their seam
OFFSETS = (0.0, -0.004, 0.004, -0.008, 0.008)  # metres to the side of a section's middle at which a pinch is tried


@dataclass(frozen=True, eq=False)
class Grasp(SharedOnFork):
    T_base_tool: Array
    """(4, 4): origin between the finger pads, z along the approach, y along the closing direction."""
    width: float
    """The object's size between the fingers, in metres."""
    score: float = 1.0
    """In [0, 1]; the best-scored grasp that is clear and in reach is used."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "T_base_tool", np.asarray(self.T_base_tool, dtype=float))
        if not (0 < self.width < 1 and 0 <= self.score <= 1):
            raise InputError(f"A Grasp needs a width in metres and a score in [0, 1], not {self.width}, {self.score}.")


GraspSource = Callable[[Array, Gripper], Iterable[Grasp]]
"""`grasps(points, gripper)` proposes grasps on one object's points (N, 3), both in the base frame."""


def checked(proposed: Iterable[Grasp]) -> list[Grasp]:
    """A user's grasps, or an error that says what is wrong with them."""
    if not isinstance(proposed, Iterable):
        raise InputError(
            f"`grasps` must return a list of surehand.Grasp, empty for none, not {type(proposed).__name__}."
        )
    grasps = list(proposed)
    if not all(isinstance(grasp, Grasp) and is_rigid(grasp.T_base_tool) for grasp in grasps):
        raise InputError("`grasps` must return surehand.Grasp objects, each with a rigid 4x4 T_base_tool.")
    return grasps


def on_object(source: GraspSource, points: Array, gripper: Gripper) -> list[Grasp]:
    """Those of a user's grasps that lie on the object. If all share a fault, their axes or units are wrong."""
    low, high = points.min(axis=0), points.max(axis=0)
    if not (grasps := checked(source(points, gripper))):
        return []
    poses = np.array([grasp.T_base_tool for grasp in grasps])
    away = np.linalg.norm(poses[:, :3, 3] - np.clip(poses[:, :3, 3], low, high), axis=1)
    if away.min() > OFF_OBJECT:
        raise InputError(
            f"Every grasp from `grasps` lies {away.min():.2f} m or more from the object. T_base_tool must be in the "
            "base frame and in metres, with its origin between the finger pads and not at the flange."
        )
    if poses[:, 2, 2].min() > 0.5:
        raise InputError(
            "Every grasp from `grasps` approaches from under the table. The z axis of T_base_tool must point from the "
            "palm to the object: (0, 0, -1) for a grasp from above."
        )
    return [grasp for grasp, distance in zip(grasps, away, strict=True) if distance <= OFF_OBJECT]


def antipodal(points: Array, gripper: Gripper, base: float, tilts: Array, turns: int) -> Iterator[Grasp]:
    """Grasps whose fingers close level, at `turns` directions and the object's own axes, and at each of `tilts`.

    `base` is the height of what the object stands on.
    """
    top = top_of(points)
    lowest = round(gripper.tip + min(TIP_ROOM, top / 10), 6)  # a flat thing leaves less room
    floor = min(base + lowest, max(top - 0.008, lowest))
    raised = np.outer([_dip(gripper, tilt) for tilt in tilts], UP)[:, None]
    slants = np.array([[grasp_rotation(flip, tilt) for flip in (0.0, np.pi)] for tilt in tilts])
    for rank, height in enumerate(dict.fromkeys(max(floor, top - depth) for depth in (0.025, 0.013, 0.045))):
        # What shows above the fingertips is taken to go on down: a camera sees tops, and seldom far sides.
        section, at_pad = (hull(above(points, min(z, top - 0.004))) for z in (height - gripper.tip, height))
        if len(section) < 3 or top - (height - gripper.pad_size[1] / 2) < LEAST_BITE:
            continue
        taper = np.sqrt(_area(section)) - np.sqrt(_area(at_pad))  # squeezed on a slope, a thing pops out downwards
        firm = (1 - 0.08 * rank) * np.exp(-((taper / TAPER) ** 2))
        axes, centers, widths, parallel = _pinches(section, gripper, turns)
        if (length := furthest(section, section)) > gripper.max_width:
            upper = above(points, height - gripper.tip)
            met = _pads_meet(upper, axes, centers, widths, gripper)
            if rank < 2 and (length > LONG * gripper.max_width or not met.any()):
                local = local_pinches(upper, height, gripper, turns)
                across = axes, centers, widths, parallel * np.where(met | (len(local[0]) == 0), 1, ACROSS_AIR)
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
    """For each pinch, whether both pads would close on the object, and neither on air within its outline."""
    u, v = np.einsum("kij,knj->ikn", axes, points[:, :2] - centers[:, None])
    between = np.where(np.abs(v) < gripper.pad_size[0] / 2, u, 0)
    return np.minimum(between.max(axis=1), -between.min(axis=1)) > widths / 2 - MET


def _dip(gripper: Gripper, tilt: float) -> float:
    """Metres by which a corner of a broad fingertip, if its shape is known, hangs lower slanted than upright."""
    corners = [(max(-box.low[0], box.high[0]), box.high[2]) for box in gripper.finger_boxes or ()]
    return max([0.0, *(x * abs(np.sin(tilt)) + z * np.cos(tilt) - gripper.tip for x, z in corners)])


def _area(polygon: Array) -> float:
    return float(cv2.contourArea(polygon.astype(np.float32)))


def _pinches(section: Array, gripper: Gripper, turns: int) -> tuple[Array, Array, Array, Array]:
    """For each closing direction that fits: its axes as rows, the best centre, the width there, and a score."""
    moments = cv2.moments((section * 1000).astype(np.float32))
    if moments["m00"] < 4:
        return np.empty((0, 2, 2)), np.empty((0, 2)), np.empty(0), np.empty(0)
    middle = np.array([moments["m10"], moments["m01"]]) / moments["m00"] / 1000
    aligned = np.radians(cv2.minAreaRect(section.astype(np.float32))[2])
    yaws = aligned + np.arange(turns) * np.pi / turns
    axes = np.array([[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]).transpose(2, 0, 1).copy()
    best = np.zeros((turns, 4))
    offsets, half_pad = np.array(OFFSETS), gripper.pad_size[0] / 2
    narrow, long = sorted(cv2.minAreaRect(section.astype(np.float32))[1])
    if long > TWINS * narrow and long > gripper.max_width and moments["m00"] / 1e6 > 0.9 * narrow * long:
        # Two equal boxes that stand flush show no seam. Pads that keep clear of the middle take only one of them.
        offsets = np.array([-1, 1]) * (half_pad + SEAM)
    _best_pinches(best, axes @ (section - middle).T, half_pad, offsets)
    fits = (best[:, 3] > 0.25) & (best[:, 2] <= gripper.max_width - SPARE_OPENING)
    axes, best = axes[fits], best[fits]
    return axes, middle + (best[:, None, :2] @ axes)[:, 0], best[:, 2], best[:, 3]


@njit(cache=True, error_model="numpy")
def _best_pinches(best: Array, outlines: Array, half_pad: float, offsets: Array) -> None:
    """Fill `best` (T, 4) with u, v, width and score of the best pinch along u of each convex outline (T, 2, M)."""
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
            # Pads that meet a corner have level chords too, but the section falls away to both sides.
            skew += max(0.0, (B - b - (A - a + (C - c)) / 2) / (2 * half) - 0.45) * 2
            score = math.exp(-((skew / SKEW) ** 2)) * (1 - 12 * (abs(offset) - abs(offsets[0])))
            if score > best[turn, 3]:
                near, far = min(a, b, c), max(A, B, C)
                best[turn, 0], best[turn, 1], best[turn, 2], best[turn, 3] = (near + far) / 2, offset, far - near, score


@njit(cache=True)
def _chord(u: Array, v: Array, level: float) -> tuple[float, float]:
    """Where the line v = `level` enters and leaves the convex polygon with corners (u, v)."""
    low, high = np.inf, -np.inf
    for c in range(len(u)):
        rise = v[c] - v[c - 1]
        if (v[c] - level) * (v[c - 1] - level) <= 0 and abs(rise) >= 1e-9:
            crossing = u[c - 1] + (level - v[c - 1]) / rise * (u[c] - u[c - 1])
            low, high = min(low, crossing), max(high, crossing)
    return low, high

"""Instance segmentation from geometry and colour.

Patches of one convex body are joined; two bodies that touch or stack are not, because a line from one to the other
passes through space that the camera saw empty. In a crisp frame colour draws the patches. In any other, as from a real
sensor or of printed packaging, shape alone does (`bodies.py`).
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from surehand.perception.bodies import by_shape
from surehand.perception.cloud import COMPACT, Cloud, color_features
from surehand.perception.depth import Surface, pixels_of
from surehand.perception.outline import depth_inside
from surehand.perception.patches import cut
from surehand.perception.pixel_graph import by_number
from surehand.perception.splits import APPENDAGE, seen_empty, split_at_waists, split_under_lid
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

Segmenter = Callable[[Frame], Array]
"""`segmenter(frame)` returns (H, W) integers: 0 for background, and one number for each object."""

FEWEST_PIXELS = 10
CHORDS = 96  # lines drawn between two patches
CONVEX = 0.15  # share of those lines that may cross empty space within one body
_SPREAD = (np.arange(CHORDS)[:, None] * np.array([0.7548776662, 0.5698402910])) % 1  # a low-discrepancy sequence
_ALONG = np.array([0.25, 0.5, 0.75])[:, None, None]  # the places tested on each line


@dataclass(frozen=True, eq=False)
class _Group:
    patches: frozenset[int]
    pixels: Array
    cloud: Cloud


def segment(frame: Frame, surface: Surface, foreground: Array, crisp: bool) -> Array:
    """(H, W) instance numbers from 1 on the `foreground` pixels, and on the floors of bowls; 0 elsewhere."""
    if np.count_nonzero(foreground) < FEWEST_PIXELS:
        return np.zeros(foreground.shape, np.int32)
    return (_by_color if crisp else by_shape)(frame, surface, foreground)


def _by_color(frame: Frame, surface: Surface, foreground: Array) -> Array:
    labels = np.zeros(foreground.shape, np.int32)
    x, y, width, height = cv2.boundingRect(foreground.view(np.uint8))
    box = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    colors = color_features(pixels_of(cv2.bilateralFilter(frame.rgb[box], 3, 30, 2), foreground[box]))
    patch, touching = cut(surface, foreground, colors, frame.K[0, 0])
    points, reliable = pixels_of(surface.points, foreground).astype(float), surface.reliable[foreground]

    def group(patches: frozenset[int], pixels: Array) -> _Group:
        trusted = pixels[reliable[pixels]]
        return _Group(patches, pixels, Cloud.of(points.take(trusted, axis=0), colors.take(trusted, axis=0)))

    solid = np.bincount(patch, reliable) >= 3
    groups = [group(frozenset([number]), pixels) for number, pixels in by_number(patch).items() if solid[number]]
    neighbours: list[set[int]] = [set() for _ in solid]
    for first, second in touching:
        neighbours[first].add(second)
        neighbours[second].add(first)

    def touch(a: _Group, b: _Group) -> bool:
        return any(not neighbours[number].isdisjoint(a.patches) for number in b.patches)

    def one_body(a: _Group, b: _Group) -> bool:
        if not touch(a, b) or _overhangs(a.cloud, b.cloud) or _overhangs(b.cloud, a.cloud):
            return False
        alike = a.cloud.same_color(b.cloud) or b.cloud.could_be_print_on(a.cloud) or a.cloud.could_be_print_on(b.cloud)
        return alike and _through_empty(frame, surface, a.cloud, b.cloud) < CONVEX

    def one_thing(a: _Group, b: _Group) -> bool:
        if not (a.cloud.same_color(b.cloud) and a.cloud.within_reach(b.cloud)):
            return False
        slim = any(part.cloud.diameter < APPENDAGE for part in (a, b))
        return a.cloud.nests_with(b.cloud) or (slim and b.cloud.share_near(a.cloud, 0.012) > 0)

    def across_a_label(a: _Group, b: _Group) -> bool:
        """A label can span all of the side that shows, and so part a body's top from its foot."""
        lower, upper = sorted((a.cloud, b.cloud), key=lambda cloud: cloud.top)
        if not (0.008 < upper.bottom - lower.top < 0.07 and upper.same_color(lower)):
            return False
        in_line = upper.diameter < COMPACT and depth_inside(upper.footprint, lower.points[:, :2]).min() > -0.008
        return bool(in_line and _through_empty(frame, surface, a.cloud, b.cloud) < CONVEX)

    for belongs in (one_body, across_a_label, one_body, one_thing):
        groups = _join(groups, belongs, group)
    flat = np.zeros(len(patch), np.int32)
    bodies = [body for found in groups for body in split_at_waists(found.pixels, points, reliable)]
    bodies = [part for body in bodies for part in split_under_lid(body, points, reliable, frame, surface)]
    for number, pixels in enumerate((body for body in bodies if len(body) >= FEWEST_PIXELS), start=1):
        flat[pixels] = number
    labels[foreground] = flat
    return labels


def _join(
    groups: list[_Group], belongs: Callable[[_Group, _Group], bool], group: Callable[[frozenset[int], Array], _Group]
) -> list[_Group]:
    """Let each group, largest first, absorb the smaller ones that belong to it, until it grows no more."""
    waiting, done = sorted(groups, key=lambda g: -len(g.pixels)), []
    while waiting:
        head = waiting.pop(0)
        while (other := next((g for g in waiting if belongs(head, g)), None)) is not None:
            waiting.remove(other)
            head = group(head.patches | other.patches, np.concatenate([head.pixels, other.pixels]))
        done.append(head)
    return done


def _overhangs(lid: Cloud, base: Cloud) -> bool:
    """A lid hides the gap beneath its rim, so no line passes through empty space there; but it is wider."""
    thick = lid.top - lid.bottom > 0.01 and base.top - base.bottom > 0.008
    return thick and lid.bottom > base.top - 0.006 and lid.diameter > base.diameter + 0.012


def _through_empty(frame: Frame, surface: Surface, a: Cloud, b: Cloud) -> float:
    """The share of lines between two clouds that pass in front of the surface seen."""
    start, end = (c.points[(_SPREAD[:, i] * len(c.points)).astype(int)] for i, c in enumerate((a, b)))
    crossed = seen_empty((start + _ALONG * (end - start)).reshape(-1, 3), frame, surface)
    return float(crossed.reshape(3, -1).any(axis=0).mean())

"""Parts two plain things of different colours that shape alone takes for one body, because their sides are flush.

Print is told from a second thing by where it lies: it takes up no room of its own, or more print lies round it.
"""

import numpy as np
from scipy.spatial.distance import cdist

from surehand.perception.geometry.appearance import SAME_COLOR, main_color, share_of
from surehand.perception.geometry.cloud import APPENDAGE, BULGE, TOUCHING, Cloud, quantile
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.segmentation.facets import Facets
from surehand.perception.segmentation.parts import LEVEL, SEAMLESS, Part
from surehand.perception.segmentation.pixel_graph import components
from surehand.robot.poses import Array

UNPRINTED = 0.9  # share of a body that must lie on large patches of one colour
LEAST_AREA = 1e-4  # square metres that a thing shows


def patches_of(facets: Facets) -> Array:
    """For each facet, a number that it shares with the plain facets of its colour that it is connected to."""
    alike = (facets.borders > 0) & (cdist(facets.colors, facets.colors) < SAME_COLOR * 0.8)
    first, second = (np.ascontiguousarray(ends) for ends in np.nonzero(alike))
    return components(first, second, facets.plain[first] & facets.plain[second], len(alike))


def split_by_color(body: Part, patches: Array) -> list[Part]:
    facets = body.sheet.facets
    areas = np.bincount(patches, facets.areas * (body.own & facets.plain))
    large = np.flatnonzero(areas > LEAST_AREA)
    if len(large) < 2 or areas[large].sum() < UNPRINTED * body.area:
        return [body]
    for number in large[np.argsort(-areas[large])]:
        patch = Part(body.sheet, body.own & (patches == number))
        if are_two(patch, rest := body - patch):
            return [patch, *split_by_color(rest, patches)]
    return [body]


def are_two(plain: Part, other: Part) -> bool:
    """Whether a part of one colour and its neighbour each take up room of their own, and differ in colour."""
    a, b = plain.cloud, other.cloud
    if share_of(a.color, b.colors) > 0.5:
        return False
    lower, upper = sorted((plain, other), key=lambda part: part.cloud.top)
    if quantile(upper.cloud.points[:, 2], 0.05) < quantile(lower.cloud.points[:, 2], 0.95) - TOUCHING / 2:
        return _side_by_side(plain, other)
    over = max(depth_inside(a.footprint, b.center[:2]), depth_inside(b.footprint, a.center[:2])) > -TOUCHING / 2
    if upper.cloud.top - lower.cloud.top < TOUCHING or not over or upper.cloud.bottom < lower.cloud.top * 0.7:
        return _side_by_side(plain, other)
    if b.printed and (plain.flat or upper.cloud.top - lower.cloud.top < BULGE):  # a package's own panel or lid
        return False
    # A band round a body has the same colour beyond it as before it.
    heights = b.points[:, 2] * (1 if other is upper else -1)
    if share_of(a.color, main_color(b.colors[heights >= quantile(heights, 0.85)])[None]):
        return False
    return upper.cloud.diameter > APPENDAGE or stands_on(upper, lower)


def stands_on(small: Part, base: Part) -> bool:
    """Whether a small part stands on a level top, where a cap would sit on a neck or a shoulder."""
    facets = base.sheet.facets
    level = (facets.normals[:, 2] > LEVEL) & (facets.centers[:, 2] > base.cloud.top - TOUCHING / 2)
    raised = small.cloud.top - base.cloud.top > TOUCHING and small.cloud.bottom > base.cloud.top - TOUCHING
    return raised and base.share(level) * base.area > small.area


def _side_by_side(a: Part, b: Part) -> bool:
    def apart(one: Cloud, other: Cloud) -> bool:
        return bool(np.mean(depth_inside(other.footprint, one.points[:, :2]) > -0.002) < 0.4)

    small, large = sorted((a, b), key=lambda part: part.area)
    # Only flat faces meet without a groove. Where a round thing changes colour it is one thing, as a pen with its cap.
    bulky = min(a.cloud.top, b.cloud.top) > 3 * TOUCHING and not (a.flat and b.flat)  # on one plane, colours are print
    flush = a.block and b.block and bulky
    parted = flush or a.border(b) < small.cloud.breadth / 2 or a.valley(b) > 2 * SEAMLESS
    return parted and small.cloud.breadth > TOUCHING and apart(small.cloud, large.cloud)

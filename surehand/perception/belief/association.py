"""Whether a new segment shows an object that is already known: by the surface they share, else by place and look."""

import numpy as np

from surehand.perception.geometry.appearance import SAME_COLOR, likeness, share_of
from surehand.perception.geometry.cloud import ALIKE, APPENDAGE, TOUCHING, Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import lengths

NEAR = 0.006  # metres within which two views' points are the same surface
SHARED, MOSTLY = 0.4, 0.8  # shares of a cloud on another's surface that suffice if they look alike, and if they do not
FACE = 0.008  # metres; a thinner cloud is a top seen from straight above, with its sides unseen
WALL = 0.012  # metres from a cover's outline within which a point is on its wall


def shared_points(seen: Cloud, known: Cloud) -> float:
    """How many points two clouds have in common; 0 if so few that the two may merely touch."""
    small, large = sorted((seen, known), key=lambda cloud: len(cloud.points))
    share = small.share_near(large, NEAR)
    if share > MOSTLY or (share > SHARED and seen.same_color(known)):
        return share * len(small.points)
    # From opposite sides two views share little but the top, and a package may be printed differently on each.
    same_top = share > SHARED / 3 and abs(seen.top - known.top) < TOUCHING
    return share * len(small.points) if same_top and seen.same_color(known) and seen.nests_with(known) else 0.0


def another_side(seen: Cloud, known: Cloud, hollow: bool) -> bool:
    """Whether a segment is a part of a known object that had not shown, as its far face or the wall of a cover is."""
    if likeness(seen.colors, known.colors) < ALIKE:
        return (seen.printed or known.printed) and _same_place(seen, known)
    small, large = sorted((seen, known), key=lambda cloud: len(cloud.points))
    if small.diameter < APPENDAGE and small.share_near(large, NEAR) > 0:
        return True
    if any(top.top - top.bottom < FACE and _caps(top, foot) for top, foot in ((seen, known), (known, seen))):
        return True
    if hollow and known.stands_over(seen):  # as a track of its own, a wall would pass for a solid that fills the cover
        return bool(np.mean(depth_inside(known.footprint, seen.points[:, :2]) < WALL) > MOSTLY)
    return seen.nests_with(known) or seen.encloses(known) or known.encloses(seen)


def look_different(a: Cloud, b: Cloud) -> bool:
    """Whether two clouds are each large enough to be a thing, and have too little colour in common to be one."""
    least = ALIKE / 2 if a.printed or b.printed else ALIKE
    return min(a.breadth, b.breadth) > TOUCHING and likeness(a.colors, b.colors) < least and not a.continues(b)


def spills_onto(seen: Cloud, known: Cloud, neighbour: Cloud) -> bool:
    """Whether a segment of the `known` object also takes in a good part of a neighbour of another colour."""
    foreign = lengths(seen.colors - neighbour.color) < SAME_COLOR
    if foreign.mean() < SHARED / 2 or share_of(neighbour.color, known.colors) > foreign.mean() / 4:
        return False
    return seen.only(foreign).share_near(neighbour, NEAR) > SHARED and look_different(known, neighbour)


def _same_place(a: Cloud, b: Cloud) -> bool:
    """Whether the two stand so far within each other's outline that they cannot both be there."""
    small, large = sorted((a, b), key=lambda cloud: cloud.diameter)
    inside = np.mean(depth_inside(large.footprint, small.points[:, :2]) > -TOUCHING / 2)
    return bool(inside > MOSTLY) and a.nests_with(b) and small.share_near(large, NEAR) > 0


def _caps(top: Cloud, foot: Cloud) -> bool:
    """Whether one is the top of the other, and no roof over it: a thing's sides lie on its top's outline."""
    return top.stands_over(foot) and bool(np.mean(depth_inside(top.footprint, foot.points[:, :2]) < WALL) > SHARED)

"""Rejoins the convex pieces of a non-convex object, such as a handle, a neck, a cup's walls or the limbs of a tool.

Each test asks whether a smaller `part` belongs to a larger `whole`. A limb is a substantial piece, and a scrap is a
small leftover. `Part.border` is the length of two parts' shared border, and `Part.valley` is how concave it is.
A `printed` cloud has several colours, as a package does.
"""

from collections.abc import Callable

import cv2
import numpy as np

from surehand.perception.geometry.appearance import likeness
from surehand.perception.geometry.cloud import APPENDAGE_WIDTH, MAX_PIECE_GAP, TOUCH_DISTANCE
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.segmentation.flush_colours import MIN_UNPRINTED_SHARE, are_separate_objects, stands_on
from surehand.perception.segmentation.parts import MAX_SEAMLESS_BEND, MAX_SIDE_NORMAL_Z, MIN_TOP_NORMAL_Z, Part
from surehand.robot.poses import yawed

MATERIAL_LIKENESS = 0.5  # two pieces with a higher colour `likeness` are of one material
MAX_SHAFT_WIDTH = 0.02  # metres; a long piece with a smaller mean width is a blade, a shaft or a loop
SHADED_LIKENESS = 0.3  # the lower `likeness` needed between a cup's inside and outside, which are lit differently
UNRELATED_LIKENESS = 0.05  # two pieces with a lower `likeness` have no colour in common
MIN_JOINT_SHARE = 0.6  # two limbs of one object meet along at least this fraction of the narrower limb's breadth
# Square metres; a smaller part that touches a larger part is its lip or flap, unless their colours differ.
MAX_SCRAP_AREA = 1e-3
SURFACE_MARGIN = 0.01  # metres; a flat part up to half this far outside a body still lies on the body


def rejoined(parts: list[Part]) -> list[Part]:
    """Merge the parts that belong to one object: first the limbs, then the small scraps that remain."""
    for belongs in (_is_limb, _is_scrap):
        parts = _join(parts, belongs)
    return parts


def _join(parts: list[Part], belongs: Callable[[Part, Part], bool]) -> list[Part]:
    """Merge each part, smallest first, into a larger part for which `belongs` is true. Try long borders first."""
    waiting = sorted(parts, key=lambda part: part.area)
    done: list[Part] = []
    while waiting:
        part = waiting.pop(0)
        near = [other for other in (*waiting, *done) if part.cloud.may_be_near(other.cloud)]
        near.sort(key=lambda other: -part.border(other))
        if (whole := next((other for other in near if other in waiting and belongs(part, other)), None)) is None:
            done.append(part)
            continue
        # A part that was rejected by each piece alone may belong to the merged piece, so try it again.
        again = [other for other in done if other.border(part) > 0]
        done = [other for other in done if other not in again]
        waiting = sorted(
            [*(other for other in waiting if other is not whole), whole | part, *again], key=lambda p: p.area
        )
    return done


def _is_limb(part: Part, whole: Part) -> bool:
    """Whether `part` is a substantial piece of the same object as `whole`, such as its handle, neck or wall."""
    a, b, border = part.cloud, whole.cloud, part.border(whole)
    if _is_shaft(part, whole):
        return True
    alike = likeness(a.colors, b.colors)
    packages = all(each.block and each.cloud.breadth > APPENDAGE_WIDTH and not each.concave for each in (part, whole))
    # Two box-like parts stay separate unless both are plain and of one colour, since similar print is weak evidence.
    if packages and (a.printed or b.printed or alike < MATERIAL_LIKENESS):
        return False
    if alike > SHADED_LIKENESS and a.nests_with(b):
        return True
    low = max(a.top, b.top) < 3 * TOUCH_DISTANCE and abs(a.top - b.top) < TOUCH_DISTANCE / 2
    if low and alike > SHADED_LIKENESS / 2 and border > TOUCH_DISTANCE and part.valley(whole) < 2 * MAX_SEAMLESS_BEND:
        return True  # two pieces of a flat tool
    if alike > SHADED_LIKENESS and (_is_inside_of(part, whole) or _is_inside_of(whole, part)):
        return True
    if alike < MATERIAL_LIKENESS and not _agree_at_border(part, whole, alike):
        return False
    if _is_neck(part, whole) or _is_neck(whole, part) or _is_floor(part, whole):
        return True
    if a.bottom > 2 * TOUCH_DISTANCE and _is_spout(part, whole) and a.share_near(b, APPENDAGE_WIDTH) > 0:
        return True  # no border is needed, because a bottle's shoulder may hide the joint
    if not (border > 0 or a.share_near(b, 1.5 * TOUCH_DISTANCE) > 0):
        return False
    if _stands_alone(part, whole):
        return False
    if _is_spout(part, whole) or a.diameter < APPENDAGE_WIDTH or (_is_thin(part) and not a.rests_on(b)):
        return True
    if b.rests_on(a) or a.rests_on(b) or border < MIN_JOINT_SHARE * min(a.breadth, b.breadth, 2 * APPENDAGE_WIDTH):
        return False
    if part.valley(whole) < MAX_SEAMLESS_BEND or _are_halves(part, whole):
        return True
    return (a.printed or b.printed) and abs(a.top - b.top) < max(a.top, b.top) / 2 and not (part.block and whole.block)


def _are_halves(a: Part, b: Part) -> bool:
    """Whether two strips make one level top, with a slot or a row of holes between them."""
    strips = all(part.cloud.diameter > 1.8 * part.cloud.breadth for part in (a, b))
    along = a.border(b) > 0.6 * min(a.cloud.diameter, b.cloud.diameter)
    return strips and along and abs(a.beside(b).height - b.beside(a).height) < TOUCH_DISTANCE / 2


def _agree_at_border(part: Part, whole: Part, alike: float) -> bool:
    """Whether two pieces, of which at least one is printed, share some colours and match in colour where they meet."""
    a, b = part.cloud, whole.cloud
    if not (part.border(whole) > 0 and (a.printed or b.printed) and alike > MATERIAL_LIKENESS / 3):
        return False
    return likeness(part.beside(whole).cloud.colors, whole.beside(part).cloud.colors) > 0.8 * MATERIAL_LIKENESS


def _is_shaft(part: Part, whole: Part) -> bool:
    """Whether a thin piece meets a slender piece end to end, as a blade meets its handle. Colour is ignored."""
    thinner, other = sorted((part, whole), key=_width)
    a, b = part.cloud, whole.cloud
    if (
        _width(thinner) > min(MAX_SHAFT_WIDTH, thinner.cloud.diameter / 3.5)
        or _width(other) > APPENDAGE_WIDTH
        or thinner.cloud.top > APPENDAGE_WIDTH
    ):
        return False
    if part.border(whole) > TOUCH_DISTANCE and part.valley(whole) > 4 * MAX_SEAMLESS_BEND:
        return False
    if a.is_in_line_with(b):
        return a.share_near(b, MAX_PIECE_GAP) > 0  # allow a gap: the thinnest stretch has no reliable readings
    joint = (part | whole).cloud
    end_on = joint.diameter > max(a.diameter, b.diameter) + 0.4 * min(a.diameter, b.diameter)
    return (
        end_on and part.border(whole) > 0 and part.valley(whole) < 2 * MAX_SEAMLESS_BEND and joint.top < APPENDAGE_WIDTH
    )


def _width(part: Part) -> float:
    """The part's mean width in metres."""
    return part.area / max(part.cloud.diameter, 1e-3)


def _is_neck(upper: Part, lower: Part) -> bool:
    """Whether `upper` is a neck of `lower`.

    A neck rises from the middle, and is either narrow or sits on a slope where no loose object could rest.
    """
    a, b, facets = upper.cloud, lower.cloud, lower.faceted.facets
    if not (a.top > b.top and a.bottom < b.top + 2 * APPENDAGE_WIDTH and a.breadth < 0.9 * b.diameter):
        return False
    if depth_inside(b.footprint, a.center[:2]) < -TOUCH_DISTANCE / 2 or a.bottom < b.top - APPENDAGE_WIDTH:
        return False
    crown = Part(lower.faceted, lower.own & (facets.centers[:, 2] > b.top - APPENDAGE_WIDTH))
    sloping = (facets.normals[:, 2] > MAX_SIDE_NORMAL_Z) & (facets.normals[:, 2] < MIN_TOP_NORMAL_Z)
    return a.diameter < APPENDAGE_WIDTH or (crown.area > 0 and crown.share(sloping) > 0.5 and not upper.block)


def _stands_alone(part: Part, whole: Part) -> bool:
    """Whether `part` is a small object in its own right.

    Such an object has volume, stands on the table, and either does not touch `whole` or meets it at a deep groove.
    """
    a, b = part.cloud, whole.cloud
    bulky = (
        a.breadth > 1.5 * TOUCH_DISTANCE
        and a.top > 1.5 * TOUCH_DISTANCE
        and a.top < 2 * a.diameter
        and not part.concave
    )
    bulky = bulky and part.area > 0.6 * a.breadth * a.diameter  # a handle fails this test, since it is mostly a hole
    grounded = a.bottom < TOUCH_DISTANCE and depth_inside(b.footprint, a.center[:2]) < 0
    return bool(bulky and grounded) and (not part.border(whole) or part.valley(whole) > 4 * MAX_SEAMLESS_BEND)


def _is_spout(part: Part, whole: Part) -> bool:
    """Whether the narrow `part` continues along the axis of a body that lies on its side, as a bottle's neck does."""
    a, b = part.cloud, whole.cloud
    middle, sides, degrees = cv2.minAreaRect(b.footprint.astype(np.float32))
    axes = yawed((0, 0, 0), np.radians(degrees))[:2, :2]
    offsets = np.abs((a.center[:2] - middle) @ axes) / np.maximum(sides, 1e-3)
    in_line = offsets.min() < 0.2 and offsets.max() > 0.4 and offsets.argmax() == np.argmax(sides)
    return bool(in_line) and a.breadth < 0.7 * b.breadth and a.top > 0.6 * b.top and not b.flat_topped


def _is_inside_of(inner: Part, outer: Part) -> bool:
    """Whether the concave piece `inner` is the inside of `outer`, as seen through the mouth of a cup on its side."""
    a, b = inner.cloud, outer.cloud
    if not inner.concave or a.top > b.top + TOUCH_DISTANCE or a.diameter > 1.2 * b.diameter:
        return False
    return bool(depth_inside(b.footprint, a.center[:2]) > -APPENDAGE_WIDTH / 2)


def _is_floor(part: Part, whole: Part) -> bool:
    """Whether `part` is level and lies low within the footprint of `whole`, as the floor of a cup does."""
    a, b = part.cloud, whole.cloud
    low = a.top - a.bottom < TOUCH_DISTANCE and a.top < b.bottom + 1.5 * TOUCH_DISTANCE
    return low and bool(np.mean(depth_inside(b.footprint, a.points[:, :2]) > 0) > 0.9) and b.breadth > 0.7 * b.diameter


def _is_thin(part: Part) -> bool:
    """Whether the part is too thin to stand by itself, as a handle or a single wall is."""
    return part.cloud.breadth < min(APPENDAGE_WIDTH * 0.6, part.cloud.top / 3)


def _is_scrap(part: Part, whole: Part) -> bool:
    """Whether `part` is a small leftover of the `whole` that it touches, such as a lip, a flap or a label."""
    if not part.border(whole) > 0:
        return False
    grooved, lower = part.valley(whole) > 2 * MAX_SEAMLESS_BEND, part.cloud.top < whole.cloud.top
    plain = part.faceted.facets.plain
    if (
        grooved
        and (lower or not _is_neck(part, whole))
        and likeness(part.cloud.colors, whole.cloud.colors) < UNRELATED_LIKENESS
    ):
        # A flat strip of mixed colours is the body's edge, where the colour image is misaligned with depth.
        return part.cloud.printed and part.flat
    if _stands_alone(part, whole):
        return False
    if part.flat and _lies_on(part, whole):
        return True
    if part.area > MAX_SCRAP_AREA:
        return False
    if stands_on(part, whole) and not part.flat:
        return likeness(part.cloud.colors, whole.beside(part).cloud.colors) > MATERIAL_LIKENESS / 2
    return not (
        part.share(plain) > MIN_UNPRINTED_SHARE
        and (grooved or whole.share(plain) > MIN_UNPRINTED_SHARE)
        and are_separate_objects(part, whole)
    )


def _lies_on(part: Part, body: Part) -> bool:
    """Whether a flat part lies within a body's volume, as a dent, a sunken lid, a label or bad readings do."""
    points, cloud = part.cloud.points, body.cloud
    within = (points[:, 2] > cloud.bottom) & (points[:, 2] < cloud.top + SURFACE_MARGIN / 2)
    return bool(np.mean(within & (depth_inside(cloud.footprint, points[:, :2]) > -SURFACE_MARGIN / 2)) > 0.8)

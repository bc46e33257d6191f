"""Rejoins the convex pieces of an object that is not convex: its handle, neck or walls, or the limbs of a tool."""

from collections.abc import Callable

import cv2
import numpy as np

from surehand.perception.geometry.appearance import likeness
from surehand.perception.geometry.cloud import APPENDAGE, MAX_PIECE_GAP, TOUCHING
from surehand.perception.geometry.outline import depth_inside
from surehand.perception.segmentation.flush_colours import UNPRINTED, are_two, stands_on
from surehand.perception.segmentation.parts import LEVEL, SEAMLESS, UPRIGHT, Part
from surehand.robot.poses import yawed

ALIKE = 0.5  # `likeness` of two pieces' colours from which they are of one material
WIRE = 0.02  # metres of mean width below which a long piece is a blade, a shaft or a loop
SHADED = 0.3  # the same for the inside and the outside of a cup, which are lit very differently
FOREIGN = 0.05  # the `likeness` below which a piece has none of the other's colours
JOINT = 0.6  # share of the narrower piece's breadth along which two limbs of one thing meet
SCRAP = 1e-3  # square metres; a smaller part that touches a larger one is its lip or flap, unless colour parts them
SKIN = 0.01  # metres outside a body's footprint at which a flat part still lies on it


def rejoined(parts: list[Part]) -> list[Part]:
    for belongs in (_is_limb, _is_scrap):
        parts = _join(parts, belongs)
    return parts


def _join(parts: list[Part], belongs: Callable[[Part, Part], bool]) -> list[Part]:
    """Let each part, smallest first, join a larger one that it belongs to. Longer borders are tried first."""
    waiting = sorted(parts, key=lambda part: part.area)
    done: list[Part] = []
    while waiting:
        part = waiting.pop(0)
        near = [other for other in (*waiting, *done) if part.cloud.within_reach(other.cloud)]
        near.sort(key=lambda other: -part.border(other))
        if (whole := next((other for other in near if other in waiting and belongs(part, other)), None)) is None:
            done.append(part)
            continue
        # What was turned down by either piece may belong to the two together.
        again = [other for other in done if other.border(part) > 0]
        done = [other for other in done if other not in again]
        waiting = sorted(
            [*(other for other in waiting if other is not whole), whole | part, *again], key=lambda p: p.area
        )
    return done


def _is_limb(part: Part, whole: Part) -> bool:
    a, b, border = part.cloud, whole.cloud, part.border(whole)
    if _is_shaft(part, whole):
        return True
    alike = likeness(a.colors, b.colors)
    packages = all(each.block and each.cloud.breadth > APPENDAGE and not each.concave for each in (part, whole))
    if packages and (a.printed or b.printed or alike < ALIKE):  # shape has parted them, and print says little
        return False
    if alike > SHADED and a.nests_with(b):
        return True
    low = max(a.top, b.top) < 3 * TOUCHING and abs(a.top - b.top) < TOUCHING / 2
    if low and alike > SHADED / 2 and border > TOUCHING and part.valley(whole) < 2 * SEAMLESS:
        return True  # the parts of a flat tool
    if alike > SHADED and (_lines(part, whole) or _lines(whole, part)):
        return True
    if alike < ALIKE and not _agree_at_border(part, whole, alike):
        return False
    if _is_neck(part, whole) or _is_neck(whole, part) or _is_floor(part, whole):
        return True
    if a.bottom > 2 * TOUCHING and _is_spout(part, whole) and a.share_near(b, APPENDAGE) > 0:
        return True  # the shoulder may hide where the two meet
    if not (border > 0 or a.share_near(b, 1.5 * TOUCHING) > 0):
        return False
    if _stands_alone(part, whole):
        return False
    if _is_spout(part, whole) or a.diameter < APPENDAGE or (_is_thin(part) and not a.rests_on(b)):
        return True
    if b.rests_on(a) or a.rests_on(b) or border < JOINT * min(a.breadth, b.breadth, 2 * APPENDAGE):
        return False
    if part.valley(whole) < SEAMLESS or _are_halves(part, whole):
        return True
    return (a.printed or b.printed) and abs(a.top - b.top) < max(a.top, b.top) / 2 and not (part.block and whole.block)


def _are_halves(a: Part, b: Part) -> bool:
    """Whether two strips make one level top, with a slot or a row of holes between them."""
    strips = all(part.cloud.diameter > 1.8 * part.cloud.breadth for part in (a, b))
    along = a.border(b) > 0.6 * min(a.cloud.diameter, b.cloud.diameter)
    return strips and along and abs(a.beside(b).height - b.beside(a).height) < TOUCHING / 2


def _agree_at_border(part: Part, whole: Part, alike: float) -> bool:
    """Whether two pieces of several colours share some of them, and have the same ones where they meet."""
    a, b = part.cloud, whole.cloud
    if not (part.border(whole) > 0 and (a.printed or b.printed) and alike > ALIKE / 3):
        return False
    return likeness(part.beside(whole).cloud.colors, whole.beside(part).cloud.colors) > 0.8 * ALIKE


def _is_shaft(part: Part, whole: Part) -> bool:
    """Whether a wiry piece meets a slender one end on, as a blade does its handle, whatever their colours."""
    wiry, other = sorted((part, whole), key=_width)
    a, b = part.cloud, whole.cloud
    if _width(wiry) > min(WIRE, wiry.cloud.diameter / 3.5) or _width(other) > APPENDAGE or wiry.cloud.top > APPENDAGE:
        return False
    if part.border(whole) > TOUCHING and part.valley(whole) > 4 * SEAMLESS:
        return False
    if a.continues(b):
        return a.share_near(b, MAX_PIECE_GAP) > 0  # the thinnest stretch gives no trusted readings
    joint = (part | whole).cloud
    end_on = joint.diameter > max(a.diameter, b.diameter) + 0.4 * min(a.diameter, b.diameter)
    return end_on and part.border(whole) > 0 and part.valley(whole) < 2 * SEAMLESS and joint.top < APPENDAGE


def _width(part: Part) -> float:
    return part.area / max(part.cloud.diameter, 1e-3)


def _is_neck(upper: Part, lower: Part) -> bool:
    """Whether a part rises from the middle of another, and is slim or sits on a slope where nothing loose could."""
    a, b, facets = upper.cloud, lower.cloud, lower.sheet.facets
    if not (a.top > b.top and a.bottom < b.top + 2 * APPENDAGE and a.breadth < 0.9 * b.diameter):
        return False
    if depth_inside(b.footprint, a.center[:2]) < -TOUCHING / 2 or a.bottom < b.top - APPENDAGE:
        return False
    crown = Part(lower.sheet, lower.own & (facets.centers[:, 2] > b.top - APPENDAGE))
    sloping = (facets.normals[:, 2] > UPRIGHT) & (facets.normals[:, 2] < LEVEL)
    return a.diameter < APPENDAGE or (crown.area > 0 and crown.share(sloping) > 0.5 and not upper.block)


def _stands_alone(part: Part, whole: Part) -> bool:
    """Whether a small piece has bulk of its own, on the table and clear of the other but for a groove."""
    a, b = part.cloud, whole.cloud
    bulky = a.breadth > 1.5 * TOUCHING and a.top > 1.5 * TOUCHING and a.top < 2 * a.diameter and not part.concave
    bulky = bulky and part.area > 0.6 * a.breadth * a.diameter  # a handle is a loop round air
    grounded = a.bottom < TOUCHING and depth_inside(b.footprint, a.center[:2]) < 0
    return bool(bulky and grounded) and (not part.border(whole) or part.valley(whole) > 4 * SEAMLESS)


def _is_spout(part: Part, whole: Part) -> bool:
    """Whether a narrow piece goes on along the axis of a body that lies, as the neck of a bottle does."""
    a, b = part.cloud, whole.cloud
    middle, sides, degrees = cv2.minAreaRect(b.footprint.astype(np.float32))
    axes = yawed((0, 0, 0), np.radians(degrees))[:2, :2]
    offsets = np.abs((a.center[:2] - middle) @ axes) / np.maximum(sides, 1e-3)
    in_line = offsets.min() < 0.2 and offsets.max() > 0.4 and offsets.argmax() == np.argmax(sides)
    return bool(in_line) and a.breadth < 0.7 * b.breadth and a.top > 0.6 * b.top and not b.flat_topped


def _lines(inner: Part, outer: Part) -> bool:
    """Whether a concave piece is the inside of the other, as shows in the mouth of a cup that lies."""
    a, b = inner.cloud, outer.cloud
    if not inner.concave or a.top > b.top + TOUCHING or a.diameter > 1.2 * b.diameter:
        return False
    return bool(depth_inside(b.footprint, a.center[:2]) > -APPENDAGE / 2)


def _is_floor(part: Part, whole: Part) -> bool:
    """Whether a level piece lies low within the other's outline, as the floor of a cup does."""
    a, b = part.cloud, whole.cloud
    low = a.top - a.bottom < TOUCHING and a.top < b.bottom + 1.5 * TOUCHING
    return low and bool(np.mean(depth_inside(b.footprint, a.points[:, :2]) > 0) > 0.9) and b.breadth > 0.7 * b.diameter


def _is_thin(part: Part) -> bool:
    """Whether it is too thin to stand by itself, as a handle or one wall is."""
    return part.cloud.breadth < min(APPENDAGE * 0.6, part.cloud.top / 3)


def _is_scrap(part: Part, whole: Part) -> bool:
    if not part.border(whole) > 0:
        return False
    grooved, lower = part.valley(whole) > 2 * SEAMLESS, part.cloud.top < whole.cloud.top
    plain = part.sheet.facets.plain
    if grooved and (lower or not _is_neck(part, whole)) and likeness(part.cloud.colors, whole.cloud.colors) < FOREIGN:
        return part.cloud.printed and part.flat  # at a body's edge, colour that is not aligned to depth is mixed
    if _stands_alone(part, whole):
        return False
    if part.flat and _lies_on(part, whole):
        return True
    if part.area > SCRAP:
        return False
    if stands_on(part, whole) and not part.flat:
        return likeness(part.cloud.colors, whole.beside(part).cloud.colors) > ALIKE / 2
    return not (part.share(plain) > UNPRINTED and (grooved or whole.share(plain) > UNPRINTED) and are_two(part, whole))


def _lies_on(part: Part, body: Part) -> bool:
    """Whether a flat part is where a body is: a dent, a sunken lid, a label, or a patch of bad readings."""
    points, cloud = part.cloud.points, body.cloud
    within = (points[:, 2] > cloud.bottom) & (points[:, 2] < cloud.top + SKIN / 2)
    return bool(np.mean(within & (depth_inside(cloud.footprint, points[:, :2]) > -SKIN / 2)) > 0.8)

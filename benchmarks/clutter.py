"""Renders crowded scenes of printed boxes, tins, bowls and mugs, as a structured-light camera would see them.

The simulator's camera has sharp edges, and its objects are plain. These frames add the faults of real frames: print,
colour a few pixels out of line with depth, wavy and rounded edges, projector shadows, and quantised disparity.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from surehand.robot.frame import pixel_rays
from surehand.robot.poses import Array, from_rotation, invert, lengths, look_at, transform, unit, yawed

K = np.array([[525.0, 0, 319.5], [0, 525.0, 239.5], [0, 0, 1]])
SHAPE = (480, 640)
BASELINE, DISPARITY_STEP = 0.075, 1 / 8  # metres and pixels, as in a Kinect
WALL = 0.005  # metres; the wall thickness of a bowl or a mug
TABLE_HEIGHT = 0.7
LIGHT = unit(np.array([-0.4, 0.3, 1.0]))
# There are few colours, and white appears three times, so neighbours often share a colour as real packages do.
INKS = [
    *[(0.9, 0.9, 0.9)] * 3,
    (0.7, 0.12, 0.15),
    (0.9, 0.75, 0.2),
    (0.2, 0.3, 0.6),
    (0.3, 0.5, 0.2),
    (0.35, 0.2, 0.15),
]


@dataclass(frozen=True, eq=False)
class Thing:
    kind: str
    """One of box, tin, bowl and mug."""
    half: Array
    """The half extents. A round object's axis is its own z."""
    T_table_thing: Array
    printed: bool = True

    def distance(self, points: Array) -> Array:
        """Return a lower bound on the signed distance to points (N, 3), which are in the object's own frame."""
        (radius, _, height), z = self.half, points[:, 2]
        if self.kind == "box":
            return (np.abs(points) - self.half).max(axis=1)
        out = lengths(points[:, :2]) - radius
        if self.kind == "bowl":
            out = 0.9 * (out + 0.18 * radius * (1 - z / height))
        solid = np.maximum(out, np.abs(z) - height)
        if self.kind == "tin":
            return solid
        hollow = np.maximum(solid, -np.maximum(out + WALL, WALL - height - z))
        handle = np.hypot(np.hypot(points[:, 0] - radius, z) - 0.026, points[:, 1]) - 0.006
        return hollow if self.kind == "bowl" else np.minimum(hollow, np.maximum(handle, -out))

    @property
    def outline(self) -> tuple:
        """The footprint as an OpenCV rotated rectangle, in millimetres."""
        return cv2.minAreaRect((1000 * self.corners()[:, :2]).astype(np.float32))

    def corners(self, margin: float = 0.0) -> Array:
        return transform(self.T_table_thing, (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * (self.half + margin))


def pile(rng: np.random.Generator, count: int) -> list[Thing]:
    """Drop objects close together. An object that lands on a box or a tin stays there, and many touch a neighbour."""
    things: list[Thing] = []
    for _ in range(400):
        kind = rng.choice(["box", "tin", "bowl", "mug"], p=[0.55, 0.25, 0.1, 0.1])
        radius, height = rng.uniform(
            *{"tin": ((0.028, 0.04), (0.05, 0.11)), "bowl": ((0.06, 0.025), (0.1, 0.045))}.get(
                kind, ((0.036, 0.04), (0.045, 0.055))
            )
        )
        half = np.array([radius, radius, height])
        if kind == "box":
            half = rng.permutation(rng.uniform((0.015, 0.03, 0.05), (0.04, 0.085, 0.14)))
        lying = kind == "tin" and rng.random() < 0.25
        aligned = things and rng.random() < 0.3  # people often align objects with each other
        yaw = np.radians(things[-1].outline[2]) + rng.normal(0, 0.05) if aligned else rng.uniform(0, 2 * np.pi)
        turn = Rotation.from_euler("xz", [np.pi / 2 * lying, yaw]).as_matrix()
        place = np.append(rng.uniform(-1, 1, 2) * (0.06 + 0.012 * count), radius if lying else half[2])
        thing = Thing(kind, half, from_rotation(turn, place), rng.random() < (0.85 if kind in ("box", "tin") else 0.2))
        below = [other for other in things if cv2.rotatedRectangleIntersection(thing.outline, other.outline)[0]]
        if below:
            base = max(below, key=lambda other: other.corners()[:, 2].max())
            top, flat = base.corners()[:, 2].max(), base.kind in ("box", "tin") and base.T_table_thing[2, 2] > 0.9
            if not flat or top > 0.15 or cv2.pointPolygonTest(cv2.boxPoints(base.outline), 1000 * place[:2], True) < 12:
                continue
            thing.T_table_thing[2, 3] += top
        things.append(thing)
        if len(things) == count:
            break
    return things


def rows(rng: np.random.Generator) -> list[Thing]:
    """Return a row and a stack of touching boxes, with their fronts within a few millimetres of flush."""
    things = []
    for x, axis in ((-0.1, 1), (0.15, 2)):
        T, reached = yawed((x, -0.1 if axis == 1 else 0.1, 0), rng.uniform(-0.6, 0.6)), 0.0
        for _ in range(rng.integers(2, 4)):
            half = rng.uniform((0.025, 0.025, 0.02), (0.07, 0.06, 0.06) if axis == 1 else (0.08, 0.12, 0.04))
            place = np.array([half[0] + rng.normal(0, 0.004), rng.normal(0, 0.015), half[2]])
            place[axis], reached = reached + half[axis], reached + 2 * half[axis] + 0.001
            things.append(Thing("box", half, T @ yawed(place, rng.normal(0, 0.02))))
    return things


def photograph(
    things: list[Thing],
    rng: np.random.Generator,
    T: Array | None = None,
    table: tuple[float, float] = (0.45, 0.55),
    wall: bool = False,
) -> tuple[Array, Array, Array, Array]:
    """Return colour, depth in metres, true labels (0 for none) and `T_table_camera`, which is `T` or else random.

    `table` is the table's half extents. A floor shows beyond the table, and a `wall` may stand at its far edge.
    """
    if T is None:
        T = look_at((-rng.uniform(0.55, 0.7), rng.uniform(-0.1, 0.1), rng.uniform(0.5, 0.65)), (0, 0, 0.03))
        T = T @ yawed((0, 0, 0), rng.normal(0, 0.03))
    rays, eye = pixel_rays(K, *SHAPE) @ T[:3, :3].T, T[:3, 3]
    falling = np.maximum(-rays[..., 2], 0.01)
    on_table = (np.abs(eye[:2] + (eye[2] / falling)[..., None] * rays[..., :2]) < table).all(axis=2)
    depth = (eye[2] + TABLE_HEIGHT * ~on_table) / falling
    if wall:
        depth = np.minimum(depth, (table[0] - eye[0]) / np.maximum(rays[..., 0], 0.01))
    rgb = np.where(on_table[..., None], (0.68, 0.58, 0.52), (0.3, 0.22, 0.1))
    labels, facing = np.zeros(SHAPE, np.uint8), np.ones(SHAPE)
    for number, thing in enumerate(things, start=1):
        pixels, reach, local, normals = _trace(thing, T, rays, depth)
        lit = normals @ thing.T_table_thing[:3, :3].T
        depth[pixels], labels[pixels], facing[pixels] = reach, number, -(lit * unit(rays[pixels])).sum(axis=1)
        rgb[pixels] = _paint(thing, local, normals, rng) * (0.6 + 0.4 * np.maximum(lit @ LIGHT, 0))[:, None]
    rgb = cv2.GaussianBlur(np.roll(rgb, rng.integers(-3, 4, 2), (0, 1)), (0, 0), 0.8) + rng.normal(0, 0.008, rgb.shape)
    return np.clip(255 * rgb, 0, 255).astype(np.uint8), *_sense(depth, labels, facing, rng), T


def _trace(thing: Thing, T: Array, rays: Array, depth: Array) -> tuple[tuple[Array, ...], Array, Array, Array]:
    """Ray-march one object. Return the pixels where it is nearer than `depth`, their depths, points and normals.

    The points and normals are in the object's own frame.
    """
    corners = transform(invert(T), thing.corners(0.035 * (thing.kind == "mug")))
    window = np.zeros(SHAPE, np.uint8)
    cv2.fillConvexPoly(window, cv2.convexHull((corners @ K[:2].T / corners[:, 2:]).astype(np.int32)), 1)
    rows, columns = np.nonzero(window)
    eye = transform(invert(thing.T_table_thing), T[:3, 3])
    along = rays[rows, columns] @ thing.T_table_thing[:3, :3]
    reach, live = np.full(len(rows), corners[:, 2].min()), np.arange(len(rows))
    for _ in range(80):
        gap = thing.distance(eye + reach[live, None] * along[live])
        reach[live] += gap / lengths(along[live])
        live = live[(gap > 1e-4) & (reach[live] < corners[:, 2].max())]
    points = eye + reach[:, None] * along
    hit = (thing.distance(points) < 1e-3) & (reach < depth[rows, columns])
    slopes = [thing.distance(points[hit] + step) - thing.distance(points[hit] - step) for step in 1e-4 * np.eye(3)]
    return (rows[hit], columns[hit]), reach[hit], points[hit], unit(np.column_stack(slopes))


def _paint(thing: Thing, points: Array, normals: Array, rng: np.random.Generator) -> Array:
    """Return each point's colour: a base colour under panels and lines of text, which differ on each face."""
    inks = np.array(INKS)[rng.integers(len(INKS), size=4)] * rng.uniform(0.85, 1.05, (4, 3))
    sheet = np.full((256, 256, 3), inks[0])
    for _ in range(150 * thing.printed):
        (x, y), (w, h), ink = rng.integers(0, 256, 2), rng.integers(5, 45, 2), inks[rng.integers(4)]
        sheet[y : y + h : rng.choice([1, 1, 4]), x : x + w] = ink
    face = np.abs(normals).argmax(axis=1) if thing.kind == "box" else np.where(np.abs(normals[:, 2]) > 0.9, 2, 0)
    u, v = (np.take_along_axis(points, (face[:, None] + k) % 3, 1)[:, 0] for k in (1, 2))
    return sheet[(600 * u + 80 * face).astype(int) % 256, (600 * v).astype(int) % 256]


def _sense(depth: Array, labels: Array, facing: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the depth that block matching would measure, and the label of the object that each reading falls on."""

    def blotches(sigma: float) -> Array:
        field = cv2.GaussianBlur(rng.standard_normal(SHAPE, dtype=np.float32), (0, 0), sigma)
        return field / field.std()

    rows, columns = np.indices(SHAPE, np.float32)
    wavy = columns + 0.9 * blotches(2.5), rows + 0.9 * blotches(2.5)
    disparity = (BASELINE * K[0, 0] / depth).astype(np.float32)
    smooth = cv2.bilateralFilter(cv2.medianBlur(disparity, 5), 9, 0.7, 2.0)
    edge = np.abs(cv2.Laplacian(smooth, -1, ksize=5)) > 3
    wavy = tuple(np.where(edge, moved, still) for moved, still in zip(wavy, (columns, rows), strict=True))
    smooth, labels, facing = (
        cv2.remap(image, *wavy, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        for image in (smooth, labels, facing)
    )
    projected = columns - smooth
    shadow = projected > np.minimum.accumulate(projected[:, ::-1], axis=1)[:, ::-1] + 1.5
    steps = (
        np.round((smooth + 0.045 * blotches(1.8) / np.maximum(facing, 0.25) ** 0.8) / DISPARITY_STEP) * DISPARITY_STEP
    )
    missing = shadow | (facing < 0.2 + 0.04 * blotches(2)) | (edge & (blotches(1.5) > 1.6))
    return np.where(missing, 0, np.round(BASELINE * K[0, 0] / steps, 3)).astype(np.float32), np.where(
        missing, 0, labels
    )

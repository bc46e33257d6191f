"""Splits two objects of one colour that meet with no crease between them, using their combined shape."""

import numpy as np

from surehand.perception.geometry.cloud import APPENDAGE_WIDTH, TOP_THICKNESS, Cloud, above, quantile
from surehand.perception.geometry.depth import Surface, nearest_pixels, noise_allowance
from surehand.perception.geometry.outline import hull
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths, unit

MIN_SPLIT_POINTS = 80  # a part with fewer reliable points is never split
MAX_WAIST_RATIO = 0.62  # between two objects, the outline narrows to this fraction of its width or less
WIDTH_BIN = 0.004  # metres along the outline between measurements of its width
MIN_NOTCH_RADIUS = 0.0045  # metres that must be free of points around the notch on each side of a waist
PLUMB_LINES = 48  # vertical lines dropped from the edge of a top, to look for empty space beneath it
PLUMB_LINE_INSET = 0.002  # metres inside the edge
PROBE_SPACING = 0.002  # metres between the probes on a line
# Metres below a top within which a rounded edge or depth noise can look like an overhang.
ROUNDED_EDGE_HEIGHT = 2.5 * TOP_THICKNESS
MIN_RAISED_HEIGHT = (
    0.015  # metres; an object whose lowest visible point is lower than this may be standing on the table
)
MIN_HANGING_LINES = 3  # a lid needs this many plumb lines that pass through empty space
MIN_EMPTY_PROBES = 5  # each of those lines needs this many empty probes in a row


def split_at_waists(pixels: Array, points: Array, reliable: Array) -> list[Array]:
    """Split `pixels` wherever their outline, seen from above, narrows to a waist.

    Identical objects that touch share one flat top, so only the waist separates them.
    """
    trusted = pixels[reliable[pixels]]
    if len(trusted) < MIN_SPLIT_POINTS:
        return [pixels]
    xy = np.ascontiguousarray(points.take(trusted, axis=0)[:, :2].T)
    middle = xy.mean(axis=1)
    xy -= middle[:, None]
    axes = np.linalg.eigh(np.einsum("in,jn->ij", xy, xy))[1]
    across, along = axes.T @ xy
    ends = round(0.8 * APPENDAGE_WIDTH / WIDTH_BIN)
    if np.ptp(along) < 2 * ends * WIDTH_BIN:
        return [pixels]
    slot = ((along - along.min()) / WIDTH_BIN).astype(int)
    low, high = np.full(slot.max() + 1, np.inf), np.full(slot.max() + 1, -np.inf)
    np.minimum.at(low, slot, across)
    np.maximum.at(high, slot, across)
    width = np.maximum(high - low, 0)
    bulge = np.minimum(np.maximum.accumulate(width), np.maximum.accumulate(width[::-1])[::-1])
    pinch = np.where(bulge > APPENDAGE_WIDTH, width / np.maximum(bulge, 1e-6), 1.0)[ends:-ends]
    # A cup's outline can have a waist too, but is too short to be two objects.
    if not len(pinch) or pinch.min() > MAX_WAIST_RATIO or np.ptp(along) < 1.55 * width.max():
        return [pixels]
    waist = ends + int(pinch.argmin())
    at = along.min() + (waist + 0.5) * WIDTH_BIN
    # Missing samples also narrow the outline, but they leave points near where the notches would be.
    left, right = max(low[:waist].min(), low[waist:].min()), min(high[:waist].max(), high[waist:].max())
    notches = left + (right - left) * np.array([[0.05], [0.95]])
    if np.hypot(across - notches, along - at).min() < MIN_NOTCH_RADIUS:
        return [pixels]
    before = (points[pixels, :2] - middle) @ axes[:, 1] < at
    return [body for side in (before, ~before) for body in split_at_waists(pixels[side], points, reliable)]


def split_under_lid(pixels: Array, points: Array, reliable: Array, frame: Frame, surface: Surface) -> list[Array]:
    """Split `pixels` into a lid and the object beneath, if they show both.

    Plumb lines dropped from the edge of a flat top stay inside an upright body, but below a lid they pass through empty
    space.
    """
    trusted = points.take(pixels[reliable[pixels]], axis=0)
    if len(trusted) < MIN_SPLIT_POINTS:
        return [pixels]
    top = quantile(trusted[:, 2], 0.95)
    heights = np.arange(top - TOP_THICKNESS, trusted[:, 2].min(), -PROBE_SPACING)
    if len(heights) < MIN_EMPTY_PROBES or (edge := _edge_of(above(trusted, top - TOP_THICKNESS))) is None:
        return [pixels]
    probes = np.column_stack([np.tile(edge, (len(heights), 1)), np.repeat(heights, len(edge))])
    hanging = seen_empty(probes, frame, surface).reshape(len(heights), -1)
    hanging &= ~hanging[heights > top - ROUNDED_EDGE_HEIGHT].any(axis=0)  # ignore lines that start outside the body
    if np.count_nonzero(hanging) < MIN_HANGING_LINES * MIN_EMPTY_PROBES:
        return [pixels]
    lasting = np.asarray(np.lib.stride_tricks.sliding_window_view(hanging, MIN_EMPTY_PROBES, axis=0).all(axis=2))
    if lasting.any(axis=0).sum() < MIN_HANGING_LINES:
        return [pixels]
    lid = points[pixels, 2] > heights[lasting.any(axis=1).argmax()] + PROBE_SPACING / 2
    # A loose lid is supported under its centre. A roof that projects from a wall is part of that wall.
    beneath = points[pixels[~lid], :2]
    if not len(beneath) or lengths(beneath - edge.mean(axis=0)).min() > APPENDAGE_WIDTH:
        return [pixels]
    if np.ptp(edge, axis=0).prod() < 0.6 * np.ptp(points[pixels[lid & reliable[pixels]], :2], axis=0).prod():
        return [pixels]  # the top covers too little of the upper piece for a lid
    return [pixels[lid], pixels[~lid]]


def has_space_beneath(cloud: Cloud, frame: Frame, surface: Surface) -> bool:
    """Whether a flat-topped slab has empty space beneath its edge, and so must be lying on another object."""
    edge = _edge_of(above(cloud.points, cloud.top - TOP_THICKNESS)) if cloud.bottom > MIN_RAISED_HEIGHT else None
    # The top must span most of the footprint, which rules out a ball.
    if edge is None or np.ptp(edge, axis=0).max() < 0.8 * np.ptp(cloud.footprint, axis=0).max():
        return False
    probes = np.column_stack([edge, np.full(len(edge), max(cloud.bottom / 2, cloud.bottom - MIN_RAISED_HEIGHT))])
    return bool(seen_empty(probes, frame, surface).sum() >= 2 * MIN_HANGING_LINES)


def seen_empty(points: Array, frame: Frame, surface: Surface) -> Array:
    """Whether each point (N, 3) lies in front of the observed surface, and so in empty space."""
    pixels, depth, shown = nearest_pixels(points, frame)
    return shown & surface.reliable.take(pixels) & (surface.depth.take(pixels) - depth > 1.3 * noise_allowance(depth))


def _edge_of(crown: Array) -> Array | None:
    """Evenly spaced points (N, 2) just inside the outline of a top. None if the top is too small or open for a lid."""
    corners = hull(crown)
    corners = np.concatenate([corners, corners[:1]])
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    across = 2 * lengths(corners - middle).max()
    if across < APPENDAGE_WIDTH or np.hypot(crown[:, 0] - middle[0], crown[:, 1] - middle[1]).min() > TOP_THICKNESS:
        return None
    walked = np.append(0, lengths(corners[1:] - corners[:-1]).cumsum())
    stops = np.arange(PLUMB_LINES) * (walked[-1] / PLUMB_LINES)
    edge = np.column_stack([np.interp(stops, walked, axis) for axis in corners.T])
    return edge + PLUMB_LINE_INSET * unit(middle - edge)

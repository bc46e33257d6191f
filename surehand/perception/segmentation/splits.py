"""Parts two bodies of one colour that meet with no crease between them, by the shape that they make together."""

import numpy as np

from surehand.perception.geometry.cloud import APPENDAGE, CROWN, Cloud, above, quantile
from surehand.perception.geometry.depth import Surface, nearest_pixels, noise_allowance
from surehand.perception.geometry.outline import hull
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths, unit

FEWEST_POINTS = 80
WAIST, SLOT = 0.62, 0.004  # the share of its width to which an outline narrows between two bodies; metres a step
NOTCH = 0.0045  # metres round the mouth of a waist that are free of points
PLUMB_LINES, INSET, RUNG = 48, 0.002, 0.002  # lines dropped from a top's edge; metres inside it; metres between probes
RIM = 2.5 * CROWN  # metres below a top in which its rounded edge and the depth noise pass for an undercut
RAISED = 0.015  # metres; a thing whose lowest point seen is lower may well stand on the table
UNDERCUT, CLEAR_RUNGS = 3, 5  # so many lines must hang in empty space, for so many probes in a row


def split_at_waists(pixels: Array, points: Array, reliable: Array) -> list[Array]:
    """Twins that touch share one flat top; but from above their outline pinches in."""
    trusted = pixels[reliable[pixels]]
    if len(trusted) < FEWEST_POINTS:
        return [pixels]
    xy = np.ascontiguousarray(points.take(trusted, axis=0)[:, :2].T)
    middle = xy.mean(axis=1)
    xy -= middle[:, None]
    axes = np.linalg.eigh(np.einsum("in,jn->ij", xy, xy))[1]
    across, along = axes.T @ xy
    ends = round(0.8 * APPENDAGE / SLOT)
    if np.ptp(along) < 2 * ends * SLOT:
        return [pixels]
    slot = ((along - along.min()) / SLOT).astype(int)
    low, high = np.full(slot.max() + 1, np.inf), np.full(slot.max() + 1, -np.inf)
    np.minimum.at(low, slot, across)
    np.maximum.at(high, slot, across)
    width = np.maximum(high - low, 0)
    bulge = np.minimum(np.maximum.accumulate(width), np.maximum.accumulate(width[::-1])[::-1])
    pinch = np.where(bulge > APPENDAGE, width / np.maximum(bulge, 1e-6), 1.0)[ends:-ends]
    if not len(pinch) or pinch.min() > WAIST or np.ptp(along) < 1.55 * width.max():  # a cup is short
        return [pixels]
    waist = ends + int(pinch.argmin())
    at = along.min() + (waist + 0.5) * SLOT
    # A gap in the samples pinches the outline too, but leaves points near where the notches would be.
    left, right = max(low[:waist].min(), low[waist:].min()), min(high[:waist].max(), high[waist:].max())
    notches = left + (right - left) * np.array([[0.05], [0.95]])
    if np.hypot(across - notches, along - at).min() < NOTCH:
        return [pixels]
    before = (points[pixels, :2] - middle) @ axes[:, 1] < at
    return [body for side in (before, ~before) for body in split_at_waists(pixels[side], points, reliable)]


def split_under_lid(pixels: Array, points: Array, reliable: Array, frame: Frame, surface: Surface) -> list[Array]:
    """Lines dropped from the edge of a flat top stay inside one upright body. Below a lid they hang in the air."""
    trusted = points.take(pixels[reliable[pixels]], axis=0)
    if len(trusted) < FEWEST_POINTS:
        return [pixels]
    top = quantile(trusted[:, 2], 0.95)
    heights = np.arange(top - CROWN, trusted[:, 2].min(), -RUNG)
    if len(heights) < CLEAR_RUNGS or (edge := _edge_of(above(trusted, top - CROWN))) is None:
        return [pixels]
    probes = np.column_stack([np.tile(edge, (len(heights), 1)), np.repeat(heights, len(edge))])
    hanging = seen_empty(probes, frame, surface).reshape(len(heights), -1)
    hanging &= ~hanging[heights > top - RIM].any(axis=0)  # such a line was outside the body from the start
    if np.count_nonzero(hanging) < UNDERCUT * CLEAR_RUNGS:
        return [pixels]
    lasting = np.asarray(np.lib.stride_tricks.sliding_window_view(hanging, CLEAR_RUNGS, axis=0).all(axis=2))
    if lasting.any(axis=0).sum() < UNDERCUT:
        return [pixels]
    lid = points[pixels, 2] > heights[lasting.any(axis=1).argmax()] + RUNG / 2
    # What holds up a loose lid is beneath its middle. A roof that juts out from a wall is part of that wall.
    beneath = points[pixels[~lid], :2]
    if not len(beneath) or lengths(beneath - edge.mean(axis=0)).min() > APPENDAGE:
        return [pixels]
    if np.ptp(edge, axis=0).prod() < 0.6 * np.ptp(points[pixels[lid & reliable[pixels]], :2], axis=0).prod():
        return [pixels]  # the top is a small part of it, so it is no slab
    return [pixels[lid], pixels[~lid]]


def hangs(cloud: Cloud, frame: Frame, surface: Surface) -> bool:
    """Whether a flat-topped slab has air beneath its edge, and so lies on something."""
    edge = _edge_of(above(cloud.points, cloud.top - CROWN)) if cloud.bottom > RAISED else None
    if edge is None or np.ptp(edge, axis=0).max() < 0.8 * np.ptp(cloud.footprint, axis=0).max():  # a ball's top
        return False
    probes = np.column_stack([edge, np.full(len(edge), max(cloud.bottom / 2, cloud.bottom - RAISED))])
    return bool(seen_empty(probes, frame, surface).sum() >= 2 * UNDERCUT)


def seen_empty(points: Array, frame: Frame, surface: Surface) -> Array:
    """Whether each point (N, 3) lies in front of the surface seen."""
    pixels, depth, _ = nearest_pixels(points, frame)
    return surface.reliable.take(pixels) & (surface.depth.take(pixels) - depth > 1.3 * noise_allowance(depth))


def _edge_of(crown: Array) -> Array | None:
    """Evenly spaced places (N, 2) just inside the outline of a top, if it is closed and could be a lid's."""
    corners = hull(crown)
    corners = np.concatenate([corners, corners[:1]])
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    across = 2 * lengths(corners - middle).max()
    if across < APPENDAGE or np.hypot(crown[:, 0] - middle[0], crown[:, 1] - middle[1]).min() > CROWN:
        return None
    walked = np.append(0, lengths(corners[1:] - corners[:-1]).cumsum())
    stops = np.arange(PLUMB_LINES) * (walked[-1] / PLUMB_LINES)
    edge = np.column_stack([np.interp(stops, walked, axis) for axis in corners.T])
    return edge + INSET * unit(middle - edge)

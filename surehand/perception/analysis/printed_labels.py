"""Labels on objects' sides: what shows of them, and where one could still be."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.belief.tracks import Sighting
from surehand.perception.geometry.appearance import SAME_COLOR, color_features
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.depth import pixels_of
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths

UNSEEN_STRETCH = 0.3  # share of an object's height; a label is taken to be taller, and may be at any height
SIDES = 24
GLIMPSE = np.radians(32)  # a label whose middle is this near to surface that was seen would have shown
LEVELS = 20


def print_on(sighting: Sighting) -> Array:
    """(H, W): the largest patch of a sighting whose colour is not its body's."""
    view, body = sighting.view, sighting.view.clouds[sighting.label]
    mask = (view.labels == sighting.label) & view.surface.reliable
    mask[mask] = lengths(color_features(pixels_of(view.frame.rgb, mask)) - body.color) > 1.15 * SAME_COLOR
    count, patches, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return patches == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else mask


def swatch(sighting: Sighting, patch: Array) -> Frame:
    """The frame with the whole object painted in its label's colour.

    A label covers too few pixels for a small image model to name its colour in place; as a swatch it fills the crop.
    """
    frame = sighting.view.frame
    rgb = frame.rgb.copy()
    rgb[cv2.dilate((sighting.view.labels == sighting.label).astype(np.uint8), None) > 0] = np.median(rgb[patch], axis=0)
    return replace(frame, rgb=rgb)


def unseen_sides(seen: Cloud, shape: Cloud, base: float) -> tuple[Array, Array]:
    """Points (N, 3) just off the surface and outward normals (N, 3), where a label could be and not have shown."""
    center, height = shape.center[:2], shape.top - base
    level = np.clip((seen.points[:, 2] - base) / max(height, 1e-3) * LEVELS, 0, LEVELS - 1).astype(int)
    offsets = seen.points[:, :2] - center
    angles = np.arange(SIDES) * 2 * np.pi / SIDES
    side = np.rint(np.arctan2(offsets[:, 1], offsets[:, 0]) / (2 * np.pi) * SIDES).astype(int) % SIDES
    covered = np.zeros((SIDES, LEVELS), bool)
    covered[side, level] = True
    stretches = np.lib.stride_tricks.sliding_window_view(covered, round(UNSEEN_STRETCH * LEVELS), axis=1)
    shown = angles[np.all(stretches.any(axis=2), axis=1)]
    open_ = angles[~(np.cos(angles[:, None] - shown) > np.cos(GLIMPSE)).any(axis=1)]
    normals = np.column_stack([np.cos(open_), np.sin(open_), np.zeros(len(open_))])
    reach = ((shape.footprint - center) @ normals[:, :2].T).max(axis=0)
    return np.append(center, base + height / 2) + normals * reach[:, None], normals

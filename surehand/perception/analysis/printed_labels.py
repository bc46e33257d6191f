"""Finds printed labels on objects, and the unseen sides on which a label could still be."""

from dataclasses import replace

import cv2
import numpy as np

from surehand.perception.belief.tracks import Sighting
from surehand.perception.geometry.appearance import SAME_COLOR_DISTANCE, color_features
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.depth import pixels_of
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths

MIN_LABEL_HEIGHT = 0.3  # share of an object's height; a label is assumed to be taller than this, at any height
SIDE_BINS = 24  # bins around an object
LABEL_HALF_ANGLE = np.radians(32)  # a label centred this close to a fully seen side would have been visible
HEIGHT_BINS = 20  # bins along an object's height


def print_on(sighting: Sighting) -> Array:
    """Return the mask (H, W) of the largest patch on the object whose colour differs from the object's main colour."""
    view, body = sighting.view, sighting.view.clouds[sighting.label]
    mask = (view.labels == sighting.label) & view.surface.reliable
    mask[mask] = lengths(color_features(pixels_of(view.frame.rgb, mask)) - body.color) > 1.15 * SAME_COLOR_DISTANCE
    count, patches, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return patches == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else mask


def swatch(sighting: Sighting, patch: Array) -> Frame:
    """Return the frame with the whole object painted in its label's colour.

    A label covers too few pixels for a small image model to name its colour. Painted on, the colour fills the crop.
    """
    frame = sighting.view.frame
    rgb = frame.rgb.copy()
    rgb[cv2.dilate((sighting.view.labels == sighting.label).astype(np.uint8), None) > 0] = np.median(rgb[patch], axis=0)
    return replace(frame, rgb=rgb)


def unseen_sides(seen: Cloud, shape: Cloud, base: float) -> tuple[Array, Array]:
    """Return surface points (N, 3) and outward normals (N, 3) on the sides where a label could have gone unseen."""
    center, height = shape.center[:2], shape.top - base
    level = np.clip((seen.points[:, 2] - base) / max(height, 1e-3) * HEIGHT_BINS, 0, HEIGHT_BINS - 1).astype(int)
    offsets = seen.points[:, :2] - center
    angles = np.arange(SIDE_BINS) * 2 * np.pi / SIDE_BINS
    side = np.rint(np.arctan2(offsets[:, 1], offsets[:, 0]) / (2 * np.pi) * SIDE_BINS).astype(int) % SIDE_BINS
    covered = np.zeros((SIDE_BINS, HEIGHT_BINS), bool)
    covered[side, level] = True
    stretches = np.lib.stride_tricks.sliding_window_view(covered, round(MIN_LABEL_HEIGHT * HEIGHT_BINS), axis=1)
    shown = angles[np.all(stretches.any(axis=2), axis=1)]
    open_ = angles[~(np.cos(angles[:, None] - shown) > np.cos(LABEL_HALF_ANGLE)).any(axis=1)]
    normals = np.column_stack([np.cos(open_), np.sin(open_), np.zeros(len(open_))])
    reach = ((shape.footprint - center) @ normals[:, :2].T).max(axis=0)
    return np.append(center, base + height / 2) + normals * reach[:, None], normals

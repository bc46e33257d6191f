"""The built-in instance segmenter. It runs the same steps on simulated and real frames.

1. The foreground is cut into facets, which are small smooth patches of surface (`facets.py`).
2. Facets are merged by shape into convex bodies (`bodies.py`).
3. A body is split where two plain objects of different colours stand flush (`flush_colours.py`).
4. The convex pieces of a non-convex object are joined again (`fragments.py`).
5. Touching objects of one colour, and lids, are split by their outline (`splits.py`).
"""

from collections.abc import Callable

import numpy as np

from surehand.perception.geometry.appearance import color_features
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.bodies import merge_into_bodies
from surehand.perception.segmentation.facets import cut_facets
from surehand.perception.segmentation.flush_colours import patches_of, split_by_color
from surehand.perception.segmentation.fragments import rejoined
from surehand.perception.segmentation.parts import FacetedFrame, Part
from surehand.perception.segmentation.splits import split_at_waists, split_under_lid
from surehand.perception.segmentation.vessels import fill_floor
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

Segmenter = Callable[[Frame], Array]
"""`segmenter(frame)` returns (H, W) integers: 0 for background, and one number for each object."""

MIN_SEGMENT_PIXELS = 10
MIN_SEGMENT_AREA = 1e-4  # square metres; a smaller part that joins no object is noise


def segment(frame: Frame, surface: Surface, foreground: Array, flattest: float) -> Array:
    """Return (H, W) object labels, numbered from 1, for the `foreground` pixels and the floors of bowls; 0 elsewhere.

    A part lower than `flattest` metres is taken to be depth noise on the table, and gets no label.
    """
    labels = np.zeros(foreground.shape, np.int32)
    if np.count_nonzero(foreground) < MIN_SEGMENT_PIXELS or not len(
        (facets := cut_facets(frame, surface, foreground)).areas
    ):
        return labels
    points, reliable = pixels_of(surface.points, foreground).astype(float), surface.reliable[foreground]
    trusted = reliable & (facets.of_pixel >= 0)
    readings = Cloud(points, color_features(pixels_of(frame.rgb, foreground))).only(trusted)
    faceted, patches = FacetedFrame(facets, readings, facets.of_pixel[trusted]), patches_of(facets)

    bodies, cups = merge_into_bodies(facets, frame, surface, foreground)
    parts = [part for body in np.unique(bodies) for part in split_by_color(Part(faceted, bodies == body), patches)]
    parts = [
        part
        for part in rejoined(parts)
        if part.area > MIN_SEGMENT_AREA and len(part.cloud.points) >= MIN_SEGMENT_PIXELS
    ]
    parts = [part for part in parts if part.cloud.top > flattest]
    numbers = np.zeros(len(points), np.int32)
    found: list[Array] = []
    for part in parts:
        pixels = np.flatnonzero(np.append(part.own, False)[facets.of_pixel])
        if part.cloud.printed or not part.block or any(part.own[facet] for facet, _ in cups):
            twins = [pixels]
        else:
            twins = split_at_waists(pixels, points, reliable)
        for twin in twins:
            found += split_under_lid(twin, points, reliable, frame, surface) if part.block else [twin]
    for number, pixels in enumerate(found, start=1):
        numbers[pixels] = number
    labels[foreground] = numbers
    for number, cup in {numbers[(facets.of_pixel == facet).argmax()]: cup for facet, cup in cups[::-1]}.items():
        if number:
            fill_floor(labels, number, cup, surface)
    return labels

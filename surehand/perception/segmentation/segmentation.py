"""Instance segmentation, by the same steps for every frame.

Shape proposes convex bodies (`bodies.py`). Colour parts plain things that stand flush (`plain.py`), and helps to rejoin
the pieces of things that are not convex (`fragments.py`). Outlines part twins and lids of one colour (`splits.py`).
"""

from collections.abc import Callable

import numpy as np

from surehand.perception.geometry.appearance import color_features
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.bodies import by_shape
from surehand.perception.segmentation.facets import cut_facets
from surehand.perception.segmentation.flush_colours import patches_of, split_by_color
from surehand.perception.segmentation.fragments import rejoined
from surehand.perception.segmentation.parts import Part, Sheet
from surehand.perception.segmentation.splits import split_at_waists, split_under_lid
from surehand.perception.segmentation.vessels import fill_floor
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

Segmenter = Callable[[Frame], Array]
"""`segmenter(frame)` returns (H, W) integers: 0 for background, and one number for each object."""

FEWEST_PIXELS = 10
SPECK = 1e-4  # square metres; a smaller part that belongs to nothing is noise


def segment(frame: Frame, surface: Surface, foreground: Array, flattest: float) -> Array:
    """(H, W) instance numbers from 1 on the `foreground` pixels, and on the floors of bowls; 0 elsewhere.

    What rises less than `flattest` metres is taken for a ripple of the table.
    """
    labels = np.zeros(foreground.shape, np.int32)
    if np.count_nonzero(foreground) < FEWEST_PIXELS or not len(
        (facets := cut_facets(frame, surface, foreground)).areas
    ):
        return labels
    points, reliable = pixels_of(surface.points, foreground).astype(float), surface.reliable[foreground]
    trusted = reliable & (facets.of_pixel >= 0)
    readings = Cloud(points, color_features(pixels_of(frame.rgb, foreground))).only(trusted)
    sheet, patches = Sheet(facets, readings, facets.of_pixel[trusted]), patches_of(facets)

    bodies, cups = by_shape(facets, frame, surface, foreground)
    parts = [part for body in np.unique(bodies) for part in split_by_color(Part(sheet, bodies == body), patches)]
    parts = [part for part in rejoined(parts) if part.area > SPECK and len(part.cloud.points) >= FEWEST_PIXELS]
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

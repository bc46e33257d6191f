"""Sets of facets that may be objects or pieces of one, and the evidence about pairs of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.perception.geometry.cloud import Cloud, quantile
from surehand.perception.segmentation.facets import Facets
from surehand.robot.poses import Array

FLAT = 0.8  # mean cosine between a part's normals above which it is one side of something, with no bulk of its own
LEVEL, UPRIGHT = 0.95, 0.3  # the upward part of the normal of a top, at least, and of a side, at most
HOLLOW = 0.12  # radians by which the normals of a concave part lean towards its middle, on average
SEAMLESS = 0.12  # radians of mean concave bend along a border that is no groove


@dataclass(frozen=True, eq=False)
class Sheet:
    """A frame's facets, with the trusted readings on them."""

    facets: Facets
    readings: Cloud
    facet_of: Array
    """For each of the readings, its facet."""


@dataclass(frozen=True, eq=False)
class Part:
    sheet: Sheet
    own: Array
    """(F,) which facets it has."""

    def __or__(self, other: "Part") -> "Part":
        return Part(self.sheet, self.own | other.own)

    def __sub__(self, other: "Part") -> "Part":
        return Part(self.sheet, self.own & ~other.own)

    @cached_property
    def cloud(self) -> Cloud:
        return self.sheet.readings.only(self.own[self.sheet.facet_of])

    @cached_property
    def area(self) -> float:
        """Square metres, as it faces the camera."""
        return float(self.sheet.facets.areas @ self.own)

    @cached_property
    def height(self) -> float:
        """The median height of its surface."""
        return quantile(self.cloud.points[:, 2], 0.5)

    @cached_property
    def flat(self) -> bool:
        facets = self.sheet.facets
        normal = (facets.areas * self.own) @ facets.normals / self.area
        return bool(normal @ normal > FLAT)

    @cached_property
    def concave(self) -> bool:
        """Whether its normals converge, so that it is the inside of something."""
        facets = self.sheet.facets
        weights = facets.areas[self.own] / self.area
        offsets = facets.centers[self.own] - weights @ facets.centers[self.own]
        spread = weights @ np.square(offsets).sum(axis=1)
        return bool(weights @ (offsets * facets.normals[self.own]).sum(axis=1) < -HOLLOW * np.sqrt(spread))

    @cached_property
    def block(self) -> bool:
        """Whether it is made of level tops and upright sides, as a box or a tin that stands is."""
        upward = np.abs(self.sheet.facets.normals[:, 2])
        return self.share((upward > LEVEL) | (upward < UPRIGHT)) > 0.7 and self.share(upward > LEVEL) > 0.1

    @cached_property
    def _edges(self) -> Array:
        facets = self.sheet.facets
        return np.array([facets.borders[self.own].sum(axis=0), facets.valleys[self.own].sum(axis=0)])

    def share(self, chosen: Array) -> float:
        """The share of its area that is on the `chosen` (F,) facets."""
        return float(self.sheet.facets.areas @ (self.own & chosen)) / self.area

    def border(self, other: "Part") -> float:
        """Metres along which the two touch."""
        return float(self._edges[0] @ other.own)

    def valley(self, other: "Part") -> float:
        """The mean concave bend along their border, in radians."""
        return float(self._edges[1] @ other.own) / max(self.border(other), 1e-9)

    def beside(self, other: "Part") -> "Part":
        """Those of its facets that touch the other."""
        return Part(self.sheet, self.own & (other._edges[0] > 0))

"""`Part`, a set of facets that may be an object or a piece of an object, and measurements of parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surehand.perception.geometry.cloud import Cloud, quantile
from surehand.perception.segmentation.facets import Facets
from surehand.robot.poses import Array

MIN_FLAT_COSINE = 0.8  # a part is a single flat side, with no volume, if the mean cosine between its normals is higher
MIN_TOP_NORMAL_Z = 0.95  # a facet is a level top if the z of its unit normal is higher
MAX_SIDE_NORMAL_Z = 0.3  # a facet is a vertical side if the z of its unit normal is lower
MIN_CONCAVE_LEAN = 0.12  # radians by which a concave part's normals lean towards its centre, on average
MAX_SEAMLESS_BEND = 0.12  # radians; a border with a larger mean concave bend is a groove


@dataclass(frozen=True, eq=False)
class FacetedFrame:
    """A frame's facets, together with the reliable depth readings that lie on them."""

    facets: Facets
    readings: Cloud
    facet_of: Array
    """The facet of each point in `readings`."""


@dataclass(frozen=True, eq=False)
class Part:
    """A set of one frame's facets. `a | b` is the union of two parts, and `a - b` is their difference."""

    faceted: FacetedFrame
    own: Array
    """(F,) mask of the facets in this part."""

    def __or__(self, other: "Part") -> "Part":
        return Part(self.faceted, self.own | other.own)

    def __sub__(self, other: "Part") -> "Part":
        return Part(self.faceted, self.own & ~other.own)

    @cached_property
    def cloud(self) -> Cloud:
        return self.faceted.readings.only(self.own[self.faceted.facet_of])

    @cached_property
    def area(self) -> float:
        """The area in square metres, projected towards the camera."""
        return float(self.faceted.facets.areas @ self.own)

    @cached_property
    def height(self) -> float:
        """The median height of the part's points."""
        return quantile(self.cloud.points[:, 2], 0.5)

    @cached_property
    def flat(self) -> bool:
        """Whether the normals are nearly parallel, so that the part is a single side of an object."""
        facets = self.faceted.facets
        normal = (facets.areas * self.own) @ facets.normals / self.area
        return bool(normal @ normal > MIN_FLAT_COSINE)

    @cached_property
    def concave(self) -> bool:
        """Whether the normals converge, so that the part is the inside of an object."""
        facets = self.faceted.facets
        weights = facets.areas[self.own] / self.area
        offsets = facets.centers[self.own] - weights @ facets.centers[self.own]
        spread = weights @ np.square(offsets).sum(axis=1)
        return bool(weights @ (offsets * facets.normals[self.own]).sum(axis=1) < -MIN_CONCAVE_LEAN * np.sqrt(spread))

    @cached_property
    def block(self) -> bool:
        """Whether the part consists of level tops and vertical sides, as a box or a standing tin does."""
        upward = np.abs(self.faceted.facets.normals[:, 2])
        return (
            self.share((upward > MIN_TOP_NORMAL_Z) | (upward < MAX_SIDE_NORMAL_Z)) > 0.7
            and self.share(upward > MIN_TOP_NORMAL_Z) > 0.1
        )

    @cached_property
    def _edges(self) -> Array:
        """(2, F): the length of this part's border with each facet, and the concave bend summed along that border."""
        facets = self.faceted.facets
        return np.array([facets.borders[self.own].sum(axis=0), facets.valleys[self.own].sum(axis=0)])

    def share(self, chosen: Array) -> float:
        """The fraction of the part's area that is on the facets in the mask `chosen` (F,)."""
        return float(self.faceted.facets.areas @ (self.own & chosen)) / self.area

    def border(self, other: "Part") -> float:
        """The length in metres of the border with `other`."""
        return float(self._edges[0] @ other.own)

    def valley(self, other: "Part") -> float:
        """The mean concave bend along the border with `other`, in radians."""
        return float(self._edges[1] @ other.own) / max(self.border(other), 1e-9)

    def beside(self, other: "Part") -> "Part":
        """The facets of this part that touch `other`."""
        return Part(self.faceted, self.own & (other._edges[0] > 0))

"""Finds cups and bowls, the most common non-convex objects, by their walls around a vertical axis."""

from dataclasses import dataclass

import numpy as np

from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.facets import Facets
from surehand.robot.poses import Array, lengths

MIN_WALL_FACETS = 3
MIN_SHARE_ON_VESSEL = 0.6  # a body joins a vessel if this fraction of its area lies on the vessel
MIN_WALL_SLOPE = 0.25  # a facet whose unit normal has a smaller horizontal part is floor or rim, and not wall
# The variance of the normals' horizontal directions that is needed to locate an axis: an arc of about 45 degrees.
MIN_NORMAL_VARIANCE = 0.05
RADIUS_RANGE = (0.015, 0.2)  # metres
MAX_OFF_AXIS_ANGLE = 0.22  # radians by which a wall's normal may miss the axis
MAX_HANDLE_REACH = 0.045  # metres that a handle projects from the wall
MAX_HANDLE_AREA = 1.6e-3  # square metres of a handle that are visible
WALL_TOLERANCE = 0.014  # metres from the inner wall within which the outer wall and the rim lie


@dataclass(frozen=True, eq=False)
class Vessel:
    """A surface of revolution about a vertical axis."""

    axis: Array
    """(2,) x and y in the base frame."""
    profile: Array
    """(N, 2) the radius and height of points on the wall, lowest first."""
    hollow: bool
    """Whether an inner wall is visible. If not, the vessel may be a closed tin."""

    def contains_facets(self, points: Array, normals: Array) -> Array:
        """Which facets, given by centres and normals, could lie on the wall, the rim, the floor or a sunken lid."""
        out = points[:, :2] - self.axis
        radii, heights = lengths(out), points[:, 2]
        bottom, top = self.profile[[0, -1], 1]
        beyond = radii - np.interp(heights, self.profile[:, 1], self.profile[:, 0])
        sideways = np.abs(out[:, 0] * normals[:, 1] - out[:, 1] * normals[:, 0]) / np.maximum(radii, 0.02)
        level, outward = lengths(normals[:, :2]) < MIN_WALL_SLOPE, (out * normals[:, :2]).sum(axis=1) > 0
        on_wall = (np.abs(beyond) < WALL_TOLERANCE) & (heights > bottom - WALL_TOLERANCE)
        if self.hollow:
            # The near wall hides the bottom of the inner wall, so the outer wall may extend below the profile.
            on_wall |= (
                outward & ~level & (np.abs(beyond) < WALL_TOLERANCE) & (heights > bottom - self.profile[:, 0].max())
            )
            across = (heights < bottom + WALL_TOLERANCE / 2) & (heights > bottom - 2 * WALL_TOLERANCE)
        else:
            across = heights > top - WALL_TOLERANCE
        return (
            (sideways < 2 * MAX_OFF_AXIS_ANGLE)
            & (heights < top + WALL_TOLERANCE)
            & (on_wall | (level & across & (beyond < 0)))
        )


def merge_vessels(bodies: Array, faces: Array, rough: Array, facets: Facets) -> tuple[Array, list[tuple[int, Vessel]]]:
    """Merge the bodies that lie on one vessel.

    Returns each facet's body, and each hollow vessel together with one of its facets. Walls are searched for among
    faces and bodies. Inner walls are also searched for among the `rough` faces, which tolerate more bend. Outer walls
    are not, because a rough face may span two stacked tins.
    """
    bodies, cups, sloping = bodies.copy(), [], lengths(facets.normals[:, :2]) > MIN_WALL_SLOPE
    for groups in (faces, rough, bodies):
        order = np.argsort(-np.bincount(groups, facets.areas))
        for group in order[np.bincount(groups, sloping)[order] >= MIN_WALL_FACETS]:
            own = groups == group
            vessel = _vessel_of(facets.centers[own], facets.normals[own], facets.areas[own])
            if vessel is None or (groups is rough and not vessel.hollow):
                continue
            on_it = np.bincount(bodies, facets.areas * vessel.contains_facets(facets.centers, facets.normals))
            joined = (on_it > MIN_SHARE_ON_VESSEL * np.bincount(bodies, facets.areas))[bodies]
            if (joined & own).any():
                bodies[joined] = bodies[facet := int((joined & own).argmax())]
                cups += [(facet, vessel)] * vessel.hollow
    for facet, cup in cups:
        if bodies[facet] not in (handles := np.flatnonzero(_handles(cup, bodies, facets))):
            bodies[np.isin(bodies, handles)] = bodies[facet]
    return bodies, cups


def _handles(cup: Vessel, bodies: Array, facets: Facets) -> Array:
    """For each body, whether it is a handle: small, projecting from the cup's wall, and clear of the table."""
    radii, heights = lengths(facets.centers[:, :2] - cup.axis) - cup.profile[:, 0].max(), facets.centers[:, 2]
    top = cup.profile[-1, 1]
    outside = (
        (radii < 0)
        | (radii > MAX_HANDLE_REACH)
        | (heights > top + WALL_TOLERANCE)
        | (heights < max(WALL_TOLERANCE, top - 2 * MAX_HANDLE_REACH))
    )
    small = np.bincount(bodies, facets.areas) < MAX_HANDLE_AREA
    return small & (np.bincount(bodies, outside) == 0) & (np.bincount(bodies, radii < MAX_HANDLE_REACH / 2) > 0)


def _vessel_of(points: Array, normals: Array, areas: Array) -> Vessel | None:
    """Fit a vessel whose wall is these facets. Returns None unless their normals meet at a vertical axis."""
    slope = lengths(normals[:, :2])
    wall = slope > MIN_WALL_SLOPE
    if wall.sum() < MIN_WALL_FACETS:
        return None
    xy, facing, weights = points[wall, :2], normals[wall, :2] / slope[wall, None], areas[wall] / areas[wall].sum()
    across = facing[:, ::-1] * (1, -1)
    moments = across.T * weights @ across
    if np.linalg.eigvalsh(moments)[0] < MIN_NORMAL_VARIANCE:
        return None
    axis = np.linalg.solve(moments, across.T * weights @ (across * xy).sum(axis=1))
    radii, inward = lengths(axis - xy), ((axis - xy) * facing).sum(axis=1)
    aimed = np.abs(inward) > radii * np.cos(MAX_OFF_AXIS_ANGLE)
    if weights @ aimed < 0.7 or not RADIUS_RANGE[0] < weights @ radii < RADIUS_RANGE[1]:
        return None
    profile = np.column_stack([radii, points[wall, 2]])[aimed]
    return Vessel(axis, profile[profile[:, 1].argsort()], bool(weights @ (aimed & (inward > 0)) > 0.25))


def fill_floor(labels: Array, number: int, vessel: Vessel, surface: Surface) -> None:
    """Give the label `number` to the unlabelled readings inside a vessel's wall.

    A thin floor is too close to the table to count as foreground.
    """
    radius, height = vessel.profile[0]
    free = (labels == 0) & (surface.depth > 0)
    points = pixels_of(surface.points, free)
    free[free] = (lengths(points[:, :2] - vessel.axis) < radius) & (points[:, 2] < height)
    # Keep only the pixels inside the vessel's outline in the image. The table under a flared wall, or beside a cup on a
    # pedestal, appears outside that outline.
    own = labels == number
    for axis in (0, 1):
        free &= np.logical_or.accumulate(own, axis) & np.flip(np.logical_or.accumulate(np.flip(own, axis), axis), axis)
    labels[free] = number

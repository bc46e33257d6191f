"""Cups and bowls: the one common kind of object that is not convex, known by walls round an upright axis."""

from dataclasses import dataclass

import numpy as np

from surehand.perception.geometry.depth import Surface, pixels_of
from surehand.perception.segmentation.facets import Facets
from surehand.robot.poses import Array, lengths

FEWEST_FACETS = 3
MOSTLY = 0.6  # share of a part that must lie on a vessel
SLOPING = 0.25  # level part of a unit normal, below which a facet is floor or rim and points at no axis
ARC = 0.05  # variance of the normals' level directions that fixes an axis: an arc of about 45 degrees
RADII = (0.015, 0.2)  # metres
OFF_AXIS = 0.22  # radians by which a wall's normal may miss the axis
HANDLE, HANDLE_AREA = 0.045, 1.6e-3  # metres that a handle stands out, and square metres that it shows, at the most
WALL = 0.014  # metres from the inner wall within which the outer wall and the rim lie


@dataclass(frozen=True, eq=False)
class Vessel:
    axis: Array
    """(2,) x and y in the base frame."""
    profile: Array
    """(N, 2) radius and height of places on its wall, lowest first."""
    hollow: bool
    """Its inner wall shows. Otherwise it may as well be a tin."""

    def bears(self, points: Array, normals: Array) -> Array:
        """Which facets could be on its walls, its rim, its floor or a sunken lid."""
        out = points[:, :2] - self.axis
        radii, heights = lengths(out), points[:, 2]
        bottom, top = self.profile[[0, -1], 1]
        beyond = radii - np.interp(heights, self.profile[:, 1], self.profile[:, 0])
        sideways = np.abs(out[:, 0] * normals[:, 1] - out[:, 1] * normals[:, 0]) / np.maximum(radii, 0.02)
        level, outward = lengths(normals[:, :2]) < SLOPING, (out * normals[:, :2]).sum(axis=1) > 0
        on_wall = (np.abs(beyond) < WALL) & (heights > bottom - WALL)
        if self.hollow:
            # The near wall hides the foot of the inner one, so its outside may go on lower than the profile does.
            on_wall |= outward & ~level & (np.abs(beyond) < WALL) & (heights > bottom - self.profile[:, 0].max())
            across = (heights < bottom + WALL / 2) & (heights > bottom - 2 * WALL)
        else:
            across = heights > top - WALL
        return (sideways < 2 * OFF_AXIS) & (heights < top + WALL) & (on_wall | (level & across & (beyond < 0)))


def with_vessels(bodies: Array, faces: Array, rough: Array, facets: Facets) -> tuple[Array, list[tuple[int, Vessel]]]:
    """Each facet's body, once every round wall has gathered the rest of its vessel; and a facet of each hollow one.

    Walls are looked for among faces and bodies, and inner ones also among `rough` faces, which tolerate more bend.
    Outer ones are not, since a rough face may span two stacked tins.
    """
    bodies, cups, sloping = bodies.copy(), [], lengths(facets.normals[:, :2]) > SLOPING
    for groups in (faces, rough, bodies):
        order = np.argsort(-np.bincount(groups, facets.areas))
        for group in order[np.bincount(groups, sloping)[order] >= FEWEST_FACETS]:
            own = groups == group
            vessel = _vessel_of(facets.centers[own], facets.normals[own], facets.areas[own])
            if vessel is None or (groups is rough and not vessel.hollow):
                continue
            on_it = np.bincount(bodies, facets.areas * vessel.bears(facets.centers, facets.normals))
            joined = (on_it > MOSTLY * np.bincount(bodies, facets.areas))[bodies]
            if (joined & own).any():
                bodies[joined] = bodies[facet := int((joined & own).argmax())]
                cups += [(facet, vessel)] * vessel.hollow
    for facet, cup in cups:
        if bodies[facet] not in (handles := np.flatnonzero(_handles(cup, bodies, facets))):
            bodies[np.isin(bodies, handles)] = bodies[facet]
    return bodies, cups


def _handles(cup: Vessel, bodies: Array, facets: Facets) -> Array:
    """For each body, whether it is small, and reaches out from the cup's wall with its feet off the table."""
    radii, heights = lengths(facets.centers[:, :2] - cup.axis) - cup.profile[:, 0].max(), facets.centers[:, 2]
    top = cup.profile[-1, 1]
    astray = (radii < 0) | (radii > HANDLE) | (heights > top + WALL) | (heights < max(WALL, top - 2 * HANDLE))
    small = np.bincount(bodies, facets.areas) < HANDLE_AREA
    return small & (np.bincount(bodies, astray) == 0) & (np.bincount(bodies, radii < HANDLE / 2) > 0)


def _vessel_of(points: Array, normals: Array, areas: Array) -> Vessel | None:
    """The vessel whose wall these facets are, if the lines of their normals meet at an upright axis."""
    slope = lengths(normals[:, :2])
    wall = slope > SLOPING
    if wall.sum() < FEWEST_FACETS:
        return None
    xy, facing, weights = points[wall, :2], normals[wall, :2] / slope[wall, None], areas[wall] / areas[wall].sum()
    across = facing[:, ::-1] * (1, -1)
    moments = across.T * weights @ across
    if np.linalg.eigvalsh(moments)[0] < ARC:
        return None
    axis = np.linalg.solve(moments, across.T * weights @ (across * xy).sum(axis=1))
    radii, inward = lengths(axis - xy), ((axis - xy) * facing).sum(axis=1)
    aimed = np.abs(inward) > radii * np.cos(OFF_AXIS)
    if weights @ aimed < 0.7 or not RADII[0] < weights @ radii < RADII[1]:
        return None
    profile = np.column_stack([radii, points[wall, 2]])[aimed]
    return Vessel(axis, profile[profile[:, 1].argsort()], bool(weights @ (aimed & (inward > 0)) > 0.25))


def fill_floor(labels: Array, number: int, vessel: Vessel, surface: Surface) -> None:
    """Give a vessel the unlabelled readings within its wall: a thin floor is too near the table to stand out."""
    radius, height = vessel.profile[0]
    free = (labels == 0) & (surface.depth > 0)
    points = pixels_of(surface.points, free)
    free[free] = (lengths(points[:, :2] - vessel.axis) < radius) & (points[:, 2] < height)
    # The table beneath a flaring wall, or beside a cup on a pedestal, shows outside the outline; a floor shows inside.
    own = labels == number
    for axis in (0, 1):
        free &= np.logical_or.accumulate(own, axis) & np.flip(np.logical_or.accumulate(np.flip(own, axis), axis), axis)
    labels[free] = number

"""Triangle meshes: their colours, their normals and their convex hulls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from surehand.robot.poses import Array, unit
from surehand.sim_envs.meshes.texture import Texture

HULL_CORNERS = 256  # a finer hull is thinned to about this many, which costs up to 1% of its size
CREASE = np.cos(np.radians(35))  # a face that is tilted further from its neighbours is shaded flat


def spread_directions(count: int) -> Array:
    """(count + 6, 3) unit vectors: the axes both ways, then an even spiral over the sphere."""
    z, turn = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - z * z)
    return np.vstack([np.eye(3), -np.eye(3), np.column_stack([ring * np.cos(turn), ring * np.sin(turn), z])])


def thinned_hull(points: Array, most: int) -> ConvexHull:
    """The convex hull of points (N, 3), with no more than about `most` corners."""
    corners = points[ConvexHull(points).vertices]
    if len(corners) > most:
        directions = spread_directions(most) / np.ptp(corners, axis=0)
        corners = corners[np.unique([np.argmax(corners @ direction) for direction in directions])]
    return ConvexHull(corners)


@dataclass(frozen=True, eq=False)
class Paint:
    """The colours of a mesh's F faces: a colour at each corner, multiplied by the face's texture if it has one."""

    colors: Array
    """(F, 3, 3) float32 red, green and blue in 0..1."""
    uv: Array
    """(F, 3, 2) float32 texture coordinates."""
    texture_of: Array
    """(F,) an index into `textures`, or -1."""
    textures: tuple[Texture, ...] = ()

    def at(self, faces: Array, weights: Array) -> Array:
        """(N, 3) the colours of pixels. `weights` (N, 3, 3) is barycentric: there, to the right and below."""
        colors, texture_of = np.vecmat(weights[:, 0], self.colors[faces]), self.texture_of[faces]
        for number, texture in enumerate(self.textures):
            if len(own := np.flatnonzero(texture_of == number)):
                colors[own] *= texture.sample(weights[own] @ self.uv[faces[own]])
        return colors


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles in a part's own frame."""

    vertices: Array
    faces: Array
    paint: Paint | None = None

    @cached_property
    def hull(self) -> ConvexHull:
        return thinned_hull(self.vertices, HULL_CORNERS)

    @cached_property
    def normals(self) -> Array:
        """(F, 3, 3) float32 unit normals at the corners of each face: smooth on curves, and sharp at creases."""
        corners = self.vertices[self.faces]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        around = [np.bincount(self.faces.ravel(), axis.repeat(3), len(self.vertices)) for axis in areas.T]
        smooth, flat = unit(np.column_stack(around))[self.faces], unit(areas)[:, None]
        # One crease at a vertex makes all its faces flat there, or a box's large side would bend towards a small one.
        tilted = np.bincount(self.faces.ravel(), (np.vecdot(smooth, flat) < CREASE).ravel(), len(self.vertices))
        return np.where((tilted > 0)[self.faces][..., None], flat, smooth).astype(np.float32)

    @cached_property
    def mass_properties(self) -> tuple[Array, Array]:
        """The centre (3,) and the covariance (3, 3) of a mass that fills the hull evenly. Scans are seldom closed."""
        inside = self.hull.points.mean(axis=0)
        corners = self.hull.points[self.hull.simplices] - inside  # each face makes a tetrahedron with that point
        shares, sums = np.abs(np.linalg.det(corners)), corners.sum(axis=1)
        shares /= shares.sum()
        center = shares @ sums / 4
        moments = (corners.mT @ corners + sums[:, :, None] * sums[:, None]) / 20
        return inside + center, np.tensordot(shares, moments, 1) - np.outer(center, center)

    def mapped(self, matrix: Array) -> "MappedMesh":
        """The mesh stretched or turned by `matrix` (3, 3), and centred on its new bounding box."""
        vertices = self.vertices @ matrix.T
        middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        return MappedMesh(vertices - middle, self.faces, self.paint, source=self, matrix=matrix, middle=middle)


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedMesh(Mesh):
    """Derives what is slow to compute from its source, so that a mesh collides alike however it is turned."""

    source: Mesh
    matrix: Array
    middle: Array

    def carried(self, points: Array) -> Array:
        """Where the mapping takes points (N, 3) of the source."""
        return points @ self.matrix.T - self.middle

    @cached_property
    def hull(self) -> ConvexHull:
        return ConvexHull(self.carried(self.source.hull.points))

    @cached_property
    def normals(self) -> Array:
        turned = self.source.normals.reshape(-1, 3) @ np.linalg.inv(self.matrix).astype(np.float32)
        return unit(turned).reshape(-1, 3, 3)

"""Triangle meshes: their colours, their normals and their convex hulls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from surehand.robot.poses import Array, unit
from surehand.sim_envs.meshes.texture import Texture

MAX_HULL_CORNERS = 256  # a finer hull is simplified to about this many corners, which shrinks it by up to 1%
CREASE_COSINE = np.cos(np.radians(35))  # a face that is tilted more than this from its neighbours is flat-shaded


def spread_directions(count: int) -> Array:
    """(count + 6, 3) unit vectors: the six axis directions, then a Fibonacci spiral over the sphere."""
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
        """The colours (N, 3) of pixels that show `faces` (N,).

        `weights` (N, 3, 3) holds the barycentric coordinates of each pixel, of its right neighbour and of the pixel
        below.
        """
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
        return thinned_hull(self.vertices, MAX_HULL_CORNERS)

    @cached_property
    def normals(self) -> Array:
        """(F, 3, 3) float32 unit normals at the corners of each face: smooth on curves, and sharp at creases."""
        corners = self.vertices[self.faces]
        areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        around = [np.bincount(self.faces.ravel(), axis.repeat(3), len(self.vertices)) for axis in areas.T]
        smooth, flat = unit(np.column_stack(around))[self.faces], unit(areas)[:, None]
        # A crease at a vertex makes all its faces flat there. Otherwise a box's large side would be shaded as if it
        # curved into a small side.
        tilted = np.bincount(self.faces.ravel(), (np.vecdot(smooth, flat) < CREASE_COSINE).ravel(), len(self.vertices))
        return np.where((tilted > 0)[self.faces][..., None], flat, smooth).astype(np.float32)

    @cached_property
    def mass_properties(self) -> tuple[Array, Array]:
        """The centre of mass (3,) and the covariance (3, 3) of a uniform solid that fills the hull.

        The hull is used because scans are seldom closed.
        """
        inside = self.hull.points.mean(axis=0)
        corners = self.hull.points[self.hull.simplices] - inside  # each face makes a tetrahedron with that point
        shares, sums = np.abs(np.linalg.det(corners)), corners.sum(axis=1)
        shares /= shares.sum()
        center = shares @ sums / 4
        moments = (corners.mT @ corners + sums[:, :, None] * sums[:, None]) / 20
        return inside + center, np.tensordot(shares, moments, 1) - np.outer(center, center)

    def mapped(self, matrix: Array) -> "MappedMesh":
        """Return the mesh scaled or rotated by `matrix` (3, 3), and centred on its new bounding box."""
        vertices = self.vertices @ matrix.T
        middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        return MappedMesh(vertices - middle, self.faces, self.paint, source=self, matrix=matrix, middle=middle)


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedMesh(Mesh):
    """A scaled or rotated mesh.

    The hull and the normals are transformed from the source mesh rather than recomputed. That is faster, and the mesh
    collides in the same way in every orientation.
    """

    source: Mesh
    matrix: Array
    middle: Array

    def map_points(self, points: Array) -> Array:
        """Transform points (N, 3) from the source mesh's frame to this mesh's frame."""
        return points @ self.matrix.T - self.middle

    @cached_property
    def hull(self) -> ConvexHull:
        return ConvexHull(self.map_points(self.source.hull.points))

    @cached_property
    def normals(self) -> Array:
        turned = self.source.normals.reshape(-1, 3) @ np.linalg.inv(self.matrix).astype(np.float32)
        return unit(turned).reshape(-1, 3, 3)

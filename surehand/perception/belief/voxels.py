"""The workspace as a grid of voxels, each of which is unseen, free or occupied."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numba import njit

from surehand.forking import SharedOnFork
from surehand.perception.geometry.depth import empty_until, pixels_of
from surehand.perception.view import View
from surehand.robot.poses import Array, invert
from surehand.robot.profile import Box
from surehand.robot.values import CACHED_ARMS

VOXEL = 0.01  # metres
UNSEEN, FREE, OCCUPIED = 0, 1, 2
# A voxel becomes free once a ray passes this many metres beyond its centre. An occupied voxel needs a wider margin.
UNSEEN_RAY_MARGIN, OCCUPIED_RAY_MARGIN = 0.002, 0.015


@dataclass(frozen=True, eq=False)
class Grid(SharedOnFork):
    origin: Array
    shape: tuple[int, int, int]

    @cached_property
    def centers(self) -> Array:
        """The voxel centres (X, Y, Z, 3), in the base frame."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1)

    @cached_property
    def axes(self) -> tuple[Array, ...]:
        """The centres' coordinates along each of x, y and z."""
        return tuple(low + (np.arange(count) + 0.5) * VOXEL for low, count in zip(self.origin, self.shape, strict=True))

    def cells(self, points: Array, outside: bool = True) -> Array:
        """Return the flat index of the voxel nearest to each point (N, 3).

        `outside=False` drops points off the grid.
        """
        cells = np.empty(len(points), np.intp)
        return cells[: _find_cells(cells, np.ascontiguousarray(points, float), self.origin, *self.shape, outside)]

    def marked(self, points: Array) -> Array:
        """Return a boolean grid that marks the voxels containing any of the points (N, 3)."""
        marks = np.zeros(self.shape, bool)
        marks.put(self.cells(points, outside=False), True)
        return marks


@njit(cache=True)
def _find_cells(cells: Array, points: Array, origin: Array, nx: int, ny: int, nz: int, outside: bool) -> int:
    count = 0
    for p in range(len(points)):
        x = (points[p, 0] - origin[0]) / VOXEL
        y = (points[p, 1] - origin[1]) / VOXEL
        z = (points[p, 2] - origin[2]) / VOXEL
        if outside or (0 <= x < nx and 0 <= y < ny and 0 <= z < nz):
            i, j, k = min(max(int(x), 0), nx - 1), min(max(int(y), 0), ny - 1), min(max(int(z), 0), nz - 1)
            cells[count] = (i * ny + j) * nz + k
            count += 1
    return count


@lru_cache(maxsize=CACHED_ARMS)
def grid_for(workspace: Box) -> Grid:
    x, y, z = np.ceil(workspace.size / VOXEL - 1e-6).astype(int).tolist()
    return Grid(np.array(workspace.low), (x, y, z))


class Voxels:
    """Each observation overwrites a voxel's state. Seeing a voxel twice does not raise confidence."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.state = np.full(grid.shape, UNSEEN, np.int8)
        self.depth_doubt = np.ones(grid.shape, np.float32)
        """For each occupied voxel, the uncertainty in [0, 1] of its best depth reading so far."""
        self.hole = np.zeros(grid.shape, bool)
        """Whether a ray through the voxel returned no depth."""

    def fuse(self, view: View) -> None:
        """Free the voxels that the view's rays passed through, and mark the voxels that they hit as occupied."""
        frame, surface = view.working, view.working_surface
        travelled, holes = view.reach
        reach, wide_reach = (empty_until(travelled, size, holes) for size in (3, 7))
        T_camera_base = invert(frame.T_base_camera)
        projection = np.vstack([frame.K[:2] @ T_camera_base[:3], T_camera_base[2]])
        _carve(self.state, self.hole, *self.grid.axes, projection, reach, wide_reach)
        # The lowest layer is too close to the table for depth to resolve, so it is free wherever the next layer is.
        lowest = self.state[..., 0]
        lowest[self.state[..., 1] == FREE] = FREE

        hits = view.working_foreground & surface.reliable
        cells = self.grid.cells(pixels_of(surface.points, hits))
        counts = np.bincount(cells)
        hit = np.flatnonzero(counts > 0)
        self.state.put(hit, OCCUPIED)
        doubt = np.bincount(cells, surface.doubt(hits))[hit] / counts[hit]
        self.depth_doubt.put(hit, np.minimum(self.depth_doubt.take(hit), doubt))

    def sweep(self, points: Array) -> None:
        """Mark unseen voxels at these points as free, because the robot's body was there."""
        self.state[self.grid.marked(points) & (self.state == UNSEEN)] = FREE

    def forget(self, region: Array) -> None:
        self.state[region] = UNSEEN
        self.depth_doubt[region] = 1


@njit(cache=True)
def _carve(state: Array, hole: Array, xs: Array, ys: Array, zs: Array, P: Array, reach: Array, wide: Array) -> None:
    """Free the voxels that rays passed, and mark depth holes. `P` (3, 4) projects a point to its pixel and depth."""
    height, width = reach.shape
    for i in range(len(xs)):
        for j in range(len(ys)):
            u = P[0, 0] * xs[i] + P[0, 1] * ys[j] + P[0, 3]
            v = P[1, 0] * xs[i] + P[1, 1] * ys[j] + P[1, 3]
            w = P[2, 0] * xs[i] + P[2, 1] * ys[j] + P[2, 3]
            for k in range(len(zs)):
                depth = w + P[2, 2] * zs[k]
                if state[i, j, k] == FREE or depth < 1e-6:
                    continue
                column, row = (u + P[0, 2] * zs[k]) / depth + 0.5, (v + P[1, 2] * zs[k]) / depth + 0.5
                if 0 <= column < width and 0 <= row < height:
                    pixel = int(row), int(column)
                    hole[i, j, k] |= reach[pixel] == 0
                    until = (
                        wide[pixel] - OCCUPIED_RAY_MARGIN
                        if state[i, j, k] == OCCUPIED
                        else reach[pixel] - UNSEEN_RAY_MARGIN
                    )
                    if depth < until:
                        state[i, j, k] = FREE

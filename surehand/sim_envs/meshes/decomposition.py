"""Splits a concave mesh into convex pieces for collision. CoACD is slow, so the pieces are cached on disk."""

import hashlib
import sys
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from filelock import FileLock
from scipy.spatial import ConvexHull, KDTree

from surehand.errors import InputError
from surehand.files import cache_folder, write_atomically
from surehand.robot.poses import Array
from surehand.sim_envs.meshes.mesh import Mesh, thinned_hull

CACHE_VERSION = 2  # raise it whenever a change below alters the pieces
MIN_HULL_FILL = 0.85  # a closed mesh that fills this fraction of its hull collides as its hull
# The next three lengths are fractions of the mesh's longest extent.
MAX_HULL_GAP = 0.05  # a mesh that is everywhere this close to its hull also collides as its hull
PIECE_OVERLAP = 0.01  # neighbouring pieces overlap by this much
MIN_PIECE_THICKNESS = 0.002
FITTING_SAMPLES, PIECE_CORNERS = 30_000, 24
# These settings are coarse, so that an object takes seconds. CoACD only chooses the cuts, and the pieces are then
# fitted to the true surface.
COACD_SETTINGS = {
    "threshold": 0.14,
    "max_convex_hull": 32,
    "preprocess_mode": "on",
    "preprocess_resolution": 10,
    "resolution": 500,
    "mcts_nodes": 10,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,  # with 1, CoACD spends minutes slicing a cup into rings
}


@lru_cache(maxsize=256)
def convex_pieces(mesh: Mesh, name: str) -> tuple[Array, ...]:
    """Return the corners (N, 3) of each convex piece. `name` is printed on stderr if CoACD has to run."""
    digest = hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes()).hexdigest()
    try:
        path = cache_folder("collision") / f"{digest}-v{CACHE_VERSION}.safetensors"
        if pieces := _stored(path):
            return pieces
        with FileLock(path.with_suffix(".lock")):  # a second worker waits, and then finds the file
            if not (pieces := _stored(path)):
                pieces = _decomposed(mesh, name)
                write_atomically(path, safetensors.numpy.save({f"{n:04}": piece for n, piece in enumerate(pieces)}))
            return pieces
    except (InputError, OSError) as error:
        warnings.warn(f"Collision shapes cannot be kept for the next run: {error}", RuntimeWarning, stacklevel=1)
        return _decomposed(mesh, name)


def _stored(path: Path) -> tuple[Array, ...]:
    """The cached pieces; empty if the file is missing or damaged."""
    with suppress(OSError, safetensors.SafetensorError):
        return tuple(piece for _, piece in sorted(safetensors.numpy.load(path.read_bytes()).items()))
    return ()


def _decomposed(mesh: Mesh, name: str) -> tuple[Array, ...]:
    length, hull = np.ptp(mesh.vertices, axis=0).max(), mesh.hull
    surface = _samples(mesh.vertices[mesh.faces], FITTING_SAMPLES) / length
    gaps = KDTree(surface).query(_samples(hull.points[hull.simplices], 1000) / length)[0]
    if gaps.max() < MAX_HULL_GAP or _enclosed_volume(mesh) > MIN_HULL_FILL * hull.volume:
        return (hull.points,)
    import coacd  # a native library that most scenes never need

    print(f"Working out the collision shape of {name}. This is done once.", file=sys.stderr, flush=True)
    coacd.set_log_level("off")
    cells = [
        ConvexHull(cell)
        for cell, _ in coacd.run_coacd(coacd.Mesh(mesh.vertices / length, mesh.faces), **COACD_SETTINGS)
    ]
    # The hull's corners come first and are all kept, so that the pieces rest in the poses that `resting_poses` gives.
    points = np.vstack(
        [hull.points / length, surface, mesh.vertices[:: 1 + len(mesh.vertices) // FITTING_SAMPLES] / length]
    )
    outside = np.array([(points @ cell.equations[:, :3].T + cell.equations[:, 3]).max(axis=1) for cell in cells])
    members = (np.flatnonzero(own) for own in outside < outside.min(axis=0).clip(0) + PIECE_OVERLAP)
    return tuple(length * _fitted(points[own], points[own[own < len(hull.points)]]) for own in members if len(own) > 3)


def _enclosed_volume(mesh: Mesh) -> float:
    """The volume inside a closed surface. An open surface, such as a bowl made of a single sheet, gives 0."""
    edges = np.sort(mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)) @ np.array([len(mesh.vertices), 1])
    closed = (np.unique(edges, return_counts=True)[1] % 2 == 0).all()
    return float(np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6) if closed else 0.0


def _fitted(points: Array, kept: Array) -> Array:
    """The corners of a simple convex solid around `points`. The solid includes every point in `kept`."""
    thinnest = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    if np.ptp(points @ thinnest) < MIN_PIECE_THICKNESS:
        points = np.vstack([points - MIN_PIECE_THICKNESS / 2 * thinnest, points + MIN_PIECE_THICKNESS / 2 * thinnest])
    corners = np.vstack([thinned_hull(points, PIECE_CORNERS).points, kept])
    return corners[ConvexHull(corners).vertices]


def _samples(triangles: Array, count: int) -> Array:
    """(count, 3) points spread evenly over `triangles` (F, 3, 3). The result is deterministic."""
    rng = np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    return np.vecmat(rng.dirichlet(np.ones(3), count), triangles[rng.choice(len(areas), count, p=areas / areas.sum())])

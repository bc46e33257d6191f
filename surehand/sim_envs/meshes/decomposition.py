"""Splits a concave mesh into convex pieces for the engines to collide with. CoACD is slow, so they are kept on disk."""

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

VERSION = 2  # raise it when anything below changes the pieces
FILLED = 0.85  # a closed mesh that fills this share of its hull collides as its hull
# Lengths here are shares of the mesh's longest extent.
CONVEX = 0.05  # so does any mesh whose hull is nowhere further from it than this
SEAM = 0.01  # neighbouring pieces overlap by this much
SHEET = 0.002  # the least thickness of a piece
SAMPLES, PIECE_CORNERS = 30_000, 24
# Coarse, so that an object takes seconds. CoACD only chooses the cuts: the pieces are then fitted to the true surface.
COACD = {
    "threshold": 0.14,
    "max_convex_hull": 32,
    "preprocess_mode": "on",
    "preprocess_resolution": 10,
    "resolution": 500,
    "mcts_nodes": 10,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,  # with 1, it slices a cup into rings for minutes
}


@lru_cache(maxsize=256)
def convex_pieces(mesh: Mesh, name: str) -> tuple[Array, ...]:
    """The corners (N, 3) of each piece. `name` is for the line on stderr that says when CoACD must run."""
    digest = hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes()).hexdigest()
    try:
        path = cache_folder("collision") / f"{digest}-v{VERSION}.safetensors"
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
    """Nothing if the file is missing or damaged."""
    with suppress(OSError, safetensors.SafetensorError):
        return tuple(piece for _, piece in sorted(safetensors.numpy.load(path.read_bytes()).items()))
    return ()


def _decomposed(mesh: Mesh, name: str) -> tuple[Array, ...]:
    length, hull = np.ptp(mesh.vertices, axis=0).max(), mesh.hull
    surface = _samples(mesh.vertices[mesh.faces], SAMPLES) / length
    gaps = KDTree(surface).query(_samples(hull.points[hull.simplices], 1000) / length)[0]
    if gaps.max() < CONVEX or _enclosed_volume(mesh) > FILLED * hull.volume:
        return (hull.points,)
    import coacd  # a native library that most scenes never need

    print(f"Working out the collision shape of {name}. This is done once.", file=sys.stderr, flush=True)
    coacd.set_log_level("off")
    cells = [ConvexHull(cell) for cell, _ in coacd.run_coacd(coacd.Mesh(mesh.vertices / length, mesh.faces), **COACD)]
    # The hull's corners come first and are all kept, so that the pieces rest as `resting_poses` says.
    points = np.vstack([hull.points / length, surface, mesh.vertices[:: 1 + len(mesh.vertices) // SAMPLES] / length])
    outside = np.array([(points @ cell.equations[:, :3].T + cell.equations[:, 3]).max(axis=1) for cell in cells])
    members = (np.flatnonzero(own) for own in outside < outside.min(axis=0).clip(0) + SEAM)
    return tuple(length * _fitted(points[own], points[own[own < len(hull.points)]]) for own in members if len(own) > 3)


def _enclosed_volume(mesh: Mesh) -> float:
    """Zero unless the surface is closed: a bowl of a single sheet holds nothing."""
    edges = np.sort(mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)) @ np.array([len(mesh.vertices), 1])
    closed = (np.unique(edges, return_counts=True)[1] % 2 == 0).all()
    return float(np.linalg.det(mesh.vertices[mesh.faces]).sum() / 6) if closed else 0.0


def _fitted(points: Array, kept: Array) -> Array:
    """The few corners of a solid round `points`, with all of `kept` among them."""
    thinnest = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    if np.ptp(points @ thinnest) < SHEET:
        points = np.vstack([points - SHEET / 2 * thinnest, points + SHEET / 2 * thinnest])
    corners = np.vstack([thinned_hull(points, PIECE_CORNERS).points, kept])
    return corners[ConvexHull(corners).vertices]


def _samples(triangles: Array, count: int) -> Array:
    """(count, 3) points spread evenly over triangles (F, 3, 3), the same ones every time."""
    rng = np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1)
    return np.vecmat(rng.dirichlet(np.ones(3), count), triangles[rng.choice(len(areas), count, p=areas / areas.sum())])

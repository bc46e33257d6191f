"""Gives both physics engines a link's mesh in a format that they read: OBJ or binary STL."""

import hashlib
import io
import re
from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

from surehand.errors import InputError
from surehand.files import cache_folder, decode, read_bytes, write_atomically
from surehand.robot.poses import Array

SUFFIXES = (".stl", ".obj", ".dae", ".ply")
MAX_STL_TRIANGLES = 200_000  # MuJoCo refuses a larger STL file
STL_HEADER_BYTES = 84
STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
MIN_THICKNESS = 0.01  # as a share of a mesh's length; a flat mesh has no convex hull, so it is thickened to this
MIN_PIECE_THICKNESS = 1e-6  # in a mesh's own units; a piece that is thinner than this has no convex hull


def engine_mesh(path: Path, hull_only: bool = False) -> Path:
    """Return `path` if the engines read it as it is, or else a cached OBJ file of the mesh's convex hull.

    The hull loses nothing, since the engines and the clearance checks all treat a mesh as convex. `hull_only` converts
    any file. It suits visual meshes, which are often open, flat or made of many parts.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"The mesh {path} is not an STL, OBJ, DAE or PLY file. Export it as STL, with z up.")
    raw = read_bytes(path)
    if not hull_only and (_is_plain_obj(decode(raw)) if suffix == ".obj" else suffix == ".stl" and _is_plain_stl(raw)):
        return path
    converted = cache_folder("link-meshes") / f"{hashlib.sha256(raw).hexdigest()[:24]}.obj"
    if not converted.is_file():
        try:
            hull = _hull_obj(_vertices(raw, suffix))
        except Exception as error:  # the mesh libraries raise whatever a damaged file happens to cause
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"Cannot read the mesh {path}: {reason}. Export it again, as STL.") from None
        write_atomically(converted, hull)
    return converted


def convex_pieces(obj: str) -> list[Array]:
    """Return the vertices (N, 3) of each object in OBJ text, or [] unless each is a solid with its own vertices."""
    objects = re.split(r"(?m)^o\s", obj)
    pieces = [np.array(re.findall(r"(?m)^v\s+(\S+)\s+(\S+)\s+(\S+)", text), float) for text in objects]
    solid = all(
        len(piece) > 3 and np.linalg.matrix_rank(piece - piece[0], MIN_PIECE_THICKNESS) == 3 for piece in pieces[1:]
    )
    return pieces[1:] if solid and not len(pieces[0]) else []


def _is_plain_obj(obj: str) -> bool:
    """Whether the text has one part, or solid pieces. Of any other parts, MuJoCo would read only the first."""
    faces = obj[obj.find("\nf ") : obj.rfind("\nf ")]
    try:
        return not re.search(r"(?m)^[og]\b", faces) or len(convex_pieces(obj)) > 1
    except ValueError:  # a damaged number, which the conversion then reports
        return False


def _binary_stl_triangles(raw: bytes) -> int:
    """Return the number of triangles in a binary STL file, or 0 for any other file."""
    count = int.from_bytes(raw[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
    return count if STL_HEADER_BYTES + count * STL_TRIANGLE.itemsize <= len(raw) else 0


def _is_plain_stl(raw: bytes) -> bool:
    count = _binary_stl_triangles(raw)
    return 0 < count <= MAX_STL_TRIANGLES and len(raw) == STL_HEADER_BYTES + count * STL_TRIANGLE.itemsize


def _vertices(raw: bytes, suffix: str) -> Array:
    """Return the (N, 3) vertices of a mesh file."""
    if suffix == ".dae":
        return _collada_vertices(raw)
    if suffix == ".stl" and (count := _binary_stl_triangles(raw)):
        return np.frombuffer(raw, STL_TRIANGLE, count, STL_HEADER_BYTES)["corners"].reshape(-1, 3).astype(float)
    import trimesh  # slow to import, and most robots need no conversion

    return np.asarray(trimesh.load_mesh(io.BytesIO(raw), suffix[1:], process=False, skip_materials=True).vertices)


def _collada_vertices(raw: bytes) -> Array:
    """Apply the file's node transforms and its unit, but not its `up_axis`, as RViz and MoveIt do."""
    import collada

    document = collada.Collada(io.BytesIO(raw))
    primitives = [part for shape in document.scene.objects("geometry") for part in shape.primitives() if len(part)]
    vertices = np.concatenate([np.empty((0, 3)), *(part.vertex[part.vertex_index.ravel()] for part in primitives)])
    return vertices * (document.assetInfo.unitmeter or 1.0)


def _hull_obj(vertices: Array) -> str:
    """Return the text of an OBJ file of the convex hull of `vertices` (N, 3)."""
    vertices = np.unique(vertices, axis=0)
    if len(vertices) < 3:
        raise ValueError("it holds no triangles")
    centred = vertices - vertices.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2]
    length, _, thickness = np.ptp(centred @ axes.T, axis=0)
    if thickness < MIN_THICKNESS * length:
        offset = axes[2] * MIN_THICKNESS * length / 2
        vertices = np.concatenate([vertices - offset, vertices + offset])
    hull = ConvexHull(vertices[ConvexHull(vertices).vertices])
    a, b, c = hull.points[hull.simplices].swapaxes(0, 1)
    outward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1) > 0
    faces = np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1]) + 1
    return "".join(
        [*(f"v {x:.9g} {y:.9g} {z:.9g}\n" for x, y, z in hull.points), *(f"f {i} {j} {k}\n" for i, j, k in faces)]
    )

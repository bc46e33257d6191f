"""Users' own shapes, read from mesh files."""

import hashlib
import io
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from surehand.errors import InputError
from surehand.files import decode, read_bytes
from surehand.robot.poses import Array
from surehand.sim_envs.scene_values import LARGEST, SMALLEST, THINNEST, in_metres, listed
from surehand.sim_envs.shapes import Mesh, Part, Size

FORMATS = ("obj", "stl", "ply")
MAX_BYTES, MAX_FACES = 30_000_000, 100_000
FLAT = 1e-4  # a shape thinner than this share of its length has no hull to collide with


@dataclass(frozen=True)
class MeshFile:
    """A file's triangles, centred on their bounding box and in the file's own unit."""

    path: Path
    digest: str = field(repr=False)
    extents: Size
    mesh: Mesh = field(compare=False, repr=False)

    def check_metres(self) -> None:
        """Refuse a file that cannot be in metres."""
        measured = f"mesh: {self.path.name} measures {listed(self.extents)}, and is read as metres"
        if max(self.extents) > LARGEST:
            raise InputError(f"{measured}. Add size = {in_metres(self.extents)}.")
        if max(self.extents) < SMALLEST or min(self.extents) < THINNEST:
            raise InputError(f"{measured}, which is too small. Add size = [x, y, z] in metres.")


def read_mesh(path: Path) -> MeshFile:
    """Read the geometry alone: no material or texture that the file names is opened."""
    form = path.suffix.lower().removeprefix(".")
    if form not in FORMATS:
        raise InputError(f"{path.name} is not of a known format. Export it as one of: {', '.join(FORMATS)}.")
    raw = read_bytes(path, MAX_BYTES)
    vertices, faces = _triangles(raw, form, path)
    if len(faces) > MAX_FACES:
        raise InputError(f"{path} has {len(faces):,} faces, and the limit is {MAX_FACES:,}. Decimate it.")
    corners = vertices[faces].reshape(-1, 3)
    if not (np.abs(corners) < 1e30).all():
        raise InputError(f"{path} has a vertex that is not a finite number. Export it again.")
    vertices, inverse = np.unique(corners, axis=0, return_inverse=True)
    faces = inverse.reshape(-1, 3).astype(np.int32)
    spread = np.linalg.svd(vertices - vertices.mean(axis=0), compute_uv=False)
    if len(vertices) < 4 or spread[2] <= FLAT * spread[0]:
        raise InputError(f"{path} is flat. Give it some thickness, or use a thin box.")
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    vertices -= (low + high) / 2
    if np.linalg.det(vertices[faces]).sum() < 0:  # inside out, as after mirroring
        faces = faces[:, ::-1].copy()
    return MeshFile(
        path.resolve(), hashlib.sha256(raw).hexdigest(), tuple((high - low).tolist()), Mesh(vertices, faces)
    )


@lru_cache(maxsize=64)
def mesh_part(source: MeshFile, size: Size) -> Part:
    """The mesh stretched to `size`, with the centre of its underside at the object's origin."""
    x, y, z = size
    mesh = Mesh(source.mesh.vertices * np.divide(size, source.extents), source.mesh.faces)
    return Part("mesh", (x / 2, y / 2, z / 2), (0, 0, z / 2), mesh=mesh)


def _triangles(raw: bytes, form: str, path: Path) -> tuple[Array, Array]:
    import trimesh  # slow to import, and most scenes have no mesh

    binary_stl = len(raw) == 84 + 50 * int.from_bytes(raw[80:84], "little")
    if form == "obj" or (form == "stl" and not binary_stl):
        lines = (" ".join(line.partition("#")[0].split()) for line in decode(raw).split("\n"))
        raw = "\n".join([*lines, ""]).encode()
    broken = f"{path} is damaged, or is no {form.upper()} file with faces. Export it again."
    try:
        loaded = trimesh.load_mesh(io.BytesIO(raw), file_type=form, process=False, skip_materials=True)
        vertices, faces = np.asarray(loaded.vertices, float), np.asarray(loaded.faces)
    except Exception as error:  # the parsers raise whatever a damaged file happens to cause
        raise InputError(broken) from error
    if not faces.size or vertices.shape[1:] != (3,) or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(broken)
    return vertices, faces


def _source(value: Any) -> MeshFile:
    if isinstance(value, MeshFile):
        return value
    if not isinstance(value, str | Path):
        raise InputError(f'expected the path of a file, such as "part.obj", not {value!r}')
    return read_mesh(Path(value))


MeshSource = Annotated[MeshFile, PlainValidator(_source), PlainSerializer(lambda source: str(source.path))]

"""Reads users' mesh files, and turns them into parts of scene objects."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator
from scipy.spatial.transform import Rotation

from surehand.errors import InputError
from surehand.files import read_bytes
from surehand.robot.poses import Array
from surehand.robot.values import Vec3
from surehand.sim_envs.meshes.assets import Assets
from surehand.sim_envs.meshes.decomposition import convex_pieces
from surehand.sim_envs.meshes.formats import FORMATS, Surface
from surehand.sim_envs.meshes.mesh import MappedMesh, Mesh, Paint
from surehand.sim_envs.scenes.resting import resting_poses
from surehand.sim_envs.scenes.scene_values import MAX_EXTENT, MIN_EXTENT, MIN_LONGEST_EXTENT, format_list, in_metres
from surehand.sim_envs.scenes.shapes import COLORS, Part, Quaternion, Size

MAX_BYTES, MAX_FACES = 100_000_000, 600_000  # YCB's finest scans have 524,288 faces
MIN_RELATIVE_THICKNESS = 1e-4  # a mesh thinner than this fraction of its length has no usable collision hull


@dataclass(frozen=True)
class MeshFile:
    """A file's triangles, centred on their bounding box and in the file's own unit."""

    path: Path
    digest: str = field(repr=False)
    extents: Size
    mesh: Mesh = field(compare=False, repr=False)
    color: Vec3 | None = field(compare=False, repr=False)
    """The mesh's single colour, or white if the file gives none. None if there is a texture or several colours."""
    problems: tuple[str, ...] = field(compare=False, repr=False)
    """One message for each material or texture that the file refers to but that could not be used."""

    @property
    def volume(self) -> float:
        """The volume of the convex hull, in the file's unit cubed."""
        return float(self.mesh.hull.volume)

    def resting_poses(self) -> list[tuple[Quaternion, float]]:
        """Each `orientation` in which the mesh rests on a table, with its probability, most likely first.

        In each pose, the smallest rectangle around the footprint has its longer side along x.
        """
        return list(self._resting_poses)

    @cached_property
    def _resting_poses(self) -> list[tuple[Quaternion, float]]:
        return resting_poses(self.mesh)

    def check_metres(self) -> None:
        """Raise `InputError` if the mesh is too large or too small to be in metres."""
        measured = f"mesh: {self.path.name} measures {format_list(self.extents)}, and is read as metres"
        if max(self.extents) > MAX_EXTENT:
            raise InputError(f"{measured}. Add size = {in_metres(self.extents)}.")
        if max(self.extents) < MIN_LONGEST_EXTENT or min(self.extents) < MIN_EXTENT:
            raise InputError(f"{measured}, which is too small. Add size = [x, y, z] in metres.")


def read_mesh(path: str | Path) -> MeshFile:
    """Read a mesh with its colours and textures. A process parses each file once, unless the file changes."""
    path = Path(path)
    if path.suffix.lower().removeprefix(".") not in FORMATS:
        raise InputError(f"{path.name} is not of a known format. Export it as one of: {', '.join(FORMATS)}.")
    digest = hashlib.sha256(read_bytes(path, MAX_BYTES)).hexdigest()
    return _parsed(path.parent.resolve() / path.name, digest)  # for a symlink, textures are beside the link


@lru_cache(maxsize=256)
def _parsed(path: Path, digest: str) -> MeshFile:
    assets = Assets(path)
    surfaces = _surfaces(path, assets)
    corners = np.concatenate([surface.corners for surface in surfaces]).reshape(-1, 3)
    _check_faces(path, len(corners) // 3)
    if not (np.abs(corners) < 1e30).all():
        raise InputError(f"{path} has a vertex that is not a finite number. Export it again.")
    vertices, inverse = np.unique(corners, axis=0, return_inverse=True)
    spread = np.linalg.svd(vertices - vertices.mean(axis=0), compute_uv=False)
    if len(vertices) < 4 or spread[2] <= MIN_RELATIVE_THICKNESS * spread[0]:
        raise InputError(f"{path} is flat. Give it some thickness, or use a thin box.")
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    vertices -= (low + high) / 2
    faces = inverse.reshape(-1, 3).astype(np.int32)
    order = [0, 1, 2] if np.linalg.det(vertices[faces]).sum() >= 0 else [2, 1, 0]  # flip an inside-out mesh
    color, paint = _colors(surfaces, order)
    mesh = Mesh(vertices, np.ascontiguousarray(faces[:, order]), paint)
    return MeshFile(path, digest, tuple((high - low).tolist()), mesh, color, tuple(assets.problems))


def _surfaces(path: Path, assets: Assets) -> list[Surface]:
    form, raw = path.suffix.lower().removeprefix("."), read_bytes(path, MAX_BYTES)
    if form == "obj" and raw.count(b"\nf ") > MAX_FACES:  # refused before the slow parse
        _check_faces(path, sum(line.count(b" ") - 2 for line in raw.split(b"\n") if line.startswith(b"f ")))
    broken = f"{path} is damaged, or has no faces in {form.upper()} format. Export it again."
    try:
        surfaces = [surface for surface in FORMATS[form](raw, assets) if len(surface.corners)]
    except InputError as error:
        raise InputError(f"{path} {error}.") from None
    except Exception as error:  # the parsers raise whatever a damaged file happens to cause
        raise InputError(broken) from error
    if not surfaces or any(surface.corners.shape[1:] != (3, 3) for surface in surfaces):
        raise InputError(broken)
    return surfaces


def _check_faces(path: Path, count: int) -> None:
    if count > MAX_FACES:
        raise InputError(f"{path} has {count:,} faces, and the limit is {MAX_FACES:,}. Decimate it.")


def _colors(surfaces: list[Surface], order: list[int]) -> tuple[Vec3 | None, Paint | None]:
    """Return (colour, None) if the surfaces have one colour, otherwise (None, paint) with face corners in `order`."""
    textures = tuple(dict.fromkeys(surface.texture for surface in surfaces if surface.texture))
    colors, uv, texture_of = [], [], []
    for surface in surfaces:
        count, plain = len(surface.corners), (1.0, 1.0, 1.0) if surface.texture else COLORS["white"]
        colors.append(np.broadcast_to(plain if surface.colors is None else surface.colors, (count, 3, 3)))
        uv.append(np.zeros((count, 3, 2)) if surface.uv is None else surface.uv)
        texture_of.append(np.full(count, textures.index(surface.texture) if surface.texture else -1))
    rgb, places = np.nan_to_num(np.concatenate(colors)[:, order]).clip(0, 1), np.concatenate(uv)[:, order]
    if not textures and (rgb == rgb[0, 0]).all():
        return tuple(rgb[0, 0].tolist()), None
    return None, Paint(rgb.astype(np.float32), places.astype(np.float32), np.concatenate(texture_of), textures)


@lru_cache(maxsize=128)
def mesh_part(source: MeshFile, size: Size, orientation: Quaternion | None = None) -> Part:
    """The mesh scaled to `size` and then rotated, with the centre of its underside at the object's origin."""
    turn = np.eye(3) if orientation is None else Rotation.from_quat(orientation).as_matrix()
    mesh = source.mesh.mapped(turn * np.divide(size, source.extents))
    x, y, z = size if orientation is None else np.ptp(mesh.vertices, axis=0).tolist()
    return Part("mesh", (x / 2, y / 2, z / 2), (0, 0, z / 2), mesh=mesh)


def collision_pieces(part: Part, source: MeshFile | None) -> list[Array]:
    """The corners (N, 3) of each convex collision piece of a mesh part, in the object's frame."""
    assert part.mesh is not None
    if source is None or not isinstance(part.mesh, MappedMesh):
        return [part.mesh.hull.points + part.center]
    return [part.mesh.map_points(piece) + part.center for piece in convex_pieces(source.mesh, str(source.path))]


def _source(value: Any) -> MeshFile:
    if isinstance(value, MeshFile):
        return value
    if not isinstance(value, str | Path):
        raise InputError(f'expected the path of a file, such as "part.obj", not {value!r}')
    return read_mesh(value)


MeshSource = Annotated[MeshFile, PlainValidator(_source), PlainSerializer(lambda source: str(source.path))]

"""Reads a folder of scanned objects, from which tasks draw. docs/scenes.md describes the folder."""

import hashlib
import json
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from surehand.errors import InputError, describe, pick
from surehand.files import read_bytes, read_toml
from surehand.forking import SharedOnFork
from surehand.robot.values import Record
from surehand.sim_envs.meshes.formats import FORMATS
from surehand.sim_envs.scenes import scene_values as values

VERSION = 1
DESCRIPTION_FILE = "object.toml"
MAX_OBJECTS = 2000
MAX_FILES_PER_OBJECT = 20_000
MAX_FOLDER_DEPTH = 3  # levels of folders searched within one object's folder
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
APPEARANCE_SUFFIXES = (".mtl", ".png", ".jpg", ".jpeg")  # files that affect how a mesh is drawn
_UNIT_SPELLINGS = {
    r"(milli|centi)?met(?:re|er)s?": lambda found: f"{(found[1] or '')[:1]}m",
    r"inch(es)?": lambda _: "in",
}
_CATALOGUE_PREFIX = re.compile(r"^(?:(?:\d{3,}|0\d)(?:-[a-z])?|[a-m])[_-](?=.*[^\W\d_])")  # 006_, 065-b_ and b_
_NON_VISUAL_MESH = re.compile(r"colli|convex|hull|vhacd|coacd|non_?textured|untextured|cloud")
LAYOUT_HINT = "Give a folder that holds one folder for each object, with a mesh file in each"


def _unit(value: Any) -> str:
    text = str(value).strip().lower()
    for pattern, short in _UNIT_SPELLINGS.items():
        if found := re.fullmatch(pattern, text):
            return short(found)
    return pick("unit", text, UNITS)


class _Description(Record):
    version: int = Field(default=VERSION, ge=1)
    names: values.Names = ()
    mass: values.Mass | None = None
    unit: Annotated[str, BeforeValidator(_unit)] = "m"
    scale: float = Field(default=1.0, gt=0)
    mesh: values.Name | None = None
    credit: values.Text = ""


@dataclass(frozen=True)
class Scan:
    """One scanned object. Its mesh is read when a scene first needs it."""

    folder: Path
    mesh: Path
    names: tuple[str, ...]
    """Phrases that describe the object. Instructions use the first."""
    mass: float | None
    """Kilograms; None to estimate the mass from the volume."""
    scale: float
    """Metres per unit of the mesh file."""
    files: tuple[tuple[Path, str], ...]
    """The mesh file and its possible materials and textures, each with its hash."""

    def check_unchanged(self) -> None:
        """Raise `InputError` if a file has changed since the set was read.

        A worker reads the files later, and perhaps on another machine.
        """
        for path, digest in self.files:
            if not path.is_file() or _file_digest(path) != digest:
                raise InputError(
                    f"{path} is missing or has changed on {socket.gethostname()} since the objects were read. "
                    "Every machine of a run needs the same folder at the same path, and it must stay as it is."
                )


@dataclass(frozen=True)
class ObjectSet(SharedOnFork):
    """Scanned objects, in the order of their folders' names."""

    folder: Path
    digest: str
    """A hash of the meshes, textures, names and masses. It does not depend on where the folder is."""
    scans: tuple[Scan, ...]

    def __hash__(self) -> int:
        return hash(self.digest)


def read_objects(folder: str | Path | ObjectSet) -> ObjectSet:
    """Read a folder that holds one folder for each object."""
    if isinstance(folder, ObjectSet):
        return folder
    if not isinstance(folder, str | os.PathLike) or not str(folder).strip():
        raise InputError(f"`objects` is the path of a folder, not {folder!r}. {LAYOUT_HINT}.")
    folder = Path(folder).expanduser()
    try:
        members = sorted(path for path in folder.resolve().iterdir() if path.is_dir() and not _hidden(path.name))
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise InputError(
            f"Cannot read the objects in {folder}: {why}. "
            f"{LAYOUT_HINT}, or download one with `surehand objects get ycb`."
        ) from None
    if not members:
        raise InputError(f"{folder} holds no folders. {LAYOUT_HINT}, such as {folder / 'mug' / 'mug.obj'}.")
    if len(members) > MAX_OBJECTS:
        raise InputError(f"{folder} holds {len(members)} folders, and the limit is {MAX_OBJECTS}. Give a smaller set.")
    scans = tuple(map(_scan, members))
    contents = [[scan.names, scan.mass, scan.scale, [digest for _, digest in scan.files]] for scan in scans]
    return ObjectSet(folder.resolve(), hashlib.sha256(json.dumps(contents).encode()).hexdigest(), scans)


def for_objects(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a controller's arguments with the grounder defaulting to "pretrained".

    Scans need that model, because the embedded grounder knows only the plain shapes.
    """
    return {**arguments, "grounder": "pretrained"} if arguments.get("grounder") is None else dict(arguments)


def name_from_folder(name: str) -> str:
    """Derive an object's name from its folder's: `006_mustard_bottle` gives "mustard bottle"."""
    return _plain(_CATALOGUE_PREFIX.sub("", name.lower()))


def _plain(name: str) -> str:
    return " ".join(re.sub(r"[_\-,;!?\"]", " ", name.lower()).split())


def _scan(folder: Path) -> Scan:
    files = _files(folder)
    path = next((path for path in files if path.parent == folder and path.name.lower() == DESCRIPTION_FILE), None)
    given = _Description() if path is None else _description(path)
    mesh = _best_mesh(folder, files) if given.mesh is None else folder / given.mesh.replace("\\", "/")
    if not mesh.is_file():
        raise InputError(f"{path}: mesh: there is no file {mesh}. Correct the path, or leave the key out.")
    names = (given.names,) if isinstance(given.names, str) else given.names or (name_from_folder(folder.name),)
    names = tuple(dict.fromkeys(map(_plain, names)))
    if not all(names):
        raise InputError(f'{folder} has a name with no word in it. Write names = ["mug"] in its {DESCRIPTION_FILE}.')
    looks = [file for file in files if file.suffix.lower() in APPEARANCE_SUFFIXES and _may_colour(file, mesh, folder)]
    hashes = tuple((file, _file_digest(file)) for file in (mesh, *looks))
    return Scan(folder, mesh.parent.resolve() / mesh.name, names, given.mass, given.scale * UNITS[given.unit], hashes)


def _description(path: Path) -> _Description:
    data = read_toml(path)
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise InputError(f"{path} has format {version}; this Surehand reads {VERSION}. Upgrade Surehand.")
    try:
        return _Description(**values.validate_keys(data, _Description.model_fields))
    except ValueError as error:
        problem = describe(error) if isinstance(error, ValidationError) else str(error)
        raise InputError(f"{path}: {problem.rstrip('.')}.") from None


def _files(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        deep = len(Path(parent).relative_to(folder).parts) >= MAX_FOLDER_DEPTH
        folders[:] = [] if deep else [name for name in folders if not _hidden(name)]
        found += [Path(parent, name) for name in names if not _hidden(name)]
        if len(found) > MAX_FILES_PER_OBJECT:
            raise InputError(
                f"{folder} holds more than {MAX_FILES_PER_OBJECT} files, too many for one object. {LAYOUT_HINT}."
            )
    return sorted(found)


def _hidden(name: str) -> bool:
    return name.startswith((".", "__"))


def _best_mesh(folder: Path, files: list[Path]) -> Path:
    """Choose among several meshes. Prefer a visual mesh, then a textured one, then the smallest file."""
    meshes = [path for path in files if path.suffix.lower().removeprefix(".") in FORMATS]
    if not meshes:
        raise InputError(
            f"{folder} holds no mesh file ({', '.join(FORMATS)}). Add one, or move that folder out of {folder.parent}."
        )

    def rank(path: Path) -> tuple[bool, bool, bool, int, int]:
        where, form = path.relative_to(folder).as_posix().lower(), path.suffix.lower()
        uncoloured = {".obj": 0, ".glb": 0, ".ply": 1}.get(form, 2)
        # YCB's download has several reconstructions of each object, of which Google's scanner made the best.
        rough = bool(re.search("poisson|tsdf", where))
        return bool(_NON_VISUAL_MESH.search(where)), rough, "textured" not in where, uncoloured, _stat(path).st_size

    return min(meshes, key=rank)


def _may_colour(path: Path, mesh: Path, folder: Path) -> bool:
    """Whether a material or image file may belong to the mesh: it is beside the mesh, or in a texture folder."""
    where = path.relative_to(folder).as_posix().lower()
    return path.parent == mesh.parent or bool(re.search("(texture|material)s?/", where))


def _stat(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore the file, or remove it.") from None


def _file_digest(path: Path) -> str:
    status = _stat(path)
    return _digest_as_of(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=4 * MAX_OBJECTS)
def _digest_as_of(path: Path, modified: int, size: int) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()

"""Reads and writes taught parts.

Each run of `surehand teach` writes one folder, called a lesson. A lesson holds pictures rather than embeddings, so any
model can use it.
"""

import hashlib
import io
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from PIL import Image
from pydantic import Field, ValidationError

from surehand.errors import InputError, describe
from surehand.files import prepare_folder, read_bytes, read_versioned
from surehand.robot.poses import Array
from surehand.robot.values import Record

FORMAT = 1
MANIFEST_FILE, SHAPE_FILE = "part.json", "shape.safetensors"
MAX_PICTURES = 64  # in one lesson
MAX_LESSONS = 500
MAX_LESSON_FILE_BYTES = 5_000_000
RETEACH_HINT = "Delete that folder, and teach the part again with `surehand teach`."

Source = Literal["photos", "scan", "cad"]
"""A "scan" is a mesh with a texture or several colours. Any other mesh is "cad", and its colour is ignored."""


@dataclass(frozen=True, eq=False)
class Shape:
    points: Array
    """(N, 3) points on the part's surface, in metres."""
    resting: Array
    """(P, 3, 3) the rotations in which the part rests on a table."""


@dataclass(frozen=True, eq=False)
class TaughtPart:
    name: str
    source: Source
    pictures: tuple[Array, ...] = field(repr=False)
    """(H, W, 4) uint8 pictures, as `cutout` makes them. The alpha channel marks the part's own pixels."""
    shape: Shape | None = field(default=None, repr=False)

    @property
    def digest(self) -> str:
        arrays = [*self.pictures, *(vars(self.shape).values() if self.shape else ())]
        return hashlib.sha256(b"".join([self.name.encode(), *(array.tobytes() for array in arrays)])).hexdigest()


class _Manifest(Record):
    version: int = FORMAT
    name: str = Field(min_length=1)
    source: Source
    pictures: int = Field(ge=1, le=MAX_PICTURES)


def save_part(part: TaughtPart, folder: Path) -> Path:
    """Write a lesson atomically, and return its folder. Earlier lessons are kept, even those with the same name."""
    prepare_folder(folder, (), overwrite=False)
    home = folder / f"{re.sub(r'[^a-z0-9]+', '-', part.name)[:40].strip('-') or 'part'}-{part.digest[:8]}"
    if home.exists():
        return home
    draft = Path(tempfile.mkdtemp(prefix=".", dir=folder))
    try:
        for number, picture in enumerate(part.pictures, 1):
            Image.fromarray(picture).save(draft / _picture_name(number))
        if part.shape is not None:
            (draft / SHAPE_FILE).write_bytes(safetensors.numpy.save(vars(part.shape)))
        manifest = _Manifest(name=part.name, source=part.source, pictures=len(part.pictures))
        (draft / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.chmod(folder.stat().st_mode)
        return draft.rename(home)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_parts(folder: Path) -> tuple[TaughtPart, ...]:
    """Read the lessons in a folder that `surehand teach` wrote. `folder` may also be a single lesson."""
    manifests = sorted(
        path for path in (folder / MANIFEST_FILE, *folder.glob(f"[!.]*/{MANIFEST_FILE}")) if path.is_file()
    )
    if not manifests:
        problem = "holds no taught parts" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {problem}. Make one with `surehand teach NAME --images DIR --out {folder}`.")
    if len(manifests) > MAX_LESSONS:
        raise InputError(f"{folder} holds {len(manifests)} lessons, and the limit is {MAX_LESSONS}. Split it.")
    return tuple(_read_part(path.parent.resolve(), path.stat().st_mtime_ns) for path in manifests)


@lru_cache(maxsize=MAX_LESSONS)
def _read_part(home: Path, modified: int) -> TaughtPart:
    """Read one lesson. `modified` is only a cache key, so that a changed lesson is read again."""
    try:
        manifest = _Manifest(**read_versioned(home / MANIFEST_FILE, "a taught part", FORMAT, RETEACH_HINT))
    except ValidationError as error:
        raise InputError(
            f"{home / MANIFEST_FILE} is damaged or was edited: {describe(error)}. {RETEACH_HINT}"
        ) from None
    try:
        pictures = tuple(_picture(home / _picture_name(number + 1)) for number in range(manifest.pictures))
        shape = None
        if manifest.source != "photos":
            shape = Shape(**safetensors.numpy.load(read_bytes(home / SHAPE_FILE, MAX_LESSON_FILE_BYTES)))
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"The lesson {home} is damaged: {str(error).rstrip('.')}. {RETEACH_HINT}") from None
    return TaughtPart(" ".join(manifest.name.lower().split()), manifest.source, pictures, shape)


def _picture(path: Path) -> Array:
    with Image.open(io.BytesIO(read_bytes(path, MAX_LESSON_FILE_BYTES))) as image:
        return np.array(image.convert("RGBA"))


def _picture_name(number: int) -> str:
    return f"view-{number:02d}.png"

"""Stores in a record the memory that its run started from, so that the run replays without the runs before it."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surehand.controller.recording.record_file import RESTORE_HINT
from surehand.errors import InputError
from surehand.files import MAX_BYTES, read_bytes
from surehand.perception.belief.memory import Memory, Remembered
from surehand.perception.belief.tracks import Sighting
from surehand.perception.belief.voxels import grid_for
from surehand.perception.geometry.cloud import Cloud
from surehand.perception.view import View, view_of
from surehand.robot.frame import Frame
from surehand.robot.profile import Profile
from surehand.robot.values import Box

NAME = "memory.npz"
_FLAGS, _NUMBERS = ("hollow", "hanging", "looked_under"), ("trust", "seen_at", "density_error")
_FRAME = ("rgb", "depth", "K", "T_base_camera")
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error, InputError)


def write(folder: Path, memory: Memory) -> int:
    """Write the memory into a record's folder as plain arrays, and return the file's CRC-32."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **dict(_arrays(memory)))
    (folder / NAME).write_bytes(buffer.getvalue())
    return zlib.crc32(buffer.getvalue())


def read(folder: Path, checksum: int, profile: Profile) -> Memory:
    """Return the memory in a record's folder, or raise `InputError` if it is missing or damaged."""
    if not (path := folder / NAME).is_file():
        raise InputError(f"The run started from memory, and the record lacks {path}. {RESTORE_HINT}")
    content = read_bytes(path)
    try:
        if zlib.crc32(content) != checksum:
            raise ValueError("its checksum is not the one in the log")
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > 2 * MAX_BYTES:
                raise ValueError("it is larger than any memory")
            if file["searched"].shape != grid_for(profile.workspace).shape[:2]:
                raise ValueError("it is for another workspace")
            views = [_view(file, f"view{number}.", profile) for number in range(int(file["views"]))]
            objects = (_object(file, f"object{number}.", views) for number in range(int(file["objects"])))
            heaps = {
                name: tuple(Box(low=low, high=high) for low, high in file[f"heaps{number}"].tolist())
                for number, name in enumerate(file["containers"].tolist())
            }
            return Memory(tuple(objects), file["searched"], float(file["time"]), heaps)
    except _DAMAGE as error:
        raise InputError(f"The memory {path} is damaged: {str(error).rstrip('.')}. {RESTORE_HINT}") from None


def _arrays(memory: Memory) -> Iterator[tuple[str, Any]]:
    views = list(dict.fromkeys(each.view for old in memory.objects for each in old.sightings))
    yield from {"time": memory.time, "searched": memory.searched}.items()
    yield from {"views": len(views), "objects": len(memory.objects)}.items()
    yield "containers", np.array(list(memory.heaps), str)
    for number, boxes in enumerate(memory.heaps.values()):
        yield f"heaps{number}", [(box.low, box.high) for box in boxes]
    for number, view in enumerate(views):
        values = {name: getattr(view.frame, name) for name in (*_FRAME, "time")}
        values |= {"labels": view.labels, "segments": list(view.clouds)}
        for label, cloud in view.clouds.items():
            values |= {f"{label}.points": cloud.points, f"{label}.colors": cloud.colors}
        yield from ((f"view{number}.{name}", value) for name, value in values.items())
    for number, old in enumerate(memory.objects):
        values = {name: getattr(old, name) for name in ("id", *_FLAGS, *_NUMBERS)}
        values |= {"points": old.cloud.points, "colors": old.cloud.colors}
        values["density"] = [] if old.density is None else [old.density]
        values |= {"names": np.array(list(old.names), str), "fits": np.array(list(old.names.values()), bool)}
        values["sightings"] = [(views.index(s.view), s.label, s.pixels, s in old.covered) for s in old.sightings]
        yield from ((f"object{number}.{name}", value) for name, value in values.items())


def _view(file: Any, key: str, profile: Profile) -> View:
    rgb, depth, K, T_base_camera = (file[key + name] for name in _FRAME)
    frame, labels = Frame(rgb, depth, K, T_base_camera, float(file[key + "time"])), file[key + "labels"]
    clouds = {label: _cloud(file, f"{key}{label}.") for label in file[key + "segments"].tolist()}
    return replace(view_of(frame, profile.workspace.contains, lambda _: labels), clouds=clouds)


def _object(file: Any, key: str, views: list[View]) -> Remembered:
    rows = file[key + "sightings"].tolist()
    sightings = [Sighting(views[view], label, pixels) for view, label, pixels, _ in rows]
    if not sightings or not all(each.label in each.view.clouds for each in sightings):
        raise ValueError("an object has no picture")
    return Remembered(
        cloud=_cloud(file, key),
        sightings=sightings,
        covered={each for each, row in zip(sightings, rows, strict=True) if row[3]},
        density=next(iter(file[key + "density"].tolist()), None),
        names=dict(zip(file[key + "names"].tolist(), file[key + "fits"].tolist(), strict=True)),
        **{name: file[key + name].item() for name in ("id", *_FLAGS, *_NUMBERS)},
    )


def _cloud(file: Any, key: str) -> Cloud:
    return Cloud(file[key + "points"], file[key + "colors"])

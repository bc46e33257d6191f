"""Finds and reads the material and texture files that a mesh file refers to."""

import io
import os
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from surehand.errors import InputError
from surehand.files import read_bytes
from surehand.sim_envs.meshes.texture import Texture

MAX_ASSET_BYTES = 100_000_000
MAX_TEXTURE_PIXELS = 8192 * 8192
MAX_TEXTURE_SIDE = 1024  # texels; a larger texture is shrunk, since a wrist camera resolves no more detail
TEXTURE_FOLDERS = (".", "textures", "materials/textures")


class Assets:
    """Opens files within a mesh's own folder tree, and no others. `problems` lists the files that could not be used."""

    def __init__(self, mesh: Path) -> None:
        self.problems: list[str] = []
        self._mesh = mesh
        # Gazebo models, such as Google's scans, keep `meshes` and `materials` side by side.
        self._root = mesh.parent.parent if mesh.parent.name == "meshes" else mesh.parent

    def find(self, name: str, folder: Path | None = None) -> Path | None:
        """Find the file that `name` refers to, relative to `folder`.

        Exporters write paths from their own machine, so the bare file name is tried too.
        """
        given = PurePosixPath(name.strip().strip('"').replace("\\", "/"))
        exact = Path(os.path.normpath((folder or self._mesh.parent) / given))
        folders = [exact.parent, self._mesh.parent, *(self._root / usual for usual in TEXTURE_FOLDERS)]
        try:
            if exact.is_relative_to(self._root) and exact.is_file():
                return exact
            for place in (place for place in folders if place.is_relative_to(self._root) and place.is_dir()):
                for path in sorted(place.iterdir()):
                    if path.name.lower() == given.name.lower() and path.is_file():
                        return path
        except (OSError, ValueError):  # an invalid file name, or a folder that cannot be listed
            pass
        return None

    def read(self, name: str, folder: Path | None = None) -> bytes | None:
        if (path := self.find(name, folder)) is None:
            self._note(f"names {name.strip()!r}, which is not in {self._root}. Copy it there")
            return None
        try:
            return read_bytes(path, MAX_ASSET_BYTES)
        except InputError as error:
            self._note(f"names a file that cannot be used. {str(error).rstrip('.')}")
            return None

    def texture(self, source: bytes | Image.Image | None, name: str = "") -> Texture | None:
        """Decode a texture from a file's bytes or an open image. Returns None, and notes the problem, if that fails."""
        if source is None:
            return None
        what = f"the texture {name!r}" if name else "a texture"
        try:
            image = Image.open(io.BytesIO(source)) if isinstance(source, bytes) else source
            if image.width * image.height > MAX_TEXTURE_PIXELS:
                self._note(
                    f"has {what} of {image.width} x {image.height} pixels, over the limit of 8192 x 8192. Shrink it"
                )
                return None
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            size = (min(image.width, MAX_TEXTURE_SIDE), min(image.height, MAX_TEXTURE_SIDE))
            return Texture(np.asarray(image.convert("RGB").resize(size, Image.Resampling.BOX)))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            self._note(f"has {what} that is damaged or is not an image. Save it as PNG or JPEG")
            return None

    def _note(self, problem: str) -> None:
        self.problems.append(f"{self._mesh} {problem}.")

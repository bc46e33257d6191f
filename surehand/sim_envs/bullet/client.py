"""A private PyBullet simulation, and the files that it loads."""

import functools
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pybullet


class Client:
    """PyBullet's functions, bound to a windowless simulation that is freed when this object is.

    `pybullet_utils.bullet_client` does the same, but prints on stdout when it connects.
    """

    def __init__(self) -> None:
        self._id = pybullet.connect(pybullet.DIRECT)
        weakref.finalize(self, pybullet.disconnect, self._id).atexit = False
        # PyBullet's file cache is never emptied, so it would keep every scene's temporary meshes.
        self.setPhysicsEngineParameter(enableFileCaching=0)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        bound = functools.partial(getattr(pybullet, name), physicsClientId=self._id)
        setattr(self, name, bound)
        return bound


Write = Callable[[str, str], str]
"""Takes a suffix and a text, and returns the path of a new file that holds the text."""


@contextmanager
def scratch_files() -> Iterator[Write]:
    """Yield a function that writes temporary files, since PyBullet loads models only from files."""
    with tempfile.TemporaryDirectory(prefix="surehand-") as folder:
        paths: list[Path] = []

        def write(suffix: str, text: str) -> str:
            paths.append(Path(folder, f"{len(paths)}{suffix}"))
            paths[-1].write_text(text, encoding="utf-8")
            return paths[-1].as_posix()

        yield write

"""Runs an OpenCLIP model on pictures and captions, and caches the embeddings in memory and on disk."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from surehand.errors import InputError
from surehand.files import WEIGHTS, cache_folder, write_atomically
from surehand.perception.grounding.arithmetic import accelerated
from surehand.perception.grounding.checkpoints import load_checkpoint
from surehand.robot.poses import Array, unit

CACHE_FORMAT = 1  # the version of the disk cache; a new version uses a new file
BATCH_SIZE = 16  # limits the memory that a large model needs
MEMORY_CACHE_SIZE = 4096  # embeddings
_LOCK = threading.Lock()  # work that overlapped a motion may still be running after a fault


class Encoder:
    """Embeds pictures and captions as unit vectors, returned as (N, D) float32."""

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        """`device` is a torch device. With None, the model runs on a GPU if there is one that can take it."""
        self.name, self._checkpoint = str(model), load_checkpoint(model)
        network = self._checkpoint.model
        self.digest, self.scale = self._checkpoint.digest, float(network.logit_scale.detach().exp())
        self.arithmetic = accelerated(self._checkpoint, device)
        self._recent: dict[str, Array] = {}
        self._shipped_file = WEIGHTS / "captions" / f"{self.digest[:16]}-v{CACHE_FORMAT}.safetensors"
        self._shipped = safetensors.numpy.load_file(self._shipped_file) if self._shipped_file.is_file() else {}

    def pictures(self, pictures: Sequence[Array], on_disk: bool = False) -> Array:
        """Embed (H, W, 3) uint8 pictures.

        Set `on_disk` for pictures that recur in every run, such as a taught part's.
        """
        keys = [f"picture {hashlib.sha256(picture.tobytes()).hexdigest()} {picture.shape}" for picture in pictures]
        with _LOCK:
            return self._cached(dict(zip(keys, pictures, strict=True)), keys, self._encode_pictures, on_disk)

    def captions(self, captions: Sequence[str]) -> Array:
        keys = [_key_of(caption) for caption in captions]
        with _LOCK:
            return self._cached(dict(zip(keys, captions, strict=True)), keys, self._encode_captions, on_disk=True)

    def ship(self, captions: Sequence[str]) -> Path:
        """Store these captions' embeddings in the package, so that no user waits for them, and return the file."""
        self._shipped, self._recent = {}, {}
        self._shipped = dict(zip(map(_key_of, captions), self.captions(captions), strict=True))
        self._shipped_file.parent.mkdir(exist_ok=True)
        write_atomically(self._shipped_file, safetensors.numpy.save(self._shipped))
        return self._shipped_file

    def drops_the_end_of(self, caption: str) -> bool:
        """Whether the caption fills the tokenizer's context, so that its end may be truncated."""
        short, longer = self._checkpoint.tokenizer([caption, f"{caption} and more"])
        return bool((short == longer).all())

    def _cached(
        self, inputs: dict[str, Any], keys: list[str], encode: Callable[[list[Any]], Any], on_disk: bool
    ) -> Array:
        import torch

        found = {key: self._shipped[key] for key in inputs if key in self._shipped}
        found |= {key: self._recent.pop(key) for key in inputs if key in self._recent}
        if on_disk and len(found) < len(inputs):
            found |= self._read([key for key in inputs if key not in found])
        missing = [key for key in inputs if key not in found]
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            with torch.inference_mode():
                new = dict(zip(batch, unit(encode([inputs[key] for key in batch]).float().cpu().numpy()), strict=True))
            found |= new
            if on_disk:
                self._write(new)
        self._recent |= found
        for key in list(self._recent)[:-MEMORY_CACHE_SIZE]:
            del self._recent[key]
        return np.array([found[key] for key in keys], np.float32)

    def _encode_pictures(self, pictures: list[Array]) -> Any:
        import torch
        from PIL import Image

        batch = torch.stack([self._checkpoint.preprocess(Image.fromarray(picture)) for picture in pictures])
        return self._checkpoint.model.encode_image(batch.to(self.arithmetic.device, self.arithmetic.dtype))

    def _encode_captions(self, captions: list[str]) -> Any:
        return self._checkpoint.model.encode_text(self._checkpoint.tokenizer(captions).to(self.arithmetic.device))

    # A cache that cannot be read or written only costs time, so it never stops a run.
    def _read(self, keys: list[str]) -> dict[str, Array]:
        with suppress(sqlite3.Error, InputError), closing(self._database()) as database:
            rows = (database.execute("SELECT * FROM embeddings WHERE key = ?", (key,)).fetchone() for key in keys)
            return {key: np.frombuffer(vector, np.float32) for key, vector in filter(None, rows)}
        return {}

    def _write(self, embeddings: dict[str, Array]) -> None:
        rows = [(key, vector.astype(np.float32).tobytes()) for key, vector in embeddings.items()]
        with suppress(sqlite3.Error, InputError), closing(self._database()) as database, database:
            database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)

    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect(
            cache_folder("embeddings") / f"{self.digest[:32]}-{self.arithmetic.name}-v{CACHE_FORMAT}.sqlite"
        )
        database.execute("CREATE TABLE IF NOT EXISTS embeddings (key TEXT PRIMARY KEY, vector BLOB)")
        return database


def _key_of(caption: str) -> str:
    return f"caption {caption}"

"""The embedded grounder: a small CLIP that ships with the package and knows the simulator's colours and kinds."""

import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from surehand.errors import InputError
from surehand.files import WEIGHTS, read_versioned
from surehand.forking import SharedOnFork
from surehand.perception.grounding.base import checked_masks, clipped_by_novelty, crop
from surehand.perception.grounding.exposure import brightened
from surehand.perception.grounding.novelty import novelty_of, read_limits
from surehand.perception.grounding.tiny_clip import TinyClip
from surehand.perception.grounding.vocabulary import Vocabulary
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

FORMAT = 1
VOCABULARY_FILE = "vocabulary.json"


class ClipGrounder(SharedOnFork):
    """A small CLIP with a closed vocabulary. A region's probability is its softmax mass on the captions that fit.

    On pictures unlike its training pictures, the grounder answers 0.5 for any words.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._last: tuple[Any, ...] = (None,) * 4
        fix = "Make the folder with `python -m surehand.training clip`."
        stored = read_versioned(folder / VOCABULARY_FILE, "a grounder's vocabulary", FORMAT, fix)
        if not {"colors", "kinds"} <= stored.keys():
            raise InputError(f"{folder / VOCABULARY_FILE} lists no colours or no kinds. {fix}")
        self.vocabulary = Vocabulary(tuple(stored["colors"]), tuple(stored["kinds"]))
        self._limits = read_limits(folder)

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, the vocabulary and the novelty limits."""
        weights = b"".join(path.read_bytes() for path in sorted(self.folder.glob("*.safetensors")))
        return hashlib.sha256(weights + repr((self.vocabulary, self._limits)).encode()).hexdigest()

    def load(self) -> None:
        """Load the model now instead of at first use."""
        _ = self._model

    def check(self, words: str) -> None:
        self.vocabulary.fitting(words)

    def __call__(self, frame: Frame, masks: Array, words: str) -> Array:
        family, fitting = self.vocabulary.fitting(words)
        if not len(masks):
            return np.zeros(0)
        images, novelty = self._embed(frame, masks)
        shares = softmax((images @ self._model.captions[family].T).astype(float), axis=2).mean(axis=0)
        return clipped_by_novelty(shares[:, fitting].sum(axis=1), novelty)

    def novelty(self, frame: Frame, masks: Array) -> Array:
        """(N,) in [0, 1]: exactly 0 for regions like the training pictures, and 1 for regions that cannot be judged."""
        return self._embed(frame, masks)[1].copy() if len(masks) else np.zeros(0)

    def _embed(self, frame: Frame, masks: Array) -> tuple[Array, Array]:
        """Return the embeddings (E, N, D) and the novelty (N,). E counts exposures: 2 for a dim frame, otherwise 1."""
        last_frame, last_masks, images, novelty = self._last
        # Cached, because one view is scored for several phrases.
        if frame is not last_frame or not np.array_equal(masks, last_masks):
            masks, model = checked_masks(frame, masks), self._model
            exposures = [frame] if (brighter := brightened(frame)) is frame else [frame, brighter]
            crops = np.stack([crop(each, mask) for each in exposures for mask in masks])
            images = model.encode(crops).reshape(len(exposures), len(masks), -1)
            novelty = novelty_of(frame.rgb, masks, self._limits)
            self._last = (frame, masks, images, novelty)
        return images, novelty

    @cached_property
    def _model(self) -> TinyClip:
        return TinyClip(self.folder)


@cache
def embedded_grounder() -> ClipGrounder:
    return ClipGrounder(WEIGHTS / "clip")

"""Grounds words in image regions with the embedded CLIP."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from scipy.special import softmax

from surehand.errors import InputError
from surehand.files import WEIGHTS, read_versioned
from surehand.perception.grounding.exposure import brightened
from surehand.perception.grounding.novelty import novelty_of, read_limits
from surehand.perception.grounding.vocabulary import Vocabulary
from surehand.robot.frame import Frame
from surehand.robot.poses import Array

if TYPE_CHECKING:
    from surehand.perception.grounding.tiny_clip import TinyClip

Grounder = Callable[[Frame, Array, str], Array]
"""`grounder(frame, masks, words)` returns, for masks (N, H, W), the probability (N,) that each one fits the words.

It may also have a method `check(words)`, which is called before the robot moves and may raise `InputError`; a method
`novelty(frame, masks)`, which returns (N,) in [0, 1], 1 for a region that it cannot judge; and a `digest` string.
"""

CROP = 32  # pixels
CONTEXT = 1.2  # the crop's side, as a multiple of the mask's
FORMAT = 1
VOCABULARY_FILE = "vocabulary.json"


def crop(frame: Frame, mask: Array, side: int | None = CROP) -> Array:
    """A square (side, side, 3) uint8 picture of the mask, turned upright, with its surroundings faded to grey.

    The faint surroundings let the model tell an outline that is the object's own from one made by an occluder.
    With `side` None, the picture keeps the frame's resolution.
    """
    marks = np.ascontiguousarray(mask, bool).view(np.uint8)
    x, y, width, height = cv2.boundingRect(marks)
    left, top = max(x - 1, 0), max(y - 1, 0)
    marks = marks[top : y + height + 1, left : x + width + 1]
    rows, columns = np.nonzero(marks)
    pixels = np.array([columns + left, rows + top], float)
    turn = upright(frame, pixels)
    turned = turn @ pixels
    low, high = turned.min(axis=1), turned.max(axis=1)
    extent = CONTEXT * (high - low).max() + 6
    side = side or round(extent)
    scale = side / extent
    warp = np.column_stack([scale * turn, (side - 1) / 2 - scale * (low + high) / 2])
    picture = cv2.warpAffine(frame.rgb, warp, (side, side), flags=cv2.INTER_LINEAR).astype(np.float32)
    grown = np.zeros(mask.shape, np.uint8)
    grown[top : y + height + 1, left : x + width + 1] = cv2.dilate(marks * 255, np.ones((3, 3), np.uint8))
    inside = cv2.warpAffine(grown, warp, (side, side), flags=cv2.INTER_LINEAR)[..., None] / np.float32(255)
    return (inside * picture + (1 - inside) * (96 + 0.25 * picture)).astype(np.uint8)


def upright(frame: Frame, pixels: Array) -> Array:
    """(2, 2) the turn of the image that makes gravity point down at these pixels (2, N)."""
    ray = np.linalg.solve(frame.K, np.append(pixels.mean(axis=1), 1))
    gravity = -frame.T_base_camera[2, :3]
    down = gravity[:2] - ray[:2] * gravity[2]
    down = down / np.linalg.norm(down) if np.linalg.norm(down) > 1e-6 else np.array([0.0, 1.0])
    return np.array([[down[1], -down[0]], down])


def checked_masks(frame: Frame, masks: Array) -> Array:
    """A boolean copy of masks (N, H, W)."""
    masks = np.array(masks, dtype=bool)
    if masks.shape[1:] != frame.depth.shape or not masks.any(axis=(1, 2)).all():
        raise InputError(
            f"masks must be (N, {frame.depth.shape[0]}, {frame.depth.shape[1]}), like the frame, and none may be "
            f"empty; got {masks.shape}. For one mask, give mask[None]."
        )
    return masks


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch without gradients on one thread, so that results do not depend on the machine's core count."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(threads)


def as_batch(crops: Array) -> Any:
    """Crops (N, CROP, CROP, 3) as the image tower's input."""
    import torch

    return (torch.from_numpy(crops).permute(0, 3, 1, 2).float() - 127.5) / 64


def doubted(probabilities: Array, novelty: Array) -> Array:
    """No surer, either way, than their novelty allows: unchanged at 0, and a half at 1."""
    return np.clip(probabilities, novelty / 2, np.where(novelty > 0, 1 - novelty / 2, np.inf))


class ClipGrounder:
    """A small CLIP with a closed vocabulary. A region's probability is its softmax mass on the captions that fit.

    On pictures unlike those it was trained on, it answers a half whatever the words.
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

    def __deepcopy__(self, memo: object) -> "ClipGrounder":
        return self

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, of the words, and of the limits past which it doubts."""
        weights = b"".join(path.read_bytes() for path in sorted(self.folder.glob("*.safetensors")))
        return hashlib.sha256(weights + repr((self.vocabulary, self._limits)).encode()).hexdigest()

    def load(self) -> None:
        _ = self._model

    def check(self, words: str) -> None:
        self.vocabulary.fitting(words)

    def __call__(self, frame: Frame, masks: Array, words: str) -> Array:
        family, fitting = self.vocabulary.fitting(words)
        if not len(masks):
            return np.zeros(0)
        images, novelty = self._seen(frame, masks)
        shares = softmax((images @ self._model.captions[family].T).astype(float), axis=2).mean(axis=0)
        return doubted(shares[:, fitting].sum(axis=1), novelty)

    def novelty(self, frame: Frame, masks: Array) -> Array:
        """(N,) in [0, 1]: exactly 0 for regions like those it was trained on, and 1 for those it cannot judge."""
        return self._seen(frame, masks)[1].copy() if len(masks) else np.zeros(0)

    def _seen(self, frame: Frame, masks: Array) -> tuple[Array, Array]:
        """The embeddings (E, N, D) at each exposure, of which a dim frame has two, and the novelty (N,)."""
        last_frame, last_masks, images, novelty = self._last
        if frame is not last_frame or not np.array_equal(masks, last_masks):  # a view is read for several phrases
            masks, model = checked_masks(frame, masks), self._model
            exposures = [frame] if (brighter := brightened(frame)) is frame else [frame, brighter]
            crops = np.stack([crop(each, mask) for each in exposures for mask in masks])
            with one_thread():
                images = model.encode(as_batch(crops)).numpy().reshape(len(exposures), len(masks), -1)
            novelty = novelty_of(frame.rgb, masks, self._limits)
            self._last = (frame, masks, images, novelty)
        return images, novelty

    @cached_property
    def _model(self) -> "TinyClip":
        from surehand.perception.grounding.tiny_clip import (
            TinyClip,  # torch takes seconds: not before the input is checked
        )

        return TinyClip(self.folder)


@cache
def embedded_grounder() -> ClipGrounder:
    return ClipGrounder(WEIGHTS / "clip")

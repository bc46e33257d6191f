"""Runs the embedded CLIP in NumPy, because torch and open_clip take as long to import as twenty episodes take to run.

The captions are a closed set, so their embeddings are stored. Only the image encoder, a four-block ResNet, is run.
"""

from functools import reduce
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided
from safetensors import SafetensorError
from safetensors.numpy import load_file

from surehand.errors import InputError
from surehand.robot.poses import Array, unit

MODEL_FILE, CAPTIONS_FILE = "open_clip_model.safetensors", "captions.safetensors"
BATCH_NORM_EPSILON = 1e-5  # the default in torch
STEM_LAYERS = (("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1"))
BLOCK_LAYERS = (("conv1", "bn1"), ("conv2", "bn2"), ("downsample.1", "downsample.2"))

Layer = tuple[Array, Array]
"""A convolution's weights (side, side, in, out) and biases (out,)."""


class TinyClip:
    def __init__(self, folder: Path) -> None:
        try:
            state = load_file(folder / MODEL_FILE)
            self.captions = load_file(folder / CAPTIONS_FILE)["captions"]
            """(C, D) each caption's embedding, times the model's logit scale."""
            self._stem = [_folded(state, "", *names) for names in STEM_LAYERS]
            self._blocks = [[_folded(state, f"layer{n}.0.", *names) for names in BLOCK_LAYERS] for n in range(1, 5)]
            self._projection = state["visual.head.proj.weight"].astype(np.float32)
        except (OSError, KeyError, SafetensorError) as error:
            raise InputError(
                f"{folder} holds no complete embedded CLIP ({error}). Make it with `python -m surehand.training clip`."
            ) from None

    def encode(self, crops: Array) -> Array:
        """Unit embeddings (N, D) of uint8 crops (N, CROP_SIDE, CROP_SIDE, 3)."""
        x = normalised(crops)
        for number, layer in enumerate(self._stem):
            x = _relu(_convolved(x, layer, stride=1 if number else 2))
        x = _max_pooled(x)
        for number, (first, second, beside) in enumerate(self._blocks):
            stride = 2 if number else 1
            shortcut = _convolved(_halved(x) if number else x, beside)
            x = _relu(_convolved(_relu(_convolved(x, first, stride)), second) + shortcut)
        return unit(x.mean(axis=(1, 2)) @ self._projection.T)


def normalised(crops: Array) -> Array:
    """The image encoder's float32 input for uint8 crops."""
    return (crops.astype(np.float32) - 127.5) / 64


def _folded(state: dict[str, Array], prefix: str, convolution: str, norm: str) -> Layer:
    """A convolution's weights and biases, with the batch normalisation that follows it folded in."""
    prefix = f"visual.trunk.{prefix}"
    gain, bias, mean, variance = (
        state[f"{prefix}{norm}.{part}"].astype(np.float32) for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
    weight = state[f"{prefix}{convolution}.weight"].transpose(2, 3, 1, 0) * scale
    return np.ascontiguousarray(weight), bias - mean * scale


def _convolved(x: Array, layer: Layer, stride: int = 1) -> Array:
    weight, bias = layer
    windows = _windows(x, len(weight), stride)
    # This is one product for each row of pixels. They are too small for BLAS to share among threads, so the result
    # does not depend on the number of cores.
    sums = windows.reshape(*windows.shape[:3], -1) @ weight.reshape(-1, len(bias))
    sums += bias
    return sums


def _windows(x: Array, side: int, stride: int) -> Array:
    """The zero-padded windows (N, H / stride, W / stride, side, side, C) of images (N, H, W, C). `side` is odd."""
    (count, height, width, channels), pad = x.shape, side // 2
    padded = np.zeros((count, height + 2 * pad, width + 2 * pad, channels), x.dtype)
    padded[:, pad : pad + height, pad : pad + width] = x
    image, row, column, channel = padded.strides
    shape = count, height // stride, width // stride, side, side, channels
    return as_strided(padded, shape, (image, stride * row, stride * column, row, column, channel), writeable=False)


def _max_pooled(x: Array) -> Array:
    """The maximum of every second 3 x 3 window. `x` must not be negative, because it is padded with zeros."""
    windows = _windows(x, 3, stride=2)
    return reduce(np.maximum, (windows[:, :, :, row, column] for row, column in np.ndindex(3, 3)))


def _halved(x: Array) -> Array:
    """The mean of each square of four pixels."""
    return (x[:, ::2, ::2] + x[:, ::2, 1::2] + x[:, 1::2, ::2] + x[:, 1::2, 1::2]) / 4


def _relu(x: Array) -> Array:
    """Rectify `x` in place."""
    return np.maximum(x, 0, out=x)

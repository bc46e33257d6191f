"""Runs the embedded CLIP without open_clip, which takes as long to import as fifteen episodes take to run.

The captions are a closed set, so their embeddings are stored. Only the image encoder, a four-block ResNet, is run.
"""

from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from surehand.errors import InputError

MODEL_FILE, CAPTIONS_FILE = "open_clip_model.safetensors", "captions.safetensors"
BATCH_NORM_EPSILON = 1e-5  # the default in torch
STEM_LAYERS = (("conv1.0", "conv1.1"), ("conv1.3", "conv1.4"), ("conv1.6", "bn1"))
BLOCK_LAYERS = (("conv1", "bn1"), ("conv2", "bn2"), ("downsample.1", "downsample.2"))

Layer = tuple[Tensor, Tensor]


class TinyClip:
    def __init__(self, folder: Path) -> None:
        try:
            state = safetensors.torch.load_file(folder / MODEL_FILE)
            self.captions = safetensors.torch.load_file(folder / CAPTIONS_FILE)["captions"].numpy()
            """(C, D) each caption's embedding, times the model's logit scale."""
            self._stem = [_folded(state, "", *names) for names in STEM_LAYERS]
            self._blocks = [[_folded(state, f"layer{n}.0.", *names) for names in BLOCK_LAYERS] for n in range(1, 5)]
            self._projection = state["visual.head.proj.weight"].float()
        except (OSError, KeyError, SafetensorError) as error:
            raise InputError(
                f"{folder} holds no complete embedded CLIP ({error}). Make it with `python -m surehand.training clip`."
            ) from None

    def encode(self, images: Tensor) -> Tensor:
        """Unit embeddings (N, D) of a batch (N, 3, H, W)."""
        x = images
        for number, layer in enumerate(self._stem):
            x = _convolved(x, layer, stride=1 if number else 2).relu_()
        x = functional.max_pool2d(x, 3, stride=2, padding=1)
        for number, (first, second, beside) in enumerate(self._blocks):
            stride = 2 if number else 1
            shortcut = _convolved(functional.avg_pool2d(x, stride), beside)
            x = (_convolved(_convolved(x, first, stride).relu_(), second) + shortcut).relu_()
        return functional.normalize(x.mean(dim=(2, 3)) @ self._projection.T)


def _folded(state: dict[str, Tensor], prefix: str, convolution: str, norm: str) -> Layer:
    """A convolution's weights and biases, with the batch normalisation that follows it folded in."""
    prefix = f"visual.trunk.{prefix}"
    gain, bias, mean, variance = (
        state[f"{prefix}{norm}.{part}"].float() for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / (variance + BATCH_NORM_EPSILON).sqrt()
    weight = state[f"{prefix}{convolution}.weight"].float() * scale[:, None, None, None]
    return weight.contiguous(memory_format=torch.channels_last), bias - mean * scale


def _convolved(x: Tensor, layer: Layer, stride: int = 1) -> Tensor:
    return functional.conv2d(x, *layer, stride=stride, padding=layer[0].shape[-1] // 2)

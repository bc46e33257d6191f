"""Chooses the device and the number format in which an OpenCLIP model runs fastest on this computer."""

import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.perception.grounding.checkpoints import Checkpoint

MIN_BFLOAT16_PARAMETERS = 10_000_000  # a smaller model is fast enough in float32
INT8_DIGEST = "70db8c5ac5bf34a4"  # the start of the digest of `pretrained`; no other model has been measured in 8 bits


class Arithmetic(NamedTuple):
    device: str
    name: str
    """`float32`, `bfloat16` or `int8`."""
    dtype: Any
    """The torch type of the image encoder's input."""


def accelerated(checkpoint: Checkpoint, device: str | None) -> Arithmetic:
    """Move and convert a checkpoint's model in place. Without a `device`, it goes to a GPU if that works."""
    import torch

    from surehand.perception.grounding import int8

    model, chosen = checkpoint.model, device or _gpu() or "cpu"
    if chosen != "cpu":
        try:
            with torch.no_grad():
                model.to(chosen).encode_image(_sample(checkpoint).to(chosen)).cpu()
            return Arithmetic(chosen, "float32", torch.float32)
        except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on how torch was built
            problem = f"The model cannot run on the device {chosen!r} ({str(error).strip().splitlines()[0]})."
            if device is not None:
                raise InputError(f"{problem} Give device='cpu', or leave it out.") from None
            warnings.warn(f"{problem} It runs on the CPU instead.", RuntimeWarning, stacklevel=2)
            model.to("cpu")
    if _cpu_has_bf16() and sum(parameter.numel() for parameter in model.parameters()) > MIN_BFLOAT16_PARAMETERS:
        model.to(torch.bfloat16)
        return Arithmetic("cpu", "bfloat16", torch.bfloat16)
    if checkpoint.digest.startswith(INT8_DIGEST) and int8.is_supported():
        int8.quantise(model.visual.trunk, _sample(checkpoint))
        return Arithmetic("cpu", "int8", torch.float32)
    return Arithmetic("cpu", "float32", torch.float32)


def _gpu() -> str | None:
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    return None if found is None else found.type


def _cpu_has_bf16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them bfloat16 is emulated, and far slower than float32."""
    import torch

    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def _sample(checkpoint: Checkpoint) -> Any:
    """Return the model's input for a drawn picture like a cut-out: a printed object on a plain ground."""
    from PIL import Image

    picture, rng = np.full((224, 224, 3), (150, 130, 105), np.uint8), np.random.default_rng(0)
    picture[40:190, 60:165] = cv2.resize(rng.integers(0, 256, (6, 4, 3), np.uint8), (105, 150))
    cv2.putText(picture, "Tea", (66, 125), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (255, 255, 255), 4)
    return checkpoint.preprocess(Image.fromarray(picture))[None]

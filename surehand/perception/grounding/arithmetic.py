"""Chooses the device and the number format in which an OpenCLIP model runs fastest on this computer."""

import warnings
from typing import Any, NamedTuple

from surehand.errors import InputError
from surehand.perception.grounding.checkpoints import Checkpoint

MIN_BFLOAT16_PARAMETERS = 10_000_000  # a smaller model is fast enough in float32


class Arithmetic(NamedTuple):
    device: str
    dtype: Any

    @property
    def name(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def accelerated(checkpoint: Checkpoint, device: str | None) -> Arithmetic:
    """Move and convert a checkpoint's model in place. Without a `device`, it goes to a GPU if that works."""
    import torch
    from PIL import Image

    model, chosen = checkpoint.model, device or _gpu() or "cpu"
    if chosen != "cpu":
        try:
            blank = checkpoint.preprocess(Image.new("RGB", (224, 224)))[None]
            with torch.no_grad():  # a GPU that torch was not built for fails only when it computes
                model.to(chosen).encode_image(blank.to(chosen)).cpu()
            return Arithmetic(chosen, torch.float32)
        except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on how torch was built
            problem = f"The model cannot run on the device {chosen!r} ({str(error).strip().splitlines()[0]})."
            if device is not None:
                raise InputError(f"{problem} Give device='cpu', or leave it out.") from None
            warnings.warn(f"{problem} It runs on the CPU instead.", RuntimeWarning, stacklevel=2)
            model.to("cpu")
    if _cpu_has_bf16() and sum(parameter.numel() for parameter in model.parameters()) > MIN_BFLOAT16_PARAMETERS:
        model.to(torch.bfloat16)
        return Arithmetic("cpu", torch.bfloat16)
    return Arithmetic("cpu", torch.float32)


def _gpu() -> str | None:
    import torch

    found = torch.accelerator.current_accelerator(check_available=True)
    return None if found is None else found.type


def _cpu_has_bf16() -> bool:
    """Whether the CPU has bfloat16 instructions. Without them bfloat16 is emulated, and far slower than float32."""
    import torch

    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())

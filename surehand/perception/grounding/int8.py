"""Runs an image transformer's linear layers in 8-bit integers, for x86 processors that have no bfloat16.

Each token is scaled by its own largest value, so an embedding does not depend on the other pictures in its batch. A few
channels are far larger than the rest, and would leave those no precision. So part of each channel's size is first moved
into the weights, as in SmoothQuant (Xiao and others, 2023).
"""

import torch
from torch import Tensor, nn

LARGEST, ZERO = 127, 128  # the largest magnitude of a signed byte, and the unsigned byte that stands for 0
LARGEST_WEIGHT = 64  # AVX2 adds two products in 16 bits, which larger weights could overflow


def is_supported() -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and hasattr(torch.ops.onednn, "qlinear_prepack")


def quantise(trunk: nn.Module, sample: Tensor) -> None:
    """Replace the linear layers in the blocks of a timm transformer. `sample` is a batch of typical input."""
    blocks = trunk.get_submodule("blocks")
    layers = {layer: name for name, layer in blocks.named_modules() if isinstance(layer, nn.Linear)}
    peaks: dict[nn.Module, Tensor] = {}
    for layer in layers:
        layer.register_forward_pre_hook(lambda own, given: peaks.update({own: given[0].abs().amax(dim=(0, 1))}))
    with torch.no_grad():
        trunk(sample)
        for layer, name in layers.items():
            blocks.set_submodule(name, _Linear(layer, peaks[layer]))


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        """`peaks` are the largest magnitudes that each input channel takes."""
        super().__init__()
        peaks = peaks.clamp(min=peaks.median())  # a channel that is quiet in the sample may be loud in another picture
        self._gains = (layer.weight.abs().amax(dim=0) / peaks).sqrt()
        weight = layer.weight / self._gains
        self._steps, self._bias = weight.abs().amax(dim=1) / LARGEST_WEIGHT, layer.bias.detach()
        self._weight = torch.ops.onednn.qlinear_prepack((weight / self._steps[:, None]).round().to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: Tensor) -> Tensor:
        x = x * self._gains
        step = x.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-12) / LARGEST
        levels = x.div_(step).add_(ZERO + 0.5).to(torch.uint8)
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, ZERO, self._weight, self._steps, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, sums, step)

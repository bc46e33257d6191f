"""The training loop. Hidden layers take orthogonalised steps (Muon), which need fewer batches than Adam's."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

MATRIX_RATE, OTHER_RATE = 0.02, 0.003  # the learning rates of the hidden layers' weights, and of everything else
MOMENTUM, WEIGHT_DECAY = 0.9, 0.03
MIN_HIDDEN_WIDTH = 16  # a layer with fewer inputs or outputs is an input or an output layer
WARM_UP_STEPS, REPORTS = 50, 10


def fit(network: nn.Module, losses: Callable[[], dict[str, Tensor]], steps: int) -> None:
    """Minimise the sum of the named `losses`, with a rate that falls to zero, and print their means now and then."""
    hidden = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) >= MIN_HIDDEN_WIDTH]
    velocities = {weight: torch.zeros_like(weight) for weight in hidden}
    adam = torch.optim.Adam([p for p in network.parameters() if p not in velocities], fused=True)
    recent: dict[str, list[float]] = defaultdict(list)
    network.train()
    for step in range(1, steps + 1):
        pace = min(step / WARM_UP_STEPS, 1 - (step - 1) / steps)
        network.zero_grad()
        named = losses()
        sum(named.values()).backward()
        adam.param_groups[0]["lr"] = OTHER_RATE * pace
        adam.step()
        with torch.no_grad():
            for weight, velocity in velocities.items():
                direction = weight.grad + MOMENTUM * velocity.mul_(MOMENTUM).add_(weight.grad)
                weight -= MATRIX_RATE * pace * (_orthogonal(direction) + WEIGHT_DECAY * weight)
        for name, loss in named.items():
            recent[name].append(loss.item())
        if step % max(steps // REPORTS, 1) == 0:
            means = ", ".join(f"{name} {sum(values) / len(values):.3f}" for name, values in recent.items())
            print(f"{type(network).__name__} {step}/{steps}: {means}", flush=True)
            recent.clear()
    network.eval()


def _orthogonal(direction: Tensor) -> Tensor:
    """Return `direction` with its singular values raised to about 1, but for those that are next to nothing."""
    matrix = direction.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-12)
    squares, basis = torch.linalg.eigh(matrix @ matrix.T)
    return ((basis * (squares.relu() + 1e-5).rsqrt()) @ basis.T @ matrix).reshape(direction.shape)

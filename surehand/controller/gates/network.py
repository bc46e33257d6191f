"""A trained gate's policy network and input normalisation, in NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from safetensors.numpy import load, save

from surehand.controller.gates.actions import OBSERVATION, Action
from surehand.robot.poses import Array

INPUTS = len(OBSERVATION) + len(Action)
CLIP_MARGIN = 1e-3  # inputs are clipped this far inside (0, 1), so that their log-odds are finite


def raw_inputs(observation: Array, mask: Array) -> Array:
    """Return the network's inputs before normalisation: the observation in log-odds, followed by the mask.

    Log-odds separate 0.95 clearly from 0.99, and turn gain per second into roughly a difference of two inputs.
    """
    inside = np.clip(observation, CLIP_MARGIN, 1 - CLIP_MARGIN)
    return np.concatenate([np.log(inside / (1 - inside)), mask], axis=-1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Network:
    """A policy `(observation, mask) -> int` that returns the allowed action with the highest score."""

    mean: Array
    scale: Array
    layers: tuple[tuple[Array, Array], ...]
    """Each layer's weights and biases. The activation between layers is tanh."""

    def __call__(self, observation: Array, mask: Array) -> int:
        return int(self.probabilities(observation, mask).argmax())

    def inputs(self, observation: Array, mask: Array) -> Array:
        return (raw_inputs(observation, mask) - self.mean) / self.scale

    def probabilities(self, observation: Array, mask: Array) -> Array:
        x = self.inputs(observation, mask).astype(np.float64)
        for index, (weight, bias) in enumerate(self.layers):
            x = (np.tanh(x) if index else x) @ weight.T + bias
        x = np.where(mask, x, -np.inf)
        odds = np.exp(x - x.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def to_bytes(self) -> bytes:
        tensors = {"mean": self.mean, "scale": self.scale}
        for index, (weight, bias) in enumerate(self.layers):
            tensors |= {f"{index}.weight": weight, f"{index}.bias": bias}
        return save({name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()})

    @staticmethod
    def from_bytes(content: bytes) -> "Network":
        """Load a network.

        Raise `ValueError`, `KeyError` or `SafetensorError` unless it fits these inputs and actions.
        """
        tensors: Mapping[str, Array] = load(content)
        layers = tuple((tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in range((len(tensors) - 2) // 2))
        sizes = [INPUTS, *(bias.size for _, bias in layers)]
        shapes = [(w.shape, b.shape) for w, b in layers]
        if (
            sizes[-1] != len(Action)
            or shapes != [((after, before), (after,)) for before, after in pairwise(sizes)]
            or not tensors["mean"].shape == tensors["scale"].shape == (INPUTS,)
        ):
            raise ValueError(f"its layers do not lead from {INPUTS} inputs to {len(Action)} actions")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()) or not tensors["scale"].all():
            raise ValueError("some of its numbers are not finite")
        return Network(tensors["mean"], tensors["scale"], layers)

"""A head: the small network of which the estimator and the audit's reference are made.

It runs in NumPy, because importing torch takes as long as ten episodes. Training runs the same functions on tensors,
by passing `torch` as `xp`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from surehand.controller.estimator.features import Features
from surehand.errors import InputError
from surehand.robot.poses import Array

HIDDEN_UNITS = 32
LAYERS = LINEAR, HIDDEN, CORRECTION = "linear", "correction.0", "correction.2"
# An input's range and scaling before a fit.
UNBOUNDED = {"low": -1e9, "high": 1e9, "mean": 0.0, "scale": 1.0}


@dataclass(frozen=True, eq=False)
class Head:
    """A linear model plus a correction with one hidden layer. Inputs are clamped to the range of the training data."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    weights: Mapping[str, Any] = field(repr=False)
    """The float32 arrays that `blank` lists, or tensors during a fit."""

    @staticmethod
    def blank(inputs: Sequence[str], outputs: Sequence[str]) -> "Head":
        """Return a head whose logits are all 0."""
        weights = {name: np.full(len(inputs), value, np.float32) for name, value in UNBOUNDED.items()}
        shapes = (len(outputs), len(inputs)), (HIDDEN_UNITS, len(inputs)), (len(outputs), HIDDEN_UNITS)
        for layer, shape in zip(LAYERS, shapes, strict=True):
            weights[f"{layer}.weight"] = np.zeros(shape, np.float32)
            weights[f"{layer}.bias"] = np.zeros(shape[0], np.float32)
        return Head(inputs, outputs, weights)

    @staticmethod
    def stored(inputs: Sequence[str], outputs: Sequence[str], arrays: Mapping[str, Array], prefix: str = "") -> "Head":
        """Return the head whose weights are those of a file's `arrays` that start with `prefix`."""
        weights = {}
        for name, blank in Head.blank(inputs, outputs).weights.items():
            if prefix + name not in arrays or arrays[prefix + name].shape != blank.shape:
                raise InputError(f"An estimator's file lacks {prefix}{name} of shape {blank.shape}. Make it again.")
            weights[name] = arrays[prefix + name].astype(np.float32)
        return Head(inputs, outputs, weights)

    def __call__(self, features: Features) -> Array:
        """Return one sample's logit for each output."""
        return self.logits(self.table([features]))[0]

    def table(self, rows: Sequence[Features]) -> Array:
        """Return a matrix with one row for each sample and one column for each input."""
        return np.array([[row[name] for name in self.inputs] for row in rows], np.float32)

    def standardised(self, table: Any) -> Any:
        return (table.clip(self.weights["low"], self.weights["high"]) - self.weights["mean"]) / self.weights["scale"]

    def logits(self, table: Any, xp: ModuleType = np) -> Any:
        x = self.standardised(table)
        half = self._through(HIDDEN, x) / 2
        silu = half * (1 + xp.tanh(half))  # h * sigmoid(h), in a form that cannot overflow
        return self._through(LINEAR, x) + self._through(CORRECTION, silu)

    def _through(self, layer: str, x: Any) -> Any:
        return x @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]


def read_weights(source: Path | bytes, what: str, version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the description and the arrays of a weight file, given its path or its content."""
    name = source if isinstance(source, Path) else "The gate's weight file"
    try:
        content = source.read_bytes() if isinstance(source, Path) else source
        arrays = load(content)
        # safetensors reads metadata only from files, so the header is parsed here.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        stored = json.loads(header["__metadata__"]["surehand"])
    except (OSError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(f"{name} is not a {what} ({error}). Restore it, or make it again.") from None
    if stored["version"] != version:
        raise InputError(f"{name} has format {stored['version']}; this Surehand reads {version}. Upgrade Surehand.")
    return stored, arrays

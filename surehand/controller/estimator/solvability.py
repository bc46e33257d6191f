"""The estimator: the fitted model behind `p_int`, `p_right` and each option's gain.

The model has four heads, each a small network over named features. docs/method.md says what each head predicts and how
it is fitted.
"""

import copy
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import safetensors.numpy
from scipy.special import expit, softmax

from surehand.calibration.drift import MAX_PROBABILITY, Correction
from surehand.calibration.probability import Platt
from surehand.controller.estimator.features import Features
from surehand.controller.estimator.head import Head, read_weights
from surehand.controller.estimator.site import Site
from surehand.files import WEIGHTS, write_atomically
from surehand.forking import SharedOnFork
from surehand.goal import Goal
from surehand.robot.poses import Array

FORMAT = 1
HEADS = ("search", "hiding", "stages", "gain")
# The `search` head's classes: the target is the best-matching object, another seen object, or not yet seen.
SEARCH_CLASSES = ("this", "other", "unseen")
# The `hiding` head's classes: an unseen target is hidden on the table, or is not there.
HIDING_CLASSES = ("hidden", "nowhere")
# The `stages` head's outputs: the target has not moved, the path is clear, the grasp holds, and the pick does no harm.
# Each is conditional on those before it, so the first three multiply to the probability that the pick works.
STAGES = ("freshness", "path", "grasp", "harmless")


def closed_share(logits: Any, reveals: Any, xp: ModuleType = np) -> Any:
    """Return the share of 1 - `p_int` that an option is expected to remove. It is 0 if the option reveals nothing."""
    softplus = xp.logaddexp(logits, xp.zeros_like(logits))
    return 1 - xp.exp(-(softplus * reveals).sum(-1))


class Solvability(SharedOnFork):
    def __init__(self, search: Head, hiding: Head, stages: Head, gain: Head) -> None:
        self.search, self.hiding, self.stages, self.gain = search, hiding, stages, gain
        self.scaling = {"absent": Platt(), "works": Platt()}
        """Platt scalings fitted on whole episodes: for `p_right` of "absent", and for the probability of a pick."""
        self.site: Site | None = None
        """What a learner has learnt of its site. It is not saved with the model."""
        self.drift: Correction | None = None
        """What a learner of release 1 had learnt. Only the replay of such a run sets it."""

    @property
    def heads(self) -> dict[str, Head]:
        return {name: getattr(self, name) for name in HEADS}

    @cached_property
    def digest(self) -> str:
        """A hash of the weights, scalings and correction. It is cached, so do not read it before fitting ends."""
        numbers = b"".join(array.tobytes() for _, array in sorted(self._arrays().items()))
        learnt = "".join(repr(part) for part in (self.drift, self.site) if part is not None)
        return hashlib.sha256(numbers + (self._description() + learnt).encode()).hexdigest()

    def corrected(self, site: Site | None, drift: Correction | None = None) -> "Solvability":
        """Return a model that shares these weights, and uses what a learner has learnt."""
        model = copy.copy(self)
        vars(model).pop("digest", None)
        model.site, model.drift = site, drift
        return model

    def p_commit(self, p_int: float | None, goals: Sequence[Goal]) -> float | None:
        """Return `Result.p_commit`, given `p_int` at the first decision to finish."""
        return p_int if self.site is None or p_int is None else self.site.p_commit(p_int, goals)

    def drift_features(self, stages: Features | None, chance: float) -> list[float]:
        """Return the inputs of `drift`. `stages` is None when the object is already held."""
        if stages is None:
            return [0.0, 1.0, 0.0, *[0.0] * len(self.stages.inputs)]
        chance = min(max(chance, 1 - MAX_PROBABILITY), MAX_PROBABILITY)
        details = self.stages.standardised(self.stages.table([stages]))[0].clip(-3, 3).tolist()
        return [1.0, 0.0, math.log(chance / (1 - chance)) - 1, *details]

    def where(self, features: Features) -> dict[str, float]:
        """Return the probabilities that the target is `this` object, an `other` seen object, `hidden`, or `nowhere`."""
        this, other, unseen = _softmax(self.search(features))
        hidden = self.hidden_if_unseen(features)
        return {"this": this, "other": other, "hidden": unseen * hidden, "nowhere": unseen * (1 - hidden)}

    def hidden_if_unseen(self, features: Features) -> float:
        """Return the probability that the target is on the table, given that it is none of the seen objects."""
        return _softmax(self.hiding(features))[0]

    def chances(self, features: Features) -> dict[str, float]:
        """Return the probability of each of `STAGES`."""
        return dict(zip(STAGES, expit(self.stages(features)).tolist(), strict=True))

    def gains(self, features: Features, p_int: float, reveals: Sequence[Mapping[str, float]]) -> list[float]:
        """Return the expected rise in `p_int` for each option, given what each option reveals."""
        shares = np.array([[shown.get(name, 0.0) for name in self.gain.outputs] for shown in reveals], np.float32)
        closed = closed_share(self.gain(features), shares.reshape(-1, len(self.gain.outputs)))
        return (np.float32(1 - p_int) * closed).tolist()

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self._arrays(), {"surehand": self._description()})

    def _arrays(self) -> dict[str, Array]:
        return {f"{name}.{key}": array for name, head in self.heads.items() for key, array in head.weights.items()}

    def _description(self) -> str:
        heads = {name: [head.inputs, head.outputs] for name, head in self.heads.items()}
        scaling = {name: astuple(platt) for name, platt in self.scaling.items()}
        return json.dumps({"version": FORMAT, "heads": heads, "scaling": scaling})


def _softmax(logits: Array) -> list[float]:
    return softmax(logits.astype(float)).tolist()


def load(source: Path | bytes) -> Solvability:
    stored, arrays = read_weights(source, "solvability model", FORMAT)
    heads = stored["heads"].items()
    model = Solvability(**{name: Head.stored(inputs, outputs, arrays, f"{name}.") for name, (inputs, outputs) in heads})
    model.scaling |= {name: Platt(*numbers) for name, numbers in stored.get("scaling", {}).items()}
    return model


@lru_cache(maxsize=16)
def from_bytes(content: bytes) -> Solvability:
    """Load a model through a cache. Callers share the result, and must not change it."""
    return load(content)


@cache
def shipped() -> Solvability:
    return load(WEIGHTS / "solvability.safetensors")

"""Gymnasium's discrete spaces, extended so that `sample` takes the boolean masks that the environments give."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector.utils import batch_space


class Actions(Discrete):
    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(None if mask is None else _as_int8(mask), probability)


class BatchedActions(MultiDiscrete):
    """The action space of a vector environment. Its mask has one row for each environment."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(None if mask is None else tuple(map(_as_int8, mask)), probability)


@batch_space.register(Actions)
def _batched(space: Actions, n: int = 1) -> BatchedActions:
    return BatchedActions(np.full(n, space.n), seed=deepcopy(space.np_random))


def _as_int8(mask: Any) -> Any:
    """Convert a boolean mask. Any other mask is left for Gymnasium to validate."""
    mask = np.asarray(mask)
    return mask.astype(np.int8) if mask.dtype == bool else mask

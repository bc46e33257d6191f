"""Groups facets by evidence about pairs of them."""

from collections.abc import Callable, Sequence

import numpy as np

from surehand.robot.poses import Array


def agglomerate(groups: Array, evidence: Sequence[Array], cost: Callable[..., Array]) -> Array:
    """Join groups that are each other's cheapest partner, while that costs less than 1. Gives numbers from 0.

    Each of `evidence` (F, F) is summed over the facets of each pair of groups; `cost` maps those sums to (G, G).
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sums = pooled(groups, evidence)
    while True:
        costs, own = cost(*sums), np.arange(sums.shape[1])
        np.fill_diagonal(costs, np.inf)
        partner = costs.argmin(axis=1)
        leaving = (partner[partner] == own) & (partner < own) & (costs[own, partner] < 1)
        if not leaving.any():
            return groups
        number = (~leaving).cumsum() - 1
        number[leaving] = number[partner[leaving]]
        for axis in (1, 2):
            gone, sums = sums.compress(leaving, axis), sums.compress(~leaving, axis)
            sums.swapaxes(0, axis)[number[leaving]] += gone.swapaxes(0, axis)
        groups = number[groups]


def members(groups: Array) -> Array:
    """(G, F): 1 where a facet is in a group."""
    return (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float32)


def pooled(groups: Array, evidence: Sequence[Array]) -> Array:
    """(K, G, G): each of K matrices (F, F), summed over the facets of each pair of groups."""
    matrix = members(groups)
    return matrix @ np.array(evidence, np.float32) @ matrix.T

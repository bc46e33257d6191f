"""Agglomerative clustering of facets, from evidence about pairs of facets."""

from collections.abc import Callable, Sequence

import numpy as np

from surehand.robot.poses import Array


def agglomerate(groups: Array, evidence: Sequence[Array], cost: Callable[..., Array]) -> Array:
    """Repeatedly merge groups that are each other's cheapest partner, while the cost is below 1.

    `groups` holds each facet's group, and so does the result, numbered from 0. Each `evidence` matrix (F, F) is summed
    over the facets of each pair of groups. `cost` takes those sums and returns the costs (G, G).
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
    """The membership matrix (G, F), which is 1 where a facet is in a group."""
    return (groups == np.arange(groups.max() + 1)[:, None]).astype(np.float32)


def pooled(groups: Array, evidence: Sequence[Array]) -> Array:
    """Sum each of K `evidence` matrices (F, F) over the facets of each pair of groups, giving (K, G, G)."""
    matrix = members(groups)
    return matrix @ np.array(evidence, np.float32) @ matrix.T

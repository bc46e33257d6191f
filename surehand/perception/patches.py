"""Cuts the pixels above the table into patches that never cross a depth step, a concave crease or a colour edge."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from surehand.perception.depth import Surface
from surehand.robot.poses import Array

CREASE_SPAN = 0.007  # metres to each side of a pixel at which concavity is measured
COLOR_STEP = 0.09  # in `color_features`, between neighbouring pixels of one patch
LINK_PIXELS = 6.0  # neighbours further apart than this many pixel widths lie on different surfaces
SEED_PIXELS = 6  # a smaller patch is noise, and its pixels join a neighbour


def noise_allowance(depth: Array) -> Array:
    """Metres by which a smoothed reading may sit behind the true surface."""
    return 0.0015 + 0.004 * depth**2


def cut(surface: Surface, foreground: Array, colors: Array, focal: float) -> tuple[Array, Array]:
    """Number the `foreground` pixels' patches, in row order. `colors` holds their `color_features`.

    Also returns the pairs (M, 2) of patches that touch in space.
    """
    points, depth, count = surface.points[foreground], surface.depth[foreground], len(colors)
    index = np.full(foreground.shape, -1)
    index[foreground] = np.arange(count)
    first = np.concatenate([index[:, :-1].ravel(), index[:-1].ravel()])
    second = np.concatenate([index[:, 1:].ravel(), index[1:].ravel()])
    both = (first >= 0) & (second >= 0)
    first, second = first[both], second[both]
    step = np.linalg.norm(points[first] - points[second], axis=1) / (depth[first] / focal)
    first, second, step = (part[step < LINK_PIXELS] for part in (first, second, step))
    contrast = np.linalg.norm(colors[first] - colors[second], axis=1)

    def graph(keep: Array) -> coo_array:
        cost = step[keep] + contrast[keep] / COLOR_STEP + 1e-3
        return coo_array((cost, (first[keep], second[keep])), shape=(count, count)).tocsr()

    span = max(2, round(CREASE_SPAN * focal / float(np.median(depth))))
    interior = surface.reliable[foreground] & ~_concave(surface.depth, foreground, span)
    alike = contrast < COLOR_STEP
    _, patch = connected_components(graph(alike & interior[first] & interior[second]), directed=False)

    # Edge and crease pixels go to the patch that is nearest along the surface; those that reach none group alone.
    seeds = np.flatnonzero(np.bincount(patch)[patch] >= SEED_PIXELS)
    lenient = graph(contrast < 2 * COLOR_STEP)
    orphan = connected_components(lenient, directed=False)[1] + count
    if len(seeds):
        source = dijkstra(lenient, directed=False, indices=seeds, min_only=True, return_predecessors=True)[2]
        patch = np.where(source >= 0, patch[np.maximum(source, 0)], orphan)
    else:
        patch = orphan
    patch = np.unique(patch, return_inverse=True)[1]
    pairs = np.sort(np.column_stack([patch[first], patch[second]]), axis=1)
    return patch, np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


def _concave(depth: Array, foreground: Array, span: int) -> Array:
    """Whether each foreground pixel lies behind the chord between its neighbours, in any of four directions."""
    padded = np.pad(depth, span)
    rows, columns = (axis + span for axis in np.nonzero(foreground))
    here = padded[rows, columns]
    behind = np.zeros(len(here), np.float32)
    diagonal = max(1, round(span / np.sqrt(2)))
    for down, right in ((0, span), (span, 0), (diagonal, diagonal), (diagonal, -diagonal)):
        a, b = padded[rows + down, columns + right], padded[rows - down, columns - right]
        chord = 2 * a * b / np.maximum(a + b, 1e-6)  # on a plane, inverse depth is linear in the pixel
        behind = np.maximum(behind, np.where(chord > 0, here - chord, 0))
    return behind > noise_allowance(here)

"""Cuts the pixels above the table into patches that never cross a depth step, a concave crease or a colour edge."""

import itertools

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from surehand.perception.depth import Surface, pixels_of
from surehand.robot.poses import Array, lengths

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
    points, depth, count = pixels_of(surface.points, foreground), surface.depth[foreground], len(colors)
    first, second = neighbours(foreground)
    step = lengths(points.take(first, axis=0) - points.take(second, axis=0)) / (depth[first] / focal)
    linked = step < LINK_PIXELS
    first, second, step = first[linked], second[linked], step[linked]
    contrast = lengths(colors.take(first, axis=0) - colors.take(second, axis=0))
    cost = (step + contrast / COLOR_STEP + 1e-3).astype(float)

    def graph(keep: Array) -> csr_array:
        starts = np.append(0, np.bincount(first[keep], minlength=count).cumsum())
        return csr_array((cost[keep], second[keep].astype(np.int32), starts.astype(np.int32)), shape=(count, count))

    span = max(2, round(CREASE_SPAN * focal / float(np.median(depth))))
    interior = surface.reliable[foreground] & ~_concave(surface.depth, foreground, span)
    alike = contrast < COLOR_STEP
    _, patch = connected_components(graph(alike & interior[first] & interior[second]), directed=False)

    # Edge and crease pixels go to the patch that is nearest along the surface; those that reach none group alone.
    seeded = np.bincount(patch)[patch] >= SEED_PIXELS
    open_ = (contrast < 2 * COLOR_STEP) & ~(seeded[first] & seeded[second])
    lenient, ends = graph(open_), np.concatenate([first[open_], second[open_]])
    orphan = np.where(seeded, patch, connected_components(lenient, directed=False)[1] + count)
    if len(seeds := np.flatnonzero(seeded & (np.bincount(ends, minlength=count) > 0))):
        source = dijkstra(lenient, directed=False, indices=seeds, min_only=True, return_predecessors=True)[2]
        patch = np.where(source >= 0, patch[np.maximum(source, 0)], orphan)
    else:
        patch = orphan
    numbers = (np.bincount(patch) > 0).cumsum() - 1
    patch, total = numbers[patch], numbers[-1] + 1
    a, b = patch[first], patch[second]
    pairs = np.unique((np.minimum(a, b) * total + np.maximum(a, b))[a != b])
    return patch, np.column_stack(np.divmod(pairs, total))


def by_number(numbers: Array) -> dict[int, Array]:
    """The places of each value among `numbers` (N,), in rising order of both."""
    order = np.argsort(numbers, kind="stable")
    ranked = numbers[order]
    edges = [0, *(np.flatnonzero(ranked[1:] != ranked[:-1]) + 1).tolist(), len(order)]
    return {int(ranked[start]): order[start:end] for start, end in itertools.pairwise(edges) if end > start}


def neighbours(foreground: Array) -> tuple[Array, Array]:
    """The pairs of foreground pixels that share a side, by their numbers in row order, and sorted."""
    padded = np.pad(foreground, (0, 1))
    pixels = np.flatnonzero(padded)
    index = np.full(padded.size, -1)
    index[pixels] = np.arange(len(pixels))
    second = np.column_stack([index[pixels + 1], index[pixels + padded.shape[1]]]).ravel()
    linked = np.flatnonzero(second >= 0)
    return linked // 2, second[linked]


def _concave(depth: Array, foreground: Array, span: int) -> Array:
    """Whether each foreground pixel lies behind the chord between its neighbours, in any of four directions."""
    padded = np.pad(depth, span)
    pixels = np.flatnonzero(np.pad(foreground, span))
    here = padded.take(pixels)
    behind = np.zeros(len(here), np.float32)
    diagonal = max(1, round(span / np.sqrt(2)))
    for down, right in ((0, span), (span, 0), (diagonal, diagonal), (diagonal, -diagonal)):
        offset = down * padded.shape[1] + right
        a, b = padded.take(pixels + offset), padded.take(pixels - offset)
        chord = 2 * a * b / np.maximum(a + b, 1e-6)  # on a plane, inverse depth is linear in the pixel
        behind = np.maximum(behind, np.where(chord > 0, here - chord, 0))
    return behind > noise_allowance(here)

"""Treats the foreground as a graph. Its nodes are the pixels in row order, and links join neighbours on one surface."""

import itertools
import math

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from surehand.robot.poses import Array

MAX_LINK_LENGTH = 6.0  # pixel widths; neighbours whose points are further apart lie on different surfaces


def links(foreground: Array, points: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Return three arrays: each link's first pixel (ascending), its second pixel, and its length in pixel widths.

    `points` (N, 3) and `widths` (N,) are the positions and widths of the foreground pixels, in metres.
    """
    index, pixels = numbered(foreground, 1)
    (first, second), step = np.empty((2, 2 * len(pixels)), np.intp), np.empty(2 * len(pixels), np.float32)
    count = _link(first, second, step, index, pixels, foreground.shape[1] + 2, points, widths.astype(np.float32))
    return first[:count], second[:count], step[:count]


def numbered(foreground: Array, border: int) -> tuple[Array, Array]:
    """Number the foreground pixels in an image that is padded by `border` and flattened.

    Returns that image, with -1 for background, and each foreground pixel's index in it.
    """
    padded = np.zeros(np.add(foreground.shape, 2 * border), bool)
    padded[border:-border, border:-border] = foreground
    index, pixels = np.full(padded.size, -1, np.int32), np.flatnonzero(padded)
    index[pixels] = np.arange(len(pixels), dtype=np.int32)
    return index, pixels


def direction_offsets(span: int, width: int) -> Array:
    """The index offsets in a flattened image that move `span` pixels across, down and along each diagonal."""
    diagonal = max(1, round(span / math.sqrt(2)))
    return np.array([span, span * width, diagonal * (width + 1), diagonal * (width - 1)])


def components(first: Array, second: Array, kept: Array, count: int) -> Array:
    """Label connected components: each of `count` pixels gets the lowest pixel that the `kept` links connect it to."""
    roots = np.arange(count)
    _unite(roots, first, second, kept)
    return roots


def nearest_seeds(first: Array, second: Array, costs: Array, seeded: Array) -> Array:
    """For each pixel, the `seeded` pixel that is cheapest to reach along the links, or else the pixel itself."""
    nearest, linked = np.arange(len(seeded)), np.zeros(len(seeded), bool)
    linked[first] = linked[second] = True
    pixels, index = np.flatnonzero(linked), np.empty(len(seeded), np.int32)
    index[pixels] = np.arange(len(pixels))
    if len(seeds := np.flatnonzero(seeded[pixels])):
        starts = np.append(0, np.bincount(index[first], minlength=len(pixels)).cumsum()).astype(np.int32)
        graph = csr_array((costs.astype(float), index[second], starts), shape=(len(pixels),) * 2)
        source = dijkstra(graph, directed=False, indices=seeds, min_only=True, return_predecessors=True)[2]
        nearest[pixels[source >= 0]] = pixels[source[source >= 0]]
    return nearest


def ranks(numbers: Array) -> Array:
    """Renumber non-negative integers (N,) as 0, 1, 2, ..., keeping their order."""
    present = np.flatnonzero(np.bincount(numbers) > 0)
    table = np.empty(present.max(initial=0) + 1, np.intp)
    table[present] = np.arange(len(present))
    return table[numbers]


def by_number(numbers: Array) -> dict[int, Array]:
    """Map each value in `numbers` (N,) to the indices where it occurs. Keys and indices are in ascending order."""
    order = np.argsort(numbers, kind="stable")
    ranked = numbers[order]
    edges = [0, *(np.flatnonzero(ranked[1:] != ranked[:-1]) + 1).tolist(), len(order)]
    return {int(ranked[start]): order[start:end] for start, end in itertools.pairwise(edges) if end > start}


@njit(cache=True)
def _link(
    first: Array, second: Array, step: Array, index: Array, pixels: Array, stride: int, points: Array, widths: Array
) -> int:
    count = 0
    for a in range(len(pixels)):
        for b in (index[pixels[a] + 1], index[pixels[a] + stride]):
            x, y, z = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1], points[a, 2] - points[b, 2]
            length = math.sqrt(x * x + y * y + z * z)
            if b >= 0 and length < MAX_LINK_LENGTH * widths[a]:
                first[count], second[count], step[count] = a, b, length / widths[a]
                count += 1
    return count


@njit(cache=True)
def _unite(roots: Array, first: Array, second: Array, kept: Array) -> None:
    """Union-find over the `kept` links. Afterwards `roots` holds each pixel's root."""
    for link in range(len(kept)):
        a, b = first[link], second[link]
        while kept[link] and roots[a] != roots[b]:  # Rem's algorithm: attach the higher root to the lower
            if roots[a] < roots[b]:
                a, b = b, a
            above = roots[a]
            roots[a] = roots[b]
            a = above
    for pixel in range(len(roots)):
        roots[pixel] = roots[roots[pixel]]

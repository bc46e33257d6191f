"""The foreground's pixels, numbered in row order, as a graph whose links join neighbours on one surface."""

import itertools
import math

import numpy as np
from numba import njit
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from surehand.robot.poses import Array

LINK_PIXELS = 6.0  # neighbours further apart than this many pixel widths lie on different surfaces


def links(foreground: Array, points: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Each link's first pixel, in rising order; its second; and its length in pixel widths.

    `points` (N, 3) and `widths` (N,) are those of the foreground's pixels, in metres.
    """
    index, pixels = numbered(foreground, 1)
    (first, second), step = np.empty((2, 2 * len(pixels)), np.intp), np.empty(2 * len(pixels), np.float32)
    count = _link(first, second, step, index, pixels, foreground.shape[1] + 2, points, widths.astype(np.float32))
    return first[:count], second[:count], step[:count]


def numbered(foreground: Array, border: int) -> tuple[Array, Array]:
    """The flat image, with a border all round, of the pixels' numbers (-1 for none); and their places in it."""
    padded = np.zeros(np.add(foreground.shape, 2 * border), bool)
    padded[border:-border, border:-border] = foreground
    index, pixels = np.full(padded.size, -1, np.int32), np.flatnonzero(padded)
    index[pixels] = np.arange(len(pixels), dtype=np.int32)
    return index, pixels


def star(span: int, width: int) -> Array:
    """The steps through a flat image that go `span` pixels across, down, and along each diagonal."""
    diagonal = max(1, round(span / math.sqrt(2)))
    return np.array([span, span * width, diagonal * (width + 1), diagonal * (width - 1)])


def components(first: Array, second: Array, kept: Array, count: int) -> Array:
    """For each of `count` pixels, the lowest-numbered one that the `kept` links connect it to."""
    roots = np.arange(count)
    _unite(roots, first, second, kept)
    return roots


def nearest_seeds(first: Array, second: Array, costs: Array, seeded: Array) -> Array:
    """For each pixel, the `seeded` one that is cheapest to reach along the links; itself if there is none."""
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
    """Natural `numbers` (N,) with the gaps between them closed, so that they count from 0."""
    present = np.flatnonzero(np.bincount(numbers) > 0)
    table = np.empty(present.max(initial=0) + 1, np.intp)
    table[present] = np.arange(len(present))
    return table[numbers]


def by_number(numbers: Array) -> dict[int, Array]:
    """The places of each value among `numbers` (N,), in rising order of both."""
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
            if b >= 0 and length < LINK_PIXELS * widths[a]:
                first[count], second[count], step[count] = a, b, length / widths[a]
                count += 1
    return count


@njit(cache=True)
def _unite(roots: Array, first: Array, second: Array, kept: Array) -> None:
    for link in range(len(kept)):
        a, b = first[link], second[link]
        while kept[link] and roots[a] != roots[b]:  # Rem's union: both climb, and the higher is hung on the lower
            if roots[a] < roots[b]:
                a, b = b, a
            above = roots[a]
            roots[a] = roots[b]
            a = above
    for pixel in range(len(roots)):
        roots[pixel] = roots[roots[pixel]]

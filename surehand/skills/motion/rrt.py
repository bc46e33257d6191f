"""RRT-Connect in joint space (Kuffner and LaValle, 2000), with shortcutting and rounded corners.

The caller supplies the collision check and the random generator. Iterations are counted and never timed, so equal
inputs give equal paths on any computer. Distances are Euclidean, in radians.
"""

from collections.abc import Callable

import numpy as np

from surehand.robot.poses import Array

IsFree = Callable[[Array], bool]
"""`is_free(corners)` says whether the arm can follow the straight segments between configurations (M, n)."""

MAX_ITERATIONS = 12_000  # random samples, after which a search fails; they take a few seconds
MAX_EXTENSION = 0.8  # radians by which a tree grows in one step
MIN_EXTENSION = 0.05  # radians; a tree whose steps keep colliding shortens them to this, to get out of a tight spot
EXTENSION_DECAY = 0.8  # the factor on a tree's step after a collision
MAX_STUCK_ITERATIONS = 120  # a tree that has not left its root after this many samples is enclosed
# Samples lie within this many radians of the two ends at first, which avoids needless swings. The margin then grows.
FIRST_MARGIN, MARGIN_GROWTH = 1.0, 0.01
SHORTCUTS = 24  # the number of random shortcuts tried on a path
BLEND_SHARES = (0.5, 0.25, 0.1)  # the shares of its two segments that the rounding of a corner may take, widest first
BLEND_POINTS = 7


class _Tree:
    def __init__(self, root: Array) -> None:
        self.nodes, self.parents, self.step = root[None], [-1], MAX_EXTENSION

    def nearest(self, target: Array) -> int:
        return int(np.square(self.nodes - target).sum(axis=1).argmin())

    def around_a_new_node(self, rng: np.random.Generator) -> Array:
        """Return a sample near one of the newer nodes. In a tight spot, distant samples all pull the same few ways."""
        node = self.nodes[rng.integers(len(self.nodes) // 2, len(self.nodes))]
        return node + rng.normal(0, MIN_EXTENSION, len(node))

    def grow(self, parent: int, target: Array, step: float, is_free: IsFree) -> bool:
        """Add a node up to `step` from `parent` towards `target`, unless the way there collides."""
        start = self.nodes[parent]
        distance = float(np.linalg.norm(target - start))
        node = target if distance <= step else start + (target - start) * step / distance
        if not is_free(np.array([start, node])):
            return False
        self.nodes = np.vstack([self.nodes, node])
        self.parents.append(parent)
        return True

    def extend(self, target: Array, is_free: IsFree) -> bool:
        grown = self.grow(self.nearest(target), target, self.step, is_free)
        self.step = min(2 * self.step, MAX_EXTENSION) if grown else max(EXTENSION_DECAY * self.step, MIN_EXTENSION)
        return grown

    def connect(self, target: Array, is_free: IsFree) -> bool:
        parent = self.nearest(target)
        while self.grow(parent, target, MAX_EXTENSION, is_free):
            parent = len(self.parents) - 1
            if np.array_equal(self.nodes[parent], target):
                return True
        return False

    def branch(self) -> Array:
        """Return the nodes from the root to the newest node."""
        numbers = [len(self.parents) - 1]
        while numbers[-1]:
            numbers.append(self.parents[numbers[-1]])
        return self.nodes[numbers[::-1]]


def connect(start: Array, goal: Array, limits: Array, is_free: IsFree, rng: np.random.Generator) -> Array | None:
    """Return the corners (M, n) of a free polyline from `start` to `goal` within `limits` (n, 2), or None."""
    trees, low, high = (_Tree(start), _Tree(goal)), np.minimum(start, goal), np.maximum(start, goal)
    for iteration in range(MAX_ITERATIONS):
        # The smaller tree grows, since it is the one in the tighter spot.
        growing, other = sorted(trees, key=lambda tree: len(tree.parents))
        if iteration > MAX_STUCK_ITERATIONS and len(growing.parents) == 1:
            return None
        margin = FIRST_MARGIN + MARGIN_GROWTH * iteration
        if growing.step == MIN_EXTENSION and iteration % 2:
            sample = growing.around_a_new_node(rng).clip(*limits.T)
        else:
            sample = rng.uniform(np.maximum(low - margin, limits[:, 0]), np.minimum(high + margin, limits[:, 1]))
        if growing.extend(sample, is_free) and other.connect(growing.nodes[-1], is_free):
            return np.concatenate([trees[0].branch(), trees[1].branch()[-2::-1]])
    return None


def shortened(path: Array, is_free: IsFree, rng: np.random.Generator) -> Array:
    """Return the polyline with needless corners dropped, and random stretches replaced by straight segments."""
    path = _pruned(path, is_free)
    for shares in np.sort(rng.random((SHORTCUTS, 2)), axis=1):
        walked = _walked(path)
        first, last = walked.searchsorted(shares * walked[-1])
        if first < last and is_free(ends := _at(path, shares)):
            path = np.concatenate([path[:first], ends, path[last:]])
    return _pruned(path, is_free)


def rounded(path: Array, is_free: IsFree) -> Array:
    """Return the polyline with each corner replaced by the widest free parabola, so that the arm need not slow down."""
    along, pieces = np.linspace(0, 1, BLEND_POINTS)[:, None], [path[:1]]
    for before, corner, after in zip(path, path[1:], path[2:], strict=False):
        bend = (1 - along) ** 2 * (before - corner) + along**2 * (after - corner)
        pieces.append(next(filter(is_free, (corner + share * bend for share in BLEND_SHARES)), corner[None]))
    return np.concatenate([*pieces, path[-1:]])


def resampled(path: Array, spacing: float) -> Array:
    """Return evenly spaced points on the polyline, at most `spacing` apart, from its start to its end."""
    return _at(path, np.linspace(0, 1, int(length_of(path) / spacing) + 2))


def length_of(path: Array) -> float:
    return float(_walked(path)[-1])


def _pruned(path: Array, is_free: IsFree) -> Array:
    kept = [0]
    while (here := kept[-1]) < len(path) - 1:
        kept.append(next((far for far in range(len(path) - 1, here + 1, -1) if is_free(path[[here, far]])), here + 1))
    return path[kept]


def _walked(path: Array) -> Array:
    return np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())


def _at(path: Array, shares: Array) -> Array:
    """Return the points at these shares of the polyline's length."""
    walked = _walked(path)
    return np.column_stack([np.interp(shares * walked[-1], walked, joint) for joint in path.T])

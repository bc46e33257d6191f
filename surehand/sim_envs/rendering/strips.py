"""Renders a large image in horizontal strips, so that a renderer's working arrays stay small."""

from collections.abc import Callable

import numpy as np

from surehand.robot.poses import Array
from surehand.sim_envs.world import Rendering

MAX_STRIP_PIXELS = 1 << 20  # a renderer needs up to about 200 bytes for each pixel


def render_in_strips(
    render: Callable[[Array, tuple[int, int]], Rendering], K: Array, shape: tuple[int, int]
) -> Rendering:
    """Return `render(K, shape)`, with no more than about `MAX_STRIP_PIXELS` rendered at once."""
    height, width = shape
    count = -(-height * width // MAX_STRIP_PIXELS)
    if count == 1:
        return render(K, shape)
    depth, facing = np.empty(shape, np.float32), np.empty(shape, np.float32)
    whole = Rendering(np.empty((*shape, 3), np.float32), depth, facing, np.empty(shape, np.int32))
    for rows in np.array_split(np.arange(height), count):
        K_strip = K - np.array([[0, 0, 0], [0, 0, rows[0]], [0, 0, 0]])
        for name, image in vars(render(K_strip, (len(rows), width))).items():
            getattr(whole, name)[rows] = image
    return whole

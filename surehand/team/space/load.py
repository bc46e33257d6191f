"""`Load`: what an arm's fingers hold, as far as other arms must keep clear of it. It lasts from order to order."""

from collections.abc import Callable

import numpy as np

from surehand.robot.poses import Array

STALL_GAP = 0.002  # metres; fingers that stop this far short of their goal have something between them
RELEASE_GAP = 0.004  # metres by which the fingers must open for their load to count as released
UNKNOWN_SIZE = 0.15  # metres; the side of the cube about the tool frame that stands for an object of unknown shape
_UNKNOWN = (np.indices((7, 7, 7)).reshape(3, -1).T / 6 - 0.5) * UNKNOWN_SIZE


class Load:
    def __init__(self) -> None:
        self.points: Array | None = None
        """(N, 3), in the tool frame."""
        self._gap = 0.0

    def gripped(self, before: float, goal: float, gap: float, shape: Callable[[], Array | None]) -> None:
        """Note that the fingers were driven from the gap `before` towards `goal`, and have stopped at `gap`."""
        if gap <= STALL_GAP:
            self.points = None
        elif self.points is None and goal + STALL_GAP < min(gap, before):
            self.points, self._gap = _UNKNOWN if (known := shape()) is None else known, gap
        self.measured(gap)

    def measured(self, gap: float) -> None:
        """Note the gap between the fingers, which a person may have opened."""
        if gap > self._gap + RELEASE_GAP:
            self.points = None

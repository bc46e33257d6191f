"""`Alarms` stop a learned policy whose moves are safe, but lead nowhere or to the wrong object."""

from collections.abc import Iterable

import numpy as np

from surehand.perception.geometry.cloud import Cloud
from surehand.perception.geometry.outline import depth_inside
from surehand.robot.poses import Array, lengths
from surehand.skills.tool import ToolResult

# Times are the policy's own: its steps over its rate. They do not count the pauses or slowing that Surehand adds.
PATIENCE = 3.0  # seconds without progress
TIME_LIMIT = 30.0  # seconds for a whole try
MIN_PROGRESS = 0.01  # metres nearer to the target than ever before
LEASH = 0.3  # metres by which the hand may move away again
MAX_REVERSALS = 2.0  # chunks in a row that turn straight back from what the last one planned
REVERSAL_FADING = 0.75  # the share of the count that lasts until the next chunk
AGREEING_COSINE = 0.5  # two plans whose directions are this close do not disagree at all
CLEAR_MOVE = 0.01  # metres; the direction of a shorter move counts for less
MISS_COST = 0.5  # the unease that each closing on nothing near the target adds
AT_OBJECT, NEAR_OBJECT = 0.025, 0.1  # metres from an object at which a plan ends on it, and begins to be for it
CLEAR_CHOICE = 0.03  # metres by which a plan must end nearer to another object than to the target
WRONG_OBJECT = ToolResult("wrong_object", "it reached for another object")


def distances(points: Array, cloud: Cloud) -> Array:
    """Return the metres from points (N, 3) to the upright prism under an object's top. Inside it they are 0."""
    beside = np.maximum(-depth_inside(cloud.footprint, points[:, :2]), 0)
    return np.hypot(beside, np.maximum(points[:, 2] - cloud.top, 0))


class Alarms:
    """Judges each chunk before it runs. Every signal is scaled so that 1 is its limit for an unknown policy."""

    def __init__(self, tolerance: float) -> None:
        """`tolerance` is the level at which the soft alarms, for no progress and for disagreement, sound."""
        self._tolerance = tolerance
        self.seconds = 0.0
        self.unease = 0.0
        """The peak of the soft alarms."""
        self.risk = 0.0
        """The peak of all signals, each over its limit. A try is stopped at 1."""
        self._nearest, self._progress_at, self._reversals, self._misses = np.inf, 0.0, 0.0, 0
        self._planned: Array | None = None

    def judge(self, tool: Array, steps: int, target: Cloud, others: Iterable[Cloud]) -> ToolResult | None:
        """Return the reason to stop, if any. `tool` (K, 3) is the planned path of the tool, of which `steps` run."""
        away = distances(tool[[0, steps]], target)
        if away[0] < self._nearest - MIN_PROGRESS:
            self._nearest, self._progress_at = away[0], self.seconds
        stalled = 0.0 if away[1] < self._nearest - MIN_PROGRESS else (self.seconds - self._progress_at) / PATIENCE
        lost = stalled + max(away[1] - self._nearest, 0) / LEASH + MISS_COST * self._misses
        lost, torn = max(lost, self.seconds / TIME_LIMIT), self._disagreement(tool, steps)
        misled = max((_is_for(distances(tool[[steps]], other)[0], away[1]) for other in others), default=0.0)
        self.unease = float(max(self.unease, lost, torn))
        self.suspect(max(self.unease / self._tolerance, misled))
        if misled >= 1:
            return WRONG_OBJECT
        if torn >= self._tolerance:
            return ToolResult("disagreed", "each of its chunks undid the last")
        if lost >= self._tolerance:
            return ToolResult("no_progress", f"it came no nearer than {100 * self._nearest:.0f} cm, and took no hold")
        return None

    def ran(self, seconds: float) -> None:
        self.seconds += seconds

    def start_again(self) -> None:
        """Measure progress afresh, towards another target."""
        self._nearest = np.inf

    def missed(self) -> None:
        self._misses += 1

    def suspect(self, risk: float) -> None:
        self.risk = float(max(self.risk, risk))

    def _disagreement(self, tool: Array, steps: int) -> float:
        """Compare the start of this chunk with the part of the last that did not run, or else with its last step."""
        if (planned := self._planned) is not None:
            shared = min(len(planned), len(tool)) - 1
            moves = np.array([planned[shared] - planned[0], tool[shared] - tool[0]])
            sizes = np.maximum(lengths(moves), 1e-9)
            turned = max(AGREEING_COSINE - moves[0] @ moves[1] / sizes.prod(), 0) / (1 + AGREEING_COSINE)
            self._reversals = REVERSAL_FADING * self._reversals + turned * min(sizes.min() / CLEAR_MOVE, 1)
        self._planned = tool[min(steps, len(tool) - 2) :]
        return self._reversals / MAX_REVERSALS


def _is_for(to_other: float, to_target: float) -> float:
    """Return how surely, in [0, 1], a plan that ends at these distances is for another object than the target."""
    nearness = np.clip((NEAR_OBJECT - to_other) / (NEAR_OBJECT - AT_OBJECT), 0, 1)
    return float(nearness * np.clip((to_target - to_other) / CLEAR_CHOICE, 0, 1))

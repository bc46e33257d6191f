"""`Waiting`: how one arm waits for others in the interlock, without ever waiting for good."""

import math
from collections.abc import Sequence

from surehand.robot.timeline import Condition, Timeline
from surehand.team.space.interlock import Holding, Interlock

PATIENCE_TIMEOUTS = 3.0  # an arm that is in the way is given up after this many time-outs without a sign of life


class Waiting:
    def __init__(self, interlock: Interlock, timeline: Timeline, timeout: float) -> None:
        self._interlock, self._timeline, self._patience = interlock, timeline, PATIENCE_TIMEOUTS * timeout
        self._first = next(iter(interlock.arms.values()))

    def for_arms(self, arm: Holding, others: Sequence[Holding], or_until: Condition = lambda: False) -> None:
        """Wait on behalf of an arm, which thereby shows that it is alive. Raises `RobotError` after a stop."""
        self._interlock.check()
        self.for_change(others, or_until)
        self._interlock.check()
        self._interlock.lives(arm)

    def for_change(self, others: Sequence[Holding], or_until: Condition = lambda: False) -> None:
        """Wait until the interlock changes or is halted. Retire any of `others` that shows no sign of life meanwhile.

        The first arm is never retired: it may be waiting for the operator, and the run ends with it in any case.
        """
        interlock, timeline, revision = self._interlock, self._timeline, self._interlock.revision
        began, peers = timeline.now, [other for other in others if other is not self._first]

        def news() -> object:
            return interlock.revision != revision or interlock.halted or or_until()

        def seconds_left(peer: Holding) -> float:
            patience = self._patience * (1 + peer.waits)  # one that waits may have to give up on a third arm first
            return max(began, peer.busy_until) + patience - timeline.now

        # The second wait lets the others show that they are alive, if a long computation has held them all up.
        while not (
            timeline.wait(min(map(seconds_left, peers), default=math.inf), news) or timeline.wait(timeline.period, news)
        ):
            for peer in peers:
                if seconds_left(peer) <= 0:
                    interlock.retire(peer)

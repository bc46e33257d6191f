"""`Waiting`: how one arm waits for others in the interlock, without ever waiting for good."""

from collections.abc import Sequence

from surehand.robot.timeline import Condition, Timeline
from surehand.team.interlock import Holding, Interlock

PATIENCE_TIMEOUTS = 3.0  # an arm that is in the way is given up after this many time-outs without a sign of life


class Waiting:
    def __init__(self, interlock: Interlock, timeline: Timeline, timeout: float) -> None:
        self._interlock, self._timeline, self._patience = interlock, timeline, PATIENCE_TIMEOUTS * timeout
        self._first = next(iter(interlock.arms.values()))

    def for_others(self, others: Sequence[Holding], or_until: Condition = lambda: False) -> None:
        """Wait until the interlock changes, and retire each of `others` that has shown no sign of life for too long.

        The first arm is never retired: it may be waiting for the operator, and the run ends with it in any case.
        """
        interlock, timeline, revision = self._interlock, self._timeline, self._interlock.revision
        began, peers = timeline.now, [other for other in others if other is not self._first]

        def overdue() -> list[Holding]:
            if timeline.now < began + self._patience:
                return []
            return [peer for peer in peers if timeline.now > peer.busy_until + self._patience]

        timeline.wait(until=lambda: interlock.revision != revision or or_until() or overdue())
        for peer in overdue() if interlock.revision == revision else ():
            interlock.retire(peer)

"""`Trust`: what a policy's earlier tries say about whether to try it, try it again, and bear with it."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from pydantic import NonNegativeFloat

from surehand.forking import SharedOnFork
from surehand.robot.values import Record

MEMORY = 200  # tries that are kept
FADING = 0.95  # each try weighs this much less than the next, since a policy meets other objects, and is updated
RETRY_CHANCE = 0.7  # a policy that is at least this likely to succeed, its last failure counted, gets a second try
FAILURES_BEFORE_REST = 4  # after so many failures in a row, picks go by without a try: first one, then two, then four
MAX_REST = 8  # picks between two tries of a policy that keeps failing
SOFT_ALARMS = ("no_progress", "disagreed")  # these stop a try that was safe, and might yet have succeeded
SECOND_CHANCE = 2.0  # after a soft alarm, the next try is borne with so many times longer, or no limit could ever widen
UNEASE_QUANTILE, UNEASE_MARGIN = 0.95, 1.25  # the soft alarms sound this far above that quantile of the good tries
MAX_TOLERANCE = 3.0


class PolicyTry(Record):
    """What became of one pick that was the policy's turn."""

    status: str
    """`held` for a success, `rested` if the policy was not asked, and otherwise how the try ended."""
    unease: NonNegativeFloat = 0.0
    """The peak of the soft alarms, of which 1 is the limit for an unknown policy."""

    @property
    def counts(self) -> bool:
        """Whether it says anything about the policy. A target that someone moved does not."""
        return self.status not in ("rested", "moved")


@dataclass(frozen=True)
class Trust(SharedOnFork):
    tries: tuple[PolicyTry, ...] = ()
    """Oldest first."""

    def after(self, *tries: PolicyTry) -> "Trust":
        return Trust((*self.tries, *tries)[-MEMORY:])

    @property
    def chance(self) -> float:
        """The probability that the next try ends with the target held: a beta posterior's mean, from a flat prior."""
        held = np.array([each.status == "held" for each in self._newest_first])
        weights = FADING ** np.arange(len(held))
        return float((1 + weights @ held) / (2 + weights.sum()))

    @property
    def earns_retry(self) -> bool:
        return self.chance >= RETRY_CHANCE

    @property
    def rests(self) -> bool:
        """Whether the policy has failed so often in a row that the next pick goes by without it."""
        failures = len(list(takewhile(lambda each: each.status != "held", self._newest_first)))
        rested = len(list(takewhile(lambda each: each.status == "rested", reversed(self.tries))))
        return failures >= FAILURES_BEFORE_REST and rested < min(2 ** (failures - FAILURES_BEFORE_REST), MAX_REST)

    @property
    def tolerance(self) -> float:
        """The level at which the soft alarms stop a try. It is wider for a policy that dithers and yet succeeds."""
        good = [each.unease for each in self.tries if each.status == "held"]
        usual = max(1.0, UNEASE_MARGIN * float(np.quantile(good, UNEASE_QUANTILE))) if good else 1.0
        cut_short = any(each.status in SOFT_ALARMS for each in self._newest_first[:1])
        return min(usual * (SECOND_CHANCE if cut_short else 1.0), MAX_TOLERANCE)

    @property
    def _newest_first(self) -> list[PolicyTry]:
        return [each for each in reversed(self.tries) if each.counts]

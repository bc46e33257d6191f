"""The `fixed-K` baselines: make the K best gathering calls, then commit however uncertain the plan is.

`never` is `fixed-0`. These gates have thresholds of zero, so `alpha_final` does not restrain them.
"""

from itertools import pairwise

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, best_gathering, commit_or_gather, finish
from surehand.controller.gates.decision import Decision, follows_up
from surehand.controller.results.thresholds import Thresholds

TUNED_K = 3  # the smallest K within 2 percentage points of the best success rate on calibration seeds


def fixed(name: str, count: int) -> Gate:
    def rule(decision: Decision) -> int:
        if decision.mask[Action.THINK]:
            return Action.THINK
        # After a failed grasp, gather until there is a plan to retry, as every gate does.
        if decision.committed:
            return commit_or_gather(decision)
        if decision.mask[Action.PLACE]:
            return Action.PLACE
        if decision.needs_follow_up_look:
            return Action.LOOK
        best = best_gathering(decision.observation, decision.mask) if _options_taken(decision) < count else None
        return best or finish(decision.mask)

    return Gate(name, lambda: rule, Thresholds(0.0, 0.0))


def _options_taken(decision: Decision) -> int:
    """Count the gathering calls so far. A call and its follow-ups count as one."""
    return len(decision.gathered) - sum(follows_up(*calls) for calls in pairwise(decision.gathered))

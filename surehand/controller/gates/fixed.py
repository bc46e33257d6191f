"""`fixed-K`: take the K best options, then commit, however unsure. `never` is the same with none."""

from itertools import pairwise

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, best_gathering, finish, persist
from surehand.controller.gates.decision import Decision, follows_up
from surehand.controller.results.thresholds import Thresholds

TUNED = 3  # the least K within 2 points of the best success, on calibration seeds


def fixed(name: str, count: int) -> Gate:
    def rule(decision: Decision) -> int:
        if decision.mask[Action.THINK]:
            return Action.THINK
        if decision.committed:  # like every gate it retries: after a failed grasp it gathers until it has a plan again
            return persist(decision)
        if decision.mask[Action.PLACE]:
            return Action.PLACE
        if decision.owes_a_look:
            return Action.LOOK
        best = best_gathering(decision.observation, decision.mask) if _options_taken(decision) < count else None
        return best or finish(decision.mask)

    return Gate(name, lambda: rule, Thresholds(0.0, 0.0))


def _options_taken(decision: Decision) -> int:
    return len(decision.gathered) - sum(follows_up(*calls) for calls in pairwise(decision.gathered))

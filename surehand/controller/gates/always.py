"""`always`: gather until no option has anything to tell or the budget is spent, then commit."""

from surehand.controller.actions import Action
from surehand.controller.gates.base import Gate, Thresholds, best_gathering, finish
from surehand.robot.poses import Array


def always(thresholds: Thresholds) -> Gate:
    def policy(observation: Array, mask: Array) -> int:
        if mask[Action.THINK]:
            return Action.THINK
        return best_gathering(observation, mask) or finish(mask)

    return Gate("always", policy, thresholds)

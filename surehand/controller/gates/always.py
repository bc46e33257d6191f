"""`always`: gather until no option has anything to tell or the budget is spent, then commit."""

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, Moment, Thresholds, best_gathering, finish


def always(name: str, thresholds: Thresholds) -> Gate:
    def rule(moment: Moment) -> int:
        if moment.mask[Action.THINK]:
            return Action.THINK
        return best_gathering(moment.observation, moment.mask) or finish(moment.mask)

    return Gate(name, rule, thresholds)

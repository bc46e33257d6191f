"""The `always` baseline: gather information until no call would reveal anything or the budget is spent, then commit."""

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate, best_gathering, finish
from surehand.controller.gates.decision import Decision
from surehand.controller.results.thresholds import Thresholds


def always(name: str, thresholds: Thresholds) -> Gate:
    def rule(decision: Decision) -> int:
        if decision.mask[Action.THINK]:
            return Action.THINK
        return best_gathering(decision.observation, decision.mask) or finish(decision.mask)

    return Gate(name, lambda: rule, thresholds)

"""`fixed-K`: take the K best options, then commit, however unsure. `never` is the same with none."""

from itertools import pairwise

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import (
    Gate,
    Moment,
    Thresholds,
    best_gathering,
    finish,
    follows_up,
    persist,
)

TUNED = 3  # the least K within 2 points of the best success, on calibration seeds


def fixed(name: str, count: int) -> Gate:
    def rule(moment: Moment) -> int:
        if moment.mask[Action.THINK]:
            return Action.THINK
        if moment.committed:  # like every gate it retries: after a failed grasp it gathers until it has a plan again
            return persist(moment)
        if moment.mask[Action.PLACE]:
            return Action.PLACE
        if moment.owes_a_look:
            return Action.LOOK
        best = best_gathering(moment.observation, moment.mask) if _options_taken(moment) < count else None
        return best or finish(moment.mask)

    return Gate(name, rule, Thresholds(0.0, 0.0))


def _options_taken(moment: Moment) -> int:
    return len(moment.gathered) - sum(follows_up(*calls) for calls in pairwise(moment.gathered))

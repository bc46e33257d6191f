"""`threshold`: commit once `p_int` reaches alpha; below it, make the call that buys the most for its time."""

from surehand.controller.actions import Action, named
from surehand.controller.gates.base import Gate, Thresholds, best_gathering, finish
from surehand.robot.poses import Array

LEAST_GAIN = 0.01  # with a plan that may be finished, a call that promises less could not change the decision


def threshold(thresholds: Thresholds) -> Gate:
    def policy(observation: Array, mask: Array) -> int:
        if not mask[Action.COMMIT]:
            return best_gathering(observation, mask) or Action.GIVE_UP
        if named(observation)["p_int"] >= thresholds.alpha:
            return Action.COMMIT
        return best_gathering(observation, mask, LEAST_GAIN) or finish(mask)

    return Gate("threshold", policy, thresholds)

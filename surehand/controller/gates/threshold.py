"""`threshold`: commit once `p_int` reaches alpha; below it think, then make the call that buys most for its time."""

from surehand.controller.gates.actions import Action, named
from surehand.controller.gates.base import Gate, Policy, best_gathering, finish, go_ahead
from surehand.controller.gates.decision import Decision
from surehand.controller.results.certificate import shipped_certificate
from surehand.controller.results.thresholds import Thresholds
from surehand.robot.poses import Array

LEAST_GAIN = 0.01  # with a plan that may be finished, a call that promises less could not change the decision


def threshold(name: str, thresholds: Thresholds, alpha: float | None = None, alpha_final: float | None = None) -> Gate:
    return Gate(name, lambda: _rule, thresholds.but(alpha, alpha_final), shipped_certificate())


def _rule(decision: Decision) -> int:
    return threshold_policy(decision.thresholds.alpha)(decision.observation, decision.mask)


def threshold_policy(alpha: float) -> Policy:
    def policy(observation: Array, mask: Array) -> int:
        ready = go_ahead(mask) is not None
        if ready and named(observation)["p_int"] >= alpha:
            return finish(mask)
        if mask[Action.THINK]:
            return Action.THINK
        return best_gathering(observation, mask, LEAST_GAIN if ready else 0.0) or finish(mask)

    return policy

"""`never`: commit to the best plan on the first frame, however unsure."""

from surehand.controller.actions import Action, named
from surehand.controller.gates.base import Gate, Thresholds, best_gathering, finish, go_ahead
from surehand.robot.poses import Array


def never(thresholds: Thresholds) -> Gate:
    def policy(observation: Array, mask: Array) -> int:
        if mask[Action.THINK]:
            return Action.THINK
        # Like every gate it retries: after a failed grasp it gathers until it has a plan again.
        if named(observation)["committed"] and go_ahead(mask) is None:
            return best_gathering(observation, mask) or Action.GIVE_UP
        return finish(mask)

    return Gate("never", policy, Thresholds(0.0, 0.0))

"""`lazy`: `scripted` without its compulsory scan. It acts as soon as it may, and otherwise finds out more."""

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate
from surehand.controller.gates.decision import Decision
from surehand.controller.gates.scripted import routine, when_stuck
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError


def lazy(name: str, thresholds: Thresholds, looks: float = 0, *more: float) -> Gate:
    """When it may not act, it takes the best look up to `looks` times, and then follows the order of `scripted`."""
    if more or looks != int(looks):
        raise InputError(f"{name} must be lazy@LOOKS, with one whole number.")

    def rule(decision: Decision) -> int:
        if (action := routine(decision)) is not None:
            return action
        looked = sum(call.tool == "Look" for call in decision.gathered)
        return Action.LOOK if decision.mask[Action.LOOK] and looked < looks else when_stuck(decision)

    return Gate(name, lambda: rule, thresholds)

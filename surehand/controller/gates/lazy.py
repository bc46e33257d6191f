"""The `lazy` baseline: `scripted` without the initial scan. It commits as soon as committing is allowed."""

from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Gate
from surehand.controller.gates.decision import Decision
from surehand.controller.gates.scripted import fallback_action, routine_action
from surehand.controller.results.thresholds import Thresholds
from surehand.errors import InputError


def lazy(name: str, thresholds: Thresholds, looks: float = 0, *more: float) -> Gate:
    """Return a gate that, while it may not commit, takes up to `looks` looks and then falls back as `scripted` does."""
    if more or looks != int(looks):
        raise InputError(f"{name} must be lazy@LOOKS, with one whole number.")

    def rule(decision: Decision) -> int:
        if (action := routine_action(decision)) is not None:
            return action
        looked = sum(call.tool == "Look" for call in decision.gathered)
        return Action.LOOK if decision.mask[Action.LOOK] and looked < looks else fallback_action(decision)

    return Gate(name, lambda: rule, thresholds)

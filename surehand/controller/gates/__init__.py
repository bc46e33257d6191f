"""Gates choose the next action. All share perception, tools and retry, so a comparison measures the gate alone."""

from surehand.controller.gates import always, never, threshold
from surehand.controller.gates.base import Gate, Policy, Thresholds
from surehand.errors import InputError
from surehand.plugins import resolve

GATES = {"threshold": threshold.threshold, "never": never.never, "always": always.always}


def make_gate(gate: str | Policy, thresholds: Thresholds) -> Gate:
    """A built-in gate by name, or a user's policy given as itself or as `module:name`."""
    found = resolve("gate", gate, GATES) if isinstance(gate, str) else gate
    if found in GATES.values():
        return found(thresholds)  # type: ignore[call-arg, arg-type, return-value]
    if not callable(found):
        raise InputError(f"A gate is policy(observation, mask) -> int, or one of: {', '.join(GATES)}. Got {gate!r}.")
    return Gate(gate if isinstance(gate, str) else getattr(gate, "__name__", type(gate).__name__), found, thresholds)

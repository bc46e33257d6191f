"""`ModelStep`: one step of a gate that is a language model, which either the model or its fallback chose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from surehand.controller.results.call_reasons import Contract


@dataclass(frozen=True)
class ModelStep:
    action: str
    """The name of the chosen `Action`, in lower case."""
    contract: Contract | None = None
    """The model's own words. None if the step fell back to `threshold`."""
    fallback: str | None = None
    """Why the step fell back to `threshold`. None if the model chose."""
    model: str | None = None
    """The name of the model that replied, if one did."""
    seconds: float | None = None
    """The wall-clock time for which the robot waited. None if the server was not asked."""

    def marks(self) -> dict[str, Any]:
        """Return the keys that tell, in a trace, who chose."""
        return (
            {"chosen_by": "model"} if self.fallback is None else {"chosen_by": "threshold", "fallback": self.fallback}
        )

    def to_dict(self) -> dict[str, Any]:
        stated = asdict(self.contract) if self.contract else {}
        return {"action": self.action, **self.marks(), **stated, "model": self.model, "seconds": self.seconds}


def count_fallbacks(steps: Sequence[ModelStep]) -> int:
    return sum(step.fallback is not None for step in steps)


def notes_about(steps: Sequence[ModelStep]) -> tuple[str, ...]:
    """Return a notice of how many steps fell back and why, or nothing if none did."""
    reasons = Counter(step.fallback for step in steps if step.fallback is not None)
    if not reasons:
        return ()
    why = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    if reasons.total() == len(steps):
        return (f"The model chose nothing, so this was a run of the gate threshold. Every step fell back: {why}.",)
    return (f"{reasons.total()} of {len(steps)} steps fell back from the model to the gate threshold: {why}.",)

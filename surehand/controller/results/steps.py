"""`Step`: what became of one goal of an order."""

from dataclasses import dataclass, field
from typing import Any, Literal

from surehand.goal import Goal

Status = Literal["done", "skipped", "left"]


@dataclass(frozen=True)
class Step:
    goal: Goal
    status: Status
    """`done`; `skipped`, because an object that it needs is absent; or `left` for a person, untried or unfinished."""
    delivered: int = 0
    """How many objects reached the destination. A step that is not done may have delivered some."""
    message: str = ""
    p_absent: float | None = field(default=None, repr=False)
    """`p_right` of the claim that no object, or no further object, is there, if the step ended with that claim."""

    def to_dict(self) -> dict[str, Any]:
        return {"goal": str(self.goal), "status": self.status, "delivered": self.delivered, "message": self.message}

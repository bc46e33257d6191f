"""The options that `run` and `eval` share."""

from dataclasses import dataclass
from typing import Any


@dataclass(kw_only=True)
class ControllerOptions:
    engine: str = "mujoco"
    """mujoco or pybullet."""
    alpha: float | None = None
    """The p_int at which the threshold gate starts its plan (0.6 if not given)."""
    alpha_final: float | None = None
    """The p_right needed to release into the bin or to say "absent" (0.9 if not given)."""
    budget: int | None = None
    """The most extra calls in an episode (12 if not given)."""
    tools: str = ""
    """Your own tools to add, as module:name,module:name."""
    without: str = ""
    """Built-in tools to take away, such as Look,Ask; or weighing."""
    overwrite: bool = False
    """Replace earlier results in --out."""

    def controller_arguments(self) -> dict[str, Any]:
        given = {"alpha": self.alpha, "alpha_final": self.alpha_final, "budget": self.budget}
        given |= {"tools": names(self.tools) or None, "without": names(self.without) or None}
        return {key: value for key, value in given.items() if value is not None}


def names(text: str) -> Any:
    """The distinct names in a list separated by commas or spaces."""
    return list(dict.fromkeys(text.replace(",", " ").split()))

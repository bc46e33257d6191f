"""`surehand learning`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import tyro

from surehand.cli.output import print_json
from surehand.errors import InputError


@dataclass
class Learning:
    """Show what a robot has learnt in service, label an episode, or undo learning."""

    folder: tyro.conf.Positional[Path]
    """The folder that was given to `run --learn`."""
    _: KW_ONLY
    wrong: int | None = None
    """Label the episode with this number as wrong: it delivered the wrong object, or falsely said "absent"."""
    right: int | None = None
    """Label the episode with this number as right."""
    back_to: int | None = None
    """Return to the state after this episode; 0 is the start. A running robot uses that state from its next episode."""
    json: bool = False
    """Print one JSON object."""

    def execute(self) -> int:
        from surehand.controller.learning.learner import Learner

        learner = Learner(self.folder)
        if not learner.episodes:
            raise InputError(f"{self.folder} holds no learning. Start it with `surehand run --learn {self.folder}`.")
        if sum(number is not None for number in (self.wrong, self.right, self.back_to)) > 1:
            raise InputError("Give one of --wrong, --right and --back-to at a time.")
        if self.back_to is not None:
            learner.rollback(self.back_to)
        elif (self.wrong, self.right) != (None, None):
            learner.label(self.wrong is None, self.right if self.wrong is None else self.wrong)
        status = learner.status()
        if self.json:
            print_json(status)
        else:
            from surehand.controller.estimator.solvability import shipped

            print(_in_words(status, status["estimator"] == shipped().digest))
        return 0


def _in_words(status: dict[str, Any], is_shipped: bool) -> str:
    lines = [f"It learns from {status['kept']} of {status['episodes']} episodes."]
    if status["tries"]:
        lines.append(
            f"Of the last {status['tries']} picks and carries, {status['worked']:.0%} worked. The fitted estimator "
            f"expected {status['expected']:.0%}, and the corrected one {status['corrected']:.0%}."
        )
    if status["tries_left_out"]:
        lines.append(
            f"The correction leaves out the picks and carries that another estimator predicted: "
            f"{status['tries_left_out']}. Their episodes still move the thresholds."
        )
    if not is_shipped:
        lines.append(
            "The last episode ran with another estimator than this version of Surehand ships. "
            "Each estimator is corrected by its own picks and carries; the labels and thresholds carry on."
        )
    if status["set_aside"]:
        lines.append("The correction is set aside while it predicts worse than the fitted estimator.")
    lines.append(
        f"In log-odds, alpha has moved by {status['alpha_shift']:+.2f} and alpha_final by "
        f"{status['alpha_final_shift']:+.2f}; the bound is {status['max_drift']:g}."
    )
    return "\n".join(lines)

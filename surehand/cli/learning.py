"""`surehand learning`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import tyro

from surehand.cli.output import print_json
from surehand.errors import InputError

_EVENTS = {
    "freshness": "the target is still where it was seen",
    "path": "the way is clear",
    "carry": "a carry arrives",
    "hidden": "a target out of view is hidden, not absent",
    "match": "the grounder's first match is the target",
    "commit": "a commit needs no further extra call",
    "order": "a longer order needs none",
}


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
    false_alarm: float | None = None
    """Set the highest probability that a site which has not drifted is ever warned of drift. It starts at 0.05."""
    json: bool = False
    """Print one JSON object."""

    def execute(self) -> int:
        from surehand.controller.learning.learner import Learner

        learner = Learner(self.folder, false_alarm=self.false_alarm)
        if not learner.episodes:
            raise InputError(f"{self.folder} holds no learning. Start it with `surehand run --learn {self.folder}`.")
        if sum(number is not None for number in (self.wrong, self.right, self.back_to)) > 1:
            raise InputError("Give one of --wrong, --right and --back-to at a time.")
        if self.back_to is not None:
            learner.rollback(self.back_to)
        elif (self.wrong, self.right) != (None, None):
            learner.label(self.wrong is None, self.right if self.wrong is None else self.wrong)
        if self.false_alarm is not None:
            learner._store()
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
    lines += _rate_lines(status["rates"])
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
    if status["p_right_shift"]:
        lines.append(f"First matches often prove wrong here, so p_right has moved by {status['p_right_shift']:+.2f}.")
    lines += [_policy_line(name, standing) for name, standing in status["policies"].items()]
    return "\n".join([*lines, _grip_line(status), _drift_line(status)])


def _rate_lines(rates: dict[str, dict[str, Any]]) -> list[str]:
    if not rates:
        return []
    events = {name: _EVENTS.get(name, f"a {name} holds") for name in rates}
    width = max(map(len, events.values()))
    return [
        f"{'How often':{width + 2}}  here  expected  observations",
        *(
            f"  {events[name]:{width}}  {rate['here']:4.0%}  {rate['expected']:8.0%}  {rate['observations']:12}"
            for name, rate in rates.items()
        ),
    ]


def _policy_line(name: str, standing: dict[str, Any]) -> str:
    endings = ", ".join(f"{status} {count}" for status, count in standing["endings"].items())
    chance = f"Its next try holds the target with probability {standing['chance']:.2f}."
    rest = " It has failed so often in a row that the next pick goes by without it." * standing["rests"]
    return f"The tries of the policy {name!r} ended as: {endings}. {chance}{rest}"


def _grip_line(status: dict[str, Any]) -> str:
    if status["grip_force"]:
        return f"Things slip here, so the first grip is {status['grip_force']:g} N."
    why = ", since things have given way, been crushed or been labelled wrong" if status["fragile"] else ""
    return f"The first grip has the profile's force{why}."


def _drift_line(status: dict[str, Any]) -> str:
    if status["drifted"]:
        return str(status["warning"])
    if not status["watched"]:
        return "No episode has been compared with a certificate, so drift has not been tested."
    return (
        f"No drift from the certificate has been found in {status['watched']} episodes, at a false-alarm rate of "
        f"{100 * status['false_alarm']:g}%."
    )

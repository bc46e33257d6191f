"""Learning in service: a robot's own episodes fit the estimator, the thresholds and the first grip to its site."""

import math
import numbers
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surehand.calibration.prior_shift import shifted
from surehand.controller.learning import lessons
from surehand.controller.learning.drift_watch import Alarm, alarms, baseline_of
from surehand.controller.learning.first_force import FirstForce, first_force
from surehand.controller.learning.history import (
    DEFAULT_FALSE_ALARM,
    FORMAT,
    POLICY_FORMAT,
    History,
    Label,
    Lesson,
    Rollback,
    Start,
)
from surehand.controller.learning.rates import SiteFit, fit_site, recent_tries
from surehand.controller.learning.revisions import revisions
from surehand.controller.learning.threshold_shifts import threshold_shifts
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Result
from surehand.controller.results.trace_file import as_label
from surehand.controller.scope import policy_digest
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.robot.protocol import Robot
from surehand.skills.policy_trust import PolicyTry, Trust
from surehand.skills.tools.policy import TryPolicy

DEFAULTS = {"max_drift": 2.0, "risk": 0.02, "false_alarm": DEFAULT_FALSE_ALARM}
FIT_WINDOW = 1000  # the rates are fitted to this many recent episodes


@dataclass(frozen=True)
class Adjustments:
    """What the learner has learnt from its history."""

    fit: SiteFit
    alpha: float
    alpha_final: float
    """`alpha` and `alpha_final` are shifts of those thresholds, in log-odds."""
    grip: FirstForce
    alarms: list[Alarm]
    warning: str | None


class Learner:
    """Learns from one robot's episodes. Pass the same learner to each `Controller` of that robot.

    See docs/learning.md.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        max_drift: float | None = None,
        risk: float | None = None,
        false_alarm: float | None = None,
    ) -> None:
        """Open or create a learner in `folder`, which also stores the settings.

        `max_drift` bounds every adjustment, in log-odds (default 2); with 0 the learner only watches. `risk` is the
        acceptable share of episodes labelled wrong (default 0.02). `false_alarm` bounds the probability that a site
        which has not drifted from its certificate is ever warned that it has (default 0.05).
        """
        if max_drift is not None and not (isinstance(max_drift, numbers.Real) and 0 <= max_drift < math.inf):
            raise InputError(f"max_drift is a change in log-odds of 0 or more, such as 2, not {max_drift!r}.")
        for name, share in (("risk", risk), ("false_alarm", false_alarm)):
            if share is not None and not (isinstance(share, numbers.Real) and 0 < share < 1):
                raise InputError(f"{name} is a share between 0 and 1, such as {DEFAULTS[name]}, not {share!r}.")
        if Path(folder).is_file():
            raise InputError(f"{folder} is a file. A learner needs a folder, such as {Path(folder).parent}.")
        given = {"max_drift": max_drift, "risk": risk, "false_alarm": false_alarm}
        self._given = {key: float(value) for key, value in given.items() if value is not None}
        self._history = History(Path(folder))
        self._learnt: dict[Start, Adjustments] = {}
        self._last_used: Start | None = None
        self._refresh()

    @property
    def episodes(self) -> int:
        """The number of the last episode. Episodes count from 1, and a rollback does not reset the count."""
        self._refresh()
        return len(self._history.lessons)

    def label(self, right: bool, episode: int | None = None) -> None:
        """Record whether an episode (by default the last) was right.

        The robot cannot detect a wrong delivery itself.
        """
        right = as_label(right)
        number = self._checked_episode(self.episodes if episode is None else episode, 1)
        self._history.add(Label(episode=number, right=right))

    def rollback(self, episode: int = 0) -> None:
        """Return to the state after `episode`; 0 is the initial state. A rollback to a later episode undoes this."""
        number = self._checked_episode(episode, 0)
        if self.episodes:
            self._history.add(Rollback(to=number))

    def status(self) -> dict[str, Any]:
        """Return what has been learnt, and whether the site has drifted. docs/learning.md lists the keys.

        It describes the estimator, robot and certificate last used with this learner, or else the latest in the folder.
        """
        self._refresh()
        history, start = self._history, self._current()
        learnt, kept = self._adjustments(start), history.episodes()
        own = history.episodes(lambda then: then.model == start.model)
        recent = recent_tries(list(own.values()))
        means = {
            key: float(np.mean([getattr(each, key) for each in recent])) if recent else None
            for key in ("worked", "expected", "corrected")
        }
        return {
            "episodes": self.episodes,
            "kept": len(kept),
            "estimator": start.model or None,
            "tries": len(recent),
            "tries_left_out": sum(len(lesson.tries) for number, (lesson, _) in kept.items() if number not in own),
            **means,
            "set_aside": learnt.fit.set_aside,
            "rates": {
                name: {"observations": r.observations, "expected": r.expected, "here": r.here, "shift": r.shift.best}
                for name, r in learnt.fit.rates.items()
            },
            "p_right_shift": learnt.fit.in_use.caution if learnt.fit.in_use else 0.0,
            "alpha_shift": learnt.alpha,
            "alpha_final_shift": learnt.alpha_final,
            "grip_force": learnt.grip.force,
            "fragile": learnt.grip.fragile,
            "watched": len(history.episodes(lambda then: then.baseline == start.baseline)) if start.baseline else 0,
            "drifted": bool(learnt.alarms),
            "alarms": [asdict(alarm) for alarm in learnt.alarms],
            "warning": learnt.warning,
            "policies": {name: _standing(tries) for name, tries in history.policy_tries().items()},
            **self._settings(),
        }

    def _adapted(self, setup: Setup, robot: Robot) -> Setup:
        """Return `setup` with everything that has been learnt."""
        start = self._last_used = self._start_for(setup, robot)
        learnt, old = self._adjustments(start), setup.gate.thresholds
        # A trial of the usual force is expected to slip, and no look would change that.
        alpha = -start.max_drift if learnt.grip.on_trial else learnt.alpha
        new = Thresholds(shifted(old.alpha, alpha), shifted(old.alpha_final, learnt.alpha_final))
        if start.policy is not None and start.max_drift:
            setup = setup.trusting(Trust().after(*self._history.policy_tries().get(start.policy, ())))
        return replace(
            setup,
            gate=replace(setup.gate, thresholds=new),
            solvability=setup.model.corrected(learnt.fit.in_use),
            grip_force=None if learnt.grip.on_trial else learnt.grip.force,
            drift_warning=learnt.warning,
        )

    def _record(self, result: Result, setup: Setup, robot: Robot) -> None:
        """Append a finished episode to the history. `setup` is the original setup, before `_adapted` changed it."""
        start = self._start_for(setup, robot)
        lesson = Lesson(
            tries=tuple(lessons.tries(result, self._adjustments(start).fit.learnt)),
            hesitations=tuple(lessons.hesitations(result)),
            revisions=tuple(revisions(result, setup.model)),
            commit=lessons.first_commit(result),
            # An object that turns in a policy's crooked grasp feels as if it gave way.
            yielded=any(c.result.facts.get("yielded") is True and c.tool != TryPolicy.name for c in result.calls),
            crushed=any(call.result.status == "crushed" for call in result.calls),
            gave_up=result.outcome == "gave_up",
            extra_calls=max(result.extra_calls, 0),
            policy_tries=result.policy_tries or None,
        )
        self._store(start)
        self._history.add(lesson)

    def _store(self, start: Start | None = None) -> None:
        """Write the settings into the folder, if they have changed."""
        if (start := start or self._current()) != self._history.start:
            self._history.add(start)

    def _start_for(self, setup: Setup, robot: Robot) -> Start:
        self._refresh()
        certificate, policy = setup.gate.certificate, setup.policy
        if certificate is not None and certificate.scope.learned_policy != policy_digest(setup):
            certificate = None  # a policy's failed tries are extra calls, which would pass for a drift of the site
        return Start(
            version=FORMAT if policy is None else POLICY_FORMAT,
            policy=None if policy is None else policy.source.name,
            model=setup.model.digest,
            usual_force=robot.profile.gripper.grip_force,
            baseline=baseline_of(certificate, setup.gate.thresholds.alpha_final),
            **self._settings(),
        )

    def _current(self) -> Start:
        last = self._last_used or self._history.start or Start(model="", **self._settings())
        return last.model_copy(update=self._settings() | {"version": max(last.version, FORMAT)})

    def _refresh(self) -> None:
        if self._history.refresh():
            self._learnt.clear()

    def _adjustments(self, start: Start) -> Adjustments:
        if start not in self._learnt:
            self._learnt[start] = self._learn(start)
        return self._learnt[start]

    def _learn(self, start: Start) -> Adjustments:
        """Compute the adjustments from the episodes that no rollback has discarded.

        A stored probability is one estimator's, so the rates use only that estimator's episodes. Likewise the drift
        test uses only the episodes under the same certificate.
        """
        history, limit = self._history, start.max_drift
        kept = list(history.episodes().values())
        own = list(history.episodes(lambda then: then.model == start.model).values())
        watched = history.episodes(lambda then: then.baseline == start.baseline)
        found = alarms(watched, start.baseline, start.false_alarm) if start.baseline else []
        return Adjustments(
            fit_site(own[-FIT_WINDOW:], start.usual_force, limit),
            *threshold_shifts(kept, limit, start.risk),
            first_force(kept, start.usual_force) if limit else FirstForce(),
            found,
            found[0].warning(start.false_alarm) if found else None,
        )

    def _settings(self) -> dict[str, Any]:
        start = self._history.start
        return DEFAULTS | (start.model_dump(include=set(DEFAULTS)) if start else {}) | self._given

    def _checked_episode(self, episode: int, least: int) -> int:
        if (
            isinstance(episode, bool)
            or not isinstance(episode, int | np.integer)
            or not least <= episode <= self.episodes
        ):
            have = f"episodes 1 to {self.episodes}" if self.episodes else "no episode yet"
            raise InputError(f"There is no episode {episode!r}: {self._history.path.parent} has {have}.")
        return int(episode)


def _standing(tries: list[PolicyTry]) -> dict[str, Any]:
    """Return a policy's entry in `status`."""
    trust, endings = Trust().after(*tries), Counter(each.status for each in tries)
    rested = endings.pop("rested", 0)
    counts = {"tries": endings.total(), "rested": rested, "endings": dict(endings.most_common())}
    return counts | {"chance": trust.chance, "tolerance": trust.tolerance, "rests": trust.rests}

"""Learning in service: the robot's own outcomes correct the estimator and move the thresholds, within bounds."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, logit

from surehand.calibration.drift import SUREST, Correction
from surehand.controller.learning import lessons
from surehand.controller.learning.history import History, Label, Lesson, Rollback, Start
from surehand.controller.learning.lessons import Try
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Result
from surehand.controller.results.trace_file import as_label
from surehand.controller.setup import Setup
from surehand.errors import InputError

MAX_DRIFT, RISK = 2.0, 0.02
WINDOW = 600  # tries that the correction is fitted to; an episode has two or three
SPREADS, DETAIL = (0.7, 0.7, 0.25), 0.1  # priors of the first features of `drift_features`, and of each other
TRIAL, WORSE = 100, 4.0  # it is set aside while its log-loss over the last so many tries is so much above the fit's
ALPHA_STEP, FINAL_STEP = 0.05, 0.5  # in log-odds
RETRY_SECONDS = 6.0  # what a failed try is taken to cost until some have failed


@dataclass(frozen=True)
class Learnt:
    correction: Correction | None = None
    set_aside: bool = False
    alpha: float = 0.0
    alpha_final: float = 0.0
    """Both are shifts, in log-odds."""


class Learner:
    """Pass it to each `Controller` of one robot. See docs/learning.md."""

    def __init__(self, folder: str | Path, *, max_drift: float | None = None, risk: float | None = None) -> None:
        """`max_drift` bounds every change, in log-odds (2). `risk` is the share of wrong labels to accept (0.02).

        The folder remembers both.
        """
        if max_drift is not None and not (isinstance(max_drift, numbers.Real) and 0 <= max_drift < math.inf):
            raise InputError(f"max_drift is a change of log-odds from 0 up, such as 2, not {max_drift!r}.")
        if risk is not None and not (isinstance(risk, numbers.Real) and 0 < risk < 1):
            raise InputError(f"risk is a share between 0 and 1, such as 0.02, not {risk!r}.")
        if Path(folder).is_file():
            raise InputError(f"{folder} is a file. A learner needs a folder, such as {Path(folder).parent}.")
        self._given = {key: value for key, value in (("max_drift", max_drift), ("risk", risk)) if value is not None}
        self._history = History(Path(folder))
        self._learnt: dict[str | None, Learnt] = {}  # by the hash of the estimator
        self._last_used: str | None = None
        self._refresh()

    @property
    def episodes(self) -> int:
        """The number of the last episode. They count from 1, and a rollback does not reset the count."""
        self._refresh()
        return len(self._history.lessons)

    def label(self, right: bool, episode: int | None = None) -> None:
        """Say whether an episode (the last, by default) was right. The robot cannot tell a wrong delivery itself."""
        right = as_label(right)
        number = self._number(self.episodes if episode is None else episode, 1)
        self._history.add(Label(episode=number, right=right))

    def rollback(self, episode: int = 0) -> None:
        """Go back to what it knew after that episode; 0 is the start. Going back to a later one undoes this."""
        number = self._number(episode, 0)
        if self.episodes:
            self._history.add(Rollback(to=number))

    def status(self) -> dict[str, Any]:
        """What it has learnt, and how the last tries went beside what was expected of them.

        The tries are those of `estimator`: the one that this learner was last used with, or else the folder's latest.
        `tries_left_out` counts those that other estimators predicted, which do not correct this one.
        """
        self._refresh()
        history = self._history
        estimator = self._last_used or (history.start.model if history.start else None)
        learnt, tries = self._now(estimator), self._tries(estimator)
        recent = tries[-TRIAL:]
        means = {
            key: float(np.mean([getattr(each, key) for each in recent])) if recent else None
            for key in ("worked", "expected", "corrected")
        }
        return {
            "episodes": self.episodes,
            "kept": len(history.kept),
            "estimator": estimator,
            "tries": len(recent),
            "tries_left_out": sum(len(history.lessons[number - 1].tries) for number in history.kept) - len(tries),
            **means,
            "set_aside": learnt.set_aside,
            "alpha_shift": learnt.alpha,
            "alpha_final_shift": learnt.alpha_final,
            **self._settings(),
        }

    def _adapted(self, setup: Setup) -> Setup:
        self._last_used = setup.model.digest
        learnt, old = self._now(setup.model.digest), setup.gate.thresholds
        new = Thresholds(_shifted(old.alpha, learnt.alpha), _shifted(old.alpha_final, learnt.alpha_final))
        model = setup.model.corrected(None if learnt.set_aside else learnt.correction)
        return replace(setup, gate=replace(setup.gate, thresholds=new), solvability=model)

    def _record(self, result: Result, setup: Setup) -> None:
        """`setup` is as it was before `_adapted`."""
        model, learnt = setup.model, self._now(setup.model.digest)
        if (start := Start(model=model.digest, **self._settings())) != self._history.start:
            self._history.add(start)
        tries = lessons.tries(result, model, model.corrected(learnt.correction))
        self._history.add(Lesson(tries=tuple(tries), hesitations=tuple(lessons.hesitations(result))))

    def _refresh(self) -> None:
        if self._history.refresh():
            self._learnt.clear()

    def _now(self, estimator: str | None) -> Learnt:
        self._refresh()
        if estimator not in self._learnt:
            self._learnt[estimator] = self._learn(estimator, **self._settings())
        return self._learnt[estimator]

    def _learn(self, estimator: str | None, max_drift: float, risk: float) -> Learnt:
        """The thresholds learn from every episode, and the correction only from this estimator's own tries."""
        alpha = alpha_final = 0.0
        lost, failures = RETRY_SECONDS, 1
        for number in self._history.kept:
            lesson = self._history.lessons[number - 1]
            for failed in (each for each in lesson.tries if not each.worked):
                failures = min(failures + 1, TRIAL)
                lost += (failed.lost - lost) / failures
            for call in lesson.hesitations:  # it paid if the failures that it averted would have taken longer
                profit = max(-1.0, min(1.0, call.rise * lost / max(call.seconds, 0.1) - 1))
                alpha = max(-max_drift, min(max_drift, alpha + ALPHA_STEP * profit))
            if number in self._history.labels:  # stands still when the share of wrong labels is the risk
                wrong = not self._history.labels[number]
                alpha_final = max(0.0, min(max_drift, alpha_final + FINAL_STEP * (wrong - risk)))
        if not (tries := self._tries(estimator)[-WINDOW:]) or not max_drift:
            return Learnt(None, False, alpha, alpha_final)
        spreads = [*SPREADS, *[DETAIL] * (len(tries[0].features) - len(SPREADS))]
        expected, features, worked = zip(*((each.expected, each.features, each.worked) for each in tries), strict=True)
        correction = Correction.fit(expected, features, worked, spreads, max_drift)
        return Learnt(correction, _excess_loss(tries[-TRIAL:]) > WORSE, alpha, alpha_final)

    def _tries(self, estimator: str | None) -> list[Try]:
        """A try holds one estimator's prediction and scaled inputs, and so says nothing of another's errors."""
        history = self._history
        own = (number for number in history.kept if history.estimators[number - 1] == estimator)
        return [each for number in own for each in history.lessons[number - 1].tries]

    def _settings(self) -> dict[str, Any]:
        start = self._history.start
        stored = {"max_drift": start.max_drift, "risk": start.risk} if start else {}
        return {"max_drift": MAX_DRIFT, "risk": RISK} | stored | self._given

    def _number(self, episode: int, least: int) -> int:
        if (
            isinstance(episode, bool)
            or not isinstance(episode, int | np.integer)
            or not least <= episode <= self.episodes
        ):
            have = f"episodes 1 to {self.episodes}" if self.episodes else "no episode yet"
            raise InputError(f"There is no episode {episode!r}: {self._history.path.parent} has {have}.")
        return int(episode)


def _shifted(threshold: float, shift: float) -> float:
    return float(expit(logit(threshold) + shift)) if shift else threshold


def _excess_loss(tries: Sequence[Try]) -> float:
    """How much worse the correction predicted these tries, each before it had seen it, than the fit did."""
    chances = np.clip([(each.expected, each.corrected) for each in tries], 1 - SUREST, SUREST)
    loss = -np.log(np.where([[each.worked] for each in tries], chances, 1 - chances)).sum(axis=0)
    return float(loss[1] - loss[0])

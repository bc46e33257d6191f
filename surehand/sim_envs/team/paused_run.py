"""`PausedRun`: a team's run that stands still at every decision, until its caller has chosen."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from greenlet import getcurrent, greenlet

from surehand.team.gates import TeamGate, threshold_policy
from surehand.team.gates.actions import TeamDecision
from surehand.team.result import TeamResult
from surehand.team.team import Team


class _Abandoned(Exception):
    """Ends a run as any failure of a gate does, with all arms stopped."""


@dataclass(frozen=True, kw_only=True)
class _CallersGate(TeamGate):
    ask: Callable[[TeamDecision], int]

    def choose(self, decision: TeamDecision) -> int:
        return self.ask(decision)


class PausedRun:
    """No other member runs during a pause, so the run is exactly that of a gate which makes the same choices."""

    def __init__(self, team_with: Callable[[TeamGate], Team], instruction: str) -> None:
        """Run up to the first decision. `team_with` makes the team, given its gate."""
        self.decision: TeamDecision | None = None
        """The decision that is due. None once the run has ended."""
        self.result: TeamResult | None = None
        self._abandoned = False
        team = team_with(_CallersGate("agents", threshold_policy, ask=self._pause))

        def run(_: object) -> None:
            with suppress(_Abandoned):
                self.result = team.run(instruction)

        self._run: Any = greenlet(run)
        self._paused: Any = self._run
        self._resume(None)

    def choose(self, action: int) -> None:
        """Take an allowed action, and run up to the next decision or the end."""
        self._resume(action)

    def abandon(self) -> None:
        if self.decision is not None:
            self._abandoned = True
            self._resume(None)

    def _resume(self, action: int | None) -> None:
        self.decision, self._run.parent = None, getcurrent()
        self._paused.switch(action)

    def _pause(self, decision: TeamDecision) -> int:
        if not self._abandoned:
            self.decision, self._paused = decision, getcurrent()
            action = self._run.parent.switch()
        if self._abandoned:
            raise _Abandoned("the episode was abandoned")
        return int(action)

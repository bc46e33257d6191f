"""`Truth`: the simulator's ground truth, as a simulated robot gives it out. The controller never sees it."""

from collections.abc import Sequence

from surehand.goal import Goal
from surehand.instruction import Query
from surehand.sim_envs.judging.judge import Verdict, judge
from surehand.sim_envs.judging.moment import Moment

__all__ = ["Truth", "Verdict"]


class Truth(Moment):
    def judge(self, outcome: str, steps: Sequence[Goal | Query]) -> Verdict:
        """Judge a run that began with the scene and ended now. A `Query` is a step that puts one object in the bin."""
        return judge(self, outcome, [step if isinstance(step, Goal) else Goal(step) for step in steps])

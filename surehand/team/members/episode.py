"""`MemberEpisode`: an `Episode` with the few further steps that a member of a team takes."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from surehand.controller.episode import Episode
from surehand.controller.listener import Listener
from surehand.controller.results.call_reasons import Contract
from surehand.controller.setup import Setup
from surehand.errors import RobotError
from surehand.goal import Goal, instruction_of
from surehand.perception.belief.belief import Belief
from surehand.robot.frame import Frame
from surehand.robot.protocol import Robot
from surehand.skills.notes import Brief
from surehand.skills.relations.handover import Handover
from surehand.skills.relations.prospect import site_of
from surehand.skills.tool import Option, ToolResult
from surehand.team.space.interlock import Obstructed
from surehand.team.space.surroundings import Surroundings


class MemberEpisode(Episode):
    """Its goals are already parsed, and may name a container that only another arm has."""

    def __init__(
        self,
        robot: Robot,
        goals: tuple[Goal, ...],
        setup: Setup,
        belief: Belief,
        listeners: Iterable[Listener],
        surroundings: Surroundings,
    ) -> None:
        super().__init__(robot, goals, setup, belief, listeners)
        self._surroundings = surroundings
        self._load_in_doubt = False
        self.handed_over = 0
        """How many objects it has set down for another arm."""

    def refresh_situation(self) -> None:
        self._surroundings.update()
        super().refresh_situation()

    def resume(self, earlier: Episode | None, started: float, brief: Brief, frames: Iterable[Frame] = ()) -> None:
        """Begin where the arm stands, with what it already believes. `started` is the run's start on its clock."""
        if earlier is not None and earlier.setup.grounder is self.setup.grounder:
            self._matcher = earlier._matcher  # it has scored the earlier views
        if earlier is not None and earlier.result is None and earlier.goals[0].object == self.goals[0].object:
            self._notes = earlier._notes  # it need not ask the operator again, or repeat a failed grasp
        self.ledger.started, self._notes.brief = started, brief
        self.observe(frames)
        if self._switched_grounder():
            self.observe()

    @property
    def why_hopeless(self) -> str | None:
        """Why no call of the arm's own could help, although the target is identified. Usually None."""
        return self._rules().why_hopeless()

    def set_brief(self, brief: Brief) -> None:
        self._notes.brief = brief
        self.observe()

    def scale_probabilities(self, share: float, lacking: str | None = None) -> None:
        """Let the next call record the team's probabilities: `share` of the arm's own, with a `lacking` factor of 0."""
        now = self.assessment
        factors = now.factors | {"found": now.factors["found"] * share}
        if lacking is not None and now.plan.kind != "absent":
            factors[lacking] = 0.0
        self.assessment = replace(now, p_int=math.prod(factors.values()), p_right=now.p_right * share, factors=factors)

    def perform(self, phase: str, option: Option, contract: Contract) -> ToolResult:
        """Make a call that the team's rules allow. A call to a peer does not count against the arm's own budget."""
        self.ledger.renewed_at += phase == "peer"
        result = self._execute(phase, option, contract)
        self._report_calls()
        return result

    def credit(self, count: int) -> None:
        """Count objects that a peer has delivered for the current goal."""
        self.ledger.by_peers += count
        self._count_deliveries(count)

    def hand_over(self, message: str) -> None:
        self._hand_over(message)

    def park(self) -> None:
        """Leave the workspace, if no other arm obstructs that."""
        with suppress(Obstructed):
            super()._park()

    def _after_release(self, release: ToolResult) -> None:
        """An object that was left for another arm is not delivered yet."""
        if release.status != "delivered" or not isinstance(site_of(self.situation), Handover):
            return super()._after_release(release)
        self.handed_over += 1
        return self.observe()

    def _take_goals(self, goals: str | Goal | Sequence[Goal]) -> None:
        assert isinstance(goals, tuple)
        self._use(replace(self.setup.understanding(goals), borrows_scale=True))
        self.goals, self.instruction = goals, instruction_of(goals)

    def _fault(self, error: RobotError) -> None:
        """Plan anew after a motion that another arm obstructed, unless the gripper's load is then in doubt."""
        if not isinstance(error, Obstructed):
            return super()._fault(error)
        call = self.ledger.calls[-1] if self.ledger.calls else None
        if (
            call is not None
            and self.belief.held is None
            and (call.tool == "Place" or self.situation.closed_on_something)
        ):
            self._load_in_doubt = True
            return self._end("gave_up", f"{error} Check the gripper, and the object that it last held.")
        return self.observe() if call is not None else self._end("gave_up", str(error))

    def _park(self) -> None:
        if not self._load_in_doubt:  # the fingers may be closed on an object that still stands on the table
            self.park()

"""`Mission`: one order of a team, with its journal, its trace and its record."""

from collections.abc import Callable
from dataclasses import replace

from surehand.controller.listener import answers_through
from surehand.controller.recording.trace_writer import TraceWriter
from surehand.controller.scope import ANSWERED_ON_PAGE
from surehand.goal import Goal
from surehand.robot.safety.signals import cause_of, deferred
from surehand.robot.timeline import Timeline
from surehand.team.dry_run import Rehearsal
from surehand.team.events import TeamEvent
from surehand.team.gates import TeamGate
from surehand.team.journal import Journal
from surehand.team.members.member import Post
from surehand.team.recording.recorder import TeamRecording
from surehand.team.result import TeamResult
from surehand.team.run import Crew, Run
from surehand.team.scope import team_status


class Mission:
    def __init__(
        self,
        crew: Crew,
        gate: TeamGate,
        instruction: str,
        goals: tuple[Goal, ...],
        on_event: Callable[[TeamEvent], None],
        trace: TraceWriter | None,
        recording: TeamRecording | None,
    ) -> None:
        """Prepare without moving or writing. Words that the first arm does not know raise `InputError`.

        `on_event` gets each event as it happens. The caller adds the trace's result line.
        """
        self.result: TeamResult | None = None
        """Set by `carry_out`, however that ends, unless no arm was started."""
        self._crew, self._gate, self._instruction, self._trace = crew, gate, instruction, trace
        self._status = team_status(crew, gate, goals)  # before the run changes the trust
        self._earlier_answers = answers_through(crew.listeners.values())
        self._journal = Journal(
            [on_event] if trace is None else [lambda event: trace.add(event.trace_line()), on_event]
        )
        self._recording = recording
        self._rehearsal = Rehearsal(lambda reason: self.run.stop(reason))
        self.run: Run = Run(crew, goals, gate.choose, gate.broadcasts, adapt=self._adapt)
        self._journal.watch(self.run.link)

    def carry_out(self) -> TeamResult:
        """Run the order. If this raises, all arms have been stopped."""
        crew, failed = self._crew, True
        if self._trace is not None:
            self._trace.begin(
                self._instruction, self._gate.name, crew.setups[0].gate.thresholds, list(crew.table.seats)
            )
        if self._recording is not None:
            self._recording.begin(self._instruction)
        try:
            play(self.run, crew.timeline)
            failed = False
        finally:
            with deferred():
                self._conclude(failed)
        assert self.result is not None
        return self.result

    def _conclude(self, failed: bool) -> None:
        if (own := self.run.leader.episode.result) is None:
            return
        if self._status.certified and answers_through(self._crew.listeners.values()) > self._earlier_answers:
            self._status = ANSWERED_ON_PAGE
        result = self._rehearsal.worded(self.run.result(self._instruction, self._gate.name))
        self.result = result = replace(result, certificate_status=self._status, events=tuple(self._journal.events))
        if self._recording is not None:
            self._recording.end(result, failed or result.outcome != own.outcome)

    def _adapt(self, post: Post) -> Post:
        post = self._rehearsal.adapt(post) if self._crew.guards[0].dry_run else post
        return self._journal.adapt(post if self._recording is None else self._recording.adapt(post))


def play(run: Run, timeline: Timeline) -> None:
    """Drive a run to its end. If this raises, all arms have been stopped."""
    try:
        run.start()
        timeline.drive(run.is_over)
    except BaseException as error:
        run.stop(f"All arms were stopped: {cause_of(error)}.")
        timeline.drive(run.is_over)
        raise
    finally:
        run.close()
    if run.error is not None:
        raise run.error

"""`replay` repeats a recorded run's decisions without a robot, until a command differs from the recorded command."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surehand.calibration.drift import Correction
from surehand.controller.controller import Controller, quietly, setup_of
from surehand.controller.episode import Episode
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.gates import make_gate
from surehand.controller.gates.base import Gate, Policy
from surehand.controller.gates.decision import Commit, Stated
from surehand.controller.gates.llm.settings import names_llm
from surehand.controller.listener import Listener, ListenerFor
from surehand.controller.recording import memory_file, record_file, record_parts
from surehand.controller.recording.playback import Playback, Unrecorded, recorded_policy
from surehand.controller.recording.record_file import Called, Chosen, Ended, Entry, Reply, Start
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, Outcome
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.belief.belief import Belief
from surehand.perception.grounding.base import Grounder
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.robot.safety.zones import for_planning
from surehand.skills.tool import Option, Tool
from surehand.version import __version__

if TYPE_CHECKING:
    from surehand.controller.estimator.solvability import Solvability

P_INT_TOLERANCE = 0.005  # smaller differences in `p_int` are not reported


@dataclass(frozen=True)
class Parting:
    """The first point at which a replay diverged from the recorded run."""

    call: int
    """The number of the diverging call, from 1. If the replay ended instead of calling, its last number plus one."""
    recorded: str
    replayed: str
    why: str


@dataclass(frozen=True, eq=False)
class Replayed:
    instruction: str
    gate: str
    recorded_gate: str
    outcome: Outcome | None
    """None if the replay stopped early because the record had no reply to a command."""
    recorded_outcome: str | None
    """None if the run was killed."""
    message: str
    parted: Parting | None
    """None if the replay sent the same commands and reached the same outcome, as far as the record goes."""
    calls: tuple[Call, ...] = field(repr=False)
    extra_calls: int
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        parted = None if self.parted is None else asdict(self.parted)
        plain = {"parted": parted, "calls": [call.to_dict() for call in self.calls], "notes": list(self.notes)}
        return vars(self) | plain | {"same": parted is None}


def replay(
    folder: str | Path,
    gate: str | Path | Policy | None = None,
    *,
    alpha: float | None = None,
    alpha_final: float | None = None,
    grasps: GraspSource | str | None = None,
    segmenter: Segmenter | str | None = None,
    grounder: Grounder | str | Path | None = None,
    tools: Iterable[Tool[Any] | str] = (),
    on_call: Callable[[Call], None] | None = None,
    taught: str | Path | None = None,
    listener_for: ListenerFor | None = None,
) -> Replayed:
    """Replay the record of a single arm. `surehand.replay` calls this, and describes it."""
    home = record_file.locate(Path(folder))
    start, entries = record_file.read_log(home)
    parts: dict[str, Any] = {"grasps": grasps, "segmenter": segmenter, "tools": tools or None}
    parts = checked_parts(start, parts | {"taught": taught, "grounder": grounder})
    check_frames(home, entries)
    robot = Playback(home, record_parts.unpack_profile(home, start), entries, start.senses_force)
    robot.streams = bool(start.streams)
    chosen = record_parts.unpack_gate(home, start) if gate is None else make_gate(gate)
    setup = recorded_setup(start, robot, parts, chosen, alpha, alpha_final)
    memory = None if start.memory is None else memory_file.read(home, start.memory, robot.profile)
    listener = listener_for("", robot.profile) if listener_for else Listener()
    belief = Belief(for_planning(robot.profile), memory)
    episode = Episode(listener.oversee(robot), start.instruction, setup, belief, [listener])
    session = _Session(robot, start, entries, episode, on_call)
    session.run(own_choices=gate is not None, has_gate=chosen is not None)
    return session.verdict()


def checked_parts(start: Start, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `Controller`'s arguments for the user's parts, or raise `InputError` if the run had others."""
    parts = {"grounder": "pretrained"} if start.pretrained else {}
    parts |= {key: part for key, part in given.items() if part is not None}
    if lacking := [key for key in start.own if key not in parts]:
        raise InputError(
            f"{(start.arm or 'the run').capitalize()} used its own {lacking[0]} "
            f"({', '.join(map(ascii, start.own[lacking[0]]))}), and a record never loads code or models. If you trust "
            f"it, name it again with --{lacking[0]}, or {lacking[0]}= in Python."
        )
    return parts


def check_frames(home: Path, entries: Iterable[Entry]) -> None:
    """Raise `InputError` for a damaged frame, before any decision is reported."""
    for entry in entries:
        if isinstance(entry, Reply) and entry.checksum is not None:
            record_file.read_frame(home, entry)


def recorded_setup(
    start: Start,
    robot: Playback,
    parts: Mapping[str, Any],
    gate: Gate | None,
    alpha: float | None,
    alpha_final: float | None,
) -> Setup:
    """Return the run's setup. Without a `gate`, the setup's gate has only the name and thresholds of the run's."""
    operator = robot.answer if start.has_operator else None
    with quietly():
        setup = setup_of(Controller(robot, budget=start.budget, operator=operator, without=start.without, **parts))
    settings: dict[str, Any] = {"grip_force": start.grip_force, "operator_cost": start.operator_cost or 0.0}
    setup = replace(setup, may_switch=setup.may_switch and start.may_switch, **settings)
    if start.policy is not None:
        setup = setup.with_policy(recorded_policy(robot, start.policy))
    used = gate or replace(setup.gate, name=start.gate)
    thresholds = Thresholds(start.alpha, start.alpha_final) if used.name == start.gate else used.thresholds
    setup = replace(setup, gate=replace(used, thresholds=thresholds.but(alpha, alpha_final)))
    if record_parts.estimator_of(used) == start.estimator:
        setup = replace(setup, solvability=_as_learnt(setup.model, start))
    return setup


def notes_on(start: Start, setup: Setup, calls: Iterable[Call], entries: Iterable[Entry]) -> list[str]:
    """Return how a replay with this setup and these calls differs from the run, other than in its commands."""
    notes = []
    if start.surehand != __version__:
        notes.append(f"Surehand {start.surehand} made the record, and this is {__version__}.")
    if start.policy is not None:
        notes.append(f"The replies of the policy {start.policy.name!a} were repeated from the record.")
    if start.model != setup.model.digest:
        notes.append("The run's probabilities came from a different estimator than the replay's.")
    pairs = zip((call for call in calls if call.kind == "external"), external_calls(entries), strict=False)
    if (drift := max((abs(now.p_int - then.p_int) for now, then in pairs), default=0.0)) > P_INT_TOLERANCE:
        notes.append(f"Before the same external call, p_int differs from the run's by up to {drift:.2f}.")
    return notes


def external_calls(entries: Iterable[Entry]) -> list[Called]:
    return [entry for entry in entries if isinstance(entry, Called) and entry.kind == "external"]


def marking_unrecorded(calls: Iterable[Call]) -> list[Call]:
    """Return the calls of a replay that ran out of replies. If the last one failed, its status is `unrecorded`."""
    calls = list(calls)
    if calls and calls[-1].result.status == "fault":
        calls[-1] = replace(calls[-1], result=replace(calls[-1].result, status="unrecorded"))
    return calls


def message_for(parted: str | None, ending: Ended | None) -> str:
    """Return a replay's verdict. `parted` says where and why it parted from the run, if it did."""
    if parted is not None:
        return f"The replay parted from the run at {parted}"
    if ending is not None and not ending.cut_short:
        return "The replay sent the same commands as the run, and reached the same outcome."
    why = f"was cut short ({ending.message.rstrip('.')})" if ending else "was killed, or is still going"
    return f"The replay matched the run as far as the record goes. The run {why}."


def how_sure(seen: Assessment, limits: Thresholds) -> str:
    return (
        f"At p_int {seen.p_int:.2f} (alpha {limits.alpha:.2f}, weakest factor: {seen.weakest}) and p_right "
        f"{seen.p_right:.3f} (alpha_final {limits.alpha_final:.3f})"
    )


def _as_learnt(model: "Solvability", start: Start) -> "Solvability":
    """Return the estimator with what the run's learner had learnt. Release 1's correction needs the same inputs."""
    fits = start.drift is not None and len(start.drift[0]) == len(model.drift_features(None, 0.5))
    return model.corrected(start.site, Correction(*start.drift) if start.drift and fits else None)


class _Session:
    """Steps one episode against a `Playback`, and compares the episode with the recorded run."""

    def __init__(
        self,
        robot: Playback,
        start: Start,
        entries: list[Entry],
        episode: Episode,
        on_call: Callable[[Call], None] | None,
    ) -> None:
        self._robot, self._start, self._on_call, self._reported = robot, start, on_call, 0
        self._choices = [(index, entry) for index, entry in enumerate(entries) if isinstance(entry, Chosen)]
        self._recorded_calls = external_calls(entries)
        self._ending = next((entry for entry in entries if isinstance(entry, Ended)), None)
        self._episode = episode
        self._unanswered: Unrecorded | None = None
        self._notes: list[str] = []
        self._repeats = False

    def run(self, own_choices: bool, has_gate: bool) -> None:
        """Run the episode. With `own_choices`, the gate makes every choice; otherwise only those it made in the run."""
        episode = self._episode
        try:
            episode.start()
            for index, choice in self._choices[-1:] if own_choices else self._choices:
                if episode.result is None:
                    self._reword(choice.instruction)
                if episode.result is None and not own_choices:
                    self._robot.catch_up(index)
                    episode.advance() if choice.by_gate and has_gate else self._repeat(choice)
                    self._report_calls()
            by_gate = has_gate and all(choice.by_gate for _, choice in self._choices)
            while episode.result is None and (own_choices or (by_gate and self._run_completed)):
                episode.advance()
                self._report_calls()
        except Unrecorded as unanswered:
            self._unanswered = unanswered
            self._report_calls()

    def verdict(self) -> Replayed:
        episode, start, ending, result = self._episode, self._start, self._ending, self._episode.result
        parted = self._parting()
        self._notes += notes_on(start, episode.setup, self._calls, self._recorded_calls)
        return Replayed(
            instruction=episode.instruction,
            gate=episode.setup.gate.name,
            recorded_gate=start.gate,
            outcome=result.outcome if result else None,
            recorded_outcome=ending.outcome if ending else None,
            message=message_for(f"call {parted.call}. {parted.why}" if parted else None, ending),
            parted=parted,
            calls=tuple(self._calls),
            extra_calls=episode.ledger.extra_calls,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    @property
    def _calls(self) -> list[Call]:
        """The episode's calls. A call that failed for lack of a recorded reply has the status `unrecorded`."""
        calls = self._episode.ledger.calls
        return list(calls) if self._unanswered is None else marking_unrecorded(calls)

    @property
    def _run_completed(self) -> bool:
        return self._ending is not None and not self._ending.cut_short

    def _external(self) -> list[Call]:
        return [call for call in self._calls if call.kind == "external"]

    def _parting(self) -> Parting | None:
        episode, result, ending, unanswered = self._episode, self._episode.result, self._ending, self._unanswered
        if unanswered is None and self._robot.exhausted:
            if not self._run_completed or (result and ending and result.outcome == ending.outcome):
                return None
        elif unanswered is not None and unanswered.at_end and not self._run_completed:
            return None
        calls, done = self._calls, len(self._external())
        call = calls[-1] if calls and calls[-1].result.status == "unrecorded" else None
        then = self._recorded_calls[index] if (index := done - (call is not None)) < len(self._recorded_calls) else None
        ended = f"end as {ending.outcome}" if ending and self._run_completed else "make a call that it never finished"
        recorded = f"call {then.tool} to {then.objective}" if then else ended
        if call is not None:
            replayed = f"call {call.tool} to {call.contract.objective if call.contract else 'find something out'}"
        else:
            replayed = f"end as {result.outcome}" if result else "do something else"
        seen = call.assessment if call else getattr(episode, "assessment", None)
        if seen is None:
            return Parting(1, "take its first frame", "move otherwise", "The way to the first frame differs.")
        who = "the replay" if self._repeats else f"the gate {episode.setup.gate.name}"
        why = f"{how_sure(seen, episode.setup.gate.thresholds)}, {who} would {replayed}, "
        if call and then and (call.tool, call.to_dict()["arguments"]) == (then.tool, then.arguments):
            why += "as the run did, but by another motion or grip."
        else:
            why += f"where the run went on to {recorded}."
        return Parting(len(calls) + (call is None), recorded, replayed, why)

    def _repeat(self, choice: Chosen) -> None:
        """Apply a recorded choice whose maker, an agent or a user's gate, is not available."""
        who = f"the gate {self._start.gate!a}, which is code that you did not name," if choice.by_gate else "an agent"
        who = "the language model" if names_llm(self._start.gate) and choice.by_gate else who
        self._notes.append(f"The choices of {who} were repeated from the record, and not made again.")
        self._repeats = True
        if choice.action is not None and choice.model_step is not None:
            self._episode.step(Stated(choice.action, choice.model_step))
        elif choice.action is not None and choice.arguments:
            self._episode.step(Commit(choice.action, **choice.arguments))
        elif choice.tool is None:
            self._episode.step(-1 if choice.action is None else choice.action)
        elif choice.is_step:
            self._episode.step(Option(choice.tool, choice.arguments, 0.0, ""))
        else:
            self._episode.call(choice.tool, choice.arguments)

    def _reword(self, instruction: str) -> None:
        """Apply a change of instruction, which a caller may make before the robot has acted."""
        if instruction != self._episode.instruction:
            self._episode.reword(instruction)

    def _report_calls(self) -> None:
        """Pass each new call to `on_call`."""
        for call in self._calls[self._reported :]:
            self._reported += 1
            if self._on_call is not None:
                self._on_call(call)

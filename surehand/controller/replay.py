"""`replay`: make a recorded run's decisions again with no robot, for as long as the record can answer."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from surehand.calibration.drift import Correction
from surehand.controller.controller import Controller, quietly, setup_of
from surehand.controller.episode import Episode
from surehand.controller.gates import make_gate
from surehand.controller.gates.base import Policy
from surehand.controller.recording import record_file, record_parts
from surehand.controller.recording.playback import Playback, Unrecorded
from surehand.controller.recording.record_file import Called, Chosen, Ended, Entry, Reply, Start
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.results.trace import Call, Outcome
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.perception.analysis.grasps import GraspSource
from surehand.perception.grounding.base import Grounder
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.skills.tool import Option, Tool
from surehand.version import __version__

SAME_P = 0.005  # probabilities that differ by less are taken for the same


@dataclass(frozen=True)
class Parting:
    """Where a replay first did something else than the run."""

    call: int
    """Counted from 1 among the replay's calls; one more than their number if it ended there."""
    recorded: str
    replayed: str
    why: str


@dataclass(frozen=True, eq=False)
class Replayed:
    instruction: str
    gate: str
    recorded_gate: str
    outcome: Outcome | None
    """None if the record could not answer all that the replay asked."""
    recorded_outcome: str | None
    """None if the run was killed."""
    message: str
    parted: Parting | None
    """None if it told the robot all that the run did, and ended alike as far as the record goes."""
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
) -> Replayed:
    """Perceive, assess and choose again from a run's record, under its own gate or another. See docs/commands.md.

    A record holds no code: parts of your own that the run used must be given again.
    """
    home = record_file.locate(Path(folder))
    start, entries = record_file.read_log(home)
    parts: dict[str, Any] = {"grasps": grasps, "segmenter": segmenter, "tools": tools or None}
    parts |= {"taught": taught, "grounder": "pretrained" if start.pretrained and grounder is None else grounder}
    parts = {key: part for key, part in parts.items() if part is not None}
    if lacking := [key for key in start.own if key not in parts]:
        raise InputError(
            f"The run used its own {lacking[0]} ({', '.join(map(ascii, start.own[lacking[0]]))}), and a record never "
            f"loads code or models. If you trust it, name it again with --{lacking[0]}, or {lacking[0]}= in Python."
        )
    for entry in entries:  # so that damage is told before any decision is
        if isinstance(entry, Reply) and entry.checksum is not None:
            record_file.read_frame(home, entry)
    robot = Playback(home, record_parts.unpack_profile(home, start), entries, start.senses_force)
    chosen = record_parts.unpack_gate(home, start) if gate is None else make_gate(gate)
    operator = robot.answer if start.has_operator else None
    with quietly():
        setup = setup_of(Controller(robot, budget=start.budget, operator=operator, without=start.without, **parts))
    setup = replace(setup, may_switch=setup.may_switch and start.may_switch)
    used = chosen or replace(setup.gate, name=start.gate)
    thresholds = Thresholds(start.alpha, start.alpha_final) if used.name == start.gate else used.thresholds
    setup = replace(setup, gate=replace(used, thresholds=thresholds.but(alpha, alpha_final)))
    if start.drift is not None and record_parts.estimator_of(used) == start.estimator:
        setup = replace(setup, solvability=setup.model.corrected(Correction(*start.drift)))
    session = _Session(robot, start, entries, setup, on_call)
    session.run(own_choices=gate is not None, has_gate=chosen is not None)
    return session.verdict()


class _Session:
    def __init__(
        self, robot: Playback, start: Start, entries: list[Entry], setup: Setup, on_call: Callable[[Call], None] | None
    ) -> None:
        self._robot, self._start, self._on_call, self._told = robot, start, on_call, 0
        self._choices = [(index, entry) for index, entry in enumerate(entries) if isinstance(entry, Chosen)]
        self._acts = [entry for entry in entries if isinstance(entry, Called) and entry.kind == "external"]
        self._ending = next((entry for entry in entries if isinstance(entry, Ended)), None)
        self._episode = Episode(robot, start.instruction, setup)
        self._unanswered: Unrecorded | None = None
        self._notes: list[str] = []
        self._repeats = False

    def run(self, own_choices: bool, has_gate: bool) -> None:
        """With `own_choices` the gate chooses throughout. Otherwise it does where it did in the run."""
        episode = self._episode
        try:
            episode.start()
            for index, choice in self._choices[-1:] if own_choices else self._choices:
                if episode.result is None:
                    self._reword(choice.instruction)
                if episode.result is None and not own_choices:
                    self._robot.catch_up(index)
                    episode.advance() if choice.by_gate and has_gate else self._repeat(choice)
                    self._tell()
            by_gate = has_gate and all(choice.by_gate for _, choice in self._choices)
            while episode.result is None and (own_choices or (by_gate and self._is_whole)):
                episode.advance()
                self._tell()
        except Unrecorded as unanswered:
            self._unanswered = unanswered
            self._tell()

    def verdict(self) -> Replayed:
        episode, start, ending, result = self._episode, self._start, self._ending, self._episode.result
        parted = self._parting()
        if parted is not None:
            message = f"It parted from the run at call {parted.call}. {parted.why}"
        elif self._is_whole:
            message = "It told the robot all that the run did, and ended alike."
        else:
            why = f"was cut short ({ending.message.rstrip('.')})" if ending else "was killed, or is still going"
            message = f"It did as the run did, as far as the record goes. The run {why}."
        if start.surehand != __version__:
            self._notes.append(f"Surehand {start.surehand} made the record, and this is {__version__}.")
        if start.model != episode.setup.model.digest:
            self._notes.append("The run's probabilities came from another estimator than these.")
        pairs = zip(self._external(), self._acts, strict=False)
        if (drift := max((abs(now.p_int - then.p_int) for now, then in pairs), default=0.0)) > SAME_P:
            self._notes.append(f"Before the same external call, p_int differs from the run's by up to {drift:.2f}.")
        return Replayed(
            instruction=episode.instruction,
            gate=episode.setup.gate.name,
            recorded_gate=start.gate,
            outcome=result.outcome if result else None,
            recorded_outcome=ending.outcome if ending else None,
            message=message,
            parted=parted,
            calls=tuple(self._calls),
            extra_calls=episode.ledger.extra_calls,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    @property
    def _calls(self) -> list[Call]:
        """The episode's calls. One that failed because the record could not answer it is marked `unrecorded`."""
        calls = list(self._episode.ledger.calls)
        if self._unanswered is not None and calls and calls[-1].result.status == "fault":
            calls[-1] = replace(calls[-1], result=replace(calls[-1].result, status="unrecorded"))
        return calls

    @property
    def _is_whole(self) -> bool:
        return self._ending is not None and not self._ending.cut_short

    def _external(self) -> list[Call]:
        return [call for call in self._calls if call.kind == "external"]

    def _parting(self) -> Parting | None:
        episode, result, ending, unanswered = self._episode, self._episode.result, self._ending, self._unanswered
        if unanswered is None and self._robot.exhausted:
            if not self._is_whole or (result and ending and result.outcome == ending.outcome):
                return None
        elif unanswered is not None and unanswered.at_end and not self._is_whole:
            return None
        calls, done = self._calls, len(self._external())
        call = calls[-1] if calls and calls[-1].result.status == "unrecorded" else None
        then = self._acts[index] if (index := done - (call is not None)) < len(self._acts) else None
        ended = f"end as {ending.outcome}" if ending and self._is_whole else "make a call that it never finished"
        recorded = f"call {then.tool} to {then.objective}" if then else ended
        if call is not None:
            replayed = f"call {call.tool} to {call.contract.objective if call.contract else 'find something out'}"
        else:
            replayed = f"end as {result.outcome}" if result else "do something else"
        seen = call.assessment if call else getattr(episode, "assessment", None)
        if seen is None:
            return Parting(1, "take its first frame", "move otherwise", "The way to the first frame differs.")
        who = "the replay" if self._repeats else f"the gate {episode.setup.gate.name}"
        limits = episode.setup.gate.thresholds
        why = (
            f"At p_int {seen.p_int:.2f} (alpha {limits.alpha:.2f}, weakest factor: {seen.weakest}) and p_right "
            f"{seen.p_right:.3f} (alpha_final {limits.alpha_final:.3f}), {who} would {replayed}, "
        )
        if call and then and (call.tool, call.to_dict()["arguments"]) == (then.tool, then.arguments):
            why += "as the run did, but by another motion or grip."
        else:
            why += f"where the run went on to {recorded}."
        return Parting(len(calls) + (call is None), recorded, replayed, why)

    def _repeat(self, choice: Chosen) -> None:
        who = f"the gate {self._start.gate!a}, which is code that you did not name," if choice.by_gate else "an agent"
        self._notes.append(f"The choices of {who} were repeated, and not made again.")
        self._repeats = True
        if choice.tool is None:
            self._episode.step(-1 if choice.action is None else choice.action)
        elif choice.is_step:
            self._episode.step(Option(choice.tool, choice.arguments, 0.0, ""))
        else:
            self._episode.call(choice.tool, choice.arguments)

    def _reword(self, instruction: str) -> None:
        """A caller may change the words before the robot has acted on them."""
        if instruction != self._episode.instruction:
            self._episode.reword(instruction)

    def _tell(self) -> None:
        for call in self._calls[self._told :]:
            self._told += 1
            if self._on_call is not None:
                self._on_call(call)

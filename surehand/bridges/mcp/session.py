"""One client's connection. The session opens episodes one after another, and routes each call to the open episode."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import cv2
from pydantic import ValidationError

from surehand.bridges.mcp import report
from surehand.bridges.mcp.archive import Archive
from surehand.bridges.mcp.catalog import Entry, Reasons, Task, catalog, instructions, public_name
from surehand.bridges.mcp.console import printable
from surehand.bridges.mcp.fingers import Fingers
from surehand.bridges.mcp.interlock import Interlock, quoted
from surehand.bridges.mcp.report import Reply
from surehand.bridges.mcp.steering import AGENT_SETTINGS, Steering
from surehand.controller.controller import Controller, carry_trust, episode_of, setup_of
from surehand.controller.estimator.assessment import Assessment
from surehand.errors import InputError, RobotError, SurehandError, describe
from surehand.goal import instruction_of
from surehand.robot.poses import Array
from surehand.robot.protocol import Robot
from surehand.robot.safety.signals import cause_of
from surehand.robot.values import Record
from surehand.skills.motion.homing import is_home
from surehand.skills.tool import Arguments, ToolResult

JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 85)
Draw = Callable[[Assessment, Mapping[int, Array]], Mapping[str, Array]]
"""A function from an assessment and the objects' positions to RGB images, keyed by their legends."""


@dataclass(frozen=True)
class Brief:
    """The server's own instruction, which applies when the agent gives none."""

    instruction: str | None = None
    fixed: bool = False
    """Whether this is the only instruction that the agent may give."""


class _Refused(Exception):
    """The call is not allowed now. With the status `error`, the call is malformed."""

    def __init__(self, message: str, status: str = "refused") -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def _as_bad_call() -> Iterator[None]:
    """Treat an `InputError` as a malformed call. Anywhere else it comes from a user's part, and ends the episode."""
    try:
        yield
    except InputError as error:
        raise _Refused(str(error), "error") from None


class Session:
    def __init__(
        self, interlock: Interlock, settings: Mapping[str, Any], brief: Brief, archive: Archive, draw: Draw
    ) -> None:
        """`settings` are `Controller`'s arguments. No call can change them."""
        self.interlock, self._brief, self._archive, self._draw = interlock, brief, archive, draw
        guard, self._robot = interlock.guard, Fingers(interlock.guard)
        if guard.profile.bin_in_workspace:  # a copied profile was never validated
            raise InputError(
                "The profile's bin overlaps its workspace, so a 'free' spot could be in the bin, with no threshold "
                "and no approval. Shrink [workspace], or move [bin]."
            )
        operator = interlock.operator if interlock.connected else None
        self._controller = Controller(cast(Robot, self._robot), operator=operator, **settings)
        setup = setup_of(self._controller)
        if brief.instruction is not None:
            episode_of(self._controller, brief.instruction)  # refuse unknown words when the server starts
        self.entries, self._registry = catalog(setup), setup.registry
        self.instructions = instructions(
            setup, guard.profile.containers, brief.instruction, brief.fixed, interlock.connected, guard.dry_run
        )
        self._open: Steering | None = None
        self._ended: dict[str, Any] = {}
        self._shown: Assessment | None = None
        self._told = 0
        self.doing = "starting"
        """The latest line of narration."""

    def call(self, entry: Entry, arguments: Mapping[str, Any]) -> Reply:
        """Carry out any call except `stop`, and report the state afterwards. Every error is reported in the reply."""
        with self.interlock.busy:
            steering, first = self._open, len(self._open.episode.ledger.calls) if self._open else 0
            try:
                result = self._answer(entry, arguments)
                return self._reply(entry, result, first if self._open is steering else 0)
            except Exception as error:  # a bug in a user's part must not leave the arm moving, or the trace cut short
                if not isinstance(error, SurehandError):
                    traceback.print_exc()
                self.interlock.bar("a call failed")
                self._abort(error)
                return Reply({"status": "fault", "message": cause_of(error), "armed": False, **self._ended})

    def close(self, cause: BaseException | None = None) -> None:
        """Halt any motion, end the open episode and complete its trace. The gripper keeps its grip."""
        interlock = self.interlock
        try:
            interlock.bar("the server is closing")
            if interlock.busy.locked():
                interlock.guard.stop()
        finally:
            with interlock.busy:
                self._abort(cause or RobotError("The client left before the episode ended."))

    def _answer(self, entry: Entry, given: Mapping[str, Any]) -> ToolResult:
        arguments = {key: value for key, value in given.items() if key not in Reasons.model_fields}
        name, reasons = entry.tool.name if entry.tool else entry.name, None
        try:
            with _as_bad_call():
                reasons = _reasons(given) if entry.needs_reasons else None
                bound = self._registry.bind(name, arguments)[1] if entry.tool else _own_arguments(entry, arguments)
            if isinstance(bound, Task):
                self._open_episode(bound.instruction, entry.moves)
            steering = self._open
            if steering is None:
                raise _Refused("No episode is open. Call assess with the instruction.")
            if entry.name in ("assess", "start") or steering.episode.result is not None:
                return ToolResult("assessed", "nothing moved" if entry.name == "assess" else "the episode is open")
            may_move = entry.moves and (entry.name != "give_up" or steering.episode.belief.held is not None)
            if may_move and not self.interlock.armed:
                raise _Refused(self.interlock.refusal)
        except _Refused as refusal:
            if self._open is None:
                return ToolResult(refusal.status, str(refusal))
            return self._open.refuse(name, arguments, str(refusal), reasons, refusal.status)
        if reasons is not None:
            self.interlock.console.say(f"The agent calls {entry.name}: {quoted(reasons.objective)}")
        if entry.tool is not None:
            return steering.call(entry.tool, cast(Arguments, bound), reasons)
        if entry.name == "run":
            return self._run(steering)
        return steering.give_up() if entry.name == "give_up" else steering.declare_absent()

    def _open_episode(self, instruction: str | None, may_move: bool) -> None:
        old, brief = self._open, self._brief
        if instruction is None and old is not None:
            return
        if instruction is None and self._ended:  # otherwise the server's instruction would run a second time
            raise _Refused("The episode has ended. Only if the user wants more, give the next instruction.")
        if (instruction := instruction or brief.instruction) is None:
            raise _Refused("Give the instruction, as in 'put the red can in the bin'.", "error")
        with _as_bad_call():
            proposed = episode_of(self._controller, instruction)
        if brief.fixed and proposed.goals != episode_of(self._controller, str(brief.instruction)).goals:
            raise _Refused(f"This server carries out only {brief.instruction!r}. Give those words.")
        if proposed.setup.unweighable(proposed.goals):
            raise _Refused("This robot senses no force, so it cannot weigh. Describe the object by its looks.")
        if old is None:
            self._begin(instruction, may_move)
        elif proposed.goals != old.episode.goals:
            if old.has_acted:
                raise _Refused(
                    f"The robot has acted on {old.episode.instruction!r}, so those words hold until the episode "
                    "ends. Finish it, or call give_up."
                )
            old.reword(instruction)
            self._tell(f"The agent has changed the instruction to {quoted(instruction)}")
            self._tell(f"Understood: {instruction_of(proposed.goals)}")

    def _begin(self, instruction: str, may_move: bool) -> None:
        interlock, guard = self.interlock, self.interlock.guard
        setup_of(self._controller).load()  # load only now, as hosts allow a server just seconds to start
        if not interlock.armed:
            raise _Refused(interlock.refusal)
        if self._robot.may_hold():
            raise _Refused(
                "The gripper may still hold an object from the last episode. A person must take it, and open the "
                "fingers fully with the robot's own controls. In simulation, restart the server."
            )
        if not is_home(guard.state().joints, guard.profile) and not (may_move or guard.dry_run):
            raise _Refused("An episode begins at the home pose, and assess moves nothing. Call start instead.")
        episode = episode_of(self._controller, instruction, self._archive.next_folder(), **AGENT_SETTINGS)
        self._archive.begin(episode)
        permission = interlock.may_release if interlock.connected else None
        self._open, self._ended, self._told = Steering(episode, permission, guard.dry_run), {}, 0
        self._tell(f"A new episode: {quoted(instruction)}")
        self._tell(f"Understood: {instruction_of(episode.goals)}")
        episode.start()

    def _run(self, steering: Steering) -> ToolResult:
        while True:
            result = steering.advance()
            self._narrate(steering)
            if steering.episode.result is not None or not result.ran or result.status == "planned":
                return result
            if not self.interlock.armed:
                return ToolResult("refused", self.interlock.refusal)

    def _reply(self, entry: Entry, result: ToolResult, first: int) -> Reply:
        steering, facts = self._open, {"status": result.status, "message": result.message}
        if steering is None:
            return Reply(
                {**facts, "armed": self.interlock.armed, **({"last_episode": self._ended} if self._ended else {})}
            )
        self._narrate(steering)
        episode, calls = steering.episode, steering.episode.ledger.calls[first:]
        more: dict[str, Any] = {}
        if entry.name == "run":
            more["calls"] = [f"{public_name(call.tool)}: {call.result.message}" for call in calls]
        elif calls and (measured := calls[-1].to_dict()["facts"]):
            more["measured"] = measured
        if episode.result is not None:
            if episode.result.outcome == "error":
                facts = {"status": "fault", "message": episode.result.message}
            self._finish(steering)
            return Reply({**facts, **more, **self._ended, "armed": self.interlock.armed})
        more |= {"armed": self.interlock.armed, **report.state(steering, self.interlock.armed)}
        if not self.interlock.armed and result.message != self.interlock.refusal:
            more["notice"] = self.interlock.refusal
        elif result.status == "refused" and self.interlock.armed:
            best = more["options"][0]
            facts["message"] += f" What would help: {best['tool']}, to {best['purpose']}; see options."
        return Reply(facts | more, self._images(steering, always=entry.name == "assess"))

    def _images(self, steering: Steering, always: bool) -> dict[str, bytes]:
        episode = steering.episode
        if episode.assessment is self._shown and not always:
            return {}
        self._shown = episode.assessment
        marks = {number: track.cloud.center for number, track in episode.belief.tracks.items()}
        images = self._draw(episode.assessment, marks)
        return {
            legend: cv2.imencode(".jpg", rgb[..., ::-1], JPEG_OPTIONS)[1].tobytes() for legend, rgb in images.items()
        }

    def _finish(self, steering: Steering) -> None:
        result, stopped = steering.result(), self.interlock.barred
        self._open = None
        carry_trust(self._controller, result)
        self._tell(result.narrate())
        if result.outcome != "done":  # a new episode would bring a new budget and an empty belief
            self.interlock.bar(f"the last episode ended as {result.outcome}")
        self._ended = report.ending(self._archive.keep(steering, stopped))

    def _abort(self, cause: BaseException) -> None:
        if (steering := self._open) is not None:
            if steering.episode.result is None:
                steering.episode.abort(cause)
            self._narrate(steering)
            self._finish(steering)

    def _narrate(self, steering: Steering) -> None:
        """Add the new calls to the trace, and show them on the console and stderr."""
        calls = steering.episode.ledger.calls
        for index, call in enumerate(calls[self._told :], self._told):
            self._archive.add_call(steering, index)
            self._tell(call.narrate())
        self._told = len(calls)

    def _tell(self, line: str) -> None:
        self.doing = line
        self.interlock.console.say(line)
        with suppress(OSError):  # the host may be gone, and the trace is still to be written
            print(printable(line), file=sys.stderr, flush=True)


def _reasons(given: Mapping[str, Any]) -> Reasons:
    try:
        return Reasons(**{key: value for key, value in given.items() if key in Reasons.model_fields})
    except ValidationError as error:
        raise InputError(
            f"{describe(error)}. State {', '.join(Reasons.model_fields)} with each external call, a sentence each."
        ) from None


def _own_arguments(entry: Entry, arguments: Mapping[str, Any]) -> Record:
    try:
        return entry.arguments(**arguments)
    except ValidationError as error:
        valid = ", ".join(entry.arguments.model_fields) or "none"
        raise InputError(f"{entry.name}: {describe(error)}. Valid arguments: {valid}.") from None

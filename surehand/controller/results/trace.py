"""An episode's calls and its result, with their narration for people and their lines for `trace.jsonl`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.guesses import Guess
from surehand.controller.results import trace_file
from surehand.controller.results.call_reasons import Contract
from surehand.controller.results.certificate import CertificateStatus
from surehand.controller.results.model_steps import ModelStep, count_fallbacks
from surehand.controller.results.steps import Step
from surehand.controller.results.thresholds import Thresholds
from surehand.forking import SharedOnFork
from surehand.goal import Goal
from surehand.skills.policy_trust import PolicyTry
from surehand.skills.registry import PICKING_TOOLS
from surehand.skills.tool import Kind, ToolResult
from surehand.skills.tools.ask import Ask
from surehand.skills.tools.policy import TryPolicy

WEAK_FACTOR = 0.95  # narration names the weakest factor when it is below this
Outcome = Literal["done", "absent", "gave_up", "error"]


def wall_clock() -> str:
    """Return the time in UTC, as ISO 8601. Only traces show it, so that `to_dict` is the same for equal episodes."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, eq=False)
class Call(SharedOnFork):
    tool: str
    kind: Kind
    phase: str
    arguments: Mapping[str, Any]
    time: float
    """Robot seconds from the start of the episode to the decision."""
    assessment: Assessment = field(repr=False)
    """The assessment on which the decision was based."""
    contract: Contract | None
    result: ToolResult
    wall_time: str = field(default_factory=wall_clock, repr=False)
    """When the call returned."""
    model_step: ModelStep | None = field(default=None, repr=False)
    """Under a gate that is a language model, who chose this call. If the model did, `contract` is in its words."""

    @property
    def p_int(self) -> float:
        return self.assessment.p_int

    def to_dict(self) -> dict[str, Any]:
        return {
            "tool": self.tool,
            "kind": self.kind,
            "phase": self.phase,
            "arguments": _as_json(self.arguments),
            "time": round(self.time, 3),
            "p_int": self.p_int,
            "p_right": self.assessment.p_right,
            "factors": self.assessment.factors,
            **(asdict(self.contract) if self.contract else {}),
            **(self.model_step.marks() if self.model_step else {}),
            "status": self.result.status,
            "message": self.result.message,
            "facts": _as_json(self.result.facts),
        }

    def narrate(self) -> str:
        """Return one line that says how sure the controller was, what it called and why, and what the result was."""
        why = f" to {self.contract.objective}" if self.contract else ""
        if (step := self.model_step) is not None:
            why = f' (the model: "{step.contract.objective}")' if step.contract else f"{why} (fallback to threshold)"
        return f"{line_prefix(self.time, self.assessment)}{self.tool}{why} -> {self.result.message}"


def questions_in(calls: Iterable[Call]) -> int:
    return sum(call.tool == Ask.name and call.result.ran for call in calls)


def in_policys_grasp(calls: Iterable[Call]) -> list[Call]:
    """Return the calls that came after a learned policy's pick, and before the next pick that held anything."""
    found, by_policy = [], False
    for call in calls:
        if call.tool in PICKING_TOOLS and call.result.status == "held":
            by_policy = call.tool == TryPolicy.name
        elif by_policy:
            found.append(call)
    return found


def _as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert values to JSON types. Arrays become lists, and other objects from a user's tool become text."""
    return json.loads(json.dumps(dict(values), default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))


def line_prefix(time: float, assessment: Assessment, arm: str = "") -> str:
    weak = f"[{assessment.weakest}?]" if assessment.factors[assessment.weakest] < WEAK_FACTOR else ""
    return f"{time:5.1f} s  {arm and f'{arm}  '}p_int {assessment.p_int:.2f}  {weak:12} "


@dataclass(frozen=True, eq=False)
class Result:
    """The controller's claim about an episode. Only a simulator or a person can say whether the claim is true."""

    instruction: str
    gate: str
    thresholds: Thresholds
    certificate_status: CertificateStatus
    outcome: Outcome
    message: str
    """Why the episode ended. After `gave_up`, it also says what is still unknown."""
    calls: tuple[Call, ...]
    extra_calls: int
    robot_seconds: float
    p_commit: float | None
    """`p_int` at the first decision to finish, which a learner corrects to cover the whole order. Or else None."""
    first_try: bool
    """Whether no extra call followed the first decision to finish."""
    assessment: Assessment | None = field(repr=False)
    """The last assessment, or None if the first frame failed."""
    notes: tuple[str, ...] = ()
    """Notices for a person, such as which tools were withdrawn and which grounder was used."""
    order_id: str | None = None
    """The caller's own name for the job, if it gave one."""
    started_at: str | None = field(default=None, repr=False)
    ended_at: str = field(default_factory=wall_clock, repr=False)
    steps: tuple[Step, ...] = ()
    """What became of each goal."""
    clock: tuple[float, float] = field(default=(0.0, 0.0), repr=False)
    """The robot's clock, in seconds, at the start and at the end."""
    model_steps: tuple[ModelStep, ...] = field(default=(), repr=False)
    """Under a gate that is a language model, each step that left it a choice."""
    policy_tries: tuple[PolicyTry, ...] = field(default=(), repr=False)
    """What became of each pick that was a learned policy's turn."""

    @property
    def fallbacks(self) -> int:
        """The number of `model_steps` that `threshold` chose, because the model gave no usable reply in time."""
        return count_fallbacks(self.model_steps)

    @property
    def goals(self) -> tuple[Goal, ...]:
        """What the instruction was understood to mean."""
        return tuple(step.goal for step in self.steps)

    @property
    def candidates(self) -> tuple[Guess, ...]:
        """After `gave_up`, the objects that are most likely to be the target, each with its picture."""
        return self.assessment.guesses if self.assessment and self.outcome == "gave_up" else ()

    @property
    def certified(self) -> bool:
        """Whether the gate's certificate covers this model, robot and settings."""
        return self.certificate_status.certified

    @property
    def certificate(self) -> str:
        """A sentence that gives the certified bound, or the reason why there is none."""
        return self.certificate_status.statement

    @property
    def internal_calls(self) -> int:
        return sum(call.kind == "internal" and call.result.ran for call in self.calls)

    @property
    def questions(self) -> int:
        """The number of questions that were put to the operator, answered or not."""
        return questions_in(self.calls)

    @property
    def p_final(self) -> float | None:
        """`p_right` at the irreversible decision: a final release, "absent", "all", or a user's irreversible tool.

        An instruction of several steps has several such decisions. Each must pass `alpha_final`, so this is the lowest.
        """
        final = (c for c in self.calls if trace_file.is_irreversible(c.phase, c.result.status, c.result.ran))
        claims = [step.p_absent for step in self.steps if step.p_absent is not None]
        return min([*(call.assessment.p_right for call in final), *claims], default=None)

    def save(self, folder: str | Path) -> Path:
        """Write `trace.jsonl` into a folder of this run's own, and return its path. Another run is never replaced."""
        return trace_file.save(Path(folder), "".join(self.trace_lines(self.to_dict())))

    def label(self, success: bool, folder: str | Path, note: str = "") -> Path:
        """Save the run with your verdict on whether it was right, for `surehand calibrate gate --log`.

        Call this again with the same folder to change the label.
        """
        label = trace_file.label_line(success, note)
        return trace_file.save(Path(folder), "".join(self.trace_lines(self.to_dict())), label)

    def trace_lines(self, summary: Mapping[str, Any]) -> list[str]:
        """Return the lines of `trace.jsonl`. `summary` is `to_dict()`, with whatever the caller has added."""
        calls = zip(summary["calls"], self.calls, strict=True)
        return [
            start_line(self.instruction, self.gate, self.thresholds, self.order_id, self.started_at),
            *(trace_line("call", values, call.wall_time) for values, call in calls),
            trace_line("result", {key: value for key, value in summary.items() if key != "calls"}, self.ended_at),
        ]

    def narrate(self) -> str:
        decided = self.assessment is not None and self.outcome in ("absent", "gave_up")
        start = (
            line_prefix(self.robot_seconds, self.assessment)
            if self.assessment and decided
            else f"{self.robot_seconds:5.1f} s  "
        )
        fell_back = f" Fallbacks to threshold: {self.fallbacks} of {len(self.model_steps)} steps."
        ending = f"{start}{self.outcome}: {self.message.rstrip('.')}. Extra calls: {self.extra_calls}."
        return ending + fell_back if self.model_steps else ending

    def to_dict(self) -> dict[str, Any]:
        of_model = {"fallbacks": self.fallbacks, "model_steps": [step.to_dict() for step in self.model_steps]}
        of_policy = {
            "policy_tries": [each.model_dump() for each in self.policy_tries],
            "policy_deliveries": sum(call.result.status == "delivered" for call in in_policys_grasp(self.calls)),
        }
        return {
            **({} if self.order_id is None else {"order_id": self.order_id}),
            "instruction": self.instruction,
            "gate": self.gate,
            "certified": self.certified,
            "certificate": self.certificate,
            "outcome": self.outcome,
            "message": self.message,
            "steps": [step.to_dict() for step in self.steps],
            "extra_calls": self.extra_calls,
            "internal_calls": self.internal_calls,
            "external_calls": sum(call.kind == "external" for call in self.calls),
            "questions": self.questions,
            "robot_seconds": round(self.robot_seconds, 3),
            "p_commit": self.p_commit,
            "p_final": self.p_final,
            **(of_model if self.model_steps else {}),
            **(of_policy if self.policy_tries else {}),
            "notes": list(self.notes),
            "calls": [call.to_dict() for call in self.calls],
        }


def trace_line(kind: str, values: Mapping[str, Any], wall_time: str | None) -> str:
    return json.dumps({"type": kind, trace_file.WALL_TIME: wall_time, **values}) + "\n"


def start_line(
    instruction: str,
    gate: str,
    thresholds: Thresholds,
    order_id: str | None,
    wall_time: str | None,
    arms: Sequence[str] = (),
) -> str:
    """`arms` are the names of a team's members."""
    head = {"version": trace_file.FORMAT, "instruction": instruction, "gate": gate, "order_id": order_id}
    of_team = {"version": trace_file.TEAM_FORMAT, "arms": list(arms)} if arms else {}
    return trace_line("start", head | asdict(thresholds) | of_team, wall_time)

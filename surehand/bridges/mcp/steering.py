"""Runs one episode with an agent instead of a gate. Each of the agent's calls becomes a step, or is refused."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from surehand.bridges.mcp.catalog import POLICY_RULE, Reasons, public_name
from surehand.controller.episode import Episode
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import plan_action
from surehand.controller.gates.decision import Choice, Commit
from surehand.controller.results.certificate import CertificateStatus
from surehand.controller.results.trace import Result
from surehand.controller.rules import floored
from surehand.skills.tool import Arguments, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import PickUp
from surehand.skills.tools.place import delivery
from surehand.skills.tools.policy import TryPolicy

ARGUMENT_DECIMALS = 4  # decimal places in the arguments that the agent is shown and has to copy
AGENT_SETTINGS: dict[str, Any] = {"max_refusals": None, "own_irreversible_tools": False}
"""Refusals are unlimited, because an agent reads the reason and tries another call.

A user's irreversible tools are off, because a person can approve only a delivery.
"""
Permission = Callable[[Episode, Reasons | None], bool | None]
"""A function that asks a person whether the held object may be released at its destination. None means no answer."""


class Steering:
    def __init__(self, episode: Episode, permission: Permission | None, dry_run: bool) -> None:
        """`episode` has `AGENT_SETTINGS` and has not started. Without `permission`, a release needs no approval."""
        self.episode, self._permission, self.dry_run = episode, permission, dry_run
        self.notes: dict[int, dict[str, Any]] = {}
        """Further keys for each call's line in the trace, by the call's index."""
        self.earlier: list[str] = []
        """The earlier instructions that the agent has replaced."""
        self._steered = False
        self._vetoed: set[int | None] = set()

    @property
    def has_acted(self) -> bool:
        return any(call.kind == "external" for call in self.episode.ledger.calls)

    def reword(self, instruction: str) -> None:
        self.earlier.append(self.episode.instruction)
        self.episode.reword(instruction)

    def call(self, tool: Tool[Any], arguments: Arguments, reasons: Reasons | None) -> ToolResult:
        episode, given, plan = self.episode, arguments.model_dump(), self.episode.assessment.plan
        finishing = self._plan_step()
        if tool.name == "Place" and given["where"] == "goal":  # the plan says "bin" when that is the destination
            given |= delivery(episode.situation.goal).arguments
            arguments = tool.arguments(**given)
        manner = {key: given[key] for key in given.keys() - {"object"}} if isinstance(tool, PickUp) else {}
        delivers = finishing.tool == tool.name and tool.arguments(**{**finishing.arguments, **manner}) == arguments
        hindrance = self.hindrance() if delivers else None
        obstacle = tool.obstacle(episode.situation if delivers and manner else episode.focus, arguments)
        if delivers and hindrance is None and not (manner and obstacle):
            action = plan_action(episode.decision().mask) or Action.COMMIT
            return self._take(Commit(action, **manner) if manner else action, reasons, by_agent=True)
        if episode.setup.registry.effect_of(tool.name, given) == "irreversible":
            return self.refuse(
                tool.name, given, hindrance or obstacle or "Only a delivery may be irreversible.", reasons
            )
        for action, option in episode.decision().offered.items():
            if option.tool == tool.name and arguments in _exact_and_rounded(tool, option):
                return self._take(action, reasons, by_agent=True)
        appraised = None if obstacle else tool.appraise(episode.focus, arguments)
        if appraised is not None and appraised.informative:
            if tool.kind == "internal" or episode.ledger.affords(appraised, tool.kind):
                return self._take(replace(appraised, tool=tool.name, arguments=given), reasons, by_agent=True)
            reason = f"It takes {appraised.calls} of the budget of extra calls, and too few are left."
        elif hindrance or obstacle:
            reason = str(hindrance or obstacle)
        elif isinstance(tool, TryPolicy):
            reason = POLICY_RULE
        elif tool.name == "Place":
            reason = "That is no place for this object now. To put it back and end the episode, call give_up."
        else:
            reason = f"No result could change the decision. The plan is to {plan.describe(episode.assessment.words)}."
        return self.refuse(tool.name, given, reason, reasons)

    def declare_absent(self) -> ToolResult:
        seen = self.episode.assessment
        if seen.plan.kind == "absent":
            reason = self.hindrance()
        elif not seen.evidence.may_be_absent:
            reason = "The robot has touched or holds something that may be it, or cannot judge all that it sees."
        else:
            reason = f"The evidence does not say so. The plan is to {seen.plan.describe(seen.words)}."
        return self.refuse("declare_absent", {}, reason) if reason else self._take(Action.COMMIT, None, by_agent=True)

    def give_up(self) -> ToolResult:
        return self._take(Action.GIVE_UP, None, by_agent=True)

    def advance(self) -> ToolResult:
        """Take one step with the server's own gate."""
        return self._take(self.episode.gate_choice(), None, by_agent=False)

    def refuse(
        self, tool: str, given: Mapping[str, Any], reason: str, reasons: Reasons | None = None, status: str = "refused"
    ) -> ToolResult:
        """Put a call that did nothing into the trace."""
        self.notes[len(self.episode.ledger.calls)] = _note(reasons, by_agent=True)
        return self.episode.refuse(tool, given, reason, status)

    def hindrance(self) -> str | None:
        """Return the reason why the plan may not continue now, or None if it may."""
        episode, seen, thresholds = self.episode, self.episode.assessment, self.episode.setup.gate.thresholds
        decision = episode.decision()
        if decision.why_not_finish is not None:
            return decision.why_not_finish
        if seen.plan.kind == "deliver" and seen.plan.object in self._vetoed:
            return "A person has said no to releasing this object, and will not be asked again."
        if seen.p_int < thresholds.alpha and episode.gate_choice() != plan_action(decision.mask):
            below = f"p_int is {floored(seen.p_int)}, below alpha {thresholds.alpha:g}"
            return f"{below}, and more can be found out: {seen.doubt}."
        return None

    def options(self) -> list[Option]:
        """Return the calls that are allowed now, with rounded arguments. The gate's choice comes first."""
        episode = self.episode
        choices: dict[Choice, Option] = {}
        if self.hindrance() is None:
            choices[plan_action(episode.decision().mask) or Action.COMMIT] = self._plan_step()
        choices.update(episode.decision().offered.items())
        choices[Action.GIVE_UP] = self._option_of(Action.GIVE_UP)
        preferred = episode.gate_choice()
        first = [preferred] if isinstance(preferred, Option) else [o for c, o in choices.items() if c == preferred]
        distinct: dict[str, Option] = {}
        for option in (*first, *choices.values()):
            shown = replace(option, arguments=_rounded(option.arguments))
            distinct.setdefault(repr((shown.tool, shown.arguments)), shown)
        return list(distinct.values())

    def result(self) -> Result:
        """Return the result.

        It is uncertified if the agent chose calls, as a certificate covers only a gate's choices.
        """
        result = self.episode.result
        assert result is not None
        if not self._steered:
            return result
        return replace(
            result, gate="agent", certificate_status=CertificateStatus(False, "Uncertified: an agent chose the calls.")
        )

    def _take(self, choice: Choice, reasons: Reasons | None, by_agent: bool) -> ToolResult:
        """Step the episode, after the dry-run and approval checks. Every step goes through this method."""
        episode, calls, note = self.episode, self.episode.ledger.calls, _note(reasons, by_agent)
        allowed = isinstance(choice, Option) or episode.decision().allows(choice)
        option = self._option_of(choice) if allowed else None
        registry, first, finished = episode.setup.registry, len(calls), len(episode.ledger.steps)
        if self.dry_run and option and option.tool in registry and registry[option.tool].kind == "external":
            plan = f"Dry run: {public_name(option.tool)} is allowed, and would {option.purpose}. Nothing moved."
            self.refuse(option.tool, option.arguments, plan, reasons)
            self.notes[first] = note
            return ToolResult("planned", plan)
        if option and choice in (Action.COMMIT, Action.RETRY) and episode.belief.held is not None and self._permission:
            note["approval"], refusal = self._approval(self._permission, reasons)
            if refusal:
                result = self.refuse(option.tool, option.arguments, refusal)
                self.notes[first] = note
                return result
        try:
            episode.step(choice, by_gate=not by_agent)
        finally:
            self.notes |= dict.fromkeys(range(first, len(calls)), note)
            ended_a_step = episode.result is not None or len(episode.ledger.steps) > finished
            self._steered |= by_agent and (ended_a_step or any(call.result.ran for call in calls[first:]))
        ended = episode.result
        if ended is not None and (ended.outcome == "error" or not calls[first:] or choice == Action.GIVE_UP):
            return ToolResult(ended.outcome if ended.outcome != "error" else "fault", ended.message)
        if not calls[first:]:  # "absent" has ended a step for all of a kind, and the order goes on
            return ToolResult("step_ended", episode.ledger.steps[-1].message)
        return calls[-1].result

    def _approval(self, permission: Permission, reasons: Reasons | None) -> tuple[str, str | None]:
        """Ask for approval. Return the person's answer, and the refusal message unless the answer is yes."""
        target = self.episode.assessment.plan.object
        answer = False if target in self._vetoed else permission(self.episode, reasons)
        if answer:
            return "yes", None
        if answer is None:
            return "none", "No person approved the release, so the object is still held. Tell the user, and try again."
        self._vetoed.add(target)
        return "no", "A person has said no to releasing this object. Call give_up to put it back."

    def _option_of(self, choice: Choice) -> Option:
        if isinstance(choice, Option):
            return choice
        if choice in (Action.COMMIT, Action.RETRY):
            return self._plan_step()
        if choice == Action.GIVE_UP:
            putting_back = "put the object back, and " if self.episode.belief.held else ""
            return Option("give_up", {}, 0.0, f"{putting_back}hand over to a person", calls=0)
        return self.episode.decision().offered[Action(choice)]

    def _plan_step(self) -> Option:
        """Return the plan's next step, whether or not it is allowed."""
        seen = self.episode.assessment
        name = "declare_absent" if seen.plan.kind == "absent" else ""
        return seen.plan_step or Option(name, {}, 0.0, seen.plan.describe(seen.words), calls=0)


def _note(reasons: Reasons | None, by_agent: bool) -> dict[str, Any]:
    return {"caller": "agent" if by_agent else "gate"} | ({"agent": reasons.model_dump()} if reasons else {})


def _exact_and_rounded(tool: Tool[Any], option: Option) -> list[Arguments]:
    return [tool.arguments(**option.arguments), tool.arguments(**_rounded(option.arguments))]


def _rounded(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, ARGUMENT_DECIMALS) if isinstance(value, float) else value

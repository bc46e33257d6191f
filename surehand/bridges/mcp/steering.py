"""One episode with an agent in the gate's place. Each of its calls becomes a step of the episode, or a refusal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from surehand.bridges.mcp.catalog import Reasons, public_name
from surehand.controller import execution
from surehand.controller.episode import Episode
from surehand.controller.gates.actions import Action
from surehand.controller.gates.base import Choice, go_ahead
from surehand.controller.ledger import MOST_THOUGHTS, Ledger
from surehand.controller.results.certificate import Standing
from surehand.controller.results.trace import Result
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

DECIMALS = 4  # of the arguments that the agent is shown, and has to copy
Permission = Callable[[Episode, Reasons | None], bool | None]
"""Asks a person whether the held object may be released into the bin. None is no answer."""


@dataclass
class _Ledger(Ledger):
    """A refusal costs an agent nothing: it reads why, and tries something else."""

    @property
    def stalled(self) -> bool:
        return False

    @property
    def may_think(self) -> bool:
        ran = [call for call in self.calls if call.result.ran]
        return sum(call.kind == "internal" for call in ran[-MOST_THOUGHTS:]) < MOST_THOUGHTS


class Steering:
    def __init__(self, episode: Episode, permission: Permission | None, dry_run: bool) -> None:
        """`episode` has not started. Without `permission`, a release needs nobody's approval."""
        self.episode, self._permission, self.dry_run = episode, permission, dry_run
        episode.ledger = _Ledger(episode.setup.budget)
        self.notes: dict[int, dict[str, Any]] = {}
        """What the trace says of a call besides the controller's own account, by the call's index."""
        self.earlier: list[str] = []
        """The instructions that this one replaced."""
        self._steered = False
        self._vetoed: set[int | None] = set()

    @property
    def has_acted(self) -> bool:
        return any(call.kind == "external" for call in self.episode.ledger.calls)

    def reword(self, instruction: str) -> None:
        self.earlier.append(self.episode.instruction)
        execution.reword(self.episode, instruction)

    def call(self, tool: Tool[Any], arguments: Arguments, reasons: Reasons | None) -> ToolResult:
        episode, given, plan = self.episode, arguments.model_dump(), self.episode.assessment.plan
        finishing = self._finishing()
        delivers = finishing.tool == tool.name and tool.arguments(**finishing.arguments) == arguments
        hindrance = self.hindrance() if delivers else None
        if delivers and hindrance is None:
            return self._take(go_ahead(episode.decision()[1]) or Action.COMMIT, reasons, by_agent=True)
        obstacle = tool.obstacle(episode.situation, arguments)
        if tool.effect_of(arguments) == "irreversible":
            return self.refuse(
                tool.name, given, hindrance or obstacle or "Only a delivery may be irreversible.", reasons
            )
        for action, option in episode.offered().items():
            if option.tool == tool.name and arguments in _spellings(tool, option):
                return self._take(action, reasons, by_agent=True)
        appraised = None if obstacle else tool.appraise(episode.situation, arguments)
        if appraised is not None and appraised.informative:
            if tool.kind == "internal" or appraised.calls <= max(0, episode.ledger.calls_left):
                return self._take(replace(appraised, tool=tool.name, arguments=given), reasons, by_agent=True)
            reason = f"It takes {appraised.calls} of the budget of extra calls, and too few are left."
        elif hindrance or obstacle:
            reason = str(hindrance or obstacle)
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
        """One step of the server's own gate."""
        return self._take(self.episode.setup.gate.rule(self.episode.moment()), None, by_agent=False)

    def refuse(
        self, tool: str, given: Mapping[str, Any], reason: str, reasons: Reasons | None = None, status: str = "refused"
    ) -> ToolResult:
        """Put a call that did nothing into the trace."""
        self.notes[len(self.episode.ledger.calls)] = _note(reasons, by_agent=True)
        return execution.refuse(self.episode, tool, given, reason, status)

    def hindrance(self) -> str | None:
        """Why the plan may not be carried on now; None if it may."""
        episode, seen, thresholds = self.episode, self.episode.assessment, self.episode.setup.gate.thresholds
        if seen.unfamiliar:
            return f"It is not known {seen.doubt}."
        if (held := episode.belief.held) is not None and held.track.id != seen.plan.object:
            misfit, most = f"The held object {held.track.id} is not the best fit for the {seen.words}", 1 - seen.p_right
            below = f": its own p_right is at most {_floored(most)}, below alpha_final {thresholds.alpha_final:g}"
            return f"{misfit}{below if most < thresholds.alpha_final else ''}."
        if seen.p_right < thresholds.alpha_final:
            below = f"p_right is {_floored(seen.p_right)}, below alpha_final {thresholds.alpha_final:g}"
            return f"{below}: finishing could be wrong, since {seen.doubt}."
        if not seen.plan.ready:
            return f"The plan cannot be carried out yet: {seen.doubt}."
        if (action := go_ahead(episode.decision()[1])) is None:
            return "The budget of extra calls is spent."
        if seen.plan.kind == "deliver" and seen.plan.object in self._vetoed:
            return "A person has said no to releasing this object, and will not be asked again."
        if seen.p_int < thresholds.alpha and episode.setup.gate.rule(episode.moment()) != action:
            below = f"p_int is {_floored(seen.p_int)}, below alpha {thresholds.alpha:g}"
            return f"{below}, and more can be found out: {seen.doubt}."
        return None

    def options(self) -> list[Option]:
        """The calls that are allowed now, with their arguments as the agent is shown them; the gate's choice first."""
        episode = self.episode
        choices: dict[Choice, Option] = {}
        if self.hindrance() is None:
            choices[go_ahead(episode.decision()[1]) or Action.COMMIT] = self._finishing()
        for action, option in episode.offered().items():
            tool, bound = episode.setup.registry.bind(option.tool, option.arguments)
            if tool.effect_of(bound) != "irreversible":
                choices[action] = option
        choices[Action.GIVE_UP] = self._option_of(Action.GIVE_UP)
        preferred = episode.setup.gate.rule(episode.moment())
        first = [preferred] if isinstance(preferred, Option) else [o for c, o in choices.items() if c == preferred]
        distinct: dict[str, Option] = {}
        for option in (*first, *choices.values()):
            shown = replace(option, arguments=_rounded(option.arguments))
            distinct.setdefault(repr((shown.tool, shown.arguments)), shown)
        return list(distinct.values())

    def result(self) -> Result:
        """A certificate is about a gate's own choices, so it says nothing of an episode in which an agent chose."""
        result = self.episode.result
        assert result is not None
        if not self._steered:
            return result
        return replace(result, gate="agent", standing=Standing(False, "Uncertified: an agent chose the calls."))

    def _take(self, choice: Choice, reasons: Reasons | None, by_agent: bool) -> ToolResult:
        """The only way to a step of the episode."""
        episode, calls, note = self.episode, self.episode.ledger.calls, _note(reasons, by_agent)
        allowed = isinstance(choice, Option) or (choice in range(len(Action)) and episode.decision()[1][int(choice)])
        option = self._option_of(choice) if allowed else None
        registry, first = episode.setup.registry, len(calls)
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
        # `advance` tells a replay that the gate chose. It asks the gate again, so not where the answer needs a check.
        unchecked = not by_agent and not self.dry_run and (self._permission is None or episode.belief.held is None)
        try:
            episode.advance() if unchecked else episode.step(choice)
        finally:
            self.notes |= dict.fromkeys(range(first, len(calls)), note)
            self._steered |= by_agent and (episode.result is not None or any(c.result.ran for c in calls[first:]))
        ended = episode.result
        if ended is not None and (ended.outcome == "error" or not calls[first:] or choice == Action.GIVE_UP):
            return ToolResult(ended.outcome if ended.outcome != "error" else "fault", ended.message)
        return calls[-1].result

    def _approval(self, permission: Permission, reasons: Reasons | None) -> tuple[str, str | None]:
        """The person's answer, and the refusal that follows from it."""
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
            return self._finishing()
        if choice == Action.GIVE_UP:
            putting_back = "put the object back, and " if self.episode.belief.held else ""
            return Option("give_up", {}, 0.0, f"{putting_back}hand over to a person", calls=0)
        return self.episode.offered()[Action(choice)]

    def _finishing(self) -> Option:
        """The plan's next step, whether or not it is allowed."""
        seen, held = self.episode.assessment, self.episode.belief.held
        if held is not None:
            return Option("Place", {"where": "bin"}, 0.0, f"release the {seen.words} into the bin", calls=0)
        if seen.plan.kind == "absent":
            return Option("declare_absent", {}, 0.0, seen.plan.describe(seen.words), calls=0)
        if seen.plan.object is None:
            return Option("", {}, 0.0, seen.plan.describe(seen.words), calls=0)
        return Option("PickUp", {"object": seen.plan.object}, 0.0, f"start to deliver it as the {seen.words}", calls=0)


def _note(reasons: Reasons | None, by_agent: bool) -> dict[str, Any]:
    return {"caller": "agent" if by_agent else "gate"} | ({"agent": reasons.model_dump()} if reasons else {})


def _spellings(tool: Tool[Any], option: Option) -> list[Arguments]:
    return [tool.arguments(**option.arguments), tool.arguments(**_rounded(option.arguments))]


def _rounded(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, DECIMALS) if isinstance(value, float) else value


def _floored(probability: float) -> str:
    """Never rounded up to the threshold that it falls short of."""
    return f"{int(probability * 1000) / 1000:.3f}"

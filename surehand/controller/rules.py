"""What an episode allows at each step. No gate, policy or agent can override these rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surehand.controller import endings
from surehand.controller.estimator.assessment import Assessment
from surehand.controller.estimator.gains import with_gains
from surehand.controller.estimator.other_picks import with_pick
from surehand.controller.gates.actions import mask_of, observation_of, offer
from surehand.controller.gates.decision import Decision, Menu
from surehand.controller.gates.menu import menu_of
from surehand.controller.ledger import Ledger
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.setup import Setup
from surehand.errors import InputError
from surehand.goal import Goal
from surehand.instruction.query import BIN, Query
from surehand.robot.profile import Profile
from surehand.skills.registry import BUILT_IN, Registry
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, ToolResult
from surehand.skills.tools.policy import TryPolicy

BUDGET_SPENT = "The budget of extra calls is spent."


@dataclass(frozen=True)
class Rules:
    """The rules, applied to one moment of an episode."""

    setup: Setup
    thresholds: Thresholds
    situation: Situation
    assessment: Assessment
    ledger: Ledger

    def decision(self) -> Decision:
        """Return the observation, the mask of allowed actions and the call that each action would make."""
        now, ledger, holding = self.assessment, self.ledger, self.situation.held is not None
        offered = offer((option for option in now.options if self.why_not(option) is None), self.setup.registry)
        why_not_finish = self.why_not_finish()
        retrying = not holding and any(attempt.on_target for attempt in self.situation.notes.attempts)
        observation = observation_of(now, offered, holding, ledger.p_commit is not None, ledger.used)
        mask = mask_of(offered, why_not_finish is None, retrying)
        return Decision(
            observation, mask, offered, why_not_finish, now, self.focus, ledger.calls, self.thresholds,
            ledger.calls_left, self._menu,
        )  # fmt: skip

    def _menu(self) -> Menu:
        return menu_of(self.decision(), self.situation, self.setup.registry, self._worth_offering, self.why_not)

    def picking(self, arguments: Mapping[str, Any]) -> Assessment | None:
        """Return the assessment of the plan with further `arguments` for its pick, or None if that is not allowed."""
        other = with_pick(self.assessment, self.situation, self.setup.model, self.setup.registry, arguments)
        return None if other is None or replace(self, assessment=other).why_not_finish() else other

    @property
    def focus(self) -> Situation:
        """The situation for calls that gather information. It is a landmark's while that is the main doubt."""
        return self.situation if self.assessment.focus is None else self.situation.about(self.assessment.focus)

    def why_hopeless(self) -> str | None:
        """Why no call could help, although the target is identified well enough to act on. Usually None."""
        now = self.assessment
        if (now.unreachable is None and now.obstacle is None) or self._why_unsure() is not None:
            return None
        return now.obstacle if now.unreachable is None else endings.unreachable(now, self.situation)

    def why_not_finish(self) -> str | None:
        """Why the plan's next step may not be taken now, or None if it may."""
        now, held, alpha_final = self.assessment, self.situation.held, self.thresholds.alpha_final
        if held is not None and held != now.plan.object and not now.unfamiliar:
            misfit, most = f"The held object {held} is not the best fit for the {now.words}", 1 - now.p_right
            below = f": its own p_right is at most {floored(most)}, below alpha_final {alpha_final:g}"
            return f"{misfit}{below if most < alpha_final else ''}."
        if (doubt := self._why_unsure()) is not None:
            return doubt
        if not now.plan.ready:
            return f"The plan cannot be carried out yet: {now.doubt}."
        return None if now.plan.kind == "absent" or self.ledger.may_deliver(held is not None) else BUDGET_SPENT

    def why_not(self, option: Option) -> str | None:
        """Why a call that is not a step of the plan may not be made now, or None if it may."""
        tool = self.setup.registry[option.tool]
        if (obstacle := self.why_hopeless()) is not None:
            return f"No call could help. {obstacle}"
        if not self.ledger.affords(option, tool.kind):
            return BUDGET_SPENT
        if isinstance(tool, TryPolicy):  # a policy is sent only after a target that is known to be there
            return self._why_unsure() if self.assessment.plan.object is not None else "No target is known."
        if self.setup.registry.effect_of(option.tool, option.arguments) != "irreversible":
            return None
        if tool.name in BUILT_IN or not self.setup.own_irreversible_tools:
            return "Only a delivery may be irreversible."
        return self._why_unsure()

    def checked(self, name: str, arguments: Mapping[str, Any]) -> Option | ToolResult:
        """Validate a call that was not offered. Return it as an option with its cost and gain, or else the refusal."""
        try:
            tool, bound = self.setup.registry.bind(name, arguments)
        except InputError as error:
            return ToolResult("error", str(error))
        if (obstacle := tool.obstacle(self.focus, bound)) is not None:
            return ToolResult("refused", obstacle)
        proposed = (o for o in self.assessment.alternatives if (o.tool, o.arguments) == (tool.name, arguments))
        option = next(proposed, None) or tool.appraise(self.focus, bound)
        if reason := self.why_not(option) if option.informative else "No result could change the decision.":
            return ToolResult("refused", reason)
        return with_gains([option], self.setup.model, self.assessment.evidence, self.assessment.factors)[0]

    def _worth_offering(self, arguments: Mapping[str, Any]) -> Assessment | None:
        """Return `picking`, but None for a force that this site has shown to slip."""
        too_gentle = arguments.get("force", math.inf) < min(self.setup.grip_force or 0.0, self.situation.grip_force)
        return None if too_gentle else self.picking(arguments)

    def _why_unsure(self) -> str | None:
        """Why nothing irreversible may be done now, or None if `p_right` allows it."""
        now, alpha_final = self.assessment, self.thresholds.alpha_final
        if now.unfamiliar:
            return f"It is not known {now.doubt}."
        if now.p_right < alpha_final:
            below = f"p_right is {floored(now.p_right)}, below alpha_final {alpha_final:g}"
            return f"{below}: finishing could be wrong, since {now.doubt}."
        if self.setup.unweighable([self.situation.goal]):
            return "This robot senses no force, so it cannot weigh."
        return None


def check_goals(goals: Sequence[Goal], profile: Profile, registry: Registry) -> None:
    """Raise `InputError` for a goal that this cell or these tools could never carry out."""
    for goal in goals:
        if (reason := registry.why_not_deliver(goal)) is not None:
            raise InputError(reason)
        selectors = [each.selector for each in (goal.object, goal.anchor) if isinstance(each, Query)]
        if profile.bin is None and BIN in (goal.anchor, *(each.reference for each in selectors if each)):
            raise InputError(
                f"Cannot {goal}: the profile {profile.name} has no bin. Name another destination, such as 'in the "
                "bowl', or describe the bin under [bin]."
            )
        for selector in selectors:
            name = selector.reference if selector is not None and selector.kind == "in" else None
            if isinstance(name, str) and not profile.containers[name].overlaps_from_above(profile.workspace):
                raise InputError(
                    f"Cannot {goal}: the {name} is outside the workspace, where nothing is looked for or picked. "
                    "Move it, or widen `workspace` in the profile."
                )


def floored(probability: float) -> str:
    """Format a probability rounded down, so that it never appears to reach a threshold that it misses."""
    return f"{int(probability * 1000) / 1000:.3f}"

"""`Policy`: let a learned policy reach for the target. It never gets the robot, and never releases anything."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import PositiveFloat

from surehand.robot.protocol import Robot
from surehand.robot.values import IF_GIVEN
from surehand.skills.policy.attempt import PolicyAttempt
from surehand.skills.policy.layout import PolicyLayout
from surehand.skills.policy.source import Source
from surehand.skills.policy_trust import PolicyTry, Trust
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, Tool, ToolResult
from surehand.skills.tools.pick_up import ObjectArguments, why_not_force

MAX_TURNS = 2  # tries for one object
CALLS_TO_RECOVER = 2  # a policy is tried only while the budget covers its failure and one look after it
TRY_SECONDS = 8.0  # the expected duration of a try


class PolicyArguments(ObjectArguments):
    force: PositiveFloat | None = IF_GIVEN


@dataclass(frozen=True, eq=False)
class TryPolicy(Tool[PolicyArguments]):
    source: Source
    layout: PolicyLayout
    trust: Trust = field(default_factory=Trust)
    """The policy's tries before this order."""

    name = "Policy"
    description = "Let the learned policy pick up the target, the object with id `object`, while its moves are checked."
    effect = "reversible"
    arguments = PolicyArguments

    @property
    def digest(self) -> str:
        return self.source.digest + self.layout.model_dump_json()

    def instead_of(self, pick: Option, situation: Situation, calls_left: int) -> Option | None:
        """Return the call that tries the plan's `pick` with the policy, or None if the pick is left to `PickUp`.

        The option's `gain` is the policy's chance. A pick that goes by while the policy rests is noted as such.
        """
        notes, trust = situation.notes, self._trust_in(situation)
        if trust.rests and not notes.policy_turns:
            notes.policy_tries.append(PolicyTry(status="rested"))
            notes.policy_turns = MAX_TURNS
        if calls_left < CALLS_TO_RECOVER or not self._has_turn(situation):
            return None
        arguments = {key: value for key, value in pick.arguments.items() if key in self.arguments.model_fields}
        return replace(pick, tool=self.name, arguments=arguments, gain=trust.chance)

    def options(self, situation: Situation) -> Iterator[Option]:
        """Offer the policy a target for which Surehand's own planner has found no pick."""
        if self._has_turn(situation) and (target := situation.stuck) is not None:
            purpose, chance = f"take object {target.id}, for which no pick is known", self._trust_in(situation).chance
            yield Option(self.name, {"object": target.id}, TRY_SECONDS, purpose, gain=chance, calls=CALLS_TO_RECOVER)

    def obstacle(self, situation: Situation, arguments: PolicyArguments) -> str | None:
        if situation.held is not None:
            return "The gripper already holds an object. Place it first."
        if situation.sought is not None or situation.target is None or situation.target.id != arguments.object:
            return "The policy may pick only the target."
        return why_not_force(situation.profile.gripper, arguments.force)

    def run(self, robot: Robot, situation: Situation, arguments: PolicyArguments) -> ToolResult:
        notes, trust = situation.notes, self._trust_in(situation)
        notes.force, notes.grip = arguments.force or notes.force, None
        attempt = PolicyAttempt(robot, situation, self.source, self.layout, trust.tolerance, arguments.force)
        result, alarms = attempt.run(), attempt.alarms
        notes.policy_tries.append(tried := PolicyTry(status=result.status, unease=round(alarms.unease, 3)))
        notes.policy_turns += tried.counts
        if [each.status for each in notes.policy_tries[-2:]] == ["moved"] * 2:  # the policy may be the cause
            notes.policy_turns = MAX_TURNS
        facts = {"risk": alarms.risk, "unease": alarms.unease, "trust": trust.chance, "seconds": alarms.seconds}
        facts = {key: round(value, 3) for key, value in facts.items()} | {"chunks": attempt.chunks}
        return replace(result, facts={**result.facts, **facts})

    def _trust_in(self, situation: Situation) -> Trust:
        return self.trust.after(*situation.notes.policy_tries)

    def _has_turn(self, situation: Situation) -> bool:
        turns, trust = situation.notes.policy_turns, self._trust_in(situation)
        return turns < MAX_TURNS and trust.earns_retry if turns else not trust.rests

"""`Place`: release the held object into the bin, set it aside, or put it back."""

from collections.abc import Iterator
from typing import Literal

from surehand.goal import Goal
from surehand.robot.poses import UP
from surehand.robot.protocol import Robot
from surehand.skills.motion.planner import back_out, follow
from surehand.skills.notes import Attempt
from surehand.skills.relations import into_bin, place_plan, table
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import LOADED_FORCE_FACTOR, MIN_HELD_GAP_SHARE, SET_DOWN_SECONDS

PLANNERS = {"bin": into_bin.placement, "free": table.aside, "back": table.back}
TOUCHDOWN_TOLERANCE = 0.02  # metres above the planned release within which a contact means that the object has landed
MAX_BLOCKED_CARRIES = 2  # after this many carries have ended in a contact, the object may only be put back
POOR_FIT = 0.5  # `Place` offers to set down a held target whose `Match.fit` is no higher
DECISIVE_WEIGHT_ODDS = 2.0  # a weighing with lower log-odds is borderline, so other candidates are worth weighing
# The call with which the controller empties the gripper before it gives up.
PUT_BACK = Option("Place", {"where": "back"}, 0.0, "put the object back", calls=0)


def delivery(goal: Goal) -> Option:
    """Return the call that finishes a delivery."""
    where = "bin" if (goal.relation, goal.anchor) == ("in", "bin") else "goal"
    return Option("Place", {"where": where}, 0.0, f"release the {goal.object} {goal.destination}", calls=0)


class PlaceArguments(Arguments):
    where: Literal["bin", "free", "back"] = "bin"


class Place(Tool[PlaceArguments]):
    name = "Place"
    description = (
        "Release the held object. `where` is `bin`, which cannot be undone; `free`, an empty spot of the table; "
        "or `back`, where it was."
    )
    effect = "irreversible"
    arguments = PlaceArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        """Offer to set down a held object that is not the target, or that may not be the best match."""
        held = situation.belief.held
        if held is None or (held.track is situation.target and not _another_may_fit_better(situation)):
            return
        where = "free" if held.covering and _route(situation, PlaceArguments(where="free")) else "back"
        purpose = "set it out of the way" if where == "free" else "put it back, and free the gripper"
        # The `PickUp` that lifted the object has already budgeted for this call. `hands` means a freed gripper.
        yield Option(self.name, {"where": where}, SET_DOWN_SECONDS, purpose, {"hands": 1.0}, calls=0)

    def obstacle(self, situation: Situation, arguments: PlaceArguments) -> str | None:
        if situation.belief.held is None:
            return "The gripper holds nothing. Pick an object up first."
        blocked = sum(attempt.failure == "blocked" for attempt in situation.notes.attempts)
        if arguments.where != "back" and blocked >= MAX_BLOCKED_CARRIES:
            return "An unseen obstacle has blocked the path twice. The object can only be put back."
        return None if _route(situation, arguments) else "No path to that destination is known to be clear."

    def run(self, robot: Robot, situation: Situation, arguments: PlaceArguments) -> ToolResult:
        belief, arm, held = situation.belief, situation.arm, situation.belief.held
        plan, to_bin = _route(situation, arguments), arguments.where == "bin"
        assert plan is not None and held is not None

        def record_failure(failure: str) -> None:
            situation.notes.attempts.append(
                Attempt(held.T_base_grasp, situation.grip_force, failure, held.track is situation.target)
            )

        for leg in plan.inward:
            last = leg is plan.inward[-1]
            arrived = follow(robot, arm, [leg], (1 if last else LOADED_FORCE_FACTOR) * arm.profile.motion.contact_force)
            state = robot.state()
            # An object that falls during the descent into the bin has probably landed there. The last frame checks.
            if state.gripper_width < MIN_HELD_GAP_SHARE * situation.gripper_width and not (last and to_bin):
                if last or not arrived:
                    back_out(robot, arm, leg)
                belief.released()
                over_bin = to_bin and arrived and leg is plan.inward[-2]
                if over_bin and into_bin.achieved(robot, situation, held, leg.end):
                    return ToolResult("delivered", "it fell from the fingers over the bin, and was seen there")
                record_failure("dropped")
                belief.lost(held.shape.top - held.base)
                return ToolResult("dropped", "the object fell out of the fingers on the way")
            # A contact during the descent means that the object has landed, on the table or on the bin's contents.
            # An object that seemed to lie on another may really reach lower, by up to `held.base`, and so land sooner.
            height_left = arm.tool_pose(state.joints)[2, 3] - arm.tool_pose(leg.end)[2, 3]
            tolerance = TOUCHDOWN_TOLERANCE + held.base * (arguments.where == "free")
            landed = last and (to_bin or height_left < tolerance)
            if not (arrived or landed):
                situation.touched(state)
                back_out(robot, arm, leg)
                record_failure("blocked")
                return ToolResult("contact", "touched something on the way, and still holds the object")
        robot.grip(held.opening, arm.profile.gripper.grip_force)
        back_out(robot, arm, plan.outward.reversed(), careful=plan.outward.careful)
        if not to_bin:
            no_free_spot = held.covering and arguments.where == "back"
            situation.notes.no_room_at[held.track.id] = len(belief.views) if no_free_spot else None
            belief.set_down(plan.offset + height_left * UP * (not arrived), on_empty_spot=arguments.where == "free")
            return ToolResult("placed", "put it back" if arguments.where == "back" else "set it on a free spot")
        belief.released()
        if not into_bin.achieved(robot, situation, held, plan.outward.end):
            return ToolResult("unconfirmed", "released it over the bin, but cannot see it there")
        return ToolResult("delivered", "released it, and saw it in the bin")


def _another_may_fit_better(situation: Situation) -> bool:
    """Whether the held object matches poorly, or has a borderline weight while other candidates are unweighed."""
    held = situation.matches[0]
    unweighed = any(match.weight is None for match in situation.plausible_matches if match is not held)
    return held.fit <= POOR_FIT or (held.weight is not None and held.weight < DECISIVE_WEIGHT_ODDS and unweighed)


def _route(situation: Situation, arguments: PlaceArguments) -> place_plan.PlacePlan | None:
    """Return a clear plan for the release, or None. The result is cached for this situation."""
    held = situation.belief.held
    return situation.once(arguments, lambda: PLANNERS[arguments.where](situation, held)) if held else None

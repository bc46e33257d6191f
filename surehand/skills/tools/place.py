"""`Place`: release the held object into the bin, set it aside, or put it back."""

from collections.abc import Iterator
from typing import Literal

from surehand.robot.poses import UP
from surehand.robot.protocol import Robot
from surehand.skills.motion.planner import back_out, follow
from surehand.skills.notes import Attempt
from surehand.skills.relations import into_bin, place_plan, table
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import LOADED_FORCE_FACTOR, MIN_HELD_GAP, SET_DOWN_SECONDS

PLANNERS = {"bin": into_bin.placement, "free": table.aside, "back": table.back}
LANDING = 0.02  # metres above the planned release within which a contact is the object touching down
BLOCKED_TWICE = 2
PLAIN_WEIGHT = 2.0  # log-odds
DELIVERY = Option("Place", {"where": "bin"}, 0.0, "release it into the bin", calls=0)
PUT_BACK = Option("Place", {"where": "back"}, 0.0, "put the object back", calls=0)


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
        held = situation.belief.held
        if held is None or (held.track is situation.target and not _another_may_fit_better(situation)):
            return
        where = "free" if held.covering and _route(situation, PlaceArguments(where="free")) else "back"
        purpose = "set it out of the way" if where == "free" else "put it back, and free the gripper"
        yield Option(
            self.name, {"where": where}, SET_DOWN_SECONDS, purpose, {"hands": 1.0}, calls=0
        )  # its PickUp paid for it

    def obstacle(self, situation: Situation, arguments: PlaceArguments) -> str | None:
        if situation.belief.held is None:
            return "The gripper holds nothing. Pick an object up first."
        blocked = sum(attempt.failure == "blocked" for attempt in situation.notes.attempts)
        if arguments.where != "back" and blocked >= BLOCKED_TWICE:
            return "Something unseen has blocked the way twice."
        return None if _route(situation, arguments) else "No way there is known to be clear."

    def run(self, robot: Robot, situation: Situation, arguments: PlaceArguments) -> ToolResult:
        belief, arm, plan, held = (
            situation.belief,
            situation.arm,
            _route(situation, arguments),
            situation.belief.held,
        )
        assert plan is not None and held is not None

        def failed(failure: str) -> None:
            situation.notes.attempts.append(
                Attempt(held.T_base_grasp, situation.grip_force, failure, held.track is situation.target)
            )

        for leg in plan.inward:
            last = leg is plan.inward[-1]
            arrived = follow(robot, arm, [leg], (1 if last else LOADED_FORCE_FACTOR) * arm.profile.motion.contact_force)
            state = robot.state()
            # What falls on the way down into the bin is most likely in it, which the frame below will show.
            if state.gripper_width < MIN_HELD_GAP * situation.gripper_width and not (last and arguments.where == "bin"):
                if last or not arrived:
                    back_out(robot, arm, leg)
                belief.released()
                if (
                    arguments.where == "bin"
                    and arrived
                    and leg is plan.inward[-2]
                    and into_bin.achieved(robot, situation, held, leg.end)
                ):
                    return ToolResult("delivered", "it fell from the fingers over the bin, and was seen there")
                failed("dropped")
                belief.lost(held.shape.top - held.base)
                return ToolResult("dropped", "the object fell out of the fingers on the way")
            # On the way down, contact means that it stands: on the table, or on whatever is in the bin.
            # A thing that was taken to lie on another may have reached lower, by as much as the other is tall.
            early = arm.tool_pose(state.joints)[2, 3] - arm.tool_pose(leg.end)[2, 3]
            landed = last and (arguments.where == "bin" or early < LANDING + held.base * (arguments.where == "free"))
            if not (arrived or landed):
                situation.touched(state)
                back_out(robot, arm, leg)
                failed("blocked")
                return ToolResult("contact", "touched something on the way, and still holds the object")
        robot.grip(held.opening, arm.profile.gripper.grip_force)
        back_out(robot, arm, plan.outward.reversed(), careful=plan.outward.careful)
        if arguments.where != "bin":
            for_want_of_room = held.covering and arguments.where == "back"
            situation.notes.no_room_at[held.track.id] = len(belief.views) if for_want_of_room else None
            belief.set_down(plan.offset + early * UP * (not arrived), on_empty_spot=arguments.where == "free")
            return ToolResult("placed", "put it back" if arguments.where == "back" else "set it on a free spot")
        belief.released()
        if not into_bin.achieved(robot, situation, held, plan.outward.end):
            return ToolResult("unconfirmed", "released it over the bin, but cannot see it there")
        return ToolResult("delivered", "released it, and saw it in the bin")


def _another_may_fit_better(situation: Situation) -> bool:
    """Than the one that is held: it fits poorly, or its weight is borderline and others are unweighed."""
    held = situation.matches[0]
    unweighed = any(match.weight is None for match in situation.plausible_matches if match is not held)
    return held.fit <= 0.5 or (held.weight is not None and held.weight < PLAIN_WEIGHT and unweighed)


def _route(situation: Situation, arguments: PlaceArguments) -> place_plan.PlacePlan | None:
    held = situation.belief.held
    return situation.once(arguments, lambda: PLANNERS[arguments.where](situation, held)) if held else None

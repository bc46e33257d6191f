"""`Place`: deliver the held object to the goal's destination, set it aside, or put it back."""

from collections.abc import Iterator
from typing import Literal

from surehand.goal import Goal
from surehand.robot.protocol import Robot
from surehand.skills.relations import table
from surehand.skills.relations.ahead import planned
from surehand.skills.relations.delivery import Delivery
from surehand.skills.relations.prospect import prospect, site_of
from surehand.skills.relations.route import Route
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult
from surehand.skills.tools.pick_up import SET_DOWN_SECONDS

ON_TABLE = {"free": table.aside, "back": table.back}
NO_PATH = "No path to that destination is known to be clear."
MAX_BLOCKED_CARRIES = 2  # after this many carries have ended in a contact, the object may only be put back
FREE_TO_LOOK_GAIN = 0.5  # the rise in `p_int` that is expected from being able to look for a lost destination
POOR_FIT = 0.5  # `Place` offers to set down a held target whose `Match.fit` is no higher
DECISIVE_WEIGHT_ODDS = 2.0  # a weighing with lower log-odds is borderline, so other candidates are worth weighing
# The call with which the controller empties the gripper before it gives up.
PUT_BACK = Option("Place", {"where": "back"}, 0.0, "put the object back", calls=0)


def goes_in_bin(goal: Goal) -> bool:
    return (goal.relation, goal.anchor) == ("in", "bin")


def delivery(goal: Goal) -> Option:
    """Return the call that finishes a delivery."""
    where = "bin" if goes_in_bin(goal) else "goal"
    return Option("Place", {"where": where}, 0.0, f"release the {goal.object} {goal.destination}", calls=0)


class PlaceArguments(Arguments):
    where: Literal["bin", "goal", "free", "back"] = "bin"


class Place(Tool[PlaceArguments]):
    name = "Place"
    description = (
        "Release the held object. `where` is `goal`, the destination in the instruction, which cannot be undone; "
        "`bin`, the same if that destination is the bin; `free`, an empty spot of the table; or `back`, where it was."
    )
    effect = "irreversible"
    arguments = PlaceArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        """Offer to set down a held object that is not the target, or that may not be the best match.

        The target is put back too while its destination is unknown, since no look is possible with a full hand.
        """
        held = situation.belief.held
        if held is None:
            return
        if held.track is situation.target and site_of(situation) is None:
            purpose = f"put it back, and look for the {situation.goal.anchor}"
            yield Option(self.name, {"where": "back"}, SET_DOWN_SECONDS, purpose, {"hands": 1.0}, FREE_TO_LOOK_GAIN, 0)
            return
        if (path := situation.notes.pick_path) is not None and path.by_policy and _route(situation) is None:
            purpose = "put it back, since it cannot be delivered as the policy took it"
            yield Option(self.name, {"where": "back"}, SET_DOWN_SECONDS, purpose, {"hands": 1.0}, FREE_TO_LOOK_GAIN, 0)
            return
        if held.track is situation.target and not _another_may_fit_better(situation):
            return
        where = "free" if held.covering and _table_plan(situation, "free") else "back"
        purpose = "set it out of the way" if where == "free" else "put it back, and free the gripper"
        # The `PickUp` that lifted the object has already budgeted for this call. `hands` means a freed gripper.
        yield Option(self.name, {"where": where}, SET_DOWN_SECONDS, purpose, {"hands": 1.0}, calls=0)

    def obstacle(self, situation: Situation, arguments: PlaceArguments) -> str | None:
        goal, held = situation.goal, situation.belief.held
        if held is None:
            return "The gripper holds nothing. Pick an object up first."
        if arguments.where == "bin" and not goes_in_bin(goal):
            return f"The {goal.object} belongs {goal.destination}, not in the bin. Use where='goal'."
        blocked = sum(attempt.failure == "blocked" for attempt in situation.notes.attempts)
        if arguments.where != "back" and blocked >= MAX_BLOCKED_CARRIES:
            return "An unseen obstacle has blocked the path twice. The object can only be put back."
        if arguments.where in ON_TABLE:
            return None if _table_plan(situation, arguments.where) else NO_PATH
        if site_of(situation) is None:
            return f"The {goal.anchor} has not been seen. Put the object back, and look for it."
        return None if _route(situation) else prospect(situation, held.track).obstacle or NO_PATH

    def run(self, robot: Robot, situation: Situation, arguments: PlaceArguments) -> ToolResult:
        if arguments.where in ON_TABLE:
            plan = _table_plan(situation, arguments.where)
            assert plan is not None
            return table.set_down(robot, situation, plan, on_free_spot=arguments.where == "free")
        site, route = site_of(situation), _route(situation)
        assert site is not None and route is not None
        return Delivery(robot, situation, site).run(route.spot)


def _another_may_fit_better(situation: Situation) -> bool:
    """Whether the held object matches poorly, or has a borderline weight while other candidates are unweighed."""
    held = situation.matches[0]
    unweighed = any(match.weight is None for match in situation.plausible_matches if match is not held)
    return held.fit <= POOR_FIT or (held.weight is not None and held.weight < DECISIVE_WEIGHT_ODDS and unweighed)


def _table_plan(situation: Situation, where: str) -> table.PlacePlan | None:
    """Return a clear plan to set the held object aside or back, or None. The result is cached for this situation."""
    held = situation.belief.held
    return situation.once(("place", where), lambda: ON_TABLE[where](situation, held)) if held else None


def _route(situation: Situation) -> Route | None:
    """Return a clear route to the goal's destination, or None. The result is cached for this situation."""
    return situation.once(("place", "goal"), lambda: planned(situation)) if site_of(situation) else None

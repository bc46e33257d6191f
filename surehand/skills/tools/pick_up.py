"""`PickUp`: grasp an object and lift it. The lift also tests for slip, and can weigh the object."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import NonNegativeInt, PositiveFloat

from surehand.perception.belief.tracks import Track
from surehand.robot.gripper import Gripper
from surehand.robot.protocol import Robot
from surehand.robot.values import IF_GIVEN
from surehand.skills.motion.planner import seconds
from surehand.skills.picking import Pick
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

MAX_UNCOVERINGS = 4  # a pick is planned for only this many of the objects that are worth moving aside
SET_DOWN_SECONDS = 5.0  # the expected time to set an object down again
ON_FORCE = (
    "The optional `force` is the hardest grip to use, in newtons. The fingers stop short if the object gives way. "
    "A weak grip may slip, and a hard one may crush what is brittle."
)


class ObjectArguments(Arguments):
    object: int


class PickUpArguments(ObjectArguments):
    force: PositiveFloat | None = IF_GIVEN
    grasp: NonNegativeInt | None = IF_GIVEN
    """An index into the object's clear grasps, which are sorted best first."""


class PickUp(Tool[PickUpArguments]):
    name = "PickUp"
    description = f"Grasp the known object with id `object` by its best clear grasp, lift it and weigh it. {ON_FORCE}"
    effect = "reversible"
    arguments = PickUpArguments
    weighs = True

    def options(self, situation: Situation) -> Iterator[Option]:
        belief = situation.belief
        if belief.held is not None:
            return
        # Moving an object aside needs a free spot. No spot is known to be free just after the scene has changed, or
        # if the last try found no spot and no view has been added since.
        stale = belief.changes > 0 and not belief.current_views
        no_room_at, views = situation.notes.no_room_at, len(belief.views)
        movable = [found for found in situation.uncoverings if not stale and no_room_at.get(found.track.id) != views]
        movable = sorted(movable, key=lambda found: -max(found.reveals.values()))[:MAX_UNCOVERINGS]
        for track, purpose, reveals, calls in (*self._weighings(situation), *movable):
            if (plan := situation.pick(track)) is not None:
                cost = seconds(situation.arm, plan.legs) + SET_DOWN_SECONDS * (calls - 1.5)
                yield Option(self.name, {"object": track.id}, cost, purpose, reveals, calls=calls)

    def appraise(self, situation: Situation, arguments: PickUpArguments) -> Option:
        """A pick reveals the same with any force and any grasp."""
        option = super().appraise(situation, PickUpArguments(object=arguments.object))
        return replace(option, arguments=arguments.model_dump())

    def obstacle(self, situation: Situation, arguments: PickUpArguments) -> str | None:
        if refusal := why_not_force(situation.profile.gripper, arguments.force):
            return refusal
        if situation.belief.held is not None:
            return "The gripper already holds an object. Place it first."
        if missing := situation.no_such_object(arguments.object):
            return missing
        track = situation.belief.tracks[arguments.object]
        if situation.pick(track, arguments.grasp):
            return None
        if arguments.grasp is None or not (count := len(situation.candidates(track))):
            return "No grasp on it is known to be clear."
        why = "has no clear path" if arguments.grasp < count else f"does not exist: they go from 0 to {count - 1}"
        return f"Grasp {arguments.grasp} {why}. Leave `grasp` out to get the best one."

    def run(self, robot: Robot, situation: Situation, arguments: PickUpArguments) -> ToolResult:
        track = situation.belief.tracks[arguments.object]
        plan = situation.pick(track, arguments.grasp)
        assert plan is not None
        situation.notes.force, situation.notes.grip = arguments.force or situation.notes.force, None
        pick = Pick(robot, situation, track, plan, self.weighs and bool(situation.query.weight), arguments.force)
        outcome = pick.run()
        if isinstance(outcome, ToolResult):
            situation.notes.grip = pick.squeeze.grip
            situation.note_failure(track, plan.candidate.grasp.T_base_tool, outcome.status)
        return pick.report(outcome, self.weighs)

    def _weighings(self, situation: Situation) -> Iterator[tuple[Track, str, dict[str, float], int]]:
        """Yield up to two candidates that are worth weighing, with the same fields as an `Uncovering`."""
        if self.weighs and situation.query.weight:
            matches = situation.plausible_matches
            for match in [match for match in matches if match.weight is None and not match.contradicted][:2]:
                yield match.track, f"weigh object {match.track.id}", {"weight": match.score}, 2


class PickUpWithoutScale(PickUp):
    """`PickUp` for a robot that does not use its force sensor as a scale."""

    description = f"Grasp the known object with id `object` by its best clear grasp, and lift it. {ON_FORCE}"
    weighs = False


def why_not_force(gripper: Gripper, force: float | None) -> str | None:
    """Return why the gripper cannot grip with a force that a caller chose, or None if it can."""
    if gripper.open_shut and force not in (None, gripper.grip_force):
        return f"The gripper only opens and shuts, always with {gripper.grip_force:g} N. Leave `force` out."
    if force is not None and not gripper.least_force <= force <= gripper.max_force:
        return f"The gripper takes {gripper.least_force:g} to {gripper.max_force:g} N, not {force:g} N."
    return None

"""`PickUp`: grasp an object and lift it."""

from surehand.perception.belief import Attempt, Held
from surehand.robot.protocol import Robot
from surehand.skills.contract import Arguments, Tool, ToolResult
from surehand.skills.planner import back_out, follow
from surehand.skills.situation import Situation

NOTHING = 0.004  # metres; fingers closer than this hold nothing
LOADED = 2.5  # times the contact force that is allowed while an object's weight comes onto the arm or off it


class PickUpArguments(Arguments):
    object: int


class PickUp(Tool[PickUpArguments]):
    name = "PickUp"
    description = "Grasp the known object with id `object` by its best clear grasp, and lift it."
    effect = "reversible"
    arguments = PickUpArguments

    def obstacle(self, situation: Situation, arguments: PickUpArguments) -> str | None:
        tracks = situation.belief.tracks.by_id
        if situation.belief.held is not None:
            return "The gripper already holds an object. Place it first."
        if arguments.object not in tracks:
            return f"No object has id {arguments.object}. Valid ids: {', '.join(map(str, tracks)) or 'none'}."
        return None if situation.pick(tracks[arguments.object]) else "No grasp on it is known to be clear."

    def run(self, robot: Robot, situation: Situation, arguments: PickUpArguments) -> ToolResult:
        belief, arm = situation.belief, situation.belief.arm
        track = belief.tracks.by_id[arguments.object]
        plan = situation.pick(track)
        assert plan is not None
        T_base_tool, opening, force = (
            plan.candidate.grasp.T_base_tool,
            plan.candidate.opening,
            arm.profile.gripper.grip_force,
        )

        def failed(status: str, message: str) -> ToolResult:
            belief.attempts.append(Attempt(track.id, T_base_tool, force, status))
            belief.disturb(track)
            return ToolResult(status, message)

        if abs(situation.gripper_width - opening) > 0.001:
            robot.grip(opening, force)
        for leg in (plan.transit, plan.approach):
            if not follow(robot, arm, [leg]):
                belief.touched(robot.state())
                back_out(robot, arm, leg)
                return failed("contact", "touched something on the way in, and backed out")
        robot.grip(0.0, force)
        if robot.state().gripper_width < NOTHING:
            robot.grip(opening, force)
            back_out(robot, arm, plan.approach)
            return failed("empty", "the fingers closed on nothing")
        for index, leg in enumerate(plan.lift):
            if not follow(robot, arm, [leg], LOADED * arm.profile.motion.contact_force):
                for done in plan.lift[index::-1]:
                    back_out(robot, arm, done)
                robot.grip(opening, force)
                back_out(robot, arm, plan.approach)
                return failed("contact", "the object caught on something, and was put down again")
        width = robot.state().gripper_width
        if width < NOTHING:
            return failed("slipped", "the object slipped out of the fingers")
        belief.lifted(
            Held(
                track,
                situation.space.shapes[track.id],
                situation.space.base_of(track),
                T_base_tool,
                width,
                opening,
                plan.approach.waypoints,
                tuple(leg.waypoints for leg in plan.lift),
            )
        )
        return ToolResult("held", f"holding it, {width * 1000:.0f} mm wide", {"width": round(width, 4)})

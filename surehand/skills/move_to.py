"""`MoveTo`: a guarded move, which either arrives or touches something. Both tell about space."""

from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from surehand.perception.clearance import Clearance
from surehand.robot.poses import Array, pose, transform
from surehand.robot.profile import Position
from surehand.robot.protocol import Robot
from surehand.robot.trajectory import curve
from surehand.skills.contract import Arguments, Option, Tool, ToolResult
from surehand.skills.planner import Leg, back_out, follow, seconds
from surehand.skills.situation import Situation

FEELING = 0.5  # share of the profile's contact force at which a probe stops


class MoveToArguments(Arguments):
    position: Position
    quaternion: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    probe: Annotated[float, Field(ge=0, le=0.3)] = 0.0

    @field_validator("quaternion")
    @classmethod
    def _is_a_rotation(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(quaternion) - 1) > 0.02:
            raise ValueError("must be a unit quaternion, as x, y, z, w")
        return quaternion


class MoveTo(Tool[MoveToArguments]):
    name = "MoveTo"
    description = (
        "Move the tool to `position` (metres, base frame) and `quaternion` (xyzw; the default points down), stopping "
        "on contact. The last `probe` metres go slowly along the tool's z axis, may enter unseen space, and are "
        "then retraced."
    )
    effect = "reversible"
    arguments = MoveToArguments

    def appraise(self, situation: Situation, arguments: MoveToArguments) -> Option:
        legs, belief = _route(situation, arguments) or [], situation.belief
        swept = belief.voxels.grid.marked(_swept(situation, legs[1].waypoints)) if len(legs) > 1 else False
        unknown = int((situation.space.unknown & swept).sum())
        purpose = f"feel whether {unknown} cubic centimetres of unseen space are empty"
        return Option(
            self.name, arguments.model_dump(), seconds(belief.arm, legs), purpose, {"touch": float(unknown > 0)}
        )

    def obstacle(self, situation: Situation, arguments: MoveToArguments) -> str | None:
        if arguments.probe and situation.belief.held is not None:
            return "The gripper cannot feel its way while it holds an object. Place it first."
        if _route(situation, arguments) is None:
            return "That pose is out of reach, or the way to it is not known to be empty. Probe, or look first."
        return None

    def run(self, robot: Robot, situation: Situation, arguments: MoveToArguments) -> ToolResult:
        belief, arm = situation.belief, situation.belief.arm
        for leg in _route(situation, arguments) or []:
            arrived = follow(robot, arm, [leg], arm.profile.motion.contact_force * (FEELING if leg.careful else 1))
            state = robot.state()
            if leg.careful:
                path = curve(leg.waypoints, np.linspace(0, 1, 30))
                reached = int(np.abs(path - state.joints).max(axis=1).argmin())
                belief.voxels.sweep(_swept(situation, path[: max(2, reached + 1 if arrived else reached - 3)]))
            if not arrived:
                belief.touched(state)
            if leg.careful or not arrived:
                back_out(robot, arm, leg)
            if not arrived:
                where = arm.tool_pose(state.joints)[:3, 3].round(4).tolist()
                return ToolResult("contact", "touched something, and backed out", {"position": where})
        return ToolResult("reached", "touched nothing", {"position": list(arguments.position)})


def _route(situation: Situation, arguments: MoveToArguments) -> list[Leg] | None:
    def plan() -> list[Leg] | None:
        planner, space, T = situation.planner, situation.space, pose(arguments.position, arguments.quaternion)
        goal = planner.arm.solve(T, planner.arm.profile.home)
        if goal is None:
            return None
        probe = []
        if arguments.probe:
            feeling = planner.using(clearance=Clearance(space.owner != 0, space.grid, space.profile))
            if (out := feeling.line(goal, -arguments.probe * T[:3, 2])) is None:
                return None
            goal, probe = out.end, [out.reversed()]
        transit = planner.transit(situation.joints, goal)
        return [transit, *probe] if transit else None

    return situation.once(arguments, plan)


def _swept(situation: Situation, waypoints: Array) -> Array:
    """Points that the gripper's skin passes through."""
    arm = situation.belief.arm
    skin = arm.gripper_skin(situation.gripper_width)[:, :3]
    path = curve(waypoints, np.linspace(0, 1, 30))
    return np.concatenate([transform(arm.tool_pose(joints), skin) for joints in path])

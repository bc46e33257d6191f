"""`MoveTo`: a guarded move that stops on contact. Arriving shows that space is empty, and contact that it is not."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from surehand.perception.analysis.grasp_ranking import candidates
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.contact import Probe
from surehand.robot.poses import Array, pose, quaternion_of, shifted, transform
from surehand.robot.protocol import Robot
from surehand.robot.trajectory import curve
from surehand.robot.values import Position
from surehand.skills.motion.planner import Leg, back_out, follow, seconds
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

MIN_HOLE_VOXELS = 30  # voxels; fewer depth holes than this are ordinary sensor dropouts
SAME_AXIS_COSINE = np.cos(np.radians(40))  # two probes whose axes are this closely aligned test the same space
PROBE_LENGTHS = (0.10, 0.14, 0.18, 0.22, 0.26, 0.30)  # the probe lengths to choose from, in metres
PROBE_SECONDS = 5.0  # the cost of a probe beyond the trip to the object, which the grasp needs anyway
PROBE_SPEED_SHARE = 0.4  # a probe's share of the approach speed; it is slow because it may hit something
PROBE_FORCE_SHARE = 0.5  # the share of the profile's contact force at which a probe stops


class MoveToArguments(Arguments):
    position: Position
    quaternion: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    probe: Annotated[float, Field(ge=0, le=0.3)] = 0.0
    opening: Annotated[float, Field(ge=0, le=0.3)] | None = None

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
        "then retraced. `opening` sets the gap between the fingers first."
    )
    effect = "reversible"
    arguments = MoveToArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        """Yield probes along the approaches of grasps that are blocked only by depth holes."""
        track, belief, space = situation.stuck, situation.belief, situation.space
        if track is None or space.holes.sum() < MIN_HOLE_VOXELS:
            return
        grasps = situation.grasp_search.proposed(track)
        possible = candidates(
            grasps, space.shapes[track.id].points, space.clearance_around(track, through_holes=True), situation.arm
        )
        tried = [probe.T_base_tool for probe in belief.probes]
        for found in possible:
            T = found.grasp.T_base_tool
            if any(
                abs(T[:3, 1] @ old[:3, 1]) > SAME_AXIS_COSINE and T[:3, 2] @ old[:3, 2] > SAME_AXIS_COSINE
                for old in tried
            ):
                continue
            tried.append(T)
            # Start from the nearest standoff at which the gripper is in space known to be free.
            skin = situation.arm.gripper_skin(found.opening)
            starts = space.clearance.of(skin, np.array([shifted(T, -length * T[:3, 2]) for length in PROBE_LENGTHS]))
            if starts.max() > 0.01:
                arguments = {
                    "position": T[:3, 3].tolist(),
                    "quaternion": quaternion_of(T).tolist(),
                    "probe": PROBE_LENGTHS[(starts > 0.01).argmax()],
                    "opening": found.opening,
                }
                yield Option(
                    self.name,
                    arguments,
                    PROBE_SECONDS,
                    "feel whether a hole in the depth is glass or air",
                    {"touch": found.quality},
                )
            if len(tried) > len(belief.probes) + 4:
                break

    def appraise(self, situation: Situation, arguments: MoveToArguments) -> Option:
        legs, belief = _route(situation, arguments) or [], situation.belief
        swept = belief.voxels.grid.marked(_swept(situation, arguments, legs[1].waypoints)) if len(legs) > 1 else False
        unknown = int((situation.space.unknown & swept).sum())
        purpose = f"feel whether {unknown} cubic centimetres of unseen space are empty"
        return Option(
            self.name, arguments.model_dump(), seconds(situation.arm, legs), purpose, {"touch": float(unknown > 0)}
        )

    def obstacle(self, situation: Situation, arguments: MoveToArguments) -> str | None:
        if (arguments.probe or arguments.opening is not None) and situation.belief.held is not None:
            return "The gripper cannot feel its way or open while it holds an object. Place it first."
        gripper = situation.profile.gripper
        if gripper.open_shut and arguments.opening not in (None, 0, gripper.max_width):
            return f"The gripper only opens and shuts. Give an `opening` of 0 or {gripper.max_width}, or leave it out."
        if (arguments.opening or 0) > gripper.max_width:
            return f"The gripper opens to {gripper.max_width} m at most."
        if _route(situation, arguments) is None:
            return "That pose is out of reach, or the way to it is not known to be empty. Probe, or look first."
        return None

    def run(self, robot: Robot, situation: Situation, arguments: MoveToArguments) -> ToolResult:
        belief, arm = situation.belief, situation.arm
        if arguments.opening is not None:
            robot.grip(arguments.opening, situation.grip_force)
        for leg in _route(situation, arguments) or []:
            arrived = follow(
                robot,
                arm,
                [leg],
                arm.profile.motion.contact_force * (PROBE_FORCE_SHARE if leg.careful else 1),
                PROBE_SPEED_SHARE if leg.careful else 1,
            )
            state = robot.state()
            if leg.careful:
                T = pose(arguments.position, arguments.quaternion)
                path = curve(leg.waypoints, np.linspace(0, 1, 30))
                reached = int(np.abs(path - state.joints).max(axis=1).argmin())
                swept = _swept(situation, arguments, path[: max(2, reached + 1 if arrived else reached - 3)])
                belief.probed(Probe(T, arguments.probe, _opening(situation, arguments), arrived), swept)
            if not arrived:
                situation.touched(state)
            if leg.careful or not arrived:
                back_out(robot, arm, leg)
            if not arrived:
                where = arm.tool_pose(state.joints)[:3, 3].round(4).tolist()
                return ToolResult("contact", "touched something, and backed out", {"position": where})
        return ToolResult("reached", "touched nothing", {"position": list(arguments.position)})


def _route(situation: Situation, arguments: MoveToArguments) -> list[Leg] | None:
    def plan() -> list[Leg] | None:
        planner, space, T = situation.planner, situation.space, pose(arguments.position, arguments.quaternion)
        planner = planner.using(opening=_opening(situation, arguments))
        goal = planner.arm.solve(T, planner.arm.profile.home)
        if goal is None:
            return None
        probe = []
        if arguments.probe:
            # The target is not an obstacle here, since fingers around it come closer than its voxels allow.
            known = (space.owner != 0) & ~(space.own(situation.target) if situation.target else np.False_)
            probing = planner.using(clearance=Clearance(known, space.grid, space.profile))
            if (out := probing.line(goal, -arguments.probe * T[:3, 2])) is None:
                return None
            goal, probe = out.end, [out.reversed()]
        transit = planner.transit(situation.joints, goal)
        return [transit, *probe] if transit else None

    return situation.once(arguments, plan)


def _opening(situation: Situation, arguments: MoveToArguments) -> float:
    return situation.gripper_width if arguments.opening is None else arguments.opening


def _swept(situation: Situation, arguments: MoveToArguments, waypoints: Array) -> Array:
    """Return the points that the gripper's surface passes through along the waypoints."""
    arm = situation.arm
    skin = arm.gripper_skin(_opening(situation, arguments))[:, :3]
    path = curve(waypoints, np.linspace(0, 1, 30))
    return np.concatenate([transform(arm.tool_pose(joints), skin) for joints in path])

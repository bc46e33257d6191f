"""`Push`: slide an object that cannot be grasped to a place where it can be."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from surehand.perception.analysis.grasp_ranking import STANDOFF, candidates
from surehand.perception.analysis.grasps import Grasp
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.cloud import bounds
from surehand.robot.poses import UP, Array, from_rotation, from_rotations, grasp_rotation, shifted
from surehand.robot.protocol import Robot
from surehand.skills.motion.grasp_search import built_in_grasps
from surehand.skills.motion.planner import Leg, back_out, follow, payload_of, seconds
from surehand.skills.relations.carrying import LOADED_FORCE_FACTOR
from surehand.skills.situation import Situation
from surehand.skills.tool import Option, Tool, ToolResult
from surehand.skills.tools.pick_up import ObjectArguments

PUSH_DISTANCES = (0.10, 0.075)  # metres; the longer push is tried first, since it leaves more room
RUN_UP = 0.014  # metres between the fingers and the object before the push
PUSH_RISE = 0.02  # metres that the fingers rise during the push, so that their friction cannot jam the object downwards
# Metres by which the fingers may overlap neighbours' voxels, which are larger than the real surfaces.
FINGER_SLACK = 0.006
SLIDE_SHRINK = 0.014  # metres by which the object is shrunk, so that it can slide past neighbours that it touches
MAX_ASPECT_RATIO = 1.5  # an object with a higher ratio of height to length would topple


class PushArguments(ObjectArguments):
    direction: float
    distance: Annotated[float, Field(gt=0, le=0.15)]


@dataclass(frozen=True, eq=False)
class PushPlan:
    legs: tuple[Leg, Leg, Leg]
    """The transit to above the start, the descent, and the push itself."""


class Push(Tool[PushArguments]):
    name = "Push"
    description = "Slide the object with id `object` by `distance` metres towards `direction` (radians from +x)."
    effect = "reversible"
    arguments = PushArguments

    def options(self, situation: Situation) -> Iterator[Option]:
        track = situation.stuck
        if track is None or track.disturbed or any(not each.snug for each in situation.candidates(track)):
            return
        shape, belief, space = situation.space.shapes[track.id], situation.belief, situation.space
        aligned = np.radians(cv2.minAreaRect(shape.footprint.astype(np.float32))[2])
        for direction in aligned + np.arange(4) * np.pi / 2:
            for distance in PUSH_DISTANCES:
                offset = distance * _heading(direction)
                if not _can_slide(situation, track, offset):
                    continue
                here = built_in_grasps(shape, belief.profile.gripper, 0.0, False)
                grasps = [Grasp(shifted(grasp.T_base_tool, offset), grasp.width, grasp.score) for grasp in here]
                after = candidates(grasps, shape.points + offset, space.clearance_around(track), situation.arm)
                arguments = PushArguments(object=track.id, direction=round(float(direction), 3), distance=distance)
                if after and after[0].quality > 0.5 and (plan := _route(situation, arguments)):
                    cost = seconds(situation.arm, plan.legs) + 4  # 4 s for the retreat and the look that follow
                    yield Option(
                        self.name,
                        arguments.model_dump(),
                        cost,
                        "slide it to where it can be grasped",
                        {"room": after[0].quality},
                        calls=2,
                    )
                    break

    def obstacle(self, situation: Situation, arguments: PushArguments) -> str | None:
        if situation.belief.held is not None:
            return "The gripper holds an object. Place it first."
        if missing := situation.no_such_object(arguments.object):
            return missing
        return None if _route(situation, arguments) else "The way for the fingers or for the object is not clear."

    def run(self, robot: Robot, situation: Situation, arguments: PushArguments) -> ToolResult:
        belief, arm, plan = situation.belief, situation.arm, _route(situation, arguments)
        assert plan is not None
        track, (transit, down, along) = belief.tracks[arguments.object], plan.legs
        robot.grip(0.0, belief.profile.gripper.grip_force)
        for leg in (transit, down):
            if not follow(robot, arm, [leg]):
                situation.touched(robot.state())
                back_out(robot, arm, leg)
                belief.disturbed(track)
                return ToolResult("contact", "touched something on the way in, and backed out")
        arrived = follow(robot, arm, [along], LOADED_FORCE_FACTOR * arm.profile.motion.contact_force, pace=0.5)
        travel = np.linalg.norm((arm.tool_pose(robot.state().joints) - arm.tool_pose(down.end))[:3, 3])
        back_out(robot, arm, along)
        back_out(robot, arm, down)
        moved = max(0.0, float(travel) - RUN_UP)
        belief.shifted(track, moved * _heading(arguments.direction))
        return ToolResult(
            "pushed" if arrived else "contact", f"slid it about {moved * 100:.0f} cm", {"distance": round(moved, 3)}
        )


def _heading(direction: float) -> Array:
    return np.array([np.cos(direction), np.sin(direction), 0.0])


def _can_slide(situation: Situation, track: Track, offset: Array) -> bool:
    """Whether the object can slide by `offset` without toppling, leaving the workspace or hitting anything."""
    space, shape = situation.space, situation.space.shapes[track.id]
    length = np.ptp(shape.footprint @ offset[:2]) / np.linalg.norm(offset)
    if (
        space.base_of(track) > 0
        or shape.top > MAX_ASPECT_RATIO * length
        or not space.profile.workspace.contains(np.array(bounds(shape.points)) + offset).all()
    ):
        return False
    poses = from_rotations(np.tile(np.eye(3), (8, 1, 1)), np.outer(np.linspace(0.2, 1, 8), offset))
    core = situation.once(("core", track.id), lambda: payload_of(shape, 0.0, np.eye(4), SLIDE_SHRINK))
    return bool(space.clearance_around(track).of(core, poses, stop_below=0.0).min() > 0)


def _route(situation: Situation, arguments: PushArguments) -> PushPlan | None:
    def plan() -> PushPlan | None:
        space, arm, track = situation.space, situation.arm, situation.belief.tracks[arguments.object]
        shape, heading = space.shapes[track.id], _heading(arguments.direction)
        if not _can_slide(situation, track, arguments.distance * heading):
            return None
        height = max(0.02, shape.top - arm.profile.gripper.finger_reach + 0.012)
        fingers = arm.finger_skin(0.0)
        if not (touching := fingers[:, 2] > height - shape.top).any():
            return None  # the object is so flat that the fingers would pass over it
        thickness = np.abs(fingers[touching, 0]).max()
        behind = ((shape.center[:2] - shape.footprint) @ heading[:2]).max() + thickness + RUN_UP
        far = situation.planner.using(opening=0.0)
        near = far.using(clearance=space.clearance_around(track), slack=FINGER_SLACK)
        # Push with the fingers' flat sides, because their sloping backs would press the object into the table.
        for yaw in sorted(arguments.direction + np.array([-np.pi, np.pi]) / 2, key=np.sin):
            T = from_rotation(grasp_rotation(yaw, 0.0), np.append(shape.center[:2], height) - behind * heading)
            if (start := arm.solve(T, arm.profile.home)) is None:
                continue
            up, along = (
                near.line(start, STANDOFF * UP),
                near.line(start, (RUN_UP + arguments.distance) * heading + PUSH_RISE * UP),
            )
            if up and along and (transit := far.transit(situation.joints, up.end)):
                return PushPlan((transit, up.reversed(), along))
        return None

    return situation.once(arguments, plan)

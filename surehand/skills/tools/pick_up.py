"""`PickUp`: grasp an object and lift it. The lift is also a scale and a test for slip."""

from collections.abc import Iterator

import numpy as np

from surehand.perception.analysis.maps import HAND_ROOM
from surehand.perception.belief.tracks import Track, has_left
from surehand.perception.geometry.depth import pixels_of
from surehand.perception.view import Glance, glance
from surehand.robot.frame import pixel_rays
from surehand.robot.poses import GRAVITY, lengths, transform
from surehand.robot.protocol import Robot, senses_force
from surehand.robot.skin import spheres
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.motion.planner import Leg, back_out, follow, seconds
from surehand.skills.notes import Attempt, PickPath
from surehand.skills.situation import Situation
from surehand.skills.tool import Arguments, Option, Tool, ToolResult

NOTHING = 0.004  # metres; fingers closer than this hold nothing
STILL_HELD = 0.7  # fingers that have closed to less than this share of their first gap have lost the object
LOADED = 2.5  # times the contact force that is allowed while an object's weight comes onto the arm or off it
INTRUDING, INTRUDER_POINTS = 0.012, 15  # metres into space that was seen empty, and how many sampled points
READINGS = 3  # of the force, before and after a lift whose weight is asked about
CARRYING_GRIP = 14.0  # newtons of grip for each newton of weight: enough for a fast carry at a friction of 0.1
PUT_DOWN = 5.0  # seconds that setting an object down again is expected to take


class ObjectArguments(Arguments):
    object: int


def no_such_object(situation: Situation, number: int) -> str | None:
    tracks = situation.belief.tracks
    return (
        None if number in tracks else f"No object has id {number}. Valid ids: {', '.join(map(str, tracks)) or 'none'}."
    )


class PickUp(Tool[ObjectArguments]):
    name = "PickUp"
    description = "Grasp the known object with id `object` by its best clear grasp, lift it and weigh it."
    effect = "reversible"
    arguments = ObjectArguments
    weighs = True

    def options(self, situation: Situation) -> Iterator[Option]:
        if situation.belief.held is not None:
            return
        belief = situation.belief
        # Moving a thing aside needs a free spot: none is known just after the scene changed, or if there was none
        # last time and nothing has been seen since.
        blind = belief.changes > 0 and not belief.current_views
        no_room_at, views = situation.notes.no_room_at, len(belief.views)
        movable = [found for found in situation.uncoverings if not blind and no_room_at.get(found.track.id) != views]
        for track, purpose, reveals, calls in (*self._weighings(situation), *movable):
            if (plan := situation.pick(track)) is not None:
                cost = seconds(situation.arm, plan.legs) + PUT_DOWN * (calls - 1.5)
                yield Option(self.name, {"object": track.id}, cost, purpose, reveals, calls=calls)

    def obstacle(self, situation: Situation, arguments: ObjectArguments) -> str | None:
        if situation.belief.held is not None:
            return "The gripper already holds an object. Place it first."
        if missing := no_such_object(situation, arguments.object):
            return missing
        return (
            None
            if situation.pick(situation.belief.tracks[arguments.object])
            else "No grasp on it is known to be clear."
        )

    def run(self, robot: Robot, situation: Situation, arguments: ObjectArguments) -> ToolResult:
        track = situation.belief.tracks[arguments.object]
        plan = situation.pick(track)
        assert plan is not None
        T_base_grasp, force = plan.candidate.grasp.T_base_tool, situation.grip_force
        outcome = _grasp_and_lift(robot, situation, track, plan, READINGS if situation.query.weight else 1)
        if isinstance(outcome, ToolResult):
            if outcome.status == "moved":
                situation.notes.attempts.append(Attempt(T_base_grasp, force, "moved", track is situation.target))
            else:
                situation.pick_failed(track.id, T_base_grasp, outcome.status)
                situation.add_frame(robot.capture())
            return outcome
        width = robot.state().gripper_width
        facts = {"width": round(width, 4)} | ({"mass": round(outcome, 3)} if self.weighs else {})
        if (firmer := min(CARRYING_GRIP * GRAVITY * outcome, situation.profile.gripper.max_force)) > force:
            robot.grip(0.0, firmer)
        situation.picked(track.id, T_base_grasp, plan.candidate.opening, outcome if self.weighs else None)
        situation.notes.pick_path = PickPath(plan.approach.waypoints, tuple(leg.waypoints for leg in plan.lift))
        weight = f", {max(outcome, 0) * 1000:.0f} g" if self.weighs else ""
        return ToolResult("held", f"holding it, {width * 1000:.0f} mm wide{weight}", facts)

    def _weighings(self, situation: Situation) -> Iterator[tuple[Track, str, dict[str, float], int]]:
        if self.weighs and situation.query.weight:
            unweighed = [
                match for match in situation.plausible_matches if match.weight is None and not match.contradicted
            ]
            for match in unweighed[:2]:
                yield match.track, f"weigh object {match.track.id}", {"weight": match.score}, 2


class PickUpWithoutScale(PickUp):
    """For a robot with no use of its force sensor as a scale."""

    description = "Grasp the known object with id `object` by its best clear grasp, and lift it."
    weighs = False


def _grasp_and_lift(
    robot: Robot, situation: Situation, track: Track, plan: PickPlan, readings: int
) -> float | ToolResult:
    """The mass lifted, in kilograms; or the failure, with the arm backed out."""
    belief, arm, opening, force = (
        situation.belief,
        situation.arm,
        plan.candidate.opening,
        situation.grip_force,
    )
    if abs(situation.gripper_width - opening) > 0.001:
        robot.grip(opening, force)
    for leg in (plan.transit, plan.approach):
        if leg is plan.approach:
            if _changed(glance(robot.capture(), arm), situation, track):  # this frame can only abort the grasp
                belief.vanished(track)
                if (
                    belief.space().clearance.of(arm.gripper_skin(opening), arm.tool_pose(leg.waypoints[0])[None])[0]
                    < 0.015
                ):
                    back_out(robot, arm, plan.transit)
                return ToolResult("moved", "things are not where they were seen")
            unloaded = _downward_force(robot, situation, readings)
        if not follow(robot, arm, [leg]):
            situation.touched(robot.state())
            back_out(robot, arm, leg)
            return ToolResult("contact", "touched something on the way in, and backed out")
    situation.closed_on_something = True
    robot.grip(0.0, force)
    closed = robot.state().gripper_width
    if closed < NOTHING:
        robot.grip(opening, force)
        back_out(robot, arm, plan.approach)
        return ToolResult("empty", "the fingers closed on nothing")
    for index, leg in enumerate(plan.lift):
        if not follow(robot, arm, [leg], LOADED * arm.profile.motion.contact_force):
            for done in plan.lift[index::-1]:
                back_out(robot, arm, done)
            robot.grip(opening, force)
            back_out(robot, arm, plan.approach)
            return ToolResult("contact", "the object caught on something, and was put down again")
    weight = _downward_force(robot, situation, readings) - unloaded
    if robot.state().gripper_width < STILL_HELD * closed:
        return ToolResult("slipped", "the object slipped out of the fingers")
    return weight / GRAVITY


def _changed(seen: Glance, situation: Situation, track: Track) -> bool:
    """Whether the object has left, or something now stands near it where there was nothing."""
    frame = seen.working
    depth, rays = frame.depth[::5, ::5], pixel_rays(frame.K, *frame.depth.shape)[::5, ::5]
    sure = (depth > 0) & (seen.clear_until[::5, ::5] > depth - 0.01)
    points = transform(frame.T_base_camera, pixels_of(rays, sure) * depth[sure, None])
    near = points[(lengths(points[:, :2] - track.cloud.center[:2]) < HAND_ROOM) & (points[:, 2] > 0.03)]
    gaps = situation.space.clearance.of(spheres(near, 0.0)[:, None]) if len(near) else np.empty(0)
    return has_left(track.cloud, seen) or int((gaps > INTRUDING).sum()) > INTRUDER_POINTS


def _downward_force(robot: Robot, situation: Situation, readings: int) -> float:
    """The mean of readings a moment apart, with the arm at rest."""
    if not senses_force(robot):  # the grip is then not firmed up for a heavy object, until it has slipped once
        return 0.0
    forces = []
    for _ in range(readings):
        if readings > 1:
            follow(robot, situation.arm, [Leg(np.tile(robot.state().joints, (2, 1)))])
        forces.append(-robot.state().force[2])
    return float(np.mean(forces))

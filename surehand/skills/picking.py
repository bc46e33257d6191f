"""Carries out a planned pick: the approach, the squeeze, the lift and the weighing."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from surehand.perception.analysis.maps import HAND_ROOM
from surehand.perception.analysis.matching import HALF_FULL_DENSITY
from surehand.perception.belief.contact import box_volume
from surehand.perception.belief.tracks import Track, has_left
from surehand.perception.geometry.depth import pixels_of
from surehand.perception.geometry.piles import in_container
from surehand.perception.view import Glance, glance
from surehand.robot.frame import Frame, pixel_rays
from surehand.robot.poses import GRAVITY, lengths, transform
from surehand.robot.protocol import Robot, senses_force
from surehand.robot.skin import spheres
from surehand.skills.cameras import frame_of
from surehand.skills.motion.close_looks import back_to_depth_range
from surehand.skills.motion.pick_plan import PickPlan
from surehand.skills.motion.planner import Leg, back_out, follow, payload_of
from surehand.skills.motion.weighing import Scale, Touched, Weight, downward_force, plan_stroke
from surehand.skills.notes import PickPath
from surehand.skills.overlap import meanwhile
from surehand.skills.relations.ahead import foresee
from surehand.skills.relations.carrying import (
    LOADED_FORCE_FACTOR,
    MIN_HELD_GAP_SHARE,
    MIN_OPENING,
    holds_nothing,
    let_go,
)
from surehand.skills.situation import Situation
from surehand.skills.squeezing import EMPTY_GAP, SAME_WIDTH, Collapsed, Squeeze
from surehand.skills.tool import ToolResult

INTRUSION_DEPTH = 0.012  # metres; a point this deep inside space that was seen empty counts as an intrusion
MAX_INTRUDING_POINTS = 15  # more intrusions than this among the sampled points mean that the scene has changed
MIN_GAP_AFTER_CHANGE = 0.015  # metres; with less room around the gripper after the scene has changed, the arm retreats
MAX_SHORTFALL_SHARE = 0.55  # share of a pad's length by which the hand may stop short of a snug grasp
SNUG_PACE = 0.6  # the share of the approach speed for a snug grasp, at which the hand may brush something
# The share of the usual speed at which a soft object is lifted. Its grip has little to spare, and in a brisk lift it
# could slide to the fingertips unnoticed, and fall later. The same goes after a slip, if no harder grip is possible.
SOFT_LIFT_PACE = 0.5
TOUCHED_ON_THE_WAY = ToolResult("contact", "touched something on the way in, and backed out")
MOVED = ToolResult("moved", "things are not where they were seen")


class Pick:
    """Carries out one planned pick. Each stage returns None, or the failure after the arm has backed out."""

    def __init__(
        self, robot: Robot, situation: Situation, track: Track, plan: PickPlan, weighs: bool, most_force: float | None
    ) -> None:
        """`most_force` is a force that the caller chose, which not even the object's weight may raise."""
        self.most_force = most_force
        self.robot, self.situation, self.track, self.plan, self.arm = robot, situation, track, plan, situation.arm
        self.opening, self.gripper = plan.candidate.opening, situation.profile.gripper
        self.squeeze = Squeeze(robot, self.gripper, situation.grip_force, self.opening, plan.candidate.grasp.width)
        self.planner = situation.planner.using(opening=self.opening)
        self.loaded_limit = LOADED_FORCE_FACTOR * self.arm.profile.motion.contact_force
        self.transit, self.unloaded, self.pose_error, self.scale = plan.transit, 0.0, 0.0, None
        if weighs:
            shape, base = situation.space.shapes[track.id], situation.space.base_of(track)
            loaded = self.planner.using(payload=payload_of(shape, base, plan.candidate.grasp.T_base_tool))
            self.stroke = plan_stroke(loaded, plan.lift[-1].end)
            half_full = HALF_FULL_DENSITY * box_volume(shape, base) * GRAVITY
            self.scale = Scale(robot, self.arm, half_full, self.loaded_limit)

    def run(self) -> Weight | ToolResult:
        """Return the lifted weight, or the failure. The weight's error is infinite unless a `Scale` measured it."""
        if abs(self.situation.gripper_width - self.opening) > 0.001:
            self.robot.grip(self.opening, self.gripper.grip_force)
        return self._tare() or self._approach() or self._take()

    def take(self) -> Weight | ToolResult:
        """Do as `run` does, for an arm that a policy has brought to the grasp."""
        self.unloaded = self._downward_force()
        return self._take()

    def report(self, outcome: Weight | ToolResult, tell_mass: bool) -> ToolResult:
        """Tell the belief how the pick ended, and return the call's result."""
        robot, situation, track, plan = self.robot, self.situation, self.track, self.plan
        grip = situation.notes.grip = self.squeeze.grip
        felt = {"force": round(grip.force, 1), "yielded": grip.soft}
        if isinstance(outcome, ToolResult):
            if outcome.status != "moved":
                look_again(robot, situation, track)
            return replace(outcome, facts=felt) if outcome.status in ("slipped", "crushed") else outcome
        width, mass, error = robot.state().gripper_width, outcome.value / GRAVITY, outcome.error / GRAVITY
        weighed = math.isfinite(error)  # an infinite error marks a single reading, which only sets the grip force
        situation.picked(track.id, plan.candidate.grasp.T_base_tool, self.opening, *((mass, error) if weighed else ()))
        situation.notes.pick_path = PickPath(plan.approach.waypoints, tuple(leg.waypoints for leg in plan.lift))
        situation.notes.grip = grip
        facts = {"width": round(width, 4), **felt}
        message = f"holding it, {width * 1000:.0f} mm wide"
        if tell_mass:
            facts |= {"mass": round(mass, 3)} | ({"mass_error": round(error, 3)} if weighed else {})
            message += f", {max(mass, 0) * 1000:.0f} g" + (f", give or take {error * 1000:.0f}" if weighed else "")
        if grip.soft:
            message += f"; it gives way, so the grip is only {grip.force:.0f} N"
        return ToolResult("held", message, facts)

    def _take(self) -> Weight | ToolResult:
        self.situation.closed_on_something = True
        if failure := self._close() or self._lift():
            return failure
        try:
            return self._weigh()
        except Collapsed:
            self._lower(len(self.plan.lift))
            return self._crushed()

    def _close(self) -> ToolResult | None:
        """Squeeze the object. One that gives way is still squeezed harder than any grip from which it has slid."""
        attempts, is_target = self.situation.notes.attempts, self.track is self.situation.target
        slips = [a for a in attempts if a.slid and ((a.on_target and is_target) or a.was_on(self.track.cloud))]
        try:
            self.squeeze.close(slip.grip for slip in slips)
        except Collapsed:
            return self._crushed()
        if self.squeeze.gap < EMPTY_GAP:
            self._let_go()
            return ToolResult("empty", "the fingers closed on nothing")
        if self.squeeze.gap > max(self.opening - MIN_OPENING, self.plan.candidate.grasp.width + SAME_WIDTH):
            self._let_go()
            return ToolResult("contact", "the fingers did not close")
        return None

    def _weigh(self) -> Weight | ToolResult:
        """Check that the lifted object is still held, weigh it, and suit the grip to its weight."""
        closed = self.squeeze.gap
        weight = Weight(self._downward_force() - self.unloaded, math.inf)
        if self.robot.state().gripper_width < MIN_HELD_GAP_SHARE * closed:
            return self._slipped()
        self.squeeze.suit(weight.value, self.most_force)
        if self.scale is None:
            return weight
        with suppress(Touched):  # the object then stays unweighed
            weight = self.scale.weigh(self.stroke)
            weight = Weight(weight.value, math.hypot(weight.error, self.pose_error))
        if self.robot.state().gripper_width < MIN_HELD_GAP_SHARE * closed:
            return self._slipped()
        self.squeeze.suit(weight.value, self.most_force)
        return weight

    def _slipped(self) -> ToolResult:
        """Return the failure. An object that still hangs by a narrower part, as a bottle by its neck, is put down."""
        if not holds_nothing(self.robot, self.squeeze.grip.force):
            self._lower(len(self.plan.lift))
            self._let_go()
        return ToolResult("slipped", "the object slipped out of the fingers")

    def _crushed(self) -> ToolResult:
        force = self.squeeze.grip.force
        self._let_go()
        message = f"the object collapsed under a grip of {force:.0f} N, and was left where it was"
        return ToolResult("crushed", message)

    def _tare(self) -> ToolResult | None:
        """Zero the scale where the lift will end, and plan the path from there to the pre-grasp pose (the standoff).

        If no clear path leads through that pose, zero the scale at the standoff instead.
        """
        if self.scale is None:
            return None
        start, standoff, stroke = self.situation.joints, self.plan.transit.end, self.stroke
        there, onward = (
            self.planner.transit(start, stroke.waypoints[0]),
            self.planner.transit(stroke.waypoints[0], standoff),
        )
        same_pose = there is not None and onward is not None and self.planner.is_clear(stroke)
        if there is None or onward is None or not same_pose:
            there, onward, stroke = (
                self.plan.transit,
                Leg(np.array([standoff] * 2)),
                plan_stroke(self.planner, standoff),
            )
        before, self.transit = self._downward_force(), onward
        if failure := self._go(there):
            return failure
        try:
            zero = self.scale.tare(stroke)
        except Touched:
            return TOUCHED_ON_THE_WAY
        # The sensor's offset does not cancel between two poses. Its change on the way here estimates that error.
        cancels = same_pose and not np.array_equal(stroke.end, stroke.waypoints[0])
        self.pose_error = 0.0 if cancels else abs(zero - before)
        return None

    def _approach(self) -> ToolResult | None:
        """Check that the object is still there, from outside the camera's minimum range, and move to the grasp."""
        transit, closing_in = self.transit, []
        if (back := back_to_depth_range(self.planner, transit.end, self.track.cloud.points)) is not None and (
            further := self.planner.transit(transit.waypoints[0], back.end)
        ):
            transit, closing_in = further, [back.reversed()]
        if failure := self._go(transit):
            return failure
        frame = frame_of(self.robot, self.situation, self.track.cloud.points)
        if found_moved(frame, self.situation, self.track):
            belief, here = self.situation.belief, self.arm.tool_pose(transit.end)
            if belief.space().clearance.of(self.arm.gripper_skin(self.opening), here[None])[0] < MIN_GAP_AFTER_CHANGE:
                back_out(self.robot, self.arm, transit)
            return MOVED
        for leg in closing_in:
            if failure := self._go(leg):
                return failure
        self.unloaded = self._downward_force()
        return self._edge_in() if self.plan.candidate.snug else self._go(self.plan.approach)

    def _edge_in(self) -> ToolResult | None:
        """Approach a snug grasp slowly. If a touch stops the hand with the pads at the object, grasp from there."""
        if follow(self.robot, self.arm, [self.plan.approach], pace=SNUG_PACE):
            return None
        joints, (first, *others) = self.robot.state().joints, self.plan.lift
        short = lengths((self.arm.tool_pose(joints) - self.plan.candidate.grasp.T_base_tool)[:3, 3])
        if short > MAX_SHORTFALL_SHARE * self.arm.profile.gripper.pad_size[1]:
            return self._touched(self.plan.approach)
        approach, lift = self.plan.approach.waypoints.copy(), first.waypoints.copy()
        approach[-1] = lift[0] = joints
        self.plan = replace(self.plan, approach=Leg(approach, True), lift=(Leg(lift, True), *others))
        return None

    def _lift(self) -> ToolResult | None:
        slid = self.gripper.open_shut and any(attempt.slid for attempt in self.situation.notes.attempts)
        pace = SOFT_LIFT_PACE if self.squeeze.grip.soft or slid else 1.0
        # What a weighing will show is not known, so only an object that is not to be weighed has a foreseen route.
        ahead = None if self.scale else foresee(self.situation, self.track, self.plan, self.squeeze.gap)
        self.situation.notes.foreseen = ahead
        work = ahead.route if ahead and self.situation.matcher.built_in else None
        for index, leg in enumerate(self.plan.lift):
            with meanwhile(self.robot, work if leg is self.plan.lift[-1] else None):
                free = follow(self.robot, self.arm, [leg], self.loaded_limit, pace)
            if not free:
                self._lower(index + 1)
                self._let_go()
                return ToolResult("contact", "the object caught on something, and was put down again")
        return None

    def _lower(self, legs: int) -> None:
        """Undo this many legs of the lift."""
        for leg in reversed(self.plan.lift[:legs]):
            back_out(self.robot, self.arm, leg)

    def _go(self, leg: Leg) -> ToolResult | None:
        return None if follow(self.robot, self.arm, [leg]) else self._touched(leg)

    def _touched(self, leg: Leg) -> ToolResult:
        self.situation.touched(self.robot.state())
        back_out(self.robot, self.arm, leg)
        return TOUCHED_ON_THE_WAY

    def _let_go(self) -> None:
        let_go(self.robot, self.opening)
        back_out(self.robot, self.arm, self.plan.approach)

    def _downward_force(self) -> float:
        """Return the downward force. With no force sensor it is 0, so the grip is raised only after a slip."""
        return downward_force(self.robot) if senses_force(self.robot) else 0.0


def look_again(robot: Robot, situation: Situation, track: Track) -> None:
    """Take a new frame of an object that the robot has touched."""
    situation.belief.disturbed(track)
    situation.add_frame(frame_of(robot, situation, track.cloud.points))


def found_moved(frame: Frame, situation: Situation, track: Track) -> bool:
    """Whether a frame taken on the way to an object shows that things have moved. If so, the belief is told."""
    if not _scene_changed(glance(frame, situation.arm), situation, track):
        return False
    if in_container(track.cloud, situation.profile):  # a pile has shifted, which shows nothing about the rest
        situation.belief.disturbed(track)
        situation.add_frame(frame)
    else:
        situation.belief.vanished(track)  # this frame can only abort the grasp, so it is not added to the belief
    return True


def _scene_changed(seen: Glance, situation: Situation, track: Track) -> bool:
    """Whether the object has left its place, or something now stands near it where there was nothing."""
    frame = seen.working
    depth, rays = frame.depth[::5, ::5], pixel_rays(frame.K, *frame.depth.shape)[::5, ::5]
    reliable = (depth > 0) & (seen.clear_until[::5, ::5] > depth - 0.01)
    points = transform(frame.T_base_camera, pixels_of(rays, reliable) * depth[reliable, None])
    near = points[(lengths(points[:, :2] - track.cloud.center[:2]) < HAND_ROOM) & (points[:, 2] > 0.03)]
    for container in situation.profile.containers.values():  # a pile settles when an object is drawn out of it
        near = near[~container.contains(near)]
    gaps = situation.space.clearance.of(spheres(near, 0.0)[:, None]) if len(near) else np.empty(0)
    return has_left(track.cloud, seen) or int((gaps > INTRUSION_DEPTH).sum()) > MAX_INTRUDING_POINTS

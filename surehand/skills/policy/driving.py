"""`Driver` runs as much of a learned policy's path as the belief allows, and knows the way back."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from surehand.perception.analysis.grasp_ranking import STANDOFF
from surehand.perception.belief.tracks import has_left
from surehand.perception.view import glance
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, lengths, shifted
from surehand.robot.protocol import Robot, RobotState, capture_with
from surehand.skills.cameras import frame_of
from surehand.skills.motion import rrt
from surehand.skills.motion.planner import TRANSIT_MARGIN, Leg, back_out
from surehand.skills.motion.stream import Mover, Piece
from surehand.skills.picking import found_moved
from surehand.skills.policy.alarms import distances
from surehand.skills.policy.screen import CLOSE_GAP, Screen
from surehand.skills.situation import Situation

CHECK_SPACING = 0.012  # radians between the checked poses of a path
MIN_MOVE = 1e-3  # radians; a shorter path is no motion
MAX_SHORTFALL = 0.015  # metres by which the tool may stop short of a path's end, and still count as there
STOPPING_GAP = 0.001  # metres of clearance at which a path that is cut short ends
TOUCH_DISTANCE = 0.03  # metres from the target within which the hand may have brushed it
RETRACE_SPACING = 0.04  # radians between the waypoints of the way back

MAX_STOPS = 4  # in one chunk, for looks; the policy is then asked again
MAX_FALSE_ALARMS = 2  # stops in one try for a target that only seemed to have gone
EASING = 0.004  # metres by which the hand draws back from a touch
MAX_PATH = 20.0  # radians in one chunk; `joint_positions` could ask for minutes of motion

Drive = Literal["arrived", "at_target", "cut_short", "blocked", "unseen", "contact", "moved"]
"""How a drive ended. `at_target` is short of the path's end, with the target between the fingers."""


class Driver:
    def __init__(self, robot: Robot, situation: Situation, screen: Screen) -> None:
        self._robot, self._situation, self._screen, self._arm = robot, situation, screen, situation.arm
        self._mover, self._start = Mover(robot, situation.arm), situation.joints
        camera = situation.profile.camera
        self._check_distance = max(STANDOFF, camera.min_range if camera else 0.0)
        self._checked = self._looked_here = self._touched = False
        self._false_alarms, self.brushed = 0, False
        """Whether the hand has been so near to the target that it may have moved it."""

    def sense(self, cameras: Mapping[str, str | None]) -> tuple[dict[str, Frame], RobotState]:
        """Return a frame from each camera, and then the arm's state.

        The next drive returns earlier by the time that this took. An arm that runs on is then seen at the end of its
        path. If it were seen beyond, the next chunk would repeat the steps between.
        """
        began = self._robot.state().time
        frames, state = {key: capture_with(self._robot, name) for key, name in cameras.items()}, self._robot.state()
        self._mover.lead = state.time - began
        return frames, state

    def drive(self, path: Array, seconds: float, runway: Array | None) -> Drive:
        """Run `path` (K, n) in no less than `seconds`. With a `runway`, the arm may still be moving afterwards.

        The arm stops on the way to check that the target is still there, and to look at unseen space in its path.
        """
        if (whole := rrt.length_of(path)) > MAX_PATH:
            return "blocked"
        if runway is not None and rrt.length_of(np.vstack([path, runway])) > MAX_PATH:
            runway = None
        for _ in range(MAX_STOPS):
            if (left := rrt.length_of(path)) < MIN_MOVE:
                return "arrived" if self.rest() else "contact"
            if (outcome := self._advance(path, seconds * left / whole, runway)) != "cut_short":
                return outcome
            path = _ahead(path, self._here())  # a policy that counts its steps relies on all of them being run
        return "cut_short"

    def _advance(self, path: Array, seconds: float, runway: Array | None) -> Drive:
        """Run `path` as far as the first stop, after which the arm is at rest."""
        while True:
            piece, outcome = self._plan(path, seconds, runway)
            if piece is not None:
                break
            if self._mover.moving:  # the path starts where the arm no longer is
                return "cut_short" if self.rest() else "contact"
            if outcome in ("blocked", "arrived", "at_target") or self._looked_here:
                return outcome
            if not self._look():
                return "moved"
        self._looked_here, self.brushed = False, self.brushed or self._may_brush(piece.poses)
        if self._mover.send(piece):
            return outcome
        return "at_target" if self._eased_off() else "contact"

    def _plan(self, path: Array, seconds: float, runway: Array | None) -> tuple[Piece | None, Drive]:
        """Return the checked motion along `path`, if any, and why it ends where it does."""
        poses, motion = rrt.resampled(path, CHECK_SPACING), self._arm.profile.motion
        gaps, away = self._screen.gaps(poses), self._distances(poses)
        count, outcome = self._allowed(poses, gaps, away)
        if count < 2:
            return None, outcome
        close = self._screen.by_touch or gaps[:count].min() < CLOSE_GAP or away[:count].min() < STANDOFF
        if count < len(poses):
            path, seconds, runway = poses[:count], seconds * count / len(poses), None
        for beyond in (None,) if runway is None or close else (runway, None):
            piece = self._mover.piece(path, seconds, motion.approach_speed if close else motion.tool_speed, beyond)
            if beyond is not None and self._distances(piece.poses).min() < self._check_distance:
                continue
            room = self._screen.gaps(piece.poses)
            if len(room) == len(piece.poses) and (beyond is None or room.min() >= CLOSE_GAP):
                return piece, outcome
        return None, "blocked"

    def check_target(self, frames: Iterable[Frame]) -> Drive | None:
        """Stop for a proper look if the policy's own pictures suggest that the target has gone.

        They may have been taken in motion, when a camera's pose is not known well enough to be sure.
        """
        if self._false_alarms == MAX_FALSE_ALARMS or self.brushed:
            return None
        if not any(has_left(self._screen.target.cloud, glance(frame, self._arm)) for frame in frames):
            return None
        self._false_alarms += 1
        return "contact" if not self.rest() else None if self._look() else "moved"

    def start_again(self) -> None:
        """Note that the screen has another target, which has not been checked."""
        self._checked = self._looked_here = False

    def rest(self) -> bool:
        """Bring the arm to rest. Return False if a contact has stopped it."""
        return self._mover.rest()

    def way_back(self) -> Leg:
        """Return a leg from the arm, at rest, to the last pose on its way from which Surehand can go on by itself."""
        here, planner = self._robot.state().joints, self._situation.planner.using(opening=self._screen.opening)
        trail = np.concatenate([self._start[None], *self._mover.trail, here[None]])[::-1]
        roomy = planner.gaps(trail) > TRANSIT_MARGIN
        if self.brushed:
            roomy &= self._distances(trail) > STANDOFF
        end = int(roomy.argmax())
        if not roomy[end] or planner.transit(trail[end], self._start) is None:
            end = len(trail) - 1
        if end == 0 or self._screen.planner.is_clear(Leg(trail[[0, end]])):
            return Leg(trail[[0, end]], careful=True)
        return Leg(_without_loops(trail[: end + 1]), careful=True)

    def _allowed(self, poses: Array, gaps: Array, away: Array) -> tuple[int, Drive]:
        """Return how many of the poses may be run now, and why no more."""
        count = len(poses)
        outcome: Drive = "arrived"
        if len(gaps) < count:
            count = int(np.flatnonzero(gaps > STOPPING_GAP).max(initial=0)) + 1
            tool = self._arm.tool_positions(poses)
            run, left = (lengths(np.diff(part, axis=0)).sum() for part in (tool[:count], tool[count - 1 :]))
            unseen = self._screen.is_only_unseen(poses[len(gaps) :])
            if unseen and not self._looked_here:
                return 0, "unseen"
            if self._surrounds_target(poses[count - 1]):
                outcome = "at_target"
            elif unseen and run > MAX_SHORTFALL:  # a closer view may show the rest to be empty
                outcome = "cut_short"
            elif left > MAX_SHORTFALL or away[count - 1] > TOUCH_DISTANCE:
                return 0, "unseen" if unseen else "blocked"
        if not self._checked and (near := away[:count] < self._check_distance).any():
            before = int(near.argmax())
            return (before if away[0] > self._check_distance + STANDOFF else 0), "cut_short"
        return count, outcome

    def _eased_off(self) -> bool:
        """Draw back a little from a first touch, if the target is between the fingers. Return whether the hand did."""
        here, first, self._touched = self._here(), not self._touched, True
        if not (first and self._surrounds_target(here)):
            return False
        T = self._arm.tool_pose(here)
        if (back := self._arm.solve(shifted(T, -EASING * T[:3, 2]), here)) is not None:
            back_out(self._robot, self._arm, Leg(np.array([back, here])))
        return back is not None

    def _look(self) -> bool:
        """Take a frame for the screen. Return False if it shows that things have moved."""
        situation, target = self._situation, self._screen.target
        frame, away = frame_of(self._robot, situation, target.cloud.points), self._distances(self._here()[None])[0]
        if not self.brushed and found_moved(frame, situation, target):
            return False
        self._screen.add(frame)
        self._looked_here, self._checked = True, self._checked or away <= self._check_distance + STANDOFF + CLOSE_GAP
        return True

    def _may_brush(self, poses: Array) -> bool:
        """Whether the tool or either finger comes near the target."""
        T = self._arm.poses_along(poses)[1]
        points = [T[:, :3, 3] + side * self._screen.opening * T[:, :3, 1] for side in (-0.5, 0.0, 0.5)]
        return bool(distances(np.concatenate(points), self._screen.target.cloud).min() < TOUCH_DISTANCE)

    def _surrounds_target(self, joints: Array) -> bool:
        return (bite := self._screen.bite(joints)) is not None and bite.is_firm

    def _here(self) -> Array:
        return self._robot.state().joints

    def _distances(self, poses: Array) -> Array:
        return distances(self._arm.tool_positions(poses), self._screen.target.cloud)


def _ahead(path: Array, joints: Array) -> Array:
    """Return the path from `joints` along the part of `path` that lies beyond them."""
    poses = rrt.resampled(path, CHECK_SPACING)
    passed = int(np.linalg.norm(poses - joints, axis=1).argmin())
    return np.vstack([joints, poses[min(passed + 1, len(poses) - 1) :]])


def _without_loops(trail: Array) -> Array:
    """Return evenly spaced poses of a trail, without the parts after which it came back to where it had been."""
    poses, kept = rrt.resampled(trail, RETRACE_SPACING / 2), [0]
    while (last := kept[-1]) < len(poses) - 1:
        beside = np.linalg.norm(poses[last + 1 :] - poses[last], axis=1) <= RETRACE_SPACING
        kept.append(last + 1 + int(np.flatnonzero(beside)[-1]))
    return rrt.resampled(poses[kept], RETRACE_SPACING)

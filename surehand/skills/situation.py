"""`Situation`: what a tool knows at one moment of an episode, and how it reports what it finds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surehand.errors import InputError, pick
from surehand.goal import Goal
from surehand.perception.analysis.matching import Matcher
from surehand.perception.belief.belief import Belief
from surehand.perception.belief.contact import Held
from surehand.perception.belief.tracks import Track
from surehand.perception.geometry.silhouette import Silhouette
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.perception.view import View, observe
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, is_rigid, transform
from surehand.robot.protocol import RobotState
from surehand.robot.trajectory import Trajectory
from surehand.skills.belief_reading import BeliefReading
from surehand.skills.notes import Attempt
from surehand.skills.squeezing import Grip

GRASP_FAILURES = ("contact", "empty", "slipped")


@dataclass(frozen=True, eq=False)
class PickMotion:
    """A planned pick, for a tool that replaces `PickUp`. `opening` is the gap in metres before the fingers close."""

    T_base_grasp: Array
    opening: float
    approach: tuple[Trajectory, ...]
    lift: tuple[Trajectory, ...]


@dataclass(eq=False)
class Situation(BeliefReading):
    """The belief, the arm's state and the current goal. Tools read it to propose calls, and report evidence to it."""

    closed_on_something: bool = False
    """Whether a pick has closed the fingers. If it is interrupted, they may hold an object unknown to the belief."""
    read_state: Callable[[], RobotState] | None = None
    """Reads the robot's state, which tells `add_frame` where the arm is after a tool has moved it."""
    next_goal: Goal | None = None
    """The order's following step, if it has one."""

    @property
    def objects(self) -> dict[int, Array]:
        """The points (N, 3) seen on each known object, by id. The object that best fits the goal's words is first."""
        return {match.track.id: match.track.cloud.points.copy() for match in self.all_matches}

    @property
    def anchor_id(self) -> int | None:
        """The id of the object that is the goal's destination. None if that is a place, or has not been seen."""
        return None if self.anchor is None else self.anchor.id

    # Motions for users' tools. They start at `joints`, and keep clear of all space that is not known to be empty.

    def trajectory_to(self, T_base_tool: Array) -> Trajectory | None:
        """Plan a motion of the tool, with any held object, to a pose. Return None if no clear one is found."""
        goal = self.arm.solve(_checked_pose(T_base_tool), self.profile.home)
        leg = None if goal is None else self.planner.transit(self.joints, goal)
        return None if leg is None else leg.timed(self.arm)

    def pick_motion(self, object: int) -> PickMotion | None:
        """Plan the best pick of an object. Return None if no clear one is found."""
        if (plan := self.pick(self._track(object))) is None:
            return None
        approach, lift = (tuple(leg.timed(self.arm) for leg in legs) for legs in (plan.legs[:2], plan.lift))
        return PickMotion(plan.candidate.grasp.T_base_tool.copy(), plan.candidate.opening, approach, lift)

    # Evidence. Each method updates the belief at once, so a fault later in the call loses nothing.

    def add_frame(self, frame: Frame) -> None:
        """Put a frame from any camera into the belief. The arm is masked out where it is now, so do not move first."""
        robot = self.silhouette(self.read_state() if self.read_state else None)
        add_frame(self.belief, frame, self.arm, self.matcher, self.segmenter, robot)

    def touched(self, state: RobotState) -> None:
        """Report that a contact stopped the arm in `state`."""
        skin = self.arm.gripper_skin(state.gripper_width) if self.belief.held is None else self.planner.payload
        assert skin is not None
        self.belief.touched(transform(self.arm.tool_pose(state.joints), skin[:, :3]), state.force)

    def picked(
        self, object: int, T_base_grasp: Array, opening: float, mass: float | None = None, mass_error: float = 0.0
    ) -> None:
        """Report that the gripper has lifted an object, which it grasped at `T_base_grasp`.

        `opening` is the gap in metres before the fingers closed. `mass` and its standard error are in kilograms.
        """
        track, space = self._track(object), self.space
        if self.held is not None:
            raise InputError(f"The gripper already holds object {self.held}. Report its release with released().")
        covering = any(track is uncovering.track for uncovering in self.uncoverings)
        T_base_grasp, self.notes.pick_path, self.notes.grip = _checked_pose(T_base_grasp), None, None
        held = Held(track, space.shapes[object], space.base_of(track), covering, T_base_grasp, opening)
        self.belief.lifted(held, mass, mass_error)

    def pick_failed(self, object: int, T_base_grasp: Array, failure: str) -> None:
        """Report a failed grasp, so that it is not planned again. `failure` is "contact", "empty" or "slipped"."""
        track, failure = self._track(object), pick("failure", failure, GRASP_FAILURES)
        self.note_failure(track, _checked_pose(T_base_grasp), failure)
        self.belief.disturbed(track)

    def note_failure(self, track: Track, T_base_grasp: Array, failure: str) -> None:
        """Note a failed grasp or delivery, with the grip that the object had."""
        grip = self.notes.grip or Grip(self.grip_force)
        attempt = Attempt(T_base_grasp, grip, failure, track is self.target)
        self.notes.attempts.append(attempt)
        if attempt.slid and grip.soft:  # the object set this force, and `Reflect` goes on from it
            self.notes.force = grip.force

    def released(self, offset: Array | None = None) -> None:
        """Report that the held object is gone from the table, or stands `offset` (3,) metres from where it was."""
        if self.held is None:
            raise InputError("The gripper holds nothing to release. Report a pick with picked() first.")
        if offset is None:
            self.belief.released()
        else:
            self.belief.set_down(np.asarray(offset, float), on_empty_spot=bool(np.any(offset)))

    def free_own_space(self, state: RobotState) -> None:
        """Mark the space around the gripper and the wrist as empty, since the robot itself is there."""
        gripper = transform(self.arm.tool_pose(state.joints), self.arm.gripper_skin(state.gripper_width)[:, :3])
        self.belief.robot_is_at(np.concatenate([gripper, self.arm.sweep(state.joints[None])[0][0, :, :3]]))

    def no_such_object(self, object: int) -> str | None:
        """Return a refusal that lists the valid ids, or None if an object on the table has this id."""
        valid = ", ".join(map(str, self.belief.tracks)) or "none"
        return None if object in self.belief.tracks else f"No object has id {object!r}. Valid ids: {valid}."

    def _track(self, object: int) -> Track:
        if missing := self.no_such_object(object):
            raise InputError(missing)
        return self.belief.tracks[object]


def add_frame(
    belief: Belief,
    frame: Frame,
    arm: Arm,
    matcher: Matcher,
    segmenter: Segmenter | None = None,
    robot: Silhouette | None = None,
) -> View:
    """Segment a frame and put it into the belief. The grounder judges which objects are hollow covers."""
    view = observe(frame, arm, segmenter, robot)
    belief.saw(view, lambda track: matcher.odds(track, "cover") > 0)
    return view


def _checked_pose(T: Array) -> Array:
    pose = np.array(T, float)
    if pose.shape != (4, 4) or not is_rigid(pose):
        raise InputError(f"A pose must be a 4x4 rigid transform, not {T!r}.")
    return pose

"""`Screen`: checks the motions that a learned policy proposes against the belief."""

import copy

import numpy as np

from surehand.perception.analysis.finger_travel import TRAVEL_STEP
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.occupancy import Space, eroded
from surehand.perception.belief.tracks import Track
from surehand.perception.view import observe
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.skills.motion.planner import Planner
from surehand.skills.situation import Situation

# Metres by which the robot's spheres may overlap an obstacle. The gripper's are larger than the gripper by more than
# `SLACK`. A voxel on average reaches further than its object by more than `GIVE`.
SLACK, GIVE = 0.002, 0.002
CLOSE_GAP = 0.02  # metres; with less clearance, the arm moves at its approach speed
SELF_CHECK_STRIDE = 3  # poses between two checks for self-collision, as in the planner


class Screen:
    """The obstacles on the way to one object: all that is or may be solid, except the object's own outer layer.

    The fingers must be free to brush the object, and not to sweep through it. Frames taken on the way update a copy of
    the voxels. They are not segmented, so in the belief they would explain away space without naming what is in it.
    """

    def __init__(self, situation: Situation, target: Track) -> None:
        self._situation, self._voxels = situation, copy.deepcopy(situation.belief.voxels)
        self.opening = situation.profile.gripper.max_width
        self._space = situation.space
        profile = situation.space.profile  # a container that no voxels cover counts as full
        full = [box for box in profile.containers.values() if not box.overlaps_from_above(profile.workspace)]
        self._cell = profile.model_copy(update={"fixtures": (*profile.fixtures, *full)})
        self.aim_at(target)

    def aim_at(self, target: Track) -> None:
        space, self.target = self._space, target
        self._around = space.clearance_around(target)
        self._blocked = self._around.blocked | eroded(space.owner == target.id)
        self._clearance = Clearance(self._blocked, space.grid, self._cell).yielding(GIVE)

    def add(self, frame: Frame) -> None:
        """Take in a frame in which the arm is at rest."""
        situation = self._situation
        self._voxels.fuse(observe(frame, situation.arm, lambda frame: np.zeros(frame.depth.shape, int)))
        self._space = Space(self._voxels, situation.belief.tracks.values(), self._space.profile)
        self.aim_at(self.target)

    @property
    def planner(self) -> Planner:
        return Planner(self._situation.arm, self._clearance, self.opening, slack=SLACK)

    @property
    def lifting_planner(self) -> Planner:
        """A planner that ignores the whole target, since it moves with the hand."""
        return self.planner.using(clearance=self._around.yielding(GIVE))

    def gaps(self, poses: Array) -> Array:
        """Return the clearance at each of `poses` (K, n), up to the first at which the arm touches anything."""
        arm, gaps = self._situation.arm, self.planner.gaps(poses, enough=CLOSE_GAP)
        count = int(np.argmax(gaps <= 0)) if gaps.min() <= 0 else len(gaps)
        for index in range((count - 1) % SELF_CHECK_STRIDE, count, SELF_CHECK_STRIDE):
            if arm.touches_itself(poses[index]):
                return gaps[: max(index - SELF_CHECK_STRIDE + 1, 0)]
        return gaps[:count]

    def is_only_unseen(self, poses: Array) -> bool:
        """Whether `poses` (K, n) keep clear of all that was seen, so that a better view could allow them."""
        seen = Clearance(self._blocked & (self._space.owner != 0), self._space.grid, self._cell).yielding(GIVE)
        return bool(self.planner.using(clearance=seen).gaps(poses, enough=GIVE).min() > 0)

    def lets_fingers_travel(self, joints: Array) -> bool:
        """Whether the fingers touch nothing, at any gap."""
        widest = self._situation.profile.gripper.max_width
        gaps = np.linspace(0, widest, int(widest / (2 * TRAVEL_STEP)) + 2)
        return all(self.planner.using(opening=float(gap)).gaps(joints[None], enough=GIVE)[0] > 0 for gap in gaps)

"""`Screen`: checks the motions that a learned policy proposes against the belief."""

import copy

import numpy as np

from surehand.perception.analysis.finger_travel import TRAVEL_STEP
from surehand.perception.belief.clearance import Clearance
from surehand.perception.belief.tracks import Track
from surehand.perception.belief.voxels import VOXEL
from surehand.perception.view import observe
from surehand.robot.frame import Frame
from surehand.robot.poses import Array
from surehand.skills.motion.planner import Planner
from surehand.skills.policy.fingers import Bite, bite_of
from surehand.skills.situation import Situation

# Metres by which the robot's spheres may overlap an obstacle. The gripper's are larger than the gripper by more than
# `SLACK`, and a voxel on average reaches `GIVE` further than its object.
SLACK, GIVE = 0.002, VOXEL / 2
CLOSE_GAP = 0.02  # metres; with less clearance, the arm moves at its approach speed
SELF_CHECK_STRIDE = 3  # poses between two checks for self-collision, as in the planner


class Screen:
    """The obstacles on the way to one object: all that is or may be solid, except the object's own outer layer.

    The fingers must be free to brush the object, and not to sweep through it. Frames taken on the way update a copy of
    the belief. They show the object from too close to judge what it is, and the grounder would keep the arm waiting.
    """

    def __init__(self, situation: Situation, target: Track, may_brush: bool) -> None:
        """`may_brush` is False for a robot that would not feel a finger press on the object."""
        self._may_brush = may_brush
        self._situation, self._belief, self.space = situation, situation.belief, situation.space
        self.opening = situation.profile.gripper.max_width
        self.by_touch = any(probe.clear for probe in situation.belief.probes)
        """Whether a probe has passed through space that gives no depth. The arm may then cross such space, slowly."""
        profile = situation.space.profile  # a container that no voxels cover counts as full
        full = [box for box in profile.containers.values() if not box.overlaps_from_above(profile.workspace)]
        self._cell = profile.model_copy(update={"fixtures": (*profile.fixtures, *full)})
        self.aim_at(target)

    def aim_at(self, target: Track) -> None:
        self.target, self.as_seen = target, self._belief.tracks[target.id]
        """The target in the belief, and in the copy."""
        space, self._around = self.space, self.space.clearance_around(self.as_seen, self.by_touch)
        own = space.owner == target.id
        self._blocked = self._around.blocked | (_core_of(own) if self._may_brush else own)
        self._clearance = Clearance(self._blocked, space.grid, self._cell).yielding(GIVE)
        self._for_palm = Clearance(own, space.grid, self._cell).yielding(GIVE)
        self._seen: Clearance | None = None  # built when it is first needed, which in most tries is never

    def add(self, frame: Frame) -> None:
        """Take in a frame in which the arm is at rest."""
        belief, hollow = copy.deepcopy(self._belief), {id for id, track in self._belief.tracks.items() if track.hollow}
        belief.saw(observe(frame, self._situation.arm, self._situation.segmenter), lambda track: track.id in hollow)
        if self.target.id in belief.tracks:  # it is not if the frame has merged it into a neighbour
            self._belief, self.space = belief, belief.space()
            self.aim_at(self.target)

    @property
    def neighbours(self) -> list[Track]:
        """The other objects, as last seen."""
        return [track for track in self._belief.tracks.values() if track is not self.as_seen]

    @property
    def planner(self) -> Planner:
        return Planner(self._situation.arm, self._clearance, self.opening, slack=SLACK)

    @property
    def lifting_planner(self) -> Planner:
        """A planner that ignores the whole target, since it moves with the hand."""
        return self.planner.using(clearance=self._around.yielding(GIVE))

    def gaps(self, poses: Array) -> Array:
        """Return the clearance at each of `poses` (K, n), up to the first at which the arm touches anything."""
        arm, gaps = self._situation.arm, self._gaps(self.planner, poses)
        count = int(np.argmax(gaps <= 0)) if gaps.min() <= 0 else len(gaps)
        for index in range((count - 1) % SELF_CHECK_STRIDE, count, SELF_CHECK_STRIDE):
            if arm.touches_itself(poses[index]):
                return gaps[: max(index - SELF_CHECK_STRIDE + 1, 0)]
        return gaps[:count]

    def bite(self, joints: Array, track: Track | None = None) -> Bite | None:
        """Return the part of an object, by default the target, that is between the open fingers at `joints`."""
        T_base_tool = self._situation.arm.tool_pose(joints)
        return bite_of(track or self.as_seen, self.space, T_base_tool, self._situation.profile.gripper)

    def is_only_unseen(self, poses: Array) -> bool:
        """Whether `poses` (K, n) keep clear of all that was seen, so that a better view could allow them."""
        if self._seen is None:
            self._seen = Clearance(self._blocked & (self.space.owner != 0), self.space.grid, self._cell).yielding(GIVE)
        return bool(self._gaps(self.planner.using(clearance=self._seen), poses).min() > 0)

    def lets_fingers_travel(self, joints: Array) -> bool:
        """Whether the fingers touch nothing, at any gap."""
        widest = self._situation.profile.gripper.max_width
        gaps = np.linspace(0, widest, int(widest / (2 * TRAVEL_STEP)) + 2)
        return all(self.planner.using(opening=float(gap)).gaps(joints[None], enough=GIVE)[0] > 0 for gap in gaps)

    def _gaps(self, planner: Planner, poses: Array) -> Array:
        """Return the planner's gaps, or less where the palm comes nearer to the target."""
        arm, gaps = planner.arm, planner.gaps(poses, enough=CLOSE_GAP)
        return self._for_palm.of(arm.hand_skin, arm.poses_along(poses)[1], enough=gaps - SLACK) + SLACK


def _core_of(own: Array) -> Array:
    """Return an object's voxels without the two ends of each row. A row of only one or two voxels is kept whole."""
    core = own.copy()
    for axis in range(3):
        passed = own.cumsum(axis, dtype=np.int16)
        count = passed.take([-1], axis)
        core &= ((passed > 1) & (passed < count)) | (count <= 2)
    return core

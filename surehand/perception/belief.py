"""Everything that the controller knows, kept as separate records that evidence updates."""

from dataclasses import dataclass

from surehand.perception.cloud import Cloud
from surehand.perception.segmentation import Segmenter
from surehand.perception.space import Space
from surehand.perception.tracks import Track, Tracks
from surehand.perception.view import View, observe
from surehand.perception.voxels import FREE, OCCUPIED, UNSEEN, VOXEL, Voxels, grid_for
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, transform, unit
from surehand.robot.protocol import RobotState

KNOCK = 0.04  # metres that a touched object may have shifted


@dataclass(frozen=True, eq=False)
class Attempt:
    """A grasp that failed."""

    track: int
    T_base_tool: Array
    force: float
    failure: str


@dataclass(frozen=True, eq=False)
class Held:
    """The object in the gripper."""

    track: Track
    shape: Cloud
    base: float
    """The height of its underside before it was lifted."""
    T_base_grasp: Array
    """Where the tool was when it closed; the track's points are still those from before."""
    width: float
    opening: float
    """The gap that lets it go."""
    approach: Array
    lift: tuple[Array, ...]
    """The joint waypoints by which the gripper came, and those of each leg by which it left."""


class Belief:
    def __init__(self, arm: Arm, segmenter: Segmenter | None = None) -> None:
        self.arm, self.profile, self._segmenter = arm, arm.profile, segmenter
        self.voxels = Voxels(grid_for(arm.profile.workspace))
        self.tracks = Tracks()
        self.views: list[View] = []
        self.current_views: list[View] = []
        """The views since the scene last changed. Taking one of these again can show nothing new."""
        self.attempts: list[Attempt] = []
        self.held: Held | None = None

    def observe(self, frame: Frame) -> View:
        """Work a frame into a view, without believing it yet."""
        return observe(frame, self.arm, self._segmenter)

    def add(self, view: View) -> None:
        self.views.append(view)
        self.current_views.append(view)
        for gone in self.tracks.update(view):
            self.voxels.forget(self.voxels.grid.marked(gone.cloud.points))
        self.voxels.fuse(view)

    def space(self) -> Space:
        return Space(self.voxels, self.tracks.by_id.values(), self.profile)

    def lifted(self, held: Held) -> None:
        """An object has left its place, which is now empty."""
        self.voxels.state[self.space().own(held.track)] = FREE
        del self.tracks.by_id[held.track.id]
        self.held = held

    def set_down(self) -> None:
        """The held object is back where it was."""
        assert self.held is not None
        track, self.held = self.held.track, None
        self.tracks.by_id[track.id] = track
        self.voxels.state[self.space().prism(track.cloud, 0.0) & (self.voxels.state == FREE)] = UNSEEN
        self.voxels.state[self.voxels.grid.marked(track.cloud.points)] = OCCUPIED

    def dropped(self) -> None:
        """The held object fell, and may have rolled anywhere: nothing low down is known to be empty."""
        assert self.held is not None
        self.attempts.append(Attempt(self.held.track.id, self.held.T_base_grasp, 0.0, "dropped"))
        low = self.voxels.grid.centers[..., 2] < self.held.track.cloud.top - self.held.base
        self.voxels.forget(low & (self.voxels.state == FREE))
        self.held, self.current_views = None, []

    def touched(self, state: RobotState) -> None:
        """The arm was stopped by contact: something solid lies against the side of the gripper that was pushed."""
        skin = transform(self.arm.tool_pose(state.joints), self.arm.gripper_skin(state.gripper_width)[:, :3])
        beyond = self.voxels.grid.marked(skin - VOXEL * unit(state.force))
        self.voxels.state[beyond & (self.voxels.state == UNSEEN)] = OCCUPIED

    def disturb(self, track: Track) -> None:
        """The robot touched an object and lost hold of it: what was seen round it holds no more."""
        track.disturbed, self.current_views = True, []
        self.tracks.by_id[track.id] = track
        region = self.space().prism(track.cloud, KNOCK, above=VOXEL)
        self.voxels.forget(region & (self.voxels.state != OCCUPIED))

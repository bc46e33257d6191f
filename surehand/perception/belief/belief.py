"""Everything that the controller knows, kept as separate records that evidence updates."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import binary_dilation

from surehand.perception.analysis.matching import Matcher
from surehand.perception.belief.attempts import Attempt, Held, Probe
from surehand.perception.belief.occupancy import Space
from surehand.perception.belief.tracks import Track, Tracks
from surehand.perception.belief.voxels import FREE, OCCUPIED, UNSEEN, VOXEL, Voxels, grid_for
from surehand.perception.segmentation.segmentation import Segmenter
from surehand.perception.segmentation.splits import RAISED
from surehand.perception.view import Glance, View, glance, observe
from surehand.robot.arm import Arm
from surehand.robot.frame import Frame
from surehand.robot.poses import Array, transform, unit
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState

KNOCK = 0.04  # metres that a touched object may have shifted
SUBSTANTIAL = 80  # points; a smaller track that vanishes was noise, and no sign of change
SHELTERS = 2.0  # times the smallest object that a cover measures from corner to corner, with its walls


@dataclass
class Inquiry:
    """What has been established about the present step's words. The next step starts a new one."""

    attempts: list[Attempt] = field(default_factory=list)
    eliminated: set[int] = field(default_factory=set)
    asked: bool = False
    meant: int | None = None
    force: float | None = None
    """The grip force that a diagnosis calls for."""


class Belief:
    def __init__(
        self, arm: Arm, matcher: Matcher, segmenter: Segmenter | None = None, cell: Profile | None = None
    ) -> None:
        """`cell` gives the workspace, the bin and the fixtures, where they are not those of the arm's profile."""
        self.arm, self.profile, self.matcher, self._segmenter = arm, cell or arm.profile, matcher, segmenter
        self.voxels = Voxels(grid_for(self.profile.workspace))
        self.tracks = Tracks()
        self.views: list[View] = []
        self.current_views: list[View] = []
        """The views since the scene last changed. Taking one of these again can show nothing new."""
        self.probes: list[Probe] = []
        self.held: Held | None = None
        self.in_bin = np.empty((0, 3))
        """Points last seen on things in the bin."""
        self.changes = 0
        """How often the scene was found changed by someone else."""
        self.inquiry = Inquiry()
        self._space: Space | None = None

    @property
    def grip_force(self) -> float:
        return self.inquiry.force or self.profile.gripper.grip_force

    def observe(self, frame: Frame) -> View:
        """Work a frame into a view, without believing it yet."""
        return observe(frame, self.arm, self._segmenter)

    def glance(self, frame: Frame) -> Glance:
        return glance(frame, self.arm)

    def add(self, view: View) -> None:
        for gone in self.tracks.update(view):
            if len(gone.cloud.points) >= SUBSTANTIAL and not gone.disturbed:
                self.vanished(gone)
            self.voxels.forget(self.voxels.grid.marked(gone.cloud.points))
        self.voxels.fuse(view)
        self.views.append(view)
        self.current_views.append(view)
        for track in self.tracks.by_id.values():
            roomy = track.cloud.diameter > SHELTERS * self.profile.smallest_object
            track.hollow = roomy and self.matcher.odds(track, "cover") > 0

    def space(self) -> Space:
        tracks = self.tracks.by_id.values()
        if self._space is None or not self._space.is_of(self.voxels, tracks, self.profile):
            self._space = Space(self.voxels, tracks, self.profile)
        return self._space

    def lifted(self, held: Held, space: Space) -> None:
        """An object has left its place. What it was seen to fill is empty, and what it hid is still unseen."""
        own = space.own(held.track)
        seen = (space.owner == held.track.id) | (own & (space.state == OCCUPIED))
        self.voxels.state[own if held.track.hollow else seen] = UNSEEN if held.track.hollow else FREE
        del self.tracks.by_id[held.track.id]
        self.held = held
        if held.covering:
            self.current_views = []

    def set_down(self, offset: Array) -> None:
        """The held object stands again, `offset` from where it was."""
        assert self.held is not None
        track, self.held = self.held.track, None
        self.shift(track, offset)

    def shift(self, track: Track, offset: Array) -> None:
        track.cloud = replace(track.cloud, points=track.cloud.points + offset)
        self.tracks.by_id[track.id] = track
        track.hanging = track.hanging and track.cloud.bottom > RAISED
        space = self.space()
        self.voxels.state[space.prism(track.cloud, 0.0, space.base_of(track)) & (self.voxels.state == FREE)] = UNSEEN
        self.voxels.state[self.voxels.grid.marked(track.cloud.points)] = OCCUPIED

    def lost(self, height: float) -> None:
        """An object of this height may now be anywhere: nothing lower is known to be empty."""
        self._forget((self.voxels.grid.centers[..., 2] < height) & (self.voxels.state == FREE))
        self.current_views, self.probes = [], []

    def vanished(self, track: Track) -> None:
        """Someone has moved an object."""
        self.tracks.by_id.pop(track.id, None)
        self._forget(self.space().prism(track.cloud, VOXEL, track.cloud.bottom - VOXEL, above=VOXEL))
        self.lost(track.cloud.top)
        self.changes += 1

    def touched(self, state: RobotState, payload: Array | None = None) -> None:
        """The arm was stopped by contact: something solid lies against the side that was pushed.

        `payload` holds the spheres, in the tool frame, of what it carries.
        """
        spheres = self.arm.gripper_skin(state.gripper_width) if payload is None else payload
        skin, ahead = transform(self.arm.tool_pose(state.joints), spheres[:, :3]), -unit(state.force)
        suspect = self.voxels.grid.marked(skin + VOXEL * ahead) & self.space().unknown
        if not suspect.any():  # the camera missed it, as it may a pane seen edge-on: blame the leading edge
            suspect = self.voxels.grid.marked(skin[skin @ ahead > (skin @ ahead).max() - 2 * VOXEL] + VOXEL * ahead)
            self.voxels.state[suspect] = OCCUPIED
        # Among depth holes this would condemn far more than was touched; the probe's own record serves there.
        self.voxels.state[suspect & ~self.voxels.hole] = OCCUPIED

    def make_room(self, state: RobotState) -> None:
        """Forgetting has left the gripper in unseen space. Nothing can be where it is, nor in the wrist above it."""
        skin = transform(self.arm.tool_pose(state.joints), self.arm.gripper_skin(state.gripper_width)[:, :3])
        body = self.voxels.grid.marked(np.concatenate([skin, self.arm.sweep(state.joints[None])[0][0, :, :3]]))
        self.voxels.sweep(
            self.voxels.grid.centers[np.logical_or.accumulate(binary_dilation(body, iterations=4), axis=2)]
        )

    def _forget(self, region: Array) -> None:
        # Unseen air that held nothing up stays empty, though what is forgotten beneath it could now support things.
        self.voxels.state[(self.voxels.state == UNSEEN) & ~self.space().blocked] = FREE
        self.voxels.forget(region)

    def disturb(self, track: Track) -> None:
        """The robot touched an object and does not hold it: what was seen round it holds no more."""
        track.disturbed, self.current_views = True, []
        self.tracks.by_id[track.id] = track
        region = self.space().prism(track.cloud, KNOCK, 0.0, above=VOXEL)
        self._forget(region & (self.voxels.state != OCCUPIED))

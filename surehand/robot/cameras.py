"""The cameras of a profile: one on the wrist, and any that are fixed in the cell."""

import math
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, TypeAdapter, ValidationError, field_validator, model_validator

from surehand.robot.frame import project
from surehand.robot.lens import Lens
from surehand.robot.poses import UNIT_TOLERANCE, Array, angle_between, look_at, pose, quaternion_of, shifted
from surehand.robot.profiles.cameras import FIXED_DEFAULTS, fill_in
from surehand.robot.values import IF_GIVEN, Box, Length, Offset, Position, Record, Size, Vec3

HOUSING_SETBACK = 0.001  # metres behind the lens, so that a simulated camera does not see its own housing
MIN_AIM_DISTANCE = 0.01  # metres; two points that are closer define no viewing direction
SAME_CAMERA_DISTANCE, SAME_CAMERA_ANGLE = 0.06, np.radians(6)  # metres and radians; more than levelling moves a pose
_TWO_POINTS = TypeAdapter(tuple[Position, Position])


class Optics(Record):
    """The lens calibration that was read from a camera's file `intrinsics`."""

    K: tuple[Vec3, Vec3, Vec3]
    distortion: tuple[float, ...]
    model: str


class AnyCamera(Record):
    """An RGB-D camera: its optical frame's pose in the frame that carries it, its image, and its housing's size."""

    position: Position
    quaternion: tuple[float, float, float, float]
    housing: Size
    width: Annotated[int, Field(ge=32, le=4096)]
    height: Annotated[int, Field(ge=32, le=4096)]
    focal_px: PositiveFloat
    min_range: Length
    frame: str | None = IF_GIVEN
    optics: Optics | None = IF_GIVEN
    housing_shift: Offset | None = IF_GIVEN
    """Metres along the optical x axis from the lens to the centre of the housing."""

    def at(self, T_mount_camera: Array) -> Self:
        """Return a copy of the camera with another pose in the frame that carries it."""
        position, quaternion = T_mount_camera[:3, 3].tolist(), quaternion_of(T_mount_camera).tolist()
        return self.model_copy(update={"position": tuple(position), "quaternion": tuple(quaternion)})

    @property
    def lens(self) -> Lens:
        """The lens model of the raw images. A driver passes raw images through `lens.undistort`."""
        return _lens(self)

    @property
    def K(self) -> Array:
        """The (3, 3) intrinsic matrix of the undistorted images, which a `Frame` holds."""
        if self.optics is not None:
            return self.lens.pinhole_K((self.width, self.height))
        f = self.focal_px
        return np.array([[f, 0.0, (self.width - 1) / 2], [0.0, f, (self.height - 1) / 2], [0.0, 0.0, 1.0]])

    def in_view(self, T_base_camera: Array, points: Array) -> Array:
        """Return which points (N, 3) lie in the image and beyond the near limit, whatever may hide them."""
        pixels, depth = project(self.K, T_base_camera, points)
        return (depth > self.min_range) & ((pixels >= 0) & (pixels <= (self.width - 1, self.height - 1))).all(axis=1)

    def _housing_behind(self, T_camera: Array) -> Array:
        behind = self.housing[2] / 2 + HOUSING_SETBACK
        return shifted(T_camera, T_camera[:3, 0] * (self.housing_shift or 0.0) - T_camera[:3, 2] * behind)


class Camera(AnyCamera):
    """The wrist camera. Its pose is in the tool frame."""

    @property
    def T_tool_camera(self) -> Array:
        return pose(self.position, self.quaternion)

    def housing_pose(self, T_hand_tool: Array) -> Array:
        """Return the pose of the housing's centre in the frame in which the tool frame is given."""
        return self._housing_behind(T_hand_tool @ self.T_tool_camera)


class FixedCamera(AnyCamera):
    """A camera that stands still in the cell. Its pose is in the base frame."""

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, table: Any) -> Any:
        """Fill in the defaults, and turn `look_at` into the quaternion of a camera whose horizon is level."""
        if not isinstance(table, dict):
            return table
        table = fill_in(table, FIXED_DEFAULTS)
        if ("look_at" in table) == ("quaternion" in table):
            raise ValueError("give its position with either look_at = [x, y, z] or quaternion, or else hand_eye")
        if "look_at" in table:
            try:
                eye, target = _TWO_POINTS.validate_python((table.get("position"), table.pop("look_at")))
            except ValidationError:
                raise ValueError("position and look_at must each be [x, y, z], within 5 m of the base") from None
            if not np.linalg.norm(np.subtract(eye, target)) > MIN_AIM_DISTANCE:
                raise ValueError("look_at must be a point in front of the camera, not its own position")
            table["quaternion"] = quaternion_of(look_at(eye, target)).tolist()
        return table

    @field_validator("quaternion")
    @classmethod
    def _unit(cls, quaternion: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(quaternion) - 1) > UNIT_TOLERANCE:
            raise ValueError("it must have length 1, in the order x, y, z, w")
        return quaternion

    @field_validator("position")
    @classmethod
    def _above_table(cls, position: Position) -> Position:
        if position[2] <= 0:
            raise ValueError("the camera must be above the table top, which is z = 0 in the base frame")
        return position

    @property
    def T_base_camera(self) -> Array:
        return pose(self.position, self.quaternion)

    def is_at(self, T_base_camera: Array) -> bool:
        """Whether a frame with this pose is this camera's, allowing for the correction against the table's plane."""
        near = math.dist(self.position, T_base_camera[:3, 3].tolist()) < SAME_CAMERA_DISTANCE
        return near and angle_between(self.T_base_camera, T_base_camera) < SAME_CAMERA_ANGLE

    @property
    def bounds(self) -> Box:
        """A box around the housing, which the arm must not hit."""
        T = self._housing_behind(self.T_base_camera)
        half = np.abs(T[:3, :3]) @ self.housing / 2
        return Box.model_construct(low=tuple((T[:3, 3] - half).tolist()), high=tuple((T[:3, 3] + half).tolist()))


@lru_cache(maxsize=8)
def _lens(camera: AnyCamera) -> Lens:
    """Build the camera's lens. The result is cached, because its undistortion maps take tens of milliseconds."""
    optics = camera.optics.model_dump() if camera.optics else {"K": camera.K}
    return Lens(**optics, size=(camera.width, camera.height), frame=camera.frame)

"""A robot profile: everything that is particular to one arm and its cell, read from a TOML file."""

import importlib.util
import itertools
import math
import warnings
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from surehand.errors import InputError, describe, pick
from surehand.instruction import place_name_problem
from surehand.robot import calibrated
from surehand.robot.base_pose import BasePose
from surehand.robot.cameras import AnyCamera, Camera, FixedCamera
from surehand.robot.formats.urdf_file import PACKAGE_SCHEME
from surehand.robot.gripper import Gripper as Gripper
from surehand.robot.limits import Limits
from surehand.robot.poses import Array
from surehand.robot.profile_file import BUILT_IN as BUILT_IN
from surehand.robot.profile_file import built_in_file, camera_tables, is_name, read_with_bases
from surehand.robot.profiles.cameras import apply_preset
from surehand.robot.remote_settings import RemoteSettings
from surehand.robot.ros_settings import RosSettings
from surehand.robot.values import IF_GIVEN, Box, Length, Named, Record, plain_name
from surehand.robot.values import Vec3 as Vec3

DEFAULT_PROFILE = "panda"


class Joint(Record):
    """A revolute joint's limits and home position, in radians, seconds and newton metres."""

    name: str
    range: tuple[float, float]
    velocity: PositiveFloat
    acceleration: PositiveFloat
    jerk: PositiveFloat
    effort: PositiveFloat
    home: float

    @model_validator(mode="after")
    def _home_in_range(self) -> Self:
        if not self.range[0] <= self.home <= self.range[1]:
            raise ValueError(f"home {self.home} of {self.name} is outside its range {self.range}; both are radians")
        return self


class Bin(Box):
    """An open container: `low` and `high` bound its inside."""

    wall: Length = 0.01

    def walls(self) -> list[Box]:
        """Return the four sides, and then the floor if it is raised above the table."""
        (x0, y0, z0), (x1, y1, z1), w = self.low, self.high, self.wall
        floor = [Box(low=(x0 - w, y0 - w, max(z0 - w, 0.0)), high=(x1 + w, y1 + w, z0))] if z0 > 0 else []
        return [
            Box(low=(x0 - w, y0 - w, z0), high=(x0, y1 + w, z1)),
            Box(low=(x1, y0 - w, z0), high=(x1 + w, y1 + w, z1)),
            Box(low=(x0, y0 - w, z0), high=(x1, y0, z1)),
            Box(low=(x0, y1, z0), high=(x1, y1 + w, z1)),
            *floor,
        ]


_PLACES = TypeAdapter[dict[str, Bin]](Named[Bin])  # its errors give the name of the place


class Motion(Record):
    """How fast the planner moves the arm, and the force at which a motion stops."""

    speed_fraction: Annotated[float, Field(gt=0, le=1)]
    tool_speed: PositiveFloat
    approach_speed: PositiveFloat
    contact_force: PositiveFloat
    least_standoff: Annotated[float, Field(ge=0.03, lt=0.1)] | None = IF_GIVEN
    """The shortest straight approach and lift, in metres, for a grasp at which the usual length is out of reach."""


class Profile(Record):
    """An arm and its cell. docs/robot.md lists every key. The table top is z = 0 in the base frame."""

    version: Literal[1] = 1
    name: str
    urdf: str
    urdf_prefix: tuple[str, str] | None = IF_GIVEN
    """The prefix of the URDF's link and joint names, and the prefix that the profile and the driver use instead."""
    never_collide: tuple[tuple[str, str], ...] = ()
    joints: Annotated[tuple[Joint, ...], Field(min_length=6)]
    gripper: Gripper
    camera: Camera | None = IF_GIVEN
    """The wrist camera, if the arm has one."""
    cameras: Named[FixedCamera] = Field(default={}, validate_default=True, exclude_if=lambda cameras: not cameras)
    """The fixed cameras, by name."""
    motion: Motion
    workspace: Box
    smallest_object: Length
    bin: Bin | None = IF_GIVEN
    """The container that "the bin" means, if the cell has one."""
    places: tuple[tuple[str, Bin], ...] | None = IF_GIVEN
    """Further open containers, each with the name that instructions use for it. Read them through `containers`."""
    fixtures: tuple[Box, ...] = ()
    base: BasePose | None = IF_GIVEN
    """Where the arm stands, if it belongs to a team. Every other key stays in the arm's own base frame."""
    safety: Limits | None = IF_GIVEN
    ros: RosSettings | None = IF_GIVEN
    remote: RemoteSettings | None = IF_GIVEN

    @field_validator("camera", "bin", "base", mode="before")
    @classmethod
    def _switched_off(cls, table: object) -> object:
        """Read a key such as `bin = false` as none. TOML has no null with which to remove an inherited table."""
        return None if table is False else table

    @field_validator("places", mode="before")
    @classmethod
    def _places_from_tables(cls, places: Any) -> Any:
        """Store the tables as pairs, since a profile must be hashable."""
        if places is None or isinstance(places, tuple):
            return places
        return tuple(_PLACES.validate_python(places).items()) or None

    @field_serializer("places")
    def _places_as_tables(self, places: tuple[tuple[str, Bin], ...] | None) -> dict[str, Bin]:
        return dict(places or ())

    @model_validator(mode="after")
    def _workspace_on_table(self) -> Self:
        if self.workspace.low[2] != 0:
            raise ValueError("workspace.low must have z = 0, the table top")
        return self

    @model_validator(mode="after")
    def _bin_apart(self) -> Self:
        if self.bin_in_workspace:
            raise ValueError("the bin overlaps the workspace, so what was delivered would be picked again; move one")
        return self

    @model_validator(mode="after")
    def _places_apart(self) -> Self:
        for name, place in self.places or ():
            if name == "bin":
                raise ValueError('a place cannot be called "bin"; describe the bin under [bin], or choose another name')
            if problem := place_name_problem(name, [other for other, _ in self.places or () if other != name]):
                raise ValueError(f"the place {name!r} needs another name: {problem}")
            if place.low[2] < 0:
                raise ValueError(f"the floor of the place {name!r} is below the table top; give its low a z from 0 up")
        for (first, a), (second, b) in itertools.combinations(self.containers.items(), 2):
            if a.overlaps_from_above(b):
                raise ValueError(f"the containers {first!r} and {second!r} overlap when seen from above; move one")
        return self

    @model_validator(mode="after")
    def _has_a_camera(self) -> Self:
        if self.camera is None and not self.cameras:
            raise ValueError("the robot has no camera; describe a wrist [camera], or a fixed one as [cameras.NAME]")
        return self

    @property
    def bin_in_workspace(self) -> bool:
        """Whether the bin and the workspace overlap when seen from above."""
        return self.bin is not None and self.bin.overlaps_from_above(self.workspace)

    def wrist_camera(self) -> Camera:
        """Return `camera`, for work that cannot be done without it. Raises `InputError` if the arm has none."""
        if self.camera is None:
            fixed = ", ".join(self.cameras)
            raise InputError(f"The profile {self.name} has no wrist camera, only fixed cameras: {fixed}.")
        return self.camera

    def camera_name(self, name: str) -> str:
        """Return a fixed camera's name as the profile spells it. Raises `InputError` if there is no such camera."""
        return pick("fixed camera", plain_name(str(name)), self.cameras)

    def fixed_camera_at(self, T_base_camera: Array) -> FixedCamera | None:
        """Return the fixed camera that takes frames from this pose, or None if the pose is another camera's."""
        near = (camera for camera in self.cameras.values() if camera.is_at(T_base_camera))
        return min(near, key=lambda camera: math.dist(camera.position, T_base_camera[:3, 3]), default=None)

    def known_floors(self, T_base_camera: Array) -> list[Box]:
        """Return the boxes in which a camera at this pose should find the table top, to check its depth against.

        A fixed camera may watch only a container, so for one the containers that stand on the table count too.
        """
        others = self.containers.values() if self.fixed_camera_at(T_base_camera) else ()
        return [box for box in (self.workspace, *others) if box.low[2] == 0]

    @property
    def camera_names(self) -> list[str | None]:
        """The names of the fixed cameras, and then None for the wrist camera if there is one."""
        return [*self.cameras, *([None] if self.camera else [])]

    @property
    def main_camera(self) -> AnyCamera:
        """The wrist camera, or else the first fixed camera."""
        return self.camera or next(iter(self.cameras.values()))

    @property
    def containers(self) -> dict[str, Bin]:
        """The bin, if there is one, and every other place, by name."""
        return ({"bin": self.bin} if self.bin else {}) | dict(self.places or ())

    @property
    def walls(self) -> list[Box]:
        """The walls of all containers."""
        return [wall for container in self.containers.values() for wall in container.walls()]

    @property
    def home(self) -> Array:
        return self.per_joint("home")

    def per_joint(self, key: str) -> Array:
        """Return one field of every joint as an array, such as `per_joint("velocity")`."""
        return np.array([getattr(joint, key) for joint in self.joints])

    @property
    def obstacles(self) -> list[Box]:
        """The boxes that the planner avoids, apart from the table: solids, fixed cameras and keep-out zones."""
        housings = (camera.bounds for camera in self.cameras.values())
        return [*self.solids, *housings, *(self.safety.keep_out if self.safety else ())]

    @property
    def solids(self) -> list[Box]:
        """The known solids of the cell, apart from the table."""
        return [*self.walls, *self.fixtures]

    def urdf_name(self, name: str) -> str:
        """Return the profile's name for a link or a joint of the URDF."""
        old, new = self.urdf_prefix or ("", "")
        already_renamed = name.startswith(new) and new.startswith(old)
        return name if already_renamed or not name.startswith(old) else new + name.removeprefix(old)

    def urdf_path(self) -> Path:
        """Return the URDF file. `package://NAME/...` is a file inside the installed Python package NAME."""
        path = Path(self.urdf)
        if self.urdf.startswith(PACKAGE_SCHEME):
            package, _, rest = self.urdf.removeprefix(PACKAGE_SCHEME).partition("/")
            found = importlib.util.find_spec(package) if package.isidentifier() else None
            if found is None or not found.submodule_search_locations:
                raise InputError(
                    f"The profile's urdf {self.urdf} was not found: the Python package {package!r} is not installed, "
                    "and no ROS workspace in AMENT_PREFIX_PATH holds the file. Install the package or source the "
                    "workspace."
                )
            path = Path(found.submodule_search_locations[0]) / rest
        if not path.is_file():
            raise InputError(f"The profile's urdf {path} does not exist. Give a path relative to the profile.")
        return path


def load_profile(source: str | Path = DEFAULT_PROFILE) -> Profile:
    """Read a built-in profile by name, or a profile file."""
    if isinstance(source, str) and is_name(source, Path()):
        return _built_in(built_in_file(source))
    path = Path(source).expanduser()
    data = read_with_bases(path)
    try:
        profile = _with_calibration(data)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}. Units are metres and radians; see docs/robot.md.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    _warn_of_blind_cameras(profile, path)
    return profile


def _with_calibration(data: dict[str, Any]) -> Profile:
    """Validate the profile, after applying each camera's `preset` and its files `intrinsics` and `hand_eye`."""
    mounts = []
    for key, camera in camera_tables(data):
        apply_preset(camera, key)
        files = calibrated.take_files(camera, key)
        if "intrinsics" in files:
            camera.update(calibrated.lens_keys(files["intrinsics"]) | camera)
        if "hand_eye" in files:  # the file names frames of the robot, so the rest of the profile is needed to read it
            camera.update(position=(0, 0, 1), quaternion=(0, 0, 0, 1))
            mounts.append((camera, files["hand_eye"]))
    rest = Profile.model_validate(data)
    for camera, path in mounts:
        urdf, gripper = rest.urdf_path(), rest.gripper
        if camera is data.get("camera"):
            frames = calibrated.fixed_links(urdf, gripper.link, gripper.T_link_tool, rest.urdf_name)
            frames[gripper.tool_frame or "tool"] = np.eye(4)
            camera.update(calibrated.mount_keys(path, frames, camera.get("frame")))
        else:
            frames = calibrated.base_links(urdf, rest.urdf_name)
            camera.update(calibrated.fixed_mount_keys(path, frames, camera.get("frame")))
    return Profile.model_validate(data) if mounts else rest


def _warn_of_blind_cameras(profile: Profile, path: Path) -> None:
    floors = np.concatenate([box.floor_points() for box in (profile.workspace, *profile.containers.values())])
    for name, camera in profile.cameras.items():
        if not camera.in_view(camera.T_base_camera, floors).any():
            warnings.warn(
                f"{path}: the camera {name!r} sees neither the workspace nor a container. Its quaternion must be that "
                "of the optical frame (z forward, y down), in the order x, y, z, w. Or aim it with look_at.",
                stacklevel=3,
            )


@cache
def _built_in(path: Path) -> Profile:
    return load_profile(path)

"""A robot profile: everything that is particular to one arm and its cell, read from a TOML file."""

import importlib.util
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, field_serializer, field_validator, model_validator

from surehand.errors import InputError, describe, pick
from surehand.files import read_toml
from surehand.robot import calibrated
from surehand.robot.formats.urdf_file import PACKAGE_SCHEME, find_ros_file
from surehand.robot.lens import Lens
from surehand.robot.limits import Limits
from surehand.robot.poses import Array, pose, quaternion_of, shifted
from surehand.robot.profiles.cameras import PRESET_KEYS, apply_preset
from surehand.robot.ros_settings import RosSettings
from surehand.robot.values import Box, Length, Offset, Position, Record, Size, Vec3

BUILT_IN = Path(__file__).parent / "profiles"
DEFAULT_PROFILE = "panda"
DEFAULT_FINGER_TIP = 0.013  # metres past the tool frame, if the profile gives no `finger_tip`
HOUSING_SETBACK = 0.001  # metres behind the lens, so that a simulated camera does not see its own housing

# An optional key is left out of the dump when unset. Certificates hash the dump, so a new key must not change it.
_IF_GIVEN = Field(default=None, exclude_if=lambda value: value is None)
# Settings that can be given in two ways: the table, one key, and the keys that are the alternative to that key.
_ALTERNATIVE_KEYS = (
    *(("camera", file, typed) for file, typed in calibrated.REPLACED.items()),
    ("gripper", "finger_joints", ("finger_boxes", "palm_boxes")),
)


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


class Gripper(Record):
    """A parallel gripper. Its tool frame is between the pads, with z along the approach and y along the opening."""

    link: str
    tool_position: Position
    tool_quaternion: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)
    finger_joints: tuple[str, str] | None = _IF_GIVEN
    max_width: Length
    speed: PositiveFloat
    max_force: PositiveFloat
    grip_force: PositiveFloat
    pad_size: tuple[Length, Length]
    finger_reach: Length
    tool_frame: str | None = _IF_GIVEN
    finger_tip: Length | None = _IF_GIVEN
    finger_boxes: tuple[Box, ...] | None = _IF_GIVEN
    """An alternative to `finger_joints`: the closed +y finger in the tool frame. The -y finger is a copy, turned."""
    palm_boxes: tuple[Box, ...] | None = _IF_GIVEN

    @property
    def tip(self) -> float:
        """How far the fingertips can reach past the tool frame, in metres."""
        return self.finger_tip or max((box.high[2] for box in self.finger_boxes or ()), default=DEFAULT_FINGER_TIP)

    @property
    def slides(self) -> tuple[str, str]:
        """The two sliding joints of the model: the URDF's own, or those that carry `finger_boxes`."""
        return self.finger_joints or ("surehand/finger0", "surehand/finger1")

    @property
    def T_link_tool(self) -> Array:
        return pose(self.tool_position, self.tool_quaternion)

    @model_validator(mode="after")
    def _force_in_range(self) -> Self:
        if self.grip_force > self.max_force:
            raise ValueError(f"grip_force {self.grip_force} exceeds max_force {self.max_force}")
        return self

    @model_validator(mode="after")
    def _one_kind_of_finger(self) -> Self:
        if bool(self.finger_joints) == bool(self.finger_boxes):
            raise ValueError("give either finger_joints, if the URDF has two sliding fingers, or else finger_boxes")
        if self.palm_boxes and not self.finger_boxes:
            raise ValueError("palm_boxes go with finger_boxes; with finger_joints the URDF gives the palm's shape")
        if self.finger_boxes and min(box.low[1] for box in self.finger_boxes) != 0:
            raise ValueError("finger_boxes are the finger on the +y side when closed, so their least y must be 0")
        return self


class Optics(Record):
    """The lens calibration that was read from the file `camera.intrinsics`."""

    K: tuple[Vec3, Vec3, Vec3]
    distortion: tuple[float, ...]
    model: str


class Camera(Record):
    """The wrist camera: its optical frame's pose in the tool frame, its image, and the size of its housing."""

    position: Position
    quaternion: tuple[float, float, float, float]
    housing: Size
    width: Annotated[int, Field(ge=32, le=4096)]
    height: Annotated[int, Field(ge=32, le=4096)]
    focal_px: PositiveFloat
    min_range: Length
    frame: str | None = _IF_GIVEN
    optics: Optics | None = _IF_GIVEN
    housing_shift: Offset | None = _IF_GIVEN
    """Metres along the optical x axis from the lens to the centre of the housing."""

    @property
    def T_tool_camera(self) -> Array:
        return pose(self.position, self.quaternion)

    def housing_pose(self, T_hand_tool: Array) -> Array:
        """Return the pose of the housing's centre in the frame in which the tool frame is given."""
        T = T_hand_tool @ self.T_tool_camera
        behind = self.housing[2] / 2 + HOUSING_SETBACK
        return shifted(T, T[:3, 0] * (self.housing_shift or 0.0) - T[:3, 2] * behind)

    def at(self, T_tool_camera: Array) -> Self:
        """Return a copy of the camera that is mounted at `T_tool_camera`."""
        position, quaternion = T_tool_camera[:3, 3].tolist(), quaternion_of(T_tool_camera).tolist()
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


@lru_cache(maxsize=4)
def _lens(camera: Camera) -> Lens:
    """Build the camera's lens. The result is cached, because its undistortion maps take tens of milliseconds."""
    optics = camera.optics.model_dump() if camera.optics else {"K": camera.K}
    return Lens(**optics, size=(camera.width, camera.height), frame=camera.frame)


class Bin(Box):
    """An open box on the table: `low` and `high` bound its inside."""

    wall: Length = 0.01

    def walls(self) -> list[Box]:
        (x0, y0, z0), (x1, y1, z1), w = self.low, self.high, self.wall
        return [
            Box(low=(x0 - w, y0 - w, z0), high=(x0, y1 + w, z1)),
            Box(low=(x1, y0 - w, z0), high=(x1 + w, y1 + w, z1)),
            Box(low=(x0, y0 - w, z0), high=(x1, y0, z1)),
            Box(low=(x0, y1, z0), high=(x1, y1 + w, z1)),
        ]


class Motion(Record):
    """How fast the planner moves the arm, and the force at which a motion stops."""

    speed_fraction: Annotated[float, Field(gt=0, le=1)]
    tool_speed: PositiveFloat
    approach_speed: PositiveFloat
    contact_force: PositiveFloat
    least_standoff: Annotated[float, Field(ge=0.03, lt=0.1)] | None = _IF_GIVEN
    """The shortest straight approach and lift, in metres, for a grasp at which the usual length is out of reach."""


class Profile(Record):
    """An arm and its cell. docs/robot.md lists every key. The table top is z = 0 in the base frame."""

    version: Literal[1] = 1
    name: str
    urdf: str
    urdf_prefix: tuple[str, str] | None = _IF_GIVEN
    """The prefix of the URDF's link and joint names, and the prefix that the profile and the driver use instead."""
    never_collide: tuple[tuple[str, str], ...] = ()
    joints: Annotated[tuple[Joint, ...], Field(min_length=6)]
    gripper: Gripper
    camera: Camera
    motion: Motion
    workspace: Box
    smallest_object: Length
    bin: Bin
    places: tuple[tuple[str, Bin], ...] | None = _IF_GIVEN
    """Further open containers, each with the name that instructions use for it. Read them through `containers`."""
    fixtures: tuple[Box, ...] = ()
    safety: Limits | None = _IF_GIVEN
    ros: RosSettings | None = _IF_GIVEN

    @field_validator("places", mode="before")
    @classmethod
    def _places_from_tables(cls, places: Any) -> Any:
        """Store the tables as pairs, since a profile must be hashable."""
        if not isinstance(places, dict):
            return places
        return tuple((" ".join(name.lower().split()), box) for name, box in places.items()) or None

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

    @property
    def bin_in_workspace(self) -> bool:
        """Whether the bin and the workspace overlap when seen from above."""
        return all(
            self.bin.low[i] < self.workspace.high[i] and self.workspace.low[i] < self.bin.high[i] for i in (0, 1)
        )

    @property
    def containers(self) -> dict[str, Bin]:
        """The bin and every other place, by name."""
        return {"bin": self.bin, **dict(self.places or ())}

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
        """The boxes that the planner avoids, apart from the table: the cell's solids and the keep-out zones."""
        return [*self.solids, *(self.safety.keep_out if self.safety else ())]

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
    if isinstance(source, str) and _is_name(source, Path()):
        return _built_in(_built_in_file(source))
    path = Path(source).expanduser()
    data = _read_with_bases(path, ())
    try:
        return _with_calibration(data)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}. Units are metres and radians; see docs/robot.md.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_name(source: str, folder: Path) -> bool:
    return not Path(source).suffix and not (folder / source).is_file()


def _built_in_file(name: str) -> Path:
    return BUILT_IN / f"{pick('profile', name, sorted(path.stem for path in BUILT_IN.glob('*.toml')))}.toml"


def _read_with_bases(path: Path, extended_by: tuple[Path, ...]) -> dict[str, Any]:
    """Return a file's keys merged over those of the profile that it extends.

    `extended_by` holds the files that extend this file, directly or not, so that a cycle can be detected.
    """
    data = read_toml(path)
    _make_paths_absolute(data, path.parent)
    if "extends" not in data:
        _refuse_nested_extends(data, path)
        return data
    source, extended_by = data.pop("extends"), (*extended_by, path.resolve())
    try:
        if not isinstance(source, str) or not source.strip():
            raise InputError('give one built-in name or one path, in quotes, such as extends = "panda".')
        file = _built_in_file(source) if _is_name(source, path.parent) else path.parent / Path(source).expanduser()
        if file.resolve() in extended_by:
            circle = " -> ".join(step.name for step in (*extended_by[extended_by.index(file.resolve()) :], file))
            raise InputError(f"the profiles extend each other in a circle ({circle}). Remove one `extends`.")
        base = _read_with_bases(file, extended_by)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    _drop_replaced_keys(base, data)
    return _merged(base, data)


def _drop_replaced_keys(base: dict[str, Any], given: dict[str, Any]) -> None:
    """Remove from `base` each setting that `given` makes in another way. A new preset replaces the camera's model."""
    for name, one, others in _ALTERNATIVE_KEYS:
        if isinstance(inherited := base.get(name), dict) and isinstance(own := given.get(name), dict):
            for key in others if one in own else [one] if own.keys() & others else []:
                inherited.pop(key, None)
    if isinstance(inherited := base.get("camera"), dict) and isinstance(own := given.get("camera"), dict):
        for key in (*PRESET_KEYS, "intrinsics") if "preset" in own else ():
            inherited.pop(key, None)


def _refuse_nested_extends(data: dict[str, Any], path: Path) -> None:
    """Refuse an `extends` that was written below a table's header, and so became part of that table."""
    for name, table in data.items():
        if isinstance(table, dict) and "extends" in table:
            raise InputError(f"{path}: `extends` is inside the table [{name}]. Move it above the first table.")


def _make_paths_absolute(data: dict[str, Any], folder: Path) -> None:
    """Make a file's paths absolute, so that they keep their meaning in a profile that extends it."""
    for table, key in ((data, "urdf"), *((data.get("camera"), key) for key in calibrated.REPLACED)):
        if not (isinstance(table, dict) and isinstance(name := table.get(key), str)):
            continue
        in_package = name.startswith(PACKAGE_SCHEME)
        table[key] = str((find_ros_file(name) or name) if in_package else (folder / Path(name).expanduser()).resolve())


def _merged(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Merge tables key by key. Any other value in `given`, a list too, replaces the value in `base`."""
    both = [key for key, value in given.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return base | given | {key: _merged(base[key], given[key]) for key in both}


def _with_calibration(data: dict[str, Any]) -> Profile:
    """Validate the profile, after applying `camera.preset` and the files `camera.intrinsics` and `camera.hand_eye`."""
    camera = data.get("camera", {})
    if isinstance(camera, dict):
        apply_preset(camera)
    files = calibrated.take_files(camera) if isinstance(camera, dict) else {}
    if "intrinsics" in files:
        camera.update(calibrated.lens_keys(files["intrinsics"]) | camera)
    if "hand_eye" in files:
        rest = Profile.model_validate(data | {"camera": camera | {"position": (0, 0, 0), "quaternion": (0, 0, 0, 1)}})
        frames = calibrated.fixed_links(rest.urdf_path(), rest.gripper.link, rest.gripper.T_link_tool, rest.urdf_name)
        frames[rest.gripper.tool_frame or "tool"] = np.eye(4)
        camera.update(calibrated.mount_keys(files["hand_eye"], frames, rest.camera.frame))
    return Profile.model_validate(data)


@cache
def _built_in(path: Path) -> Profile:
    return load_profile(path)

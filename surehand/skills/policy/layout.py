"""`PolicyLayout`: what a learned policy is shown, and what its actions mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator, model_validator
from scipy.spatial.transform import Rotation

from surehand.errors import InputError, describe
from surehand.files import read_toml
from surehand.robot.arm import Arm
from surehand.robot.poses import Array, from_rotation, quaternion_of
from surehand.robot.profile import Profile
from surehand.robot.protocol import RobotState
from surehand.robot.values import Position, Record

FORMAT = 1
MAX_HORIZON = 1000  # steps in one chunk
MAX_IK_JUMP = 1.0  # radians; a larger change of a joint in one step of the tool means that the arm would flip


class PolicyLayout(Record):
    """The defaults are those of openpi's DROID policies. An empty key leaves that entry out. See docs/policies.md."""

    wrist_image: str = "observation/wrist_image_left"
    exterior_image: str = "observation/exterior_image_1_left"
    joints: str = "observation/joint_position"
    gripper: str = "observation/gripper_position"
    tool_state: str = ""
    prompt: str = "prompt"
    exterior_camera: str = ""
    """The fixed camera that gives the exterior image. The default is the profile's first."""
    image_size: Annotated[int, Field(ge=16, le=2048)] = 224
    mirror_images: bool = False
    base_position: Position = (0.0, 0.0, 0.0)
    """Where the robot's base stands in the frame in which `tool_state` is given."""
    actions: Literal["joint_steps", "joint_positions", "tool_steps"] = "joint_steps"
    step: PositiveFloat = 0.2
    """The radians of a joint, or the metres of the tool, that an action of 1 stands for."""
    turn_step: PositiveFloat = 0.5
    """The radians by which an action of 1 turns the tool."""
    open_action: float = 0.0
    shut_action: float = 1.0
    """The gripper does whichever of `open_action` and `shut_action` is nearer to an action's last number."""
    rate: Annotated[float, Field(ge=1, le=200)] = 15.0
    """Steps a second."""
    steps: PositiveInt = 8
    """The steps of a chunk that run before the policy is asked again."""
    timeout: Annotated[float, Field(gt=0, le=3600)] = 5.0
    """The seconds to wait for a chunk."""

    @field_validator("actions", mode="before")
    @classmethod
    def _plain_actions(cls, name: Any) -> Any:
        return "_".join(name.lower().replace("-", " ").split()) if isinstance(name, str) else name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.open_action == self.shut_action:
            raise ValueError("open_action and shut_action must differ")
        keys = (self.wrist_image, self.exterior_image, self.joints, self.gripper, self.tool_state, self.prompt)
        if repeated := [key for key in keys if key and keys.count(key) > 1]:
            raise ValueError(f"two entries of the observation have the key {repeated[0]!r}; rename one")
        return self


def load_layout(source: PolicyLayout | str | Path | None) -> PolicyLayout:
    """Return the layout in a TOML file. None gives the default."""
    if source is None or isinstance(source, PolicyLayout):
        return source or PolicyLayout()
    if not isinstance(source, str | Path):
        raise InputError(f"policy_layout is a TOML file or a surehand.PolicyLayout, not {source!r}.")
    if not (keys := read_toml(path := Path(source).expanduser())):
        raise InputError(f"{path} holds no keys. For DROID's layout, give no file.")
    if (version := keys.pop("version", FORMAT)) not in (FORMAT, str(FORMAT)):
        raise InputError(f"{path} has format {version!r}; this Surehand reads {FORMAT}. Upgrade Surehand.")
    try:
        return PolicyLayout(**keys)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}. docs/policies.md lists the keys.") from None


def cameras_of(layout: PolicyLayout, profile: Profile) -> dict[str, str | None]:
    """Return the camera for each of the layout's images that this robot can take. None is the wrist camera."""
    found: dict[str, str | None] = {}
    if layout.exterior_image and (layout.exterior_camera or profile.cameras):
        found[layout.exterior_image] = profile.camera_name(layout.exterior_camera or next(iter(profile.cameras)))
    if layout.wrist_image and profile.camera is not None:
        found[layout.wrist_image] = None
    return found


def observation_of(
    layout: PolicyLayout, images: Mapping[str, Array], state: RobotState, arm: Arm, prompt: str
) -> dict[str, Any]:
    """Return what the policy is shown. `images` are RGB, by their keys in the layout, and a missing one is black."""
    shut = min(max(1 - state.gripper_width / arm.profile.gripper.max_width, 0.0), 1.0)
    observation = {key: _picture(layout, images.get(key)) for key in (layout.exterior_image, layout.wrist_image) if key}
    entries = {layout.joints: np.array(state.joints, float), layout.gripper: np.array([shut]), layout.prompt: prompt}
    if layout.tool_state:
        entries[layout.tool_state] = _tool_state(layout, state, arm)
    return observation | {key: value for key, value in entries.items() if key}


@dataclass(frozen=True, eq=False)
class Chunk:
    """What a policy proposes to do next."""

    path: Array
    """(steps + 1, n): the joints when the policy was asked, and after each step."""
    shut: Array
    """(steps,): whether the fingers are to be shut during each step."""


class BadChunk(ValueError):
    """The policy's reply is no chunk of actions. The message is a phrase that follows "the policy"."""


def checked_actions(layout: PolicyLayout, reply: Any, joints: int) -> Array:
    """Return a reply as an array (horizon, width), or raise `BadChunk`. A reply may be openpi's `{"actions": ...}`."""
    width = 7 if layout.actions == "tool_steps" else joints + 1
    given: Any = reply.get("actions") if isinstance(reply, Mapping) else reply
    try:
        actions = np.array(given.detach().cpu().double().numpy() if hasattr(given, "detach") else given)
    except (TypeError, ValueError, RuntimeError):
        actions = np.array(None)
    if actions.dtype.kind not in "fiu":
        raise BadChunk(f"returned a {type(reply).__name__} with no array of real numbers, (horizon, {width})")
    if actions.ndim != 2 or actions.shape[1] != width or not 0 < len(actions) <= MAX_HORIZON:
        raise BadChunk(f"returned the shape {actions.shape}, and its layout needs (horizon, {width})")
    if not np.isfinite(actions).all():
        raise BadChunk("returned a NaN or an infinity")
    return actions.astype(float)


def chunk_of(layout: PolicyLayout, actions: Array, joints: Array, arm: Arm) -> Chunk:
    """Return the chunk that checked actions stand for, from `joints`. Steps are clipped to [-1, 1], as in openpi."""
    actions = actions[: 2 * layout.steps]  # the steps beyond those that run serve only for braking and comparing
    moves, fingers = actions[:, :-1], actions[:, -1]
    if layout.actions == "joint_steps":
        moves = joints + layout.step * moves.clip(-1, 1).cumsum(axis=0)
    elif layout.actions == "tool_steps":
        moves = _after_tool_steps(layout, moves.clip(-1, 1), joints, arm)
    middle = (layout.open_action + layout.shut_action) / 2
    return Chunk(np.vstack([joints, moves]), fingers > middle if layout.shut_action > middle else fingers < middle)


def _after_tool_steps(layout: PolicyLayout, steps: Array, joints: Array, arm: Arm) -> Array:
    """Return the joints after each step, which is in the base frame. The arm stays put at a step out of its reach."""
    path = []
    for step, turn in zip(steps, Rotation.from_rotvec(layout.turn_step * steps[:, 3:]).as_matrix(), strict=True):
        T = arm.tool_pose(joints)
        solved = arm.solve(from_rotation(turn @ T[:3, :3], T[:3, 3] + layout.step * step[:3]), joints)
        joints = solved if solved is not None and np.abs(solved - joints).max() < MAX_IK_JUMP else joints
        path.append(joints)
    return np.array(path)


def _tool_state(layout: PolicyLayout, state: RobotState, arm: Arm) -> Array:
    """Return the tool's position, its rotation vector and the two fingers' positions."""
    T = arm.tool_pose(state.joints)
    rotation = Rotation.from_quat(quaternion_of(T)).as_rotvec()
    # A hand that points down is turned by about half a turn, where the shortest rotation vector jumps between signs.
    if rotation[0] < 0 and (angle := np.linalg.norm(rotation)) > np.pi / 2:
        rotation *= 1 - 2 * np.pi / angle
    return np.array([*(T[:3, 3] + layout.base_position), *rotation, state.gripper_width / 2, -state.gripper_width / 2])


def _picture(layout: PolicyLayout, rgb: Array | None) -> Array:
    size = (layout.image_size, layout.image_size)
    if rgb is None:
        return np.zeros((*size, 3), np.uint8)
    # Pillow's own `pad` rounds the sides, whereas openpi truncates them.
    height, width = (max(1, int(side / (max(rgb.shape[:2]) / size[0]))) for side in rgb.shape[:2])
    image, shrunk = Image.new("RGB", size), Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR)
    image.paste(shrunk, ((size[0] - width) // 2, (size[1] - height) // 2))
    return np.array(ImageOps.mirror(image) if layout.mirror_images else image)

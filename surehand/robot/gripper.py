"""The gripper's part of a robot profile."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from surehand.robot.poses import Array, pose
from surehand.robot.profile_file import plain_control
from surehand.robot.values import IF_GIVEN, Box, Length, Position, Record

DEFAULT_FINGER_TIP = 0.013  # metres past the tool frame, if the profile gives no `finger_tip`
DEFAULT_MIN_FORCE = 5.0  # newtons, if the profile gives no `min_force`
DEFAULT_WIDTH_RESOLUTION = 0.0002  # metres, if the profile gives no `width_resolution`


class Gripper(Record):
    """A parallel gripper. Its tool frame is between the pads, with z along the approach and y along the opening."""

    link: str
    tool_position: Position
    tool_quaternion: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)
    finger_joints: tuple[str, str] | None = IF_GIVEN
    max_width: Length
    speed: PositiveFloat
    max_force: PositiveFloat
    grip_force: PositiveFloat
    pad_size: tuple[Length, Length]
    finger_reach: Length
    tool_frame: str | None = IF_GIVEN
    finger_tip: Length | None = IF_GIVEN
    finger_boxes: tuple[Box, ...] | None = IF_GIVEN
    """An alternative to `finger_joints`: the closed +y finger in the tool frame. The -y finger is a copy, turned."""
    palm_boxes: tuple[Box, ...] | None = IF_GIVEN
    min_force: PositiveFloat | None = IF_GIVEN
    width_resolution: Annotated[float, Field(gt=0, le=0.005, description="metres")] | None = IF_GIVEN
    control: Literal["width_force", "open_shut"] | None = IF_GIVEN
    """`open_shut` is for a gripper that is either fully open, or shut with `grip_force`."""

    @property
    def open_shut(self) -> bool:
        """Whether the gripper only opens and shuts, with no control of its width or force."""
        return self.control == "open_shut"

    def opening_for(self, gap: float) -> float:
        """Return the opening to command, in metres, for the fingers to be at least `gap` apart."""
        return self.max_width if self.open_shut else gap

    def force_for(self, wanted: float | None) -> float:
        """Return the force to command, in newtons, if a grip of `wanted` is called for. None is the usual grip."""
        return self.grip_force if self.open_shut or not wanted else wanted

    def refusal(self, width: float, force: float) -> str | None:
        """Return why the gripper cannot obey `grip(width, force)`, or None if it can."""
        if not self.open_shut:
            fits = 0 <= width <= self.max_width and 0 < force <= self.max_force
            takes = f"takes 0 to {self.max_width} m and up to {self.max_force} N"
        else:
            fits = width in (0, self.max_width) and force == self.grip_force
            takes = f"only opens and shuts, so it takes 0 or {self.max_width} m and {self.grip_force} N"
        return None if fits else f"The gripper {takes}, not {width} m and {force} N."

    @property
    def gap_resolution(self) -> float:
        """The smallest change of the gap that the gripper reports, in metres."""
        return self.width_resolution or DEFAULT_WIDTH_RESOLUTION

    @property
    def least_force(self) -> float:
        """The gentlest grip that the gripper can be asked for, in newtons."""
        return self.min_force or min(DEFAULT_MIN_FORCE, self.grip_force)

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

    @field_validator("control", mode="before")
    @classmethod
    def _plain_control(cls, control: Any) -> Any:
        """Accept any case and separator. The default is stored as unset, so that naming it changes no certificate."""
        return None if plain_control(control) == "width_force" else plain_control(control)

    @model_validator(mode="before")
    @classmethod
    def _one_force(cls, keys: Any) -> Any:
        """Make `grip_force` the least and the greatest force of a gripper that only opens and shuts."""
        if not (isinstance(keys, dict) and plain_control(keys.get("control")) == "open_shut"):
            return keys
        if (force := keys.get("grip_force")) is None:
            raise ValueError('control = "open_shut" needs grip_force, the one force with which the fingers shut')
        return {"min_force": force, "max_force": force} | keys

    @model_validator(mode="after")
    def _force_in_range(self) -> Self:
        for key, force in (("max_force", self.max_force), ("min_force", self.min_force)) if self.open_shut else ():
            if force not in (None, self.grip_force):
                raise ValueError(
                    f'with control = "open_shut" the gripper has one force, but grip_force is {self.grip_force:g} and '
                    f"{key} is {force:g}; give its force as grip_force, and remove {key}"
                )
        if self.grip_force > self.max_force:
            raise ValueError(f"grip_force {self.grip_force} exceeds max_force {self.max_force}")
        if self.least_force > self.grip_force:
            raise ValueError(f"grip_force {self.grip_force} is below min_force {self.min_force}")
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

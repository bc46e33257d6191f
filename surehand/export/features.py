"""`Features`: what each frame of an exported dataset holds."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from surehand.errors import InputError
from surehand.robot.cameras import AnyCamera
from surehand.robot.poses import Array
from surehand.robot.profile import Profile
from surehand.sim_envs.tape import Instant
from surehand.sim_envs.world import TICK
from surehand.skills.policy.layout import PolicyLayout

STATE, ACTION, IMAGES = "observation.state", "action", "observation.images."
DROID = PolicyLayout()
MAX_FPS = round(1 / TICK)
MIN_WIDTH, MAX_WIDTH = 16, 4096  # pixels
# Sensor noise leaves little to compress, so PNG keeps OpenCV's fast default. JPEG keeps each pixel's own hue.
ENCODINGS = {
    "png": (),
    "jpeg": (cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
}


@dataclass(frozen=True)
class Features:
    profile: Profile
    fps: int
    width: int | None
    """The pixels across every image. None gives each camera its own size."""
    encoding: str
    with_failures: bool

    def __post_init__(self) -> None:
        if not 1 <= self.fps <= MAX_FPS:
            raise InputError(f"--fps must be from 1 to {MAX_FPS}, the simulation's own rate, not {self.fps}.")
        if self.width is not None and not MIN_WIDTH <= self.width <= MAX_WIDTH:
            raise InputError(f"--width must be from {MIN_WIDTH} to {MAX_WIDTH} pixels, not {self.width}.")
        if len(self.cameras) < len(self.profile.camera_names):
            raise InputError("Two cameras would have the same key in the dataset. Rename the profile's fixed camera.")

    @property
    def cameras(self) -> dict[str, AnyCamera]:
        """Each camera by its key."""
        wrist: dict[str, AnyCamera] = {"wrist": self.profile.camera} if self.profile.camera else {}
        named = (*wrist.items(), *self.profile.cameras.items())
        return {IMAGES + "_".join(name.replace("/", " ").split()): camera for name, camera in named}

    @property
    def step(self) -> float:
        """The radians from one frame to the next that an action of 1 stands for: the same speed at any rate."""
        return DROID.step * (DROID.rate / self.fps)

    def shape_of(self, camera: AnyCamera) -> tuple[int, int]:
        """Return the (height, width) of a camera's images."""
        width = self.width or camera.width
        return max(round(camera.height * width / camera.width), 1), width

    def described(self) -> dict[str, dict[str, Any]]:
        """Return the features as `meta/info.json` lists them, without the columns that number the frames."""
        names = [*(joint.name for joint in self.profile.joints), "gripper"]
        vector = {"dtype": "float32", "shape": [len(names)], "names": names}
        images = {
            key: {"dtype": "image", "shape": [*self.shape_of(camera), 3], "names": ["height", "width", "channels"]}
            for key, camera in self.cameras.items()
        }
        extras = {"p_int": "float32", "tool": "string"} | ({"success": "bool"} if self.with_failures else {})
        return images | {STATE: vector, ACTION: vector} | {key: scalar(dtype) for key, dtype in extras.items()}

    def motion(self, instants: list[Instant]) -> dict[str, Array]:
        """Return the state and the action at each of the evenly spaced `instants` but the last."""
        joints, max_width = np.array([instant.joints for instant in instants]), self.profile.gripper.max_width
        closure = np.clip([1 - instant.gap / max_width for instant in instants[:-1]], 0, 1)
        # A command belongs to the frame before it, so that a policy learns to shut fingers that it sees open.
        shut = [instant.commanded_gap == 0 for instant in instants[1:]]
        state, action = (
            np.column_stack([joints[:-1], closure]),
            np.column_stack([np.diff(joints, axis=0) / self.step, shut]),
        )
        return {STATE: state.astype(np.float32), ACTION: action.astype(np.float32)}

    def encoded(self, rgb: Array) -> bytes:
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        return cv2.imencode(f".{self.encoding}", bgr, ENCODINGS[self.encoding])[1].tobytes()


def scalar(dtype: str) -> dict[str, Any]:
    return {"dtype": dtype, "shape": [1], "names": None}

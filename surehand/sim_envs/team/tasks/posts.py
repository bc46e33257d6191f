"""The few places at which the arms of the team tasks stand. There are few, since each new profile fills caches."""

import math
from dataclasses import dataclass
from functools import cache

from surehand.robot.base_pose import BasePose
from surehand.robot.profile import Bin, Box, Profile, load_profile

WITH_FORCE_SENSOR = "panda"  # the xArm6 has none
# The arm at the side has its bin further back than usual, so that it delivers well clear of the first arm's home pose.
SIDE_BIN = Bin(low=(0.05, -0.62, 0.0), high=(0.31, -0.38, 0.08))


@dataclass(frozen=True)
class Post:
    """A built-in arm, and how its cell differs from that of its profile. Boxes are in the arm's own base frame."""

    arm: str
    base: BasePose | None = None
    workspace: Box | None = None
    bin: Bin | bool = True

    @property
    def profile(self) -> Profile:
        return _profile(self)


@cache
def _profile(post: Post) -> Profile:
    usual = load_profile(post.arm)
    container = usual.bin if post.bin is True else post.bin
    changes = {"base": post.base, "workspace": post.workspace or usual.workspace, "bin": container}
    return Profile.model_validate(dict(usual) | changes)


PANDA, XARM = Post("panda"), Post("xarm6")

# These peers' workspaces lie inside the first arm's, with room for the error of their bases.
_ACROSS = BasePose(position=(1.15, 0.0), yaw=math.pi), Box(low=(0.425, -0.315, 0.0), high=(0.73, 0.315, 0.28))
_BESIDE = BasePose(position=(0.4, 0.7), yaw=-math.pi / 2), Box(low=(0.385, -0.105, 0.0), high=(0.73, 0.325, 0.28))
FACING_PANDA = Post("panda", *_ACROSS)
FACING_PANDA_NO_BIN = Post("panda", *_ACROSS, bin=False)
FACING_XARM = Post("xarm6", *_ACROSS)
SIDE_PANDA = Post("panda", *_BESIDE, bin=SIDE_BIN)

# These peers' workspaces extend about 20 cm beyond the first arm's.
FAR_FACING_PANDA = Post("panda", BasePose(position=(1.22, 0.0), yaw=math.pi), bin=False)
FAR_SIDE_XARM = Post(
    "xarm6",
    BasePose(position=(0.5, 0.8), yaw=-math.pi / 2),
    Box(low=(0.29, -0.205, 0.0), high=(0.73, 0.225, 0.28)),
    bin=False,
)

"""What really happened, as only the simulator knows it."""

from dataclasses import dataclass

import numpy as np

from surehand.robot.poses import Array, transform
from surehand.robot.profile import Profile
from surehand.sim_envs.scene import Placed, Scene

AT_REST = 0.03  # metres a second
OFF_TABLE = -0.02  # a centre below this height has left the table


@dataclass(frozen=True)
class Verdict:
    success: bool
    """The right object rests in the bin, or `absent` was true; and nothing is wrong."""
    wrong: bool
    """Another object is in the bin, `absent` or `done` was false, or something left the table."""
    delivered: tuple[str, ...]
    """The names of the objects in the bin."""


@dataclass(frozen=True, eq=False)
class Truth:
    """The world at one moment. Lists follow the order of the scene's objects."""

    scene: Scene
    profile: Profile
    poses: list[Array]
    speeds: list[float]
    touched: list[bool]
    """Whether the robot touches each object."""

    @property
    def at_rest(self) -> bool:
        return max(self.speeds, default=0.0) < AT_REST / 3

    def placed(self) -> list[Placed]:
        return [Placed(item, T) for item, T in zip(self.scene.objects, self.poses, strict=True)]

    def judge(self, outcome: str, answers: set[str]) -> Verdict:
        """Score a claimed outcome. `answers` are the objects that would satisfy the instruction: none if absent."""
        bin_, delivered, resting, fallen = self.profile.bin, [], [], False
        for item, T, speed, touched in zip(self.scene.objects, self.poses, self.speeds, self.touched, strict=True):
            center = transform(T, np.array([0, 0, item.extents[2] / 2]))
            fallen |= bool(center[2] < OFF_TABLE)
            over_bin = np.all((center[:2] > bin_.low[:2]) & (center[:2] < bin_.high[:2]))
            if over_bin and center[2] > OFF_TABLE and not touched:
                delivered.append(item.name)
                resting.append(speed < AT_REST)
        right = len(delivered) == 1 and delivered[0] in answers
        false_claim = (outcome == "done" and not right) or (outcome == "absent" and bool(answers))
        wrong = fallen or false_claim or (bool(delivered) and not right)
        success = not wrong and (outcome == "absent" or (outcome == "done" and all(resting)))
        return Verdict(success, wrong, tuple(delivered))

"""Closes the fingers on an object in stages, and feels by their gap whether it is rigid, gives way or collapses."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from surehand.robot.gripper import Gripper
from surehand.robot.poses import GRAVITY
from surehand.robot.protocol import Robot

EMPTY_GAP = 0.004  # metres; fingers closer together than this hold nothing
SAME_WIDTH = 0.004  # metres; grasps whose gaps differ by less hold an object in the same way
LET_GO_GAP = 0.008  # metres by which the fingers open to let a squeezed object spring back
FIRST_TOUCH_SHARE = 1 / 3  # the share of the profile's usual grip with which the fingers first meet an object
MIN_STEP = 1.01  # a force that is fewer times the last is not worth a command
STAGE_FACTOR = math.sqrt(3)  # each stage is this many times harder than the last, so the third is the usual grip
# The gap falls on a rigid object too: by so many metres as the pads settle, and so many for each newton as they bend.
PAD_SETTLING, PAD_COMPLIANCE = 0.0003, 1.5e-5
MIN_COLLAPSE_SHARE = 0.25  # an object that loses this share of its width in one stage has collapsed
# How many times harder to grip after a slip. A smaller step costs more tries, and a larger one may pass from a grip
# that is too weak to one that crushes. An object that gives way is probably near its limit.
RIGID_STEP, SOFT_STEP = 3.0, 1.4
GRIP_PER_WEIGHT = 14.0  # newtons of grip for each newton of weight, enough for a fast carry at a friction of 0.1
MIN_FAST_GRIP_SHARE = 0.95  # a grip that falls short of that by less, as by rounding, still allows a fast carry
# A grip that has lifted an object is raised by at most this factor for the carry, which is slow if that is too little.
RIGID_CARRY_MARGIN, SOFT_CARRY_MARGIN = 1.35, 1.1


@dataclass(frozen=True)
class Grip:
    """How hard an object was held, in newtons, and whether it was felt to give way."""

    force: float
    soft: bool = False
    width: float | None = None
    """The gap in metres when the fingers first touched it, if that is known."""

    def is_light_for(self, mass: float) -> bool:
        """Whether an object of `mass` kilograms could slide from this grip in a fast carry. A mass of 0 is unknown."""
        return self.force < MIN_FAST_GRIP_SHARE * GRIP_PER_WEIGHT * GRAVITY * mass if mass else self.soft

    def after_slip(self, gripper: Gripper) -> float:
        """Return the force to try next, if the object slid from this grip."""
        return min((SOFT_STEP if self.soft else RIGID_STEP) * self.force, gripper.max_force)


class Collapsed(Exception):
    """The object has collapsed between the fingers."""


def stages(gripper: Gripper) -> list[float]:
    """Return the forces at which a squeeze pauses to feel, ascending from the first touch to the maximum."""
    count = math.ceil(math.log(gripper.max_force / (FIRST_TOUCH_SHARE * gripper.grip_force), STAGE_FACTOR))
    forces = (round(FIRST_TOUCH_SHARE * gripper.grip_force * STAGE_FACTOR**n, 1) for n in range(count + 1))
    return sorted({min(max(force, gripper.least_force), gripper.max_force) for force in forces})


class Squeeze:
    """One closing of the fingers. `close` and `suit` raise `Collapsed` if they feel the object collapse."""

    def __init__(self, robot: Robot, gripper: Gripper, force: float, opening: float, seen_width: float) -> None:
        """`force` is the grip to aim for. The fingers start `opening` metres apart, round an object of `seen_width`."""
        self._robot, self._gripper, self._opening, self._seen_width = robot, gripper, opening, seen_width
        self.grip, self.gap = Grip(force), opening
        self._lifted_with: Grip | None = None

    def close(self, slips: Iterable[Grip] = ()) -> None:
        """Touch the object gently, and tighten the grip. `slips` are the grips from which it has slid before."""
        aim = self.grip.force
        self._touch(aim)
        # A slip from another part of the object, such as a handle, does not show that this grasp needs more force.
        alike = [slip for slip in slips if slip.width is None or abs(slip.width - self.gap) < SAME_WIDTH]
        least = max((SOFT_STEP * slip.force for slip in alike), default=0.0)
        self._tighten(aim, least)
        # The gap also falls while a rigid object settles between the fingers, but not when it is squeezed again.
        if self.grip.soft and MIN_STEP * self.grip.force < aim and self.gap > EMPTY_GAP and not alike:
            self._robot.grip(min(self.gap + LET_GO_GAP, self._opening), self.grip.force)
            self._touch(aim)
            self._tighten(aim, least)

    def suit(self, weight: float, most: float | None = None) -> None:
        """Tighten the grip on a lifted object, if its `weight` calls for more, to at most `most`. Both are newtons."""
        lifted = self._lifted_with = self._lifted_with or self.grip
        margin = SOFT_CARRY_MARGIN if lifted.soft else RIGID_CARRY_MARGIN
        force = min(GRIP_PER_WEIGHT * weight, margin * lifted.force, most or self._gripper.max_force)
        self.gap = self._robot.state().gripper_width
        self._tighten(force, least=force if lifted.soft else 0.0)

    def _touch(self, aim: float) -> None:
        self._press(min(stages(self._gripper)[0], aim))
        self.grip = Grip(self.grip.force, width=self.gap)

    def _tighten(self, most: float, least: float) -> None:
        """Raise the force to `most` newtons. If the object gives way, stop there, or go on only as far as `least`."""
        first_force, rigid_gap = self.grip.force, self.gap - PAD_SETTLING - self._gripper.gap_resolution / 2
        for stage in (*(force for force in stages(self._gripper) if first_force < force < most / MIN_STEP), most):
            force, before = min(stage, least) if self.grip.soft else stage, self.gap
            if force < MIN_STEP * self.grip.force or before < EMPTY_GAP:
                break
            # An object that is still settling ends as wide as it looked. One that escapes leaves no gap.
            intact = min(before, self._seen_width) if self._lifted_with is None else before
            self._press(force)
            if EMPTY_GAP < self.gap < (1 - MIN_COLLAPSE_SHARE) * intact:
                raise Collapsed
            if self.gap < rigid_gap - PAD_COMPLIANCE * (force - first_force):
                self.grip = replace(self.grip, soft=True)

    def _press(self, force: float) -> None:
        self._robot.grip(0.0, force)
        self.grip, self.gap = replace(self.grip, force=force), self._robot.state().gripper_width

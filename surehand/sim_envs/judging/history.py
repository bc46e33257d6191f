"""What a simulation remembers of its past, in bounded memory, so that any recent run can be judged."""

from collections import deque
from dataclasses import replace
from typing import Self

from surehand.errors import InputError
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.world import TICK, Body

MAX_MOMENTS = 4000  # a delivery adds about eight, so the last several hundred deliveries can be judged
MIN_CHANGE = 5e-4  # in any entry of a pose, so metres or radians; a smaller change is not remembered


class History:
    """The true world before each motion and each wait. A moment that is like the one before it is left out."""

    def __init__(self, first: Moment) -> None:
        self._moments = deque([first], MAX_MOMENTS)
        self._last_action = -1.0

    def __copy__(self) -> Self:
        fork = object.__new__(type(self))
        fork._moments, fork._last_action = self._moments.copy(), self._last_action
        return fork

    def add(self, now: Moment, acting: bool) -> None:
        """`acting` says that the robot or a person is about to do something, rather than wait."""
        last = self._moments[-1]
        if acting:
            self._last_action = now.time
        pairs = list(zip(last.bodies, now.bodies, strict=True))
        alike = [_alike(old, new) for old, new in pairs]
        harmed = (now.crushed, now.arm_contacts) != (last.crushed, last.arm_contacts)
        if not all(alike) or now.scene is not last.scene or harmed:
            bodies = [old if same else new for (old, new), same in zip(pairs, alike, strict=True)]
            self._moments.append(replace(now, bodies=bodies))

    def acted_since(self, time: float) -> bool:
        return self._last_action > time - TICK / 2

    def between(self, start: float, end: float) -> list[Moment]:
        """The world as it was at `start`, and each later moment before `end`."""
        before = [moment for moment in self._moments if moment.time < start + TICK / 2]
        if not before:
            raise InputError(
                "That run is too long ago: the simulator no longer remembers how it began. Score each result sooner."
            )
        return [before[-1], *(each for each in self._moments if start + TICK / 2 <= each.time < end - TICK / 2)]

    def after(self, time: float) -> Moment:
        """The world as a run that ended at `time` left it: once at rest, if nothing else disturbed it first."""
        left = self.between(time, time)[0]
        for moment in self.between(time, float("inf"))[1:]:
            grasped = any(new.touched and not old.touched for old, new in zip(left.bodies, moment.bodies, strict=True))
            if left.at_rest or grasped or moment.scene is not left.scene:
                break
            left = moment
        return left


def _alike(old: Body, new: Body) -> bool:
    moved = abs(old.T_base_object - new.T_base_object).max() > MIN_CHANGE
    return not moved and (old.touched, old.still) == (new.touched, new.still)

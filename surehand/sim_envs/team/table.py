"""`Table`: the one world and the one clock that the simulated arms of a team share."""

import copy
import itertools
from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np

from surehand.errors import InputError
from surehand.robot.poses import Array
from surehand.robot.timeline import Timeline
from surehand.sim_envs.chronicle import Chronicle
from surehand.sim_envs.crushing import Crushing
from surehand.sim_envs.sim_robot import BRAKING_SECONDS
from surehand.sim_envs.team.contacts import arms_touch
from surehand.sim_envs.team.furnishing import film_pose
from surehand.sim_envs.team.scene import TeamScene
from surehand.sim_envs.truth import Truth
from surehand.sim_envs.world import TICK, Command, SharedWorld

IDLE_TICKS = 25  # an arm whose command has been the same for this long has settled, and counts as idle
# While all arms are idle and nothing has moved by more than this in `IDLE_TICKS`, the physics is not computed. It is
# in metres or radians, and is a creep of about a tenth of a millimetre per second.
MAX_REST_CHANGE = 2e-5


class Seated(Protocol):
    """What a table needs of each robot at it."""

    @property
    def crushing(self) -> Crushing: ...

    def take_command(self) -> Command:
        """Return the command for this tick."""

    def after_tick(self) -> None: ...


class Table:
    def __init__(self, layout: TeamScene, world: SharedWorld) -> None:
        self.layout, self.world, self.timeline = layout, world, Timeline(self._step, TICK)
        self.robots: list[Seated] = []
        """The robots, in the order of the world's arms. Whoever makes them adds them."""
        self.contacts = 0
        self._commands: list[Command] = [
            (each.home, 0 * each.home, each.gripper.max_width, each.gripper.grip_force, each.gripper.speed)
            for each in layout.profiles
        ]
        for _ in range(round(BRAKING_SECONDS / TICK)):  # let the objects settle before the clock starts
            world.step(self._commands, [False] * len(self._commands))
            if arms_touch(world.touches()):
                raise InputError("Two arms touch in their home poses. Stand them further apart, or change a `home`.")
        self._changed_at = [0] * len(self._commands)  # the tick at which each arm's command last changed
        self._stirred_at, self._last_poses, self._resting = 0, np.empty(0), False
        self._fragile = any(item.crush_force is not None for item in layout.scene.objects)
        self._peers = tuple(zip(layout.profiles, layout.bases, strict=True))[1:]
        self.chronicle = Chronicle(world, Truth(layout.scene, layout.profiles[0], world.bodies(), peers=self._peers))

    def fork(self) -> Self:
        """Return a copy with a world and a timeline of its own, and with no robots yet."""
        fork = copy.copy(self)
        fork.world, fork.chronicle = copy.deepcopy(self.world), copy.copy(self.chronicle)
        fork.timeline, fork.robots, fork._changed_at = Timeline(fork._step, TICK), [], self._changed_at[:]
        return fork

    def truth(self) -> Truth:
        """Return the truth in the table's frame. An object is `touched` if any arm touches it."""
        scene, time, crushed = self.chronicle.scene, self.chronicle.time, self.robots[0].crushing.crushed
        return Truth(scene, self.layout.profiles[0], self.world.bodies(), time, crushed, self._peers, self.contacts)

    def film(self, most: int, since: float) -> Iterator[tuple[float, Array]]:
        return self.chronicle.images(self.world, film_pose(self.layout), most, since)

    def stir(self) -> None:
        """Note that something may have begun to move."""
        self._stirred_at, self._last_poses, self._resting = self.chronicle.ticks, np.empty(0), False

    def _step(self) -> None:
        now, commands = self.chronicle.ticks, [robot.take_command() for robot in self.robots]
        for arm, new in enumerate(commands):
            old = self._commands[arm]  # no array is changed in place, so identities will do, and compare much faster
            if new[0] is not old[0] or new[1] is not old[1] or new[2:] != old[2:]:
                self._changed_at[arm] = now
        self._commands = commands
        if self.chronicle.apply_events(self.world) or now in self._changed_at:
            self.stir()
        if not self._resting:
            self.world.step(commands, [now - tick > IDLE_TICKS for tick in self._changed_at])
            for robot in self.robots:
                robot.after_tick()
            for first, second in itertools.combinations(self.robots, 2) if self._fragile else ():
                first.crushing.share_damage(second.crushing)
            if now > self._stirred_at and (now - self._stirred_at) % IDLE_TICKS == 0:
                self._check_rest()
        self.contacts += arms_touch(self.world.touches())
        self.chronicle.count_tick(self.world)

    def _check_rest(self) -> None:
        arms = [np.append(arm.joints(), arm.width()) for arm in self.world.arms]
        poses = np.concatenate([*arms, *(body.T_base_object.ravel() for body in self.world.bodies())])
        self._resting = bool(len(self._last_poses) and np.abs(poses - self._last_poses).max() < MAX_REST_CHANGE)
        self._last_poses = poses

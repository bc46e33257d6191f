"""`SimMember`: a simulated robot that shares its table with others."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from surehand.errors import RobotError
from surehand.robot.identity import Identity
from surehand.robot.operator import Question
from surehand.robot.poses import Array, transform
from surehand.robot.protocol import RobotState
from surehand.robot.timeline import Timeline
from surehand.robot.trajectory import Trajectory
from surehand.sim_envs.chronicle import Chronicle
from surehand.sim_envs.crushing import Crushing
from surehand.sim_envs.person import answer
from surehand.sim_envs.scenes.scene import Scene
from surehand.sim_envs.sensors import SensorNoise
from surehand.sim_envs.sim_robot import ANSWER_SECONDS, SimRobot
from surehand.sim_envs.team.arm_view import ArmView
from surehand.sim_envs.team.table import Table
from surehand.sim_envs.truth import Truth
from surehand.sim_envs.world import TICK, Command


class SimMember(SimRobot):
    """A `SimRobot` that lets time pass on the table's timeline. It senses and acts in its own true base frame.

    `scene`, `truth`, `history` and `film` are the whole table's, in the table's frame.
    """

    streams = False  # a team reserves the space of each whole motion before it starts
    _KIND = "team simulation"

    def __init__(self, table: Table, arm: int, engine: str, noise: SensorNoise | None, seed: int, task: str) -> None:
        layout = table.layout
        self.table, self._arm, self.senses_force = table, arm, layout.senses_force[arm]
        view = ArmView(table.world, arm, layout.bases[arm])
        added = tuple(name for name, _ in layout.scene.places) if arm == 0 else ()
        super().__init__(engine, view, layout.scene, layout.profiles[arm], noise, seed, None, task, None, added)
        self._velocity, self._following, self._stopped = self._still, False, False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Fork the whole table, once for all the members that are copied together."""
        if id(self.table) not in memo:
            table = memo[id(self.table)] = self.table.fork()
            table.robots = [member._seated_at(table) for member in self.members]
        return memo[id(self.table)].robots[self._arm]

    @property
    def members(self) -> list[Self]:
        """All robots at the table, this one included."""
        return cast("list[Self]", self.table.robots)

    @property
    def identity(self) -> str:
        identity, layout = cast("Identity", super().identity), self.table.layout
        identity.cell = tuple(zip(layout.profiles, layout.senses_force, strict=True))
        return identity

    @property
    def timeline(self) -> Timeline:
        return self.table.timeline

    @property
    def crushing(self) -> Crushing:
        return self._crushing

    def state(self) -> RobotState:
        return super().state() if self.senses_force else replace(super().state(), force=np.zeros(3))

    def follow(self, trajectory: Trajectory, max_force: float) -> bool:
        if self._following:
            raise RobotError("The robot is still carrying out another command.")
        self._following = True
        try:
            return super().follow(trajectory, max_force if self.senses_force else math.inf)
        finally:
            self._following = self._stopped = False

    def stop(self) -> None:
        """Halt the arm. If another task or thread is in `follow`, that call raises `RobotError`."""
        self._stopped, self._velocity = self._following, self._still
        super().stop()

    def operator(self, question: Question) -> int | None:
        """Answer as a person who sees the whole table, and who gave the order to the first arm."""
        self.wait(ANSWER_SECONDS)
        T_table_base = self.table.layout.bases[self._arm]
        points = {number: tuple(transform(T_table_base, np.array(at))) for number, at in question.candidates.items()}
        return answer(self.truth(), replace(question, candidates=points))

    def wait(self, seconds: float) -> None:
        self._remember(acting=False)
        self.timeline.wait(round(seconds / TICK) * TICK)

    def next_order(self) -> str | None:
        return self.members[0].next_order() if self._arm else super().next_order()

    def truth(self) -> Truth:
        return self.table.truth()

    def film(self, most: int, since: float = 0.0) -> Iterator[tuple[float, Array]]:
        return self.table.film(most, since)

    def take_command(self) -> Command:
        """A velocity lasts for one tick, so an arm whose task has ended in mid-motion holds its last set-point."""
        velocity, self._velocity = self._velocity, self._still
        return self._command(velocity)

    def after_tick(self) -> None:
        self._sense()

    def _begin(self, scene: Scene) -> Chronicle:
        return self.table.chronicle

    def _seated_at(self, table: Table) -> Self:
        fork = self._fork(ArmView(table.world, self._arm, table.layout.bases[self._arm]), table.chronicle)
        fork.table = table
        return fork

    def _remember(self, acting: bool) -> None:
        if acting:  # a person who changes the table gives no command
            self.table.stir()
        super()._remember(acting)

    def _force(self) -> Array:
        return super()._force() if self.senses_force else np.zeros(3)

    def _tick(self, velocity: Array) -> None:
        before, self._velocity = self._chronicle.ticks, velocity
        try:
            self.timeline.wait(TICK)
        finally:
            self._velocity = self._still
        if self._stopped:
            raise RobotError("The arm was stopped during a motion.")
        if self._chronicle.ticks == before:  # to go on would make the set-point jump to the motion's end
            raise RobotError("The arm cannot move: its team's run is ending, or is going on in another thread.")

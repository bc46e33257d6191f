"""`Chronicle`: the course of events at one simulated table, however many arms stand at it."""

import copy
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from surehand.robot.poses import Array, shifted
from surehand.sim_envs.film import FILM_PERIOD, Film
from surehand.sim_envs.judging.history import History
from surehand.sim_envs.judging.moment import Moment
from surehand.sim_envs.sensors import to_bytes
from surehand.sim_envs.world import TICK, Scenery

FILM_SHAPE = (300, 400)  # the (height, width) of a film's images
FILM_K = np.array([[390.0, 0.0, 200.0], [0.0, 390.0, 150.0], [0.0, 0.0, 1.0]])


class Chronicle:
    """The clock, the scene's events that are still to come, and the film and history of the past. A copy is a fork."""

    on_tick: Callable[[float], None] | None = None
    """Gets the time after each tick. A fork has none."""

    def __init__(self, world: Scenery, first: Moment) -> None:
        self.scene, self.ticks = first.scene, 0
        self.film, self.history = Film(world.snapshot()), History(first)
        self._events = sorted(first.scene.events, key=lambda event: event.at_seconds)

    def __copy__(self) -> Self:
        fork = object.__new__(type(self))
        fork.scene, fork.ticks, fork._events = self.scene, self.ticks, self._events[:]
        fork.film, fork.history = copy.copy(self.film), copy.copy(self.history)
        return fork

    @property
    def time(self) -> float:
        return self.ticks * TICK

    def apply_events(self, world: Scenery) -> bool:
        """Apply the scene's events that are due, and return whether there were any."""
        waiting = len(self._events)
        while self._events and self._events[0].at_seconds <= self.time:
            event = self._events.pop(0)
            index = [item.name for item in self.scene.objects].index(event.object)
            if not world.bodies()[index].touched:  # an event never moves an object that a robot is touching
                T = self.scene.placed()[index].T_base_object
                world.put(index, shifted(T, np.append(event.position, 0.0) - T[:3, 3]))
        return len(self._events) < waiting

    def count_tick(self, world: Scenery) -> None:
        self.ticks += 1
        if self.ticks % FILM_PERIOD == 0:
            self.film.add(self.time, world.snapshot())
        if self.on_tick is not None:
            self.on_tick(self.time)

    def images(self, world: Scenery, T_base_camera: Array, most: int, since: float) -> Iterator[tuple[float, Array]]:
        """Yield up to `most` (time, uint8 image) pairs that span the time from `since` and end with the present."""
        shots = [*self.film.since(since), (self.time, None)]
        for index in np.unique(np.linspace(len(shots) - 1, 0, most).round().astype(int)):
            time, snapshot = shots[index]
            yield time, to_bytes(world.render(T_base_camera, FILM_K, FILM_SHAPE, snapshot).rgb)

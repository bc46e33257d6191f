"""`SimTable`: serves each arm of one simulated table as a driver for robot_server.py, so that all can move at once."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from surehand.bridges.remote.robot_server import POLL_PERIOD
from surehand.bridges.remote.sim_driver import SimDriver
from surehand.robot.timeline import Task
from surehand.sim_envs.team.sim_team import SimTeam
from surehand.sim_envs.world import TICK

MAX_LAG = 0.5  # seconds; after a longer delay, the simulation does not hurry to catch up with the real clock
_Request = tuple[Callable[[], Any], Future[Any]]


class SimTable:
    """Each server calls its driver on a thread of its own. The calls all run in `run`, as tasks of the team's timeline.

    The physics advances while any call is in progress. Unless `fast` is set, it keeps to the real clock.
    """

    def __init__(self, team: SimTeam, fast: bool = False) -> None:
        self._timeline, self._fast = team[0].timeline, fast
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._running: dict[Task, Future[Any]] = {}
        self._lock, self._closed = threading.Lock(), False
        self.drivers = [_Relayed(SimDriver(robot, fast=True), self.call) for robot in team]

    def call(self, work: Callable[[], Any]) -> Any:
        """Return `work()`, once `run` has run it. Any other thread may call this.

        Raises `SystemExit` once the simulation has ended, at which a server cuts its link.
        """
        reply = Future[Any]()
        with self._lock:
            if self._closed:
                raise SystemExit
            self._requests.put((work, reply))
        return reply.result()

    def run(self) -> None:
        """Run the drivers' calls on this thread, until `close` or Ctrl-C."""
        try:
            while not self._closed:
                try:
                    self._start(*self._requests.get(timeout=POLL_PERIOD))
                except queue.Empty:
                    continue
                self._run_until_idle()
        finally:
            self.close()
            unanswered = [*self._running.values(), *(self._requests.get()[1] for _ in range(self._requests.qsize()))]
            for reply in unanswered:
                if not reply.done():
                    reply.set_exception(SystemExit())
            self._timeline.clear()

    def close(self) -> None:
        with self._lock:
            self._closed = True

    def _start(self, work: Callable[[], Any], reply: Future[Any]) -> None:
        self._running[self._timeline.start(lambda: reply.set_result(work()))] = reply

    def _run_until_idle(self) -> None:
        lead = time.monotonic() - self._timeline.now
        while self._running and not self._closed:
            self._timeline.drive(lambda: all(task.done for task in self._running), TICK)
            for task in [task for task in self._running if task.done]:
                if isinstance(task.error, KeyboardInterrupt):  # Ctrl-C strikes whichever task is running
                    raise task.error
                reply = self._running.pop(task)
                if task.error is not None:
                    reply.set_exception(task.error)
            while not self._requests.empty():
                self._start(*self._requests.get())
            if not self._fast:
                lead = max(lead, time.monotonic() - self._timeline.now - MAX_LAG)
                time.sleep(max(0.0, lead + self._timeline.now - time.monotonic()))
        if not self._running:
            self._timeline.clear()


class _Relayed:
    """A driver whose methods run through `call`. `stop` does not, since a stop must never wait."""

    def __init__(self, driver: SimDriver, call: Callable[[Callable[[], Any]], Any]) -> None:
        self._driver, self._call, self.stop = driver, call, driver.stop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._driver, name)
        return (lambda *arguments: self._call(partial(member, *arguments))) if callable(member) else member

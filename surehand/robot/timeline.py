"""`Timeline`: the clock on which several arms act at once.

Each arm's controller is ordinary blocking code, run as a task. Tasks take turns on one thread and give way only where
they wait, so they need no locks, and a simulated team does the same on every run. In real time, a call to a robot
runs on a thread of its own meanwhile.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from greenlet import GreenletExit, getcurrent, greenlet

T = TypeVar("T")
Condition = Callable[[], object]

POLL_SECONDS = 0.005  # in real time, the longest pause between two checks of what the tasks wait for
_EPSILON = 1e-9  # seconds; rounding must not cost a simulation one more step


class _Cleared(GreenletExit):
    """Ends a task where it waits. The message is shown as the cause of a call that it cuts off."""


class Task:
    """A function that runs on a timeline."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.error: BaseException | None = None
        """What the function raised, if it did."""
        self.done = False
        self.paused_until = -math.inf
        """Before this time the task does not run, whatever it waits for. Infinity stands for a killed process."""
        self._work = work
        self._greenlet: Any = None
        self._deadline: float = -math.inf  # infinite once it is done
        self._condition: Condition | None = None

    def _run(self) -> None:
        try:
            self._work()
        except GreenletExit:
            pass
        except BaseException as error:
            self.error = error
        self.done, self._deadline, self._condition = True, math.inf, None


class Timeline:
    def __init__(self, step: Callable[[], None] | None = None, period: float = POLL_SECONDS) -> None:
        """`step` advances a simulation by `period` seconds. Without it, the timeline follows the real clock."""
        self.period, self._step, self._steps, self._began = period, step, 0, time.monotonic()
        self._tasks: list[Task] = []
        self._current: Task | None = None
        self._driver: Any = None  # the greenlet that called `drive`
        self._thread: int | None = None  # its thread, while there are tasks
        self._woken, self._clearing = threading.Event(), False

    @property
    def simulated(self) -> bool:
        return self._step is not None

    @property
    def now(self) -> float:
        """Seconds since the timeline was made."""
        return time.monotonic() - self._began if self._step is None else self._steps * self.period

    @property
    def in_use(self) -> bool:
        """Whether tasks have been started, and not cleared since."""
        return bool(self._tasks)

    def start(self, work: Callable[[], object]) -> Task:
        """Add a task. It begins at the next `drive`."""
        self._thread = threading.get_ident()
        self._tasks.append(task := Task(work))
        return task

    def drive(self, until: Condition, seconds: float = math.inf) -> bool:
        """Run the tasks and let time pass, until the condition holds or `seconds` are over. Return whether it holds.

        The condition is checked whenever all tasks wait, before any time passes.
        """
        self._driver, deadline = getcurrent(), self.now + seconds
        while True:
            while self._resume_ready():
                pass
            if until():
                return True
            if self.now >= deadline - _EPSILON:
                return False
            self._advance()

    def wait(self, seconds: float = math.inf, until: Condition | None = None) -> bool:
        """Let the other tasks run until the condition holds or `seconds` are over. Return whether it holds.

        The condition is checked at every step, so keep it cheap. Outside any task, only time passes. On a thread other
        than the tasks', the call returns at once.
        """
        if self._clearing or (self._tasks and self._thread != threading.get_ident()):
            return False
        deadline, task = self.now + seconds - _EPSILON, self._current
        while not (held := until is not None and bool(until())) and self.now < deadline:
            if task is None:
                self._advance()
            else:
                task._deadline, task._condition = deadline, until
                self._driver.switch()
        return held

    def call(self, work: Callable[[], T]) -> T:
        """Return `work()`, which is a blocking call to a robot. The other tasks run meanwhile."""
        if self.simulated or self._current is None:  # a simulated robot itself waits on the timeline
            return work()
        ending: list[tuple[Any, BaseException | None]] = []

        def run() -> None:
            try:
                ending.append((work(), None))
            except BaseException as error:
                ending.append((None, error))
            self._woken.set()

        # A daemon thread, so that a driver that never returns cannot keep the program alive.
        threading.Thread(target=run, daemon=True).start()
        self.wait(until=lambda: ending)
        if not ending:
            raise GreenletExit
        value, error = ending[0]
        if error is not None:
            raise error
        return value

    def clear(self) -> None:
        """End the unfinished tasks where they wait. No time passes while they clean up."""
        self._clearing = True
        try:
            for task in self._tasks:
                if task._greenlet:
                    task._greenlet.parent = getcurrent()
                    task._greenlet.throw(_Cleared("the run ended before this call did"))
        finally:
            self._tasks, self._clearing = [], False

    def _resume_ready(self) -> bool:
        """Run each task that is ready until it waits again, and return whether there was any."""
        ran, now = False, self.now
        for task in self._tasks:
            if now >= task.paused_until and (now >= task._deadline or (task._condition and task._condition())):
                if task._greenlet is None:
                    task._greenlet = greenlet(task._run)
                ran, self._current = True, task
                try:
                    task._greenlet.switch()
                finally:
                    self._current = None
        return ran

    def _advance(self) -> None:
        if self._step is None:
            self._woken.wait(self.period)
            self._woken.clear()
        else:
            self._step()
            self._steps += 1

"""Perceives and plans while the arm moves, so that it need not stand waiting afterwards.

The work only fills caches. So a run makes the same decisions whether the work was done early, late or never.
"""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from surehand.robot.protocol import Robot, is_simulated

# Seconds for which the work may keep Python's interpreter from a thread that watches the arm's force. The default of
# 5 ms would be paid for each message from the robot.
SWITCH_INTERVAL = 1e-4


@contextmanager
def meanwhile(robot: Robot, work: Callable[[], object] | None) -> Iterator[None]:
    """Do `work` in another thread during a block that only commands the robot, and then wait for the work to end.

    If the block raises, nothing is waited for, since the arm must be stopped first.
    """
    # Simulated motion takes no time in which to think. A team's member answers its peers while it waits for space.
    if work is None or is_simulated(robot) or getattr(robot, "timeline", None) is not None:
        yield
        return
    worker = threading.Thread(target=_quietly, args=(work,), name="surehand-overlap", daemon=True)
    with _responsive():
        worker.start()
        yield
    worker.join()


def _quietly(work: Callable[[], object]) -> None:
    with suppress(Exception):  # the same error is raised again when the result is needed
        work()


@contextmanager
def _responsive() -> Iterator[None]:
    """Switch between threads quickly, and put off garbage collection, which stops every thread for 0.1 s or more."""
    with ExitStack() as undo:
        if (usual := sys.getswitchinterval()) > 2 * SWITCH_INTERVAL:
            sys.setswitchinterval(SWITCH_INTERVAL)
            undo.callback(sys.setswitchinterval, usual)
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        yield

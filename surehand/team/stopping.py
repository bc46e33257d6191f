"""Stops several arms, so that one which is slow to answer, or fails to, delays no other."""

import threading
import time
from collections.abc import Mapping

from surehand.errors import RobotError
from surehand.robot.protocol import is_simulated
from surehand.robot.safety.guard import Guard

STOP_SECONDS = 10.0  # how long the arms are given to confirm a stop


def stop_all(guards: Mapping[str, Guard], reason: str) -> list[str]:
    """Stop the arms, and return the names of those that did not confirm it."""
    confirmed, threads = set(), []

    def stop(name: str) -> None:
        if _stopped(guards[name], reason):
            confirmed.add(name)

    for name, guard in guards.items():
        if is_simulated(guard):  # physics takes one thread
            stop(name)
        else:
            threads.append(threading.Thread(target=stop, args=(name,), daemon=True))
            threads[-1].start()
    deadline = time.monotonic() + STOP_SECONDS
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
    return [name for name in guards if name not in confirmed]


def unconfirmed(names: list[str]) -> str:
    return f"The stop was not confirmed by {' and '.join(names)}. Use the emergency stop."


def _stopped(guard: Guard, reason: str) -> bool:
    try:
        raise RobotError(reason.rstrip("."))
    except RobotError:  # a guard takes the exception that is being handled for the reason
        try:
            guard.stop()
        except Exception:
            return False
    return True

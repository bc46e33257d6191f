"""Gets a person's permission before a command moves a real robot."""

import sys
from typing import TYPE_CHECKING

from surehand.errors import InputError

if TYPE_CHECKING:
    from surehand.robot.safety.guard import Guard

ARMING_WORD = "arm"  # what the person must type; people type "y" out of habit


def check_can_arm(flag: bool, otherwise: str = "") -> None:
    """Raise `InputError` if nobody could arm the robot. Call it before spending time on connecting."""
    if not (flag or _has_terminal()):
        raise InputError(
            "The robot starts disarmed, and there is no terminal at which to ask. "
            f"Add --arm if a person is watching the robot{otherwise}."
        )


def arm(guard: "Guard", flag: bool, purpose: str) -> None:
    """Arm the robot, or raise `InputError`. `--arm` does not clear a stop, since a script could repeat the flag."""
    name, stopped = guard.profile.name, guard.stopped
    if stopped is None and flag:
        return guard._permit()
    if not _has_terminal():
        raise InputError(
            f"{name} was stopped {stopped}. --arm does not clear a stop. Check the cell and empty the gripper; then "
            f"run this at a terminal and answer the question, or delete {guard._latch.path}."
        )
    lines = [] if stopped is None else [f"{name} was stopped {stopped}."]
    lines += [
        f"{name} is about to move, to {purpose}.",
        "Clear the cell, empty the gripper, and keep the emergency stop in reach. Ctrl-C stops the arm.",
        f"Type '{ARMING_WORD}' to go ahead: ",
    ]
    _drop_typed_ahead()
    print("\n".join(lines), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().strip("'").lower() != ARMING_WORD:
        raise InputError(f"{name} was not armed, and nothing moved. To arm it, type '{ARMING_WORD}'.")
    return guard.arm()


def _has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _drop_typed_ahead() -> None:
    """Discard what was typed before the question, so that it cannot count as the answer."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)

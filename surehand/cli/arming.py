"""Connecting to a real robot from a command, and getting a person's word before it moves."""

import sys
from typing import TYPE_CHECKING

from surehand.errors import InputError

if TYPE_CHECKING:
    from surehand.robot.safety.guard import Guard

WORD = "arm"  # and not "y", which fingers type by habit


def check_can_arm(flag: bool, otherwise: str = "") -> None:
    """Before any time is spent on connecting."""
    if not (flag or _person_is_here()):
        raise InputError(
            "The robot starts disarmed, and there is no terminal at which to ask. "
            f"Add --arm if a person is watching the robot{otherwise}."
        )


def arm(guard: "Guard", flag: bool, purpose: str) -> None:
    """Arm the robot, or raise `InputError`. `--arm` does not clear a stop: a script would repeat it unasked."""
    name, stopped = guard.profile.name, guard.stopped
    if stopped is None and flag:
        return guard._permit()
    if not _person_is_here():
        raise InputError(
            f"{name} was stopped {stopped}. --arm does not clear a stop. Check the cell and empty the gripper; then "
            f"run this at a terminal and answer the question, or delete {guard._latch.path}."
        )
    lines = [] if stopped is None else [f"{name} was stopped {stopped}."]
    lines += [
        f"{name} is about to move, to {purpose}.",
        "Clear the cell, empty the gripper, and keep the emergency stop in reach. Ctrl-C stops the arm.",
        f"Type '{WORD}' to go ahead: ",
    ]
    _drop_typed_ahead()
    print("\n".join(lines), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().strip("'").lower() != WORD:
        raise InputError(f"{name} was not armed, and nothing moved. To arm it, type '{WORD}'.")
    return guard.arm()


def _person_is_here() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _drop_typed_ahead() -> None:
    """What was typed before the question is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)

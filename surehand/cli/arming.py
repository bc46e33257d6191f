"""Gets a person's permission before a command moves a real robot."""

import sys
from collections.abc import Mapping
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
    arm_all({guard.profile.name: guard}, flag, purpose)


def arm_all(guards: Mapping[str, "Guard"], flag: bool, purpose: str) -> None:
    """Arm all of these robots, which are given by their names, or else none of them."""
    stopped = {name: guard for name, guard in guards.items() if guard.stopped is not None}
    lines = [f"{name} was stopped {guard.stopped}." for name, guard in stopped.items()]
    names, s = " and ".join(guards), "s" * (len(guards) > 1)
    if flag and not stopped:
        for guard in guards.values():
            guard._permit()
        return
    if not _has_terminal():
        latches = " and ".join(str(guard._latch.path) for guard in stopped.values())
        raise InputError(
            f"{' '.join(lines)} --arm does not clear a stop. Check the cell and empty the gripper{s}; then "
            f"run this at a terminal and answer the question, or delete {latches}."
        )
    lines += [
        f"{names} {'are' if s else 'is'} about to move, to {purpose}.",
        f"Clear the cell, empty the gripper{s}, and keep the emergency stop in reach. Ctrl-C stops the arm{s}.",
        f"Type '{ARMING_WORD}' to go ahead: ",
    ]
    _drop_typed_ahead()
    print("\n".join(lines), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().strip("'").lower() != ARMING_WORD:
        were, it = ("were", "them") if s else ("was", "it")
        raise InputError(f"{names} {were} not armed, and nothing moved. To arm {it}, type '{ARMING_WORD}'.")
    for guard in guards.values():
        guard.arm()


def _has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _drop_typed_ahead() -> None:
    """Discard what was typed before the question, so that it cannot count as the answer."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)

"""`Latch`: remembers that a robot was stopped, or that a process died while it was moving the robot.

A connected robot's latch is a file, so the latch applies to every process and survives a restart.
"""

import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from surehand.errors import RobotError
from surehand.files import write_atomically

KILLED_REASON = (
    "the program that was moving it was killed, crashed or lost power in mid-motion, so the arm may have gone on "
    "unwatched and may hold an object"
)
PROBE_TIMEOUT = 0.05  # seconds to wait for the motion lock; a process that only inspects the marker holds it for less
MOTION_LOCK_TIMEOUT = 1.0  # seconds; a process that holds the lock for longer is moving the robot


class Latch:
    """Beside the stop file, a marker file exists and a lock is held for as long as a command or a stream runs.

    The operating system releases the lock of a dead process. A marker without a lock therefore means that the
    process died during its command, and whoever finds that marker turns it into the stop file.
    """

    def __init__(self, robot: str | None) -> None:
        """`robot` is the address of a connected robot, or None for a robot that ends with this process."""
        self._reason: str | None = None
        self._unsaved = self._moving = False
        self.path = None if robot is None else _folder() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', robot)}.txt"

    @property
    def reason(self) -> str | None:
        """When and why the robot was stopped; None if it has been armed since."""
        if self._reason is not None or self.path is None:
            return self._reason
        try:
            self._latch_abandoned_motion()
            return self.path.read_text(errors="replace").strip()[:500] or "for a reason that was lost"
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            return f"as far as can be told, since {self.path} cannot be read: {error.strerror}"

    def set(self, reason: str) -> None:
        """Latch in this process only, which cannot fail or block. The first reason is kept."""
        if self._reason is None:
            self._reason, self._unsaved = _dated(reason), True

    def adopt(self, reason: str) -> None:
        """Keep a copy of another process's stop, so that arming that process does not also arm this one."""
        self._reason = self._reason or reason

    def save(self) -> None:
        """Write the stop file, so that other processes see the stop."""
        if self.path is None or self._reason is None or not self._unsaved:
            return
        self._unsaved = False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                _write_durably(self.path, self._reason)
        except OSError as error:
            warning = f"The stop holds only in this process, since {self.path} cannot be written: {error.strerror}."
            warnings.warn(warning, RuntimeWarning, stacklevel=2)

    def clear(self) -> None:
        try:
            self._latch_abandoned_motion()
            if self.path is not None and self.path.exists():
                self.path.unlink(missing_ok=True)
        except OSError as error:
            raise RobotError(f"The stop cannot be cleared: {error.strerror}. Delete {self.path} yourself.") from None
        self._reason = None

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Record on disk that a command is running. Raises `RobotError` if another process is running one."""
        with ExitStack() as undo:
            if self.path is not None:
                marker = self.path.with_suffix(".moving")
                try:
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    # A stream holds the lock between calls, and the thread that stops it releases the lock.
                    lock = FileLock(self.path.with_suffix(".lock"), timeout=MOTION_LOCK_TIMEOUT, thread_local=False)
                    undo.enter_context(lock)
                    if marker.exists():  # its owner died while this process waited for the lock
                        marker.replace(self.path)
                        raise RobotError(f"The robot was stopped {self.reason}.")
                    self._moving = True
                    undo.callback(setattr, self, "_moving", False)
                    undo.callback(_remove, marker)
                    _write_durably(marker, _dated(KILLED_REASON))
                except Timeout:
                    raise RobotError("Another program is moving this robot. Run one at a time.") from None
                except OSError as error:
                    warning = f"A kill in mid-motion would go unnoticed: {marker} cannot be written: {error.strerror}."
                    warnings.warn(warning, RuntimeWarning, stacklevel=2)
            yield

    def _latch_abandoned_motion(self) -> None:
        """Turn the marker of a dead process into the stop file."""
        if self.path is None or self._moving or not (marker := self.path.with_suffix(".moving")).exists():
            return
        # A timeout means that the marker's owner is alive. A missing marker means that its command has just ended.
        with suppress(Timeout, FileNotFoundError), FileLock(self.path.with_suffix(".lock"), timeout=PROBE_TIMEOUT):
            marker.replace(self.path)


def _dated(reason: str) -> str:
    return f"at {time.strftime('%Y-%m-%d %H:%M:%S')}: {reason.rstrip('.')}"


def _write_durably(path: Path, line: str) -> None:
    """Write one line, and flush the folder too, so that the file still exists after a power cut."""
    write_atomically(path, f"{line}\n".encode(errors="replace"))
    with suppress(OSError):  # Windows and some network file systems cannot flush a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _remove(marker: Path) -> None:
    with suppress(OSError):  # a marker that stays disarms the robot, which is the safe outcome
        marker.unlink()


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "surehand" / "stops"

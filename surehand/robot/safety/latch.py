"""The memory of a stop. A connected robot's is a file, so that it holds for every process and outlives them."""

import os
import re
import time
import warnings
from pathlib import Path

from surehand.errors import RobotError


class Latch:
    def __init__(self, robot: str | None) -> None:
        """`robot` is the address of a connected robot, or None for one that ends with this process."""
        self._reason: str | None = None
        self._unfiled = False
        self.path = None if robot is None else _folder() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', robot)}.txt"

    @property
    def reason(self) -> str | None:
        """When and why the robot was stopped; None if it has been armed since."""
        if self._reason is not None or self.path is None:
            return self._reason
        try:
            return self.path.read_text(errors="replace").strip()[:500] or "for a reason that was lost"
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            return f"as far as can be told, since {self.path} cannot be read: {error.strerror}"

    def set(self, reason: str) -> None:
        """In this process only, which cannot fail or wait. The first reason is kept."""
        if self._reason is None:
            self._reason, self._unfiled = f"at {time.strftime('%Y-%m-%d %H:%M:%S')}: {reason.rstrip('.')}", True

    def adopt(self, reason: str) -> None:
        """Keep another process's stop, so that arming that process does not arm this one."""
        self._reason = self._reason or reason

    def file(self) -> None:
        """Make it known to other processes."""
        if self.path is None or self._reason is None or not self._unfiled:
            return
        self._unfiled = False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.write_text(self._reason + "\n", errors="replace")
        except OSError as error:
            warning = f"The stop holds only in this process, since {self.path} cannot be written: {error.strerror}."
            warnings.warn(warning, RuntimeWarning, stacklevel=2)

    def clear(self) -> None:
        try:
            if self.path is not None and self.path.exists():
                self.path.unlink(missing_ok=True)
        except OSError as error:
            raise RobotError(f"The stop cannot be cleared: {error.strerror}. Delete {self.path} yourself.") from None
        self._reason = None


def _folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "surehand" / "stops"

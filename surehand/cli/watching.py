"""The flag `--watch`, which `run` and `replay` share."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from surehand.errors import InputError
from surehand.extras import require_extra

if TYPE_CHECKING:
    from surehand.watch.page import Page

MAX_PORT = 65535
BROWSER_WAIT_SECONDS = 30.0  # how long a simulation waits for a browser before it starts
LAST_LOOK_SECONDS = 10.0  # how long a script's page stays up for a browser that is still connected
POLL_SECONDS = 0.1


@dataclass(kw_only=True)
class WatchOptions:
    watch: bool = False
    """Serve a page on this computer that shows what the robot believes and why it acts. Needs the watch extra."""
    watch_port: int | None = None
    """The page's port; 0 takes any free one (if not given, 8377, or any free one if that is busy)."""

    @contextmanager
    def page(self) -> Iterator["Page | None"]:
        """Serve the page during the block, if one was asked for."""
        if self.watch_port is not None and not self.watch:
            raise InputError("--watch-port does nothing without --watch. Add --watch, or leave it out.")
        if not 0 <= (self.watch_port or 0) <= MAX_PORT:
            raise InputError(f"--watch-port is a number from 0 to {MAX_PORT}, not {self.watch_port}.")
        if not self.watch:
            yield None
            return
        require_extra("watch")
        from surehand.watch.page import Page

        with closing(Page(self.watch_port)) as page:
            yield page


def announce(page: "Page", waits: bool) -> None:
    """Print the page's address. With `waits`, give a browser some time to connect."""
    when = f" (the run starts when a browser connects, or in {BROWSER_WAIT_SECONDS:.0f} s)" * waits
    print(f"Watch at {page.url}{when}", file=sys.stderr, flush=True)
    _wait(lambda: page.is_open or not waits, BROWSER_WAIT_SECONDS)


def linger(page: "Page", until_interrupted: bool) -> None:
    """Keep the page up until Ctrl-C, or else only briefly. Either way, the command then ends as usual."""
    with suppress(KeyboardInterrupt):
        if until_interrupted:
            sys.stdout.flush()
            print(f"The page is at {page.url} until Ctrl-C.", file=sys.stderr, flush=True)
            _wait(lambda: False, math.inf)
        _wait(lambda: not page.is_open, LAST_LOOK_SECONDS)


def at_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _wait(is_over: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_over() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)

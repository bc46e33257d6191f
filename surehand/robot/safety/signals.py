"""Turns the signals that end a process into exceptions, so that the arm is stopped and the trace written first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TERMINATING_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
FORCE_QUIT_COUNT = 5  # this many signals interrupt even the clean-up, in case the clean-up hangs


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP arrived. Code that cleans up after Ctrl-C also handles this subclass."""


def cause_of(error: BaseException) -> str:
    """Describe why a call ended early."""
    if isinstance(error, KeyboardInterrupt):
        return f"interrupted by {error if isinstance(error, Terminated) else 'Ctrl-C'}"
    deliberate = type(error).__module__.startswith("surehand.")
    return str(error) if deliberate else f"{type(error).__name__}: {error}".rstrip(": ")


@contextmanager
def raising(once: bool = False) -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise inside the block, as Ctrl-C does.

    A signal that the program already handles or ignores is left alone. With `once`, signals after the first are
    dropped, so that the clean-up can finish.
    """
    arrived: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        arrived.append(number)
        if not (once and 1 < len(arrived) < FORCE_QUIT_COUNT):
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated(signal.Signals(number).name)

    usual = (signal.SIG_DFL, signal.default_int_handler) if once else (signal.SIG_DFL,)
    with _handling(interrupt, usual.__contains__):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Hold back these signals until the block ends, so that a second Ctrl-C cannot interrupt a stop."""
    arrived: list[int] = []

    def keep(number: int, frame: object) -> None:
        arrived.append(number)
        if len(arrived) >= FORCE_QUIT_COUNT:
            raise KeyboardInterrupt

    with _handling(keep, callable):
        yield
    for number in arrived[:1]:
        signal.raise_signal(number)


@contextmanager
def _handling(handler: Callable[[int, object], None], replaces: Callable[[object], bool]) -> Iterator[None]:
    """Install `handler` for each signal whose present handler `replaces` accepts. Only the main thread can."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.getsignal(number)
        for number in TERMINATING_SIGNALS
        if is_main and replaces(signal.getsignal(number))
    }
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, earlier)

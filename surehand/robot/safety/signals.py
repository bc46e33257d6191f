"""Turns the signals that end a process into exceptions, so that the arm is stopped and the trace written first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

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


class _Deferral:
    """The blocks of `deferred` that are open on the main thread. Those of a team's arms may end in any order."""

    def __init__(self) -> None:
        self.blocks, self.handlers = 0, ExitStack()
        self.arrived: list[int] = []

    def keep(self, number: int, frame: object) -> None:
        self.arrived.append(number)
        if len(self.arrived) >= FORCE_QUIT_COUNT:
            raise KeyboardInterrupt


_MAIN_DEFERRAL = _Deferral()


@contextmanager
def deferred() -> Iterator[None]:
    """Hold back these signals until the last such block ends, so that a second Ctrl-C cannot interrupt a stop."""
    deferral = _MAIN_DEFERRAL if threading.current_thread() is threading.main_thread() else _Deferral()
    if not deferral.blocks:
        deferral.arrived.clear()
        deferral.handlers.enter_context(_handling(deferral.keep, callable))
    deferral.blocks += 1
    try:
        yield
    finally:
        deferral.blocks -= 1
        if not deferral.blocks:
            deferral.handlers.close()
    if not deferral.blocks and deferral.arrived:
        signal.raise_signal(deferral.arrived[0])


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

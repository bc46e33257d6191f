"""Turns the signals that end a process into exceptions, so that the arm is stopped and the trace written first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDING = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
INSISTENT = 5  # so many signals get through anything, in case the clean-up itself hangs


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. Whatever cleans up after Ctrl-C cleans up after these."""


def cause_of(error: BaseException) -> str:
    """Why a call ended early, in words."""
    if isinstance(error, KeyboardInterrupt):
        return f"interrupted by {error if isinstance(error, Terminated) else 'Ctrl-C'}"
    deliberate = type(error).__module__.startswith("surehand.")
    return str(error) if deliberate else f"{type(error).__name__}: {error}".rstrip(": ")


@contextmanager
def raising(once: bool = False) -> Iterator[None]:
    """Inside, SIGTERM and SIGHUP raise as Ctrl-C does. A signal that the program handles or ignores is left alone.

    With `once`, those that follow the first are dropped, so that the clean-up runs to its end.
    """
    arrived: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        arrived.append(number)
        if not (once and 1 < len(arrived) < INSISTENT):
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated(signal.Signals(number).name)

    usual = (signal.SIG_DFL, signal.default_int_handler) if once else (signal.SIG_DFL,)
    with _handling(interrupt, usual.__contains__):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Inside, these signals wait: a second Ctrl-C must not cut short the stop that the first one began."""
    arrived: list[int] = []

    def keep(number: int, frame: object) -> None:
        arrived.append(number)
        if len(arrived) >= INSISTENT:
            raise KeyboardInterrupt

    with _handling(keep, callable):
        yield
    for number in arrived[:1]:
        signal.raise_signal(number)


@contextmanager
def _handling(handler: Callable[[int, object], None], replaces: Callable[[object], bool]) -> Iterator[None]:
    """Only the main thread can handle signals."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in ENDING if is_main and replaces(signal.getsignal(number))}
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is handler:
                signal.signal(number, earlier)

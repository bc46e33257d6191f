"""The server's side of the person's console. It exchanges lines on a Unix socket that no MCP message can reach."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from surehand.errors import InputError, SurehandError
from surehand.robot.operator import NONE_OF_THEM, Question

COMMANDS_HINT = "Commands: `arm`; `stop`, or just Enter."
MAX_LINE_LENGTH = 600  # characters
POLL_INTERVAL = 0.05  # seconds between checks that a question is still worth waiting for


class Switches(Protocol):
    """The controls that a person's commands operate. Returned strings are shown to the person."""

    def greet(self) -> str: ...

    def arm(self) -> str: ...

    def stop(self, why: str) -> None: ...

    def unwatched(self) -> None:
        """Handle the closing of the person's console."""


def folder() -> Path:
    """Return the default folder for sockets. It is under HOME, because MCP hosts pass on few other variables."""
    return Path.home() / ".surehand" / "consoles"


def listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1.0)
        try:
            probe.connect(str(path))
        except OSError:
            return False
    return True


def printable(text: str, most: int = MAX_LINE_LENGTH) -> str:
    """Return `text` as one line without control characters, so that it cannot imitate the server's own lines."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    return line if len(line) <= most else f"{line[:most]}..."


@dataclass
class _Pending:
    answers: Collection[str]
    answer: str | None = None
    answered: threading.Event = field(default_factory=threading.Event)


class Console:
    """Serves one `surehand approve` at a time, so that no other program can join while a person is attached."""

    def __init__(self, path: Path | None = None, patience: float = 45.0) -> None:
        """`patience` is the timeout of a request for approval, in seconds."""
        self.path, self.patience = path or folder() / f"{os.getpid()}.sock", patience
        self.command = "surehand approve" + ("" if path is None else f" --socket {path.absolute()}")
        self._listener: socket.socket | None = None
        self._person: socket.socket | None = None
        self._pending: _Pending | None = None
        self._lock = threading.Lock()

    @property
    def attached(self) -> bool:
        return self._person is not None

    @property
    def asking(self) -> bool:
        return self._pending is not None

    def open(self, switches: Switches) -> None:
        listener = socket.socket(socket.AF_UNIX)
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.is_socket() and not listening(self.path):
                self.path.unlink()  # left by a server that was killed
            listener.bind(str(self.path))
            self.path.chmod(0o600)  # nobody can connect before `listen`
            listener.listen()
        except OSError as error:
            listener.close()
            raise InputError(
                f"Cannot open the socket for `surehand approve` at {self.path}: {error.strerror or error}. "
                "Give --socket a short path that is not taken, in a folder that you can write to."
            ) from None
        listener.settimeout(0.2)  # not every system wakes `accept` when its socket is closed
        self._listener = listener
        threading.Thread(target=self._accept, args=(listener, switches), daemon=True).start()

    def close(self) -> None:
        if (listener := self._listener) is not None:
            self._listener = None
            listener.close()
            self.path.unlink(missing_ok=True)
        self._hang_up()

    def say(self, *lines: str) -> None:
        """Send lines to the person without blocking. A console that has stopped reading is disconnected."""
        text = "".join(f"{printable(line)}\n" for line in lines).encode()
        with self._lock:
            try:
                if self._person is None or self._person.send(text, socket.MSG_DONTWAIT) == len(text):
                    return
            except OSError:
                pass
        self._hang_up()

    def approve(self, lines: list[str], wanted: Callable[[], bool]) -> bool | None:
        """Ask for approval, and return True, False, or None for no answer. The wait ends when `wanted` returns false.

        A random code in the answer keeps a late yes to an earlier request from approving this request.
        """
        yes = f"yes {secrets.randbelow(900) + 100}"
        prompt = f"Type `{yes}` within {self.patience:g} s to allow it, or `no`."
        answer = self._ask([*lines, prompt], (yes, "no"), self.patience, wanted)
        return None if answer is None else answer == yes

    def which(self, question: Question, wanted: Callable[[], bool]) -> int | None:
        """Ask the person which object is meant. This is the `Operator` of a connected robot."""
        choices = {number: whereabouts(place) for number, place in question.candidates.items()}
        choices |= {NONE_OF_THEM: "none of these"} if question.unsure else {}
        ask = "Which of these, if any, is the {}?" if question.unsure else "Which {} do you mean?"
        lines = [ask.format(question.query), *(f"  {number}: {words}" for number, words in choices.items())]
        lines += [f"Type its number within {question.timeout:g} s, or `no`."]
        answer = self._ask(lines, (*map(str, choices), "no"), question.timeout, wanted)
        return None if answer in (None, "no") else int(str(answer))

    def _ask(
        self, lines: list[str], answers: Collection[str], seconds: float, wanted: Callable[[], bool]
    ) -> str | None:
        pending = self._pending = _Pending(answers)
        self.say("", *lines)
        deadline = time.monotonic() + seconds
        while self.attached and wanted() and time.monotonic() < deadline and not pending.answered.wait(POLL_INTERVAL):
            pass
        self._pending = None
        if (answer := pending.answer if wanted() else None) is None:
            self.say("That request has lapsed, which means no.")
        return answer

    def _accept(self, listener: socket.socket, switches: Switches) -> None:
        while self._listener is listener:
            with suppress(OSError):  # the time-out, or the socket was closed
                threading.Thread(target=self._serve, args=(listener.accept()[0], switches), daemon=True).start()

    def _serve(self, link: socket.socket, switches: Switches) -> None:
        with link, link.makefile(encoding="utf-8", errors="replace") as lines, suppress(OSError):
            if lines.readline(MAX_LINE_LENGTH) != "hello\n":  # the probe in `listening` sends nothing
                return
            with self._lock:
                if self._person is not None:
                    link.sendall(b"Another console is attached to this server. Use that one, or close it.\n")
                    return
                self._person = link
            try:
                self.say(switches.greet(), COMMANDS_HINT)
                while line := lines.readline(MAX_LINE_LENGTH):
                    self._handle_command(" ".join(line.lower().split()), switches)
            finally:
                switches.unwatched()
                with self._lock:
                    self._person = None

    def _handle_command(self, words: str, switches: Switches) -> None:
        pending = self._pending
        try:
            if words in ("", "stop"):
                switches.stop("a person stopped it")
                self.say("The arm has halted. Type `arm` to let it move again.")
            elif words == "arm":
                self.say(switches.arm())
            elif pending is None or pending.answered.is_set():
                self.say(f"Nothing awaits an answer. {COMMANDS_HINT}")
            elif words in pending.answers:
                pending.answer = words
                pending.answered.set()
            else:
                self.say(f"Type one of: {', '.join(pending.answers)}, stop.")
        except SurehandError as error:
            self.say(f"That failed: {error}")

    def _hang_up(self) -> None:
        if (person := self._person) is not None:
            with suppress(OSError):
                person.shutdown(socket.SHUT_RDWR)


def whereabouts(place: Collection[float]) -> str:
    """Describe a position in the base frame in words."""
    x, y, _ = place
    return f"{x * 100:.0f} cm ahead of the base, {abs(y) * 100:.0f} cm to its {'left' if y > 0 else 'right'}"

"""The person's side of the console: it connects a terminal to a server's socket."""

import os
import select
import socket
import sys
import termios
from pathlib import Path

from surehand.bridges.mcp.console import folder, listening
from surehand.errors import InputError


def attend(path: Path | None) -> None:
    """Relay lines between this terminal and the server, until either end closes."""
    if not sys.stdin.isatty():
        raise InputError(
            "approve takes its answers from a person, so its input must be a terminal, not a pipe or file."
        )
    path, keyboard = path or _only_server(), sys.stdin.fileno()
    with socket.socket(socket.AF_UNIX) as link:
        try:
            link.connect(str(path))
        except OSError as error:
            raise InputError(
                f"No server listens at {path}: {error.strerror or error}. Give the --socket that the server was given."
            ) from None
        termios.tcflush(keyboard, termios.TCIFLUSH)  # input typed earlier must not answer a request
        link.sendall(b"hello\n")
        while True:
            ready = select.select([link, keyboard], [], [])[0]
            if link in ready:
                if not (said := link.recv(65536)):
                    return print("The server has closed the console.")
                sys.stdout.buffer.write(said)
                sys.stdout.buffer.flush()
            if keyboard in ready:
                if not (typed := os.read(keyboard, 4096)):
                    return None
                link.sendall(typed)


def _only_server() -> Path:
    found = [path for path in sorted(folder().glob("*.sock")) if listening(path)]
    if not found:
        raise InputError("No `surehand serve mcp` is running. Have the MCP host start it, or give its --socket.")
    if len(found) > 1:
        choices = ", ".join(map(str, found))
        raise InputError(f"Several servers are running. Give --socket one of these, named by process id: {choices}.")
    return found[0]

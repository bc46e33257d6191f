"""Serves MCP on stdio, and keeps everything but the protocol off stdout."""

import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from surehand.bridges.mcp.session import Session


def claim_stdout() -> TextIO:
    """Return the real stdout, and redirect all later writes to stdout, from Python or C, to stderr.

    The SDK redirects only while it serves, but libraries also print as they load, and C flushes its buffer at exit.
    """
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


def serve(session: "Session", wire: TextIO) -> None:
    """Serve until the client closes stdin, or a signal raises an exception.

    The SDK's read of stdin cannot be interrupted, so it runs on a daemon thread while the calling thread handles
    signals.
    """
    import anyio
    from mcp.server.stdio import stdio_server

    from surehand.bridges.mcp.server import build

    server, over = build(session), Future[None]()

    async def exchange() -> None:
        async with stdio_server(stdout=anyio.wrap_file(wire)) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    def work() -> None:
        try:
            try:
                anyio.run(exchange)
            except* (BrokenPipeError, anyio.BrokenResourceError):
                pass  # the client has gone, which is how serving ends
        except BaseException as error:
            over.set_exception(error)
        else:
            over.set_result(None)

    threading.Thread(target=work, daemon=True).start()
    while not over.done():
        with suppress(TimeoutError):
            over.exception(0.1)  # wake often, because Python runs signal handlers only on the main thread
    over.result()

"""Starts viser on loopback, so that only its own page can use it.

viser accepts a websocket from any origin, and moves to another port if its own is busy. It has no option for either,
so the call by which it starts to listen is given a socket and two checks.
"""

import os
import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import rich
import viser
import websockets.asyncio.server as websocket_server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from surehand.errors import InputError

HOST = "127.0.0.1"
USUAL_PORT = 8377  # a fixed port lets an open tab find the next run
LOOPBACK_NAMES = (HOST, "localhost", "[::1]")


def start_server(port: int | None) -> viser.ViserServer:
    """Listen on `port`, or raise `InputError`. None takes the usual port or, if that is busy, any other."""
    listening, serve, checked = _listen(port), websocket_server.serve, list[bool]()

    def serve_checked(handler: Any, host: str, port: int, *, process_request: Callable[..., Any], **rest: Any) -> Any:
        def answer(connection: ServerConnection, request: Request) -> Response | None:
            if refusal := _refusal(request):
                return connection.respond(HTTPStatus.FORBIDDEN, refusal)
            if (response := process_request(connection, request)) is not None:
                response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"  # no page may borrow clicks
            return response

        checked.append(True)
        return serve(handler, sock=listening, process_request=answer, **rest)

    rich.reconfigure(quiet=True)  # viser prints through rich's shared console, to stdout, which --json needs
    websocket_server.serve = serve_checked  # type: ignore[misc, assignment]
    try:
        server = viser.ViserServer(HOST, 0, verbose=False)
    finally:
        websocket_server.serve = serve  # type: ignore[misc]
    if not checked:
        listening.close()
        stop_server(server)
        raise InputError(f"viser {viser.__version__} cannot be closed to other pages. Install viser 1.1.")
    return server


def stop_server(server: viser.ViserServer) -> None:
    server.stop()
    rich.reconfigure()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        why = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {why}. Choose another with --watch-port, or give 0.") from None


def _refusal(request: Request) -> str | None:
    """Return why a request may come from another page, or None. Any port will do, so that a tunnel works."""
    hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
    if len(hosts) != 1 or hosts[0].rstrip("0123456789").removesuffix(":") not in LOOPBACK_NAMES:
        return f"Open this page as {HOST} or localhost.\n"  # another site may have pointed its own name at loopback
    if origins not in ([], [f"http://{hosts[0]}"]):
        return "Only this server's own page may connect.\n"
    if "?" in request.path:  # a query can make viser's page take its content from another server
        return "Open this page without anything after the port.\n"
    return None

"""Serves the small policy over openpi's protocol, on loopback.

    python -m benchmarks.small_policy.serve --port 8000

It prints its address, which `--policy` takes.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import torch
import tyro
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from surehand.errors import InputError
from surehand.robot.poses import Array
from surehand.skills.policy.openpi import pack, unpack

from .networks import WEIGHTS
from .policy import SmallPolicy

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**22  # a DROID observation takes 0.3 MB


def server_for(policy: Callable[[Any], Array], metadata: Mapping[str, Any], port: int) -> Server:
    """Return a server that is listening, and answers once `serve_forever` is called. Port 0 takes any free port."""
    one_at_a_time = threading.Lock()

    def attend(connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            connection.send(pack(metadata))
            for request in connection:
                try:
                    with one_at_a_time:
                        began = time.monotonic()
                        actions = policy(unpack(request))
                        timing = {"infer_ms": 1000 * (time.monotonic() - began)}
                except Exception:  # the protocol reports any error as text, and then closes
                    connection.send(traceback.format_exc())
                    connection.close(CloseCode.INTERNAL_ERROR, "The traceback is in the previous frame.")
                    return
                connection.send(pack({"actions": actions, "server_timing": timing}))

    def health(connection: ServerConnection, request: Request) -> Response | None:
        return connection.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None

    try:
        return serve(attend, HOST, port, process_request=health, compression=None, max_size=MAX_REQUEST_BYTES)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {HOST}:{port}: {error}. Choose another --port.") from None


def main(port: int = 8000, weights: Path = WEIGHTS) -> None:
    """Serve the small policy until interrupted.

    Args:
        port: The port on 127.0.0.1, or 0 for any free one.
        weights: A file that `python -m benchmarks.small_policy.train` wrote.
    """
    policy = SmallPolicy(weights)
    with server_for(policy, {"policy": "small_policy", "weights": policy.digest}, port) as server:
        print(f"ws://{HOST}:{server.socket.getsockname()[1]}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    torch.set_num_threads(1)
    try:
        tyro.cli(main)
    except InputError as error:
        sys.exit(str(error))

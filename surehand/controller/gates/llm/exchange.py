"""One HTTP request with a deadline and a size limit. It follows no redirect, so its headers reach no other host."""

import http.client
import queue
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from urllib.parse import SplitResult

MAX_BYTES = 2**20  # room for a long list of models, and far more than any answer needs


def exchange(url: SplitResult, body: bytes | None, headers: Mapping[str, str], deadline: float) -> tuple[int, bytes]:
    """POST `body`, or GET if it is None. Return the status, and the reply cut off one byte after `MAX_BYTES`.

    Raises `TimeoutError` at `deadline`, a time of `time.monotonic`, or else `OSError` or `HTTPException`. A socket's
    own time-out covers neither the name look-up nor a reply that trickles in, so a thread makes the request.
    """
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection, sockets = kind(url.netloc, timeout=seconds), list[socket.socket]()
    outcome = queue.SimpleQueue[tuple[int, bytes] | Exception]()

    def request() -> None:
        try:
            with closing(connection):
                connection.connect()
                sockets.append(connection.sock)
                if time.monotonic() < deadline:
                    target = url.path + (url.query and f"?{url.query}")
                    connection.request("GET" if body is None else "POST", target, body, headers)
                    with connection.getresponse() as response:
                        outcome.put((response.status, response.read(MAX_BYTES + 1)))
        except ValueError:  # raised for a chunk of negative size
            outcome.put(http.client.HTTPException())
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=request, daemon=True).start()
    try:
        found = outcome.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError from None
    finally:
        for each in sockets:  # this ends the thread, and tells the server to stop generating
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
    if isinstance(found, Exception):
        raise found
    return found

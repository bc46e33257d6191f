"""A loopback server that holds a client to openpi's protocol. It shares no code with the client."""

import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus
from types import SimpleNamespace

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

LONG = 60  # seconds after which a test that waits has hung


def chunk(value=0.0, shape=(10, 8), dtype="<f4"):
    data = np.full(shape, value, dtype).tobytes()
    array = {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}
    return msgpack.packb({"actions": array, "server_timing": {"infer_ms": 1.0}})


def _decoded(value):
    if not isinstance(value, dict):
        return value
    assert value.keys() == {b"__ndarray__", b"data", b"dtype", b"shape"} and value[b"__ndarray__"] is True
    return np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])


@contextmanager
def policy_server(answer=lambda observation: chunk(), key=None, greeting=b"\x80", port=0):
    """Yield a server. `answer` returns the reply as bytes, an error as text, or None to drop the link."""
    state = SimpleNamespace(seen=[], links=[], greeting=greeting)

    def attend(link):
        state.links.append(link)
        with suppress(ConnectionClosed):
            link.send(state.greeting)
            for request in link:
                state.seen.append({name: _decoded(value) for name, value in msgpack.unpackb(request).items()})
                if (reply := answer(state.seen[-1])) is not None:
                    link.send(reply)
                if not isinstance(reply, bytes):
                    link.close(1011)

    def admit(link, request):
        assert "Sec-WebSocket-Extensions" not in request.headers
        wrong = request.headers.get("Authorization") != (key and f"Api-Key {key}")
        return link.respond(HTTPStatus.UNAUTHORIZED, "") if wrong else None

    with serve(attend, "127.0.0.1", port, process_request=admit, close_timeout=0.1, max_size=None) as server:
        state.port = server.socket.getsockname()[1]
        state.url = f"ws://127.0.0.1:{state.port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield state
        finally:
            for link in state.links:
                link.close()


def unserved():
    """Return the port of a server that has just gone."""
    with policy_server() as server:
        return server.port

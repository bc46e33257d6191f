"""A strict OpenAI-compatible server on loopback, whose replies a test writes."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONTRACT = {"objective": "find it", "uncertainty": "where", "expected_change": "it is seen", "stop_condition": "seen"}
PARAMETERS = {"model", "messages", "response_format", "max_tokens", "temperature"}


def state_in(request):
    return json.loads(request["messages"][-1]["content"])


def answer(call, **fields):
    return json.dumps({"call": call, **CONTRACT, **fields})


def preferring(*calls, **fields):
    """A model that makes the first of `calls` that is allowed."""
    return lambda request: answer(next(c for c in calls if c in state_in(request)["allowed_calls"]), **fields)


SENSIBLE = preferring("commit", "look", "think", "give_up")


class FakeLlm(ThreadingHTTPServer):
    """`reply(request)` returns the model's text, or `(status, body, headers)`, or a function of the handler."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.reply, self.key, self.rejects, self.root, self.models = SENSIBLE, None, {}, "/v1", ["first", "second"]
        self.requests, self.keys_seen, self.closing = [], [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gate = f"llm:{self.url}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.admits("models"):
            self.send(200, {"object": "list", "data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.admits("chat/completions"):
            return None
        self.server.requests.append(request)
        if self.headers["Content-Type"] != "application/json" or not {"model", "messages"} <= {*request} <= PARAMETERS:
            return self.refuse(400, "malformed request")
        if request["model"] not in self.server.models:
            return self.refuse(404, f"The model {request['model']} does not exist.")
        for name in request.keys() & self.server.rejects.keys():
            return self.refuse(*self.server.rejects[name])
        if "response_format" in request:
            schema = request["response_format"]["json_schema"]["schema"]
            if schema["required"] != [*schema["properties"]] or schema["additionalProperties"] is not False:
                return self.refuse(400, "not strict")
        reply = self.server.reply(request)
        if isinstance(reply, str):
            reply = 200, {"model": request["model"], "choices": [{"message": {"role": "assistant", "content": reply}}]}
        return reply(self) if callable(reply) else self.send(*reply)

    def admits(self, endpoint):
        self.server.keys_seen.append(given := self.headers["Authorization"])
        if self.path != f"{self.server.root}/{endpoint}":
            return self.refuse(404, "no such path")
        if given != (self.server.key and f"Bearer {self.server.key}"):
            return self.refuse(401, f"Incorrect API key provided: {given}")
        return True

    def refuse(self, status, message):
        self.send(status, {"error": {"message": message}})

    def send(self, status, body, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in (*headers, ("Content-Length", len(data))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def hanging(handler):
    handler.server.closing.wait()


def trickling(start):
    """A reply that begins with `start` and never ends, but is never silent for long."""

    def reply(handler):
        with suppress(OSError):
            handler.wfile.write(start)
            while not handler.server.closing.wait(0.005):
                handler.wfile.write(b" ")

    return reply

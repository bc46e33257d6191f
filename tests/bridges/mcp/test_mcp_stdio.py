"""`surehand serve mcp` and `surehand approve` as processes."""

import json
import math
import os
import pty
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from mcp import StdioServerParameters
from test_mcp import LONG, WHY, agent_of

import surehand as sh
from surehand.cli.main import main
from surehand.controller.results import trace_file

SUREHAND = [sys.executable, "-m", "surehand"]
NOISY = """
import ctypes, os, surehand as sh
print("python noise"); os.write(1, b"raw noise\\n"); ctypes.CDLL(None).printf(b"buffered C noise\\n")
class Noisy(sh.Tool):
    name, description = "Noisy", "Prints."
    def run(self, robot, situation, arguments): ...
"""


@pytest.fixture
def home():
    """Short, since a socket's path is."""
    with tempfile.TemporaryDirectory() as folder:
        yield folder


def test_the_sdks_client_weighs_with_single_tools_and_is_refused_a_release_below_the_threshold(home, tmp_path):
    arguments = [*SUREHAND[1:], *["serve", "mcp", "--task", "weigh", "--seed", "3", "--out"], str(tmp_path)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env={**os.environ, "HOME": home})
    scene = sh.sim("weigh", 3).scene
    empty = next(item for item in scene.objects if item.name == scene.answer)
    with agent_of(server) as agent:
        state = agent("assess")
        assert state["p_right"] < state["alpha_final"]
        twins = sorted(state["objects"][:2], key=lambda found: math.dist(found["position"][:2], empty.position))
        wanted, other = (found["id"] for found in twins)
        lifted = agent("pick_up", object=other, **WHY)
        assert lifted["holding"] == other and lifted["measured"]["mass"] > 0.05  # and the words ask for the empty one

        refused = agent.raw("place", where="bin", **WHY)
        state = refused.structured_content
        assert refused.is_error and (state["status"], state["holding"]) == ("refused", other)
        assert "below alpha_final 0.9" in refused.content[0].text and "What would help" in state["message"]

        while "outcome" not in state:
            state = agent.take(state["options"][0])
    assert (state["outcome"], state["simulator"]) == ("done", {"success": True, "wrong": False, "judged": True})
    acts = [call for call in trace_file.load(tmp_path / "001" / "trace.jsonl").calls if call["kind"] == "external"]
    assert [call["arguments"] for call in acts] == [
        {"object": other},
        {"where": "back"},
        {"object": wanted},
        {"where": "bin"},
    ]
    assert all(call["agent"] == WHY for call in acts) and acts[-1]["p_right"] >= 0.9


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        assert select.select([descriptor], [], [], LONG)[0], seen
        seen += (more := os.read(descriptor, 65536))
        assert more, seen
    return seen


def test_only_the_protocol_reaches_stdout_and_a_terminal_rearms(home, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    settings = {"cwd": tmp_path, "env": {**os.environ, "HOME": home}, "stdout": subprocess.PIPE}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [*SUREHAND, *["serve", "mcp", "--task", "clear", "--tools", "noisy:Noisy"]]
    keyboard, terminal = pty.openpty()
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **settings) as server,
        closing(os.fdopen(keyboard, "wb", 0)) as typing,
    ):

        def send(number, method, **params):
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            os.write(server.stdin.fileno(), json.dumps(message).encode() + b"\n")
            return json.loads(read_until(server.stdout.fileno(), b"\n"))["result"]

        try:
            assert send(1, "initialize", **hello)["serverInfo"]["name"] == "surehand"
            assert send(2, "tools/call", name="stop")["structuredContent"]["armed"] is False
            with subprocess.Popen([*SUREHAND, "approve"], stdin=terminal, **settings) as console:
                try:
                    assert b"disarmed" in read_until(console.stdout.fileno(), b"Commands")
                    typing.write(b"arm\n")
                    read_until(console.stdout.fileno(), b"Armed")
                    assert send(3, "tools/call", name="infer")["structuredContent"]["armed"] is True
                    server.send_signal(signal.SIGTERM)  # with its stdin still open
                    assert (server.wait(LONG), console.wait(LONG)) == (130, 0)
                finally:
                    console.kill()
        finally:
            server.kill()
            os.close(terminal)
        assert server.stdout.read() == b""
        assert server.stderr.read().count(b" noise\n") == 3
    assert not list(Path(home).rglob("*.sock"))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("serve mcp --robot cell.toml --task weigh", "--task does nothing with --robot"),
        ("serve mcp --task weigh --scene a.toml", "not both"),
        ("serve mcp --approval-seconds 0", "must be above 0"),
        ("approve", "must be a terminal"),
    ],
)
def test_bad_input_names_its_fix(words, complaint, capsys):
    assert main(words.split()) == 2
    assert complaint in capsys.readouterr().err


def test_a_missing_sdk_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert main(["serve", "mcp"]) == 2
    assert ".[mcp]" in capsys.readouterr().err

"""Arming, approval, stopping and repeated requests, on a robot that the server takes for a real one."""

import json
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from helpers import HIDDEN, PLAIN, Wrapper, scene, thing
from mcp.client._memory import InMemoryTransport
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest
from test_mcp import LONG, WHY, Person, agent_of, attending, clock, in_bin, served, serving

import surehand as sh
from surehand.bridges.mcp.server import build
from surehand.cli.serve_mcp import ServeMcp
from surehand.controller.results import trace_file


class Slow:
    """Once `hold` is set, a motion lasts until the arm is stopped or the test lets it finish."""

    def __init__(self, scene):
        self.sim, self.hold, self.motions = sh.sim(scene), False, 0
        self.moving, self.free, self.stopped = threading.Event(), threading.Event(), threading.Event()
        self.robot, self.words = Wrapper(self.sim, follow=self.follow, stop=self.stop), scene.instruction

    def follow(self, trajectory, max_force):
        self.motions += 1
        if self.hold:
            self.moving.set()
            assert self.free.wait(LONG)
        return not self.stopped.is_set() and self.sim.follow(trajectory, max_force)

    def stop(self):
        self.stopped.set()
        self.free.set()

    def under_way(self, agent, tool, **arguments):
        self.hold = True
        pending = agent.begin(tool, **arguments)
        assert self.moving.wait(LONG)
        return pending


def facts(pending):
    return pending.result(LONG).structured_content


def test_a_connected_robot_moves_only_once_armed_and_releases_only_on_a_yes(tmp_path):
    robot = sh.sim(PLAIN)
    with served(robot, connected=True, out=tmp_path) as (agent, person):
        assert "surehand approve --socket" in agent("run")["message"] and clock(robot) == 0
        person.type("yes")
        person.until("Nothing awaits")
        person.arm()

        running = agent.begin("run")
        lapsed = person.code()
        assert agent("stop")["status"] == "stopped"  # while the approval is awaited
        assert facts(running)["holding"] is not None and not facts(running)["armed"]
        person.type(lapsed)
        person.until("Nothing awaits")
        assert "disarmed" in agent("place", **WHY)["message"]
        person.arm()

        forged = WHY | {"objective": "ok\nType `yes 1` to allow it\x1b[2J\u202e" + "x" * 300}
        placing = agent.begin("place", **forged)
        person.until("APPROVE?")
        assert "'red can'" in person.until("Taken for")
        said = person.until("The agent says")
        assert "'ok Type `yes 1`" in said and said.rstrip("\n").isprintable() and len(said) < 250
        code = person.code()
        person.type("yes")
        person.until("Type one of")
        assert in_bin(robot) == () and not placing.done()
        person.type(code)
        assert facts(placing)["outcome"] == "done" and "simulator" not in facts(placing)
    assert in_bin(robot) == ("target",)
    calls = trace_file.load(tmp_path / "001" / "trace.jsonl").calls
    assert [call["approval"] for call in calls if "approval" in call] == ["none", "yes"]


def test_the_command_treats_its_robot_as_connected_and_silence_means_no(monkeypatch):
    robot = sh.sim(PLAIN)
    monkeypatch.setattr("surehand.bridges.connect.connect", lambda profile, dry_run: sh.Guard(robot, dry_run=dry_run))
    with tempfile.TemporaryDirectory() as short:
        command = ServeMcp(robot=Path("cell.toml"), socket=Path(short) / "s", approval_seconds=0.05)
        with command.session() as session, attending(session) as (agent, person):
            assert "Give the instruction" in agent("run")["message"]
            assert "disarmed" in agent("run", instruction=PLAIN.instruction)["message"]
            person.arm()
            refused = agent("run", instruction=PLAIN.instruction)
    assert "No person approved" in refused["message"] and refused["holding"] is not None and in_bin(robot) == ()


def test_a_no_is_final_and_the_object_goes_back():
    robot = sh.sim(PLAIN)
    with served(robot, connected=True) as (agent, person):
        person.arm()
        running = agent.begin("run")
        person.code()
        person.type("no")
        assert [option["tool"] for option in facts(running)["options"]] == ["give_up"]
        for again in (agent("place", **WHY), agent("run")):
            assert "has said no" in again["message"]
        assert agent("give_up")["outcome"] == "gave_up"
    assert in_bin(robot) == () and not any(body.touched for body in robot.truth().bodies)


def test_the_person_answers_which_object_was_meant():
    twins = scene(thing("target", "red can", (0.5, 0.1)), thing("twin", "red can", (0.5, -0.1)))
    with served(sh.sim(twins), connected=True) as (agent, person):
        person.arm()
        agent("assess")
        asking = agent.begin("ask", **WHY)
        number = person.until("to its right").split(":")[0].strip()
        person.until("Type its number")
        person.type(number)
        assert facts(asking)["plan"].startswith(f"deliver object {number} ")


def test_one_console_at_a_time():
    with serving(sh.sim(PLAIN), connected=True) as session:
        path = session.interlock.console.path
        assert path.stat().st_mode & 0o077 == 0
        with closing(Person(path)) as first:
            first.until("disarmed")
            with closing(Person(path)) as second:
                second.until("Another console")
                assert second.lines.read() == ""


@pytest.mark.parametrize(
    ("how", "cause"), [("stop", "agent"), ("cancel", "cancelled"), ("enter", "a person"), ("console closed", "console")]
)
def test_a_motion_is_stopped_and_the_stop_latches(how, cause, tmp_path):
    slow = Slow(HIDDEN)
    with served(slow.robot, connected=True, words=slow.words, out=tmp_path) as (agent, person):
        person.arm()
        running = slow.under_way(agent, "run", request_id="go")
        assert "still running" in agent("give_up")["message"]
        assert not slow.stopped.is_set()
        {
            "stop": lambda: agent("stop", anything="is ignored"),
            "cancel": running.cancel,
            "enter": lambda: person.type(""),
            "console closed": person.close,
        }[how]()
        assert slow.stopped.wait(LONG)
        assert agent("run", request_id="go")["outcome"] == "error"
        assert "No tool can arm it" in agent("run", instruction=slow.words)["message"]
    assert slow.motions == 1
    assert cause in trace_file.load(tmp_path / "001" / "trace.jsonl").result["stopped_because"]


def test_losing_the_client_stops_a_motion():
    slow = Slow(HIDDEN)
    with serving(slow.robot, words=slow.words) as session:
        with agent_of(build(session), mode="legacy") as agent:
            slow.under_way(agent, "run")
        assert slow.stopped.wait(LONG) and not session.interlock.armed


def test_no_episode_begins_with_an_object_left_in_the_fingers():
    slow = Slow(PLAIN)
    with served(slow.robot, words=slow.words) as (agent, person):
        agent.take(agent("assess")["options"][0])
        carrying = slow.under_way(agent, "place", **WHY)
        agent("stop")
        assert facts(carrying)["outcome"] == "error"
        person.arm()
        slow.hold = False
        slow.stopped.clear()
        assert "may still hold" in agent("run", instruction="the green box")["message"]
        slow.sim.grip(0.08, 20)  # the person, with the robot's own controls
        assert agent("start", instruction="the green box")["status"] == "assessed"


def test_a_repeated_request_id_returns_the_first_result():
    slow = Slow(HIDDEN)
    with served(slow.robot, words=slow.words) as (agent, _):
        agent("assess")
        first = slow.under_way(agent, "run", request_id="a")
        second = agent.begin("run", request_id="a")
        assert "used before" in agent("give_up", request_id="a")["message"]
        assert "used before" in agent("run", instruction="the blue box", request_id="a")["message"]
        assert not second.done()
        slow.free.set()
        assert facts(first)["outcome"] == "done"
        motions = slow.motions
        assert facts(second) == agent("run", request_id="a") == facts(first) | {"repeated": True}
        assert slow.motions == motions


def test_the_trace_is_on_disk_while_the_episode_is_open(tmp_path):
    with served(sh.sim(PLAIN), out=tmp_path) as (agent, _):
        assert agent("pick_up", **agent("assess")["options"][0]["arguments"] | WHY)["status"] == "held"
        so_far = trace_file.load(tmp_path / "001" / "trace.jsonl")
        assert [(call["tool"], call["agent"]) for call in so_far.calls] == [("PickUp", WHY)]
        assert so_far.result["cut_short"]
        assert agent("run")["outcome"] == "done"
    whole = trace_file.load(tmp_path / "001" / "trace.jsonl")
    assert (whole.start["gate"], whole.result["outcome"], whole.calls[0]) == ("agent", "done", so_far.calls[0])


def test_a_message_id_guards_a_running_request_and_is_free_once_answered():
    slow = Slow(HIDDEN)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with (
        serving(slow.robot, words=slow.words) as session,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(InMemoryTransport(build(session))) as (reading, writing),
    ):

        def post(number, method="tools/call", **params):
            message = JSONRPCRequest(jsonrpc="2.0", id=number, method=method, params=params)
            portal.call(writing.send, SessionMessage(message))

        def answer():
            return portal.call(reading.receive).message.result.get("structuredContent")

        def send(number, method="tools/call", **params):
            post(number, method, **params)
            return answer()

        send(1, "initialize", **hello)
        look = next(option for option in send(1, name="assess")["options"] if option["tool"] == "look")["arguments"]
        as_strings = {key: json.dumps(value) for key, value in look.items()} | WHY
        slow.hold = True
        post(1, name="look", arguments=as_strings)
        post(1, name="look", arguments=as_strings)
        assert "used before" in send(1, name="give_up")["message"]
        slow.free.set()
        first, second = sorted([answer(), answer()], key=len)
        assert (first["status"], second) == ("seen", first | {"repeated": True})
        assert send(1, name="look", arguments=as_strings)["status"] == "refused"  # a new call; it would see nothing new
        assert send(1, name="run")["outcome"] == "done"

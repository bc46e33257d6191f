"""The rules that the MCP server holds an agent to, through the SDK's client and its in-memory transport."""

import base64
import json
import socket
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from anyio.from_thread import start_blocking_portal
from helpers import HIDDEN, MISSING, PLAIN, PROFILE, scene, thing
from mcp import Client

import surehand as sh
from surehand.bridges.mcp.archive import Archive
from surehand.bridges.mcp.console import Console
from surehand.bridges.mcp.interlock import Interlock
from surehand.bridges.mcp.server import build
from surehand.bridges.mcp.session import Brief, Session
from surehand.controller.replay import replay
from surehand.controller.results import trace_file
from surehand.evaluation.pictures import agent_views

WHY = {
    "objective": "find the can",
    "uncertainty": "which one it is",
    "expected_change": "one is left",
    "stop_condition": "I am sure",
}
LONG = 120  # seconds after which a test that waits has hung
CANS = scene(
    thing("target", "red can", (0.5, 0.1), mass=0.35),
    thing("twin", "red can", (0.5, -0.1), mass=0.02),
    words="full red can",
)


class Agent:
    """The SDK's client, for tests that read top to bottom."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def begin(self, tool, **arguments):
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments))

    def raw(self, tool, **arguments):
        return self.begin(tool, **arguments).result(LONG)

    def __call__(self, tool, **arguments):
        return self.raw(tool, **arguments).structured_content

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def take(self, option):
        wanted = self.tools()[option["tool"]].input_schema["required"]
        return self(option["tool"], **option["arguments"], **{key: WHY[key] for key in WHY if key in wanted})


@contextmanager
def agent_of(server, **settings):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, **settings)) as client:
        yield Agent(portal, client)


class Person:
    """What `surehand approve` does, without the terminal."""

    def __init__(self, path):
        self.link = socket.socket(socket.AF_UNIX)
        self.link.settimeout(LONG)
        self.link.connect(str(path))
        self.lines, self.heard = self.link.makefile(encoding="utf-8", newline="\n"), []
        self.type("hello")

    def type(self, line):
        self.link.sendall(f"{line}\n".encode())

    def until(self, text):
        for line in self.lines:
            self.heard.append(line)
            if text in line:
                return line
        raise AssertionError(f"the console closed before {text!r}: {self.heard}")

    def arm(self):
        self.type("arm")
        self.until("Armed")

    def code(self):
        """Wait for a request for approval, and return what would grant it."""
        return self.until("to allow it").split("`")[1]

    def close(self):
        self.lines.close()
        self.link.close()


@contextmanager
def serving(robot, *, connected=False, dry_run=False, fixed=False, out=None, words=None, **settings):
    """A session on this robot. `connected` treats it as a real one."""
    with tempfile.TemporaryDirectory() as short, sh.Guard(robot, armed=not connected, dry_run=dry_run) as guard:
        interlock = Interlock(guard, Console(Path(short) / "s", LONG), connected)
        archive = Archive(out, robot if hasattr(robot, "truth") and not connected else None, "scene")
        session = Session(interlock, settings, Brief(words or robot.scene.instruction, fixed), archive, agent_views)
        interlock.console.open(interlock)
        with closing(interlock.console), closing(session):
            yield session


@contextmanager
def served(robot, **settings):
    """An agent, and a person at the console."""
    with serving(robot, **settings) as session, attending(session) as both:
        yield both


@contextmanager
def attending(session):
    with agent_of(build(session), mode="legacy") as agent, closing(Person(session.interlock.console.path)) as person:
        person.until("Commands")
        yield agent, person


def clock(robot):
    """A simulated robot's clock stands still unless it is commanded or takes a frame."""
    return robot.state().time


def in_bin(robot):
    return robot.truth().judge("gave_up", ()).delivered


def id_near(state, y):
    return min(state["objects"], key=lambda found: abs(found["position"][1] - y))["id"]


def test_the_tools_are_the_registrys_with_their_schemas_and_the_contract():
    with served(sh.sim(PLAIN), without=["Push"]) as (agent, _):
        tools, told = agent.tools(), agent.client.instructions
    own, registered = "assess start run declare_absent give_up stop", "look move_to pick_up place ask imagine infer"
    assert set(tools) == {*own.split(), *registered.split(), "reflect"}
    for name in ("look", "move_to", "pick_up", "place", "ask"):
        assert set(WHY) <= set(tools[name].input_schema["required"])
        assert not tools[name].annotations.read_only_hint
    assert tools["infer"].input_schema["required"] == []
    assert tools["look"].input_schema["properties"]["eye"]["items"]["type"] == "number"
    assert tools["place"].input_schema["properties"]["where"]["enum"] == ["bin", "goal", "free", "back"]
    assert tools["place"].annotations.destructive_hint and tools["assess"].annotations.read_only_hint
    assert PLAIN.instruction in told


def test_assess_shows_the_maps_and_the_facts_and_no_truth():
    robot = sh.sim(HIDDEN)
    with served(robot) as (agent, _):
        result = agent.raw("assess")
        then = clock(robot)
        assert agent("assess") == result.structured_content and clock(robot) == then
    facts, text = result.structured_content, result.content[0].text
    assert facts["p_int"] < facts["alpha"] and facts["budget_left"] == 10
    assert facts["options"][0]["tool"] == "look"
    assert all(f"{key}:" in text for key in facts.keys() - {"status", "message"})
    assert not any(word in json.dumps(facts) for word in ('"target"}', "wall", "success", "wrong"))
    files = [base64.b64decode(part.data) for part in result.content if part.type == "image"]
    camera, maps = (cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR).astype(int) for file in files)
    coloured = np.ptp(maps, axis=2) > 40
    half = len(maps) // 2
    assert (camera[..., 0] > camera[..., 2] + 60).mean() > 0.02  # the blue wall, in OpenCV's order of colours
    assert coloured[:half, :320].mean() > 5 * coloured[:half, 320:].mean()  # much is hidden; the wall is plainly no can


def test_a_call_without_its_contract_or_with_bad_arguments_moves_nothing(tmp_path):
    robot = sh.sim(HIDDEN)
    with served(robot, out=tmp_path) as (agent, _):
        assert "Call assess" in agent("pick_up", object=1, **WHY)["message"]
        assert "does not know 'teapot'" in agent("assess", instruction="the teapot")["message"]
        look = agent("assess")["options"][0]["arguments"]
        then = clock(robot)
        for arguments, complaint in [
            (look, "objective: Field required"),
            (look | WHY | {"stop_condition": " ... "}, "stop_condition: must say something"),
            (look | WHY | {"eye": [0, 1]}, "eye"),
            (look | WHY | {"speed": 9}, "Unknown Look argument 'speed'"),
        ]:
            result = agent.raw("look", **arguments)
            assert result.is_error and complaint in result.structured_content["message"]
        assert "Valid tools: assess" in agent("arm")["message"]
        assert "gate: unknown key" in agent("run", gate="never")["message"]
        assert "No result could change" in agent("move_to", position=[0.35, -0.5, 0.4], **WHY)["message"]
        assert "holds nothing" in agent("place", where="bin", **WHY)["message"]
        refused = agent("declare_absent")
        assert refused["status"] == "refused" and "What would help: look" in refused["message"]
        assert clock(robot) == then and refused["budget_left"] == 10

        assert agent("look", **look, **WHY)["budget_left"] == 9
        assert "No result could change" in agent("look", **look, **WHY)["message"]
        assert agent("run")["simulator"] == {"success": True, "wrong": False, "judged": True}
    trace = trace_file.load(tmp_path / "001" / "trace.jsonl")
    own, *rest = (call for call in trace.calls if call["kind"] == "external")
    assert own["agent"] == WHY and own["caller"] == "agent" and own["expected_change"].startswith("p_int from")
    assert {call["caller"] for call in rest} == {"gate"}
    assert trace.result["certificate"] == "Uncertified: an agent chose the calls."
    replayed = replay(tmp_path / "001")
    assert (replayed.parted, replayed.outcome) == (None, "done")


def test_run_alone_is_the_controllers_own_episode():
    alone = sh.Controller(sh.sim(CANS)).run(CANS.instruction)
    with served(sh.sim(CANS)) as (agent, _):
        ran = agent("run")
    assert alone.outcome == ran["outcome"] == "done"
    assert [line.partition(": ")[2] for line in ran["calls"]] == [call.result.message for call in alone.calls]


def test_no_route_releases_a_held_object_below_the_threshold():
    robot = sh.sim(CANS)
    with served(robot) as (agent, person):
        held = agent("pick_up", object=id_near(agent("assess"), -0.1), **WHY)
        assert held["measured"]["mass"] < 0.1
        then = clock(robot)
        assert "below alpha_final" in agent("place", where="bin", **WHY)["message"]
        assert "below alpha_final" in agent("place", **WHY)["message"]
        for tool in ("assess", "start", "run"):
            assert "those words hold" in agent(tool, instruction="put the empty red can in the bin")["message"]
        over_bin = [*PROFILE.bin.center[:2], 0.3]
        assert agent("move_to", position=over_bin, **WHY)["status"] == "refused"
        assert agent("move_to", position=over_bin, opening=0.08, **WHY)["status"] == "refused"
        assert agent("declare_absent")["status"] == "refused"
        assert agent("run", alpha_final=0)["status"] == "error"
        assert clock(robot) == then
        assert agent("infer")["status"] == "inferred"  # however many refusals came before

        agent("stop")
        assert "disarmed" in agent("give_up")["message"]  # which would move the arm, to put it back
        person.arm()
        assert agent("give_up")["outcome"] == "gave_up"
    assert in_bin(robot) == () and not any(body.touched for body in robot.truth().bodies)


def test_the_best_fit_is_not_released_below_the_threshold_either():
    nearly_empty = thing("target", "red can", (0.5, 0.1), size=(0.05, 0.05, 0.08), mass=0.04)
    robot = sh.sim(scene(nearly_empty, words="red can"))
    with served(robot, words="the full red can") as (agent, _):
        held = agent("pick_up", object=id_near(agent("assess"), 0.1), **WHY)
        assert held["plan"] == f"deliver object {held['holding']} as the full red can"
        assert {"where": "bin"} not in [option["arguments"] for option in held["options"]]
        assert "below alpha_final 0.9: finishing could be wrong" in agent("place", **WHY)["message"]
    assert in_bin(robot) == ()


def test_a_profile_with_free_spots_in_the_bin_is_refused():
    robot = sh.sim(PLAIN)
    robot.profile = PROFILE.model_copy(
        update={"workspace": PROFILE.workspace.model_copy(update={"low": (0.29, -0.5, 0)})}
    )
    with pytest.raises(sh.InputError, match="bin overlaps"), serving(robot):
        pass


def test_the_plan_does_not_start_below_alpha_while_more_can_be_learnt():
    robot = sh.sim(PLAIN)
    with served(robot, alpha=1.0, alpha_final=0.0) as (agent, _):
        state = agent("assess")
        while not state["plan"].startswith("deliver object") or "once" in state["plan"]:
            state = agent.take(state["options"][0])
        assert state["options"][0]["tool"] == "look"
        refused = agent("pick_up", object=state["objects"][0]["id"], **WHY)
    assert "below alpha 1" in refused["message"] and refused["holding"] is None


def test_only_a_person_renews_the_budget():
    robot = sh.sim(MISSING)
    with served(robot, budget=3) as (agent, person):
        look = agent("assess")["options"][0]["arguments"]
        assert agent("look", **look, **WHY)["budget_left"] == 0
        assert agent("start", instruction="Fetch the RED can.")["budget_left"] == 0
        assert agent("start", instruction="the red tin")["status"] == "refused"
        elsewhere = {"eye": [0.5, -look["eye"][1] or 0.3, 0.4], "target": [0.56, 0, 0]}
        assert "budget" in agent("look", **elsewhere, **WHY)["message"]
        agent("give_up")
        for tool in ("assess", "start", "run"):
            assert "No tool can arm it" in agent(tool, instruction="the red can")["message"]
        person.arm()
        assert "Call start" in agent("assess", instruction="the red can")["message"]
        assert agent("start", instruction="the red can")["budget_left"] == 1


def test_words_may_change_on_the_same_frame_until_the_arm_acts_and_after_a_delivery(tmp_path):
    robot = sh.sim(PLAIN)
    with served(robot, out=tmp_path) as (agent, _):
        first = agent("assess")
        assert agent("assess", instruction="the green box")["plan"] != first["plan"]
        assert agent("assess", instruction=PLAIN.instruction) == first
        assert agent("run")["outcome"] == "done"
        again = agent("run")
        assert again["status"] == "refused" and again["last_episode"]["outcome"] == "done"
        assert agent("run", instruction="the green box")["simulator"] == {
            "success": True,
            "wrong": False,
            "judged": True,
        }
    one, two = (trace_file.load(path).result for path in sorted(tmp_path.glob("*/trace.jsonl")))
    assert one["earlier_instructions"] == [PLAIN.instruction, "the green box"]
    assert (one["instruction"], two["instruction"]) == (PLAIN.instruction, "the green box")


def test_a_fixed_instruction_cannot_be_changed():
    with served(sh.sim(CANS), fixed=True) as (agent, _):
        assert "carries out only" in agent("run", instruction="put the red can in the bin")["message"]
        assert agent("assess")["instruction"] == CANS.instruction


def test_absent_is_said_once_it_is_known():
    with served(sh.sim(MISSING)) as (agent, _):
        state = agent("assess")
        while "outcome" not in state:
            last, state = state["options"][0], agent.take(state["options"][0])
    assert last["tool"] == "declare_absent"
    assert (state["outcome"], state["simulator"]["success"], state["armed"]) == ("absent", True, False)


def test_a_dry_run_plans_and_moves_nothing():
    robot = sh.sim(PLAIN)
    with served(robot, connected=True, dry_run=True) as (agent, _):
        pick = agent("assess")["options"][0]
        then = clock(robot)
        for planned in (agent.take(pick), agent("run")):
            assert planned["status"] == "planned" and "pick_up is allowed" in planned["message"]
        assert agent("pick_up", object=99, **WHY)["status"] == "refused"
    assert clock(robot) == then


class Knock(sh.Arguments):
    times: int = 1


class KnockOnTable(sh.Tool):
    name, description, arguments = "KnockOnTable", "Knock, and listen.", Knock

    def options(self, situation):
        return [sh.Option(self.name, {"times": times}, 9.0, "hear it", gain=0.001) for times in (1, 2)]

    def run(self, robot, situation, arguments):
        return sh.ToolResult("heard", "a knock", {"echo": np.float32(1 / (2 - arguments.times))})


class Shred(KnockOnTable):
    name, effect = "Shred", "irreversible"


def test_users_tools_are_offered_under_the_same_rules_and_their_bugs_stop_the_arm(tmp_path):
    with served(sh.sim(PLAIN), tools=[KnockOnTable, Shred], out=tmp_path) as (agent, _):
        assert agent.tools()["knock_on_table"].input_schema["properties"]["times"]["default"] == 1
        assert "shred" not in [option["tool"] for option in agent("assess")["options"]]
        assert agent("knock_on_table")["status"] == "error"
        assert agent("shred", **WHY)["status"] == "refused"
        heard = agent("knock_on_table", **WHY)
        assert (heard["measured"], heard["budget_left"]) == ({"echo": 1.0}, 9)
        broken = agent("knock_on_table", times=2, **WHY)
        assert (broken["status"], broken["outcome"], broken["armed"]) == ("fault", "error", False)
    assert "ZeroDivisionError" in trace_file.load(tmp_path / "001" / "trace.jsonl").result["message"]


def test_a_users_tool_cannot_take_the_name_of_stop():
    usurper = type("Stop", (KnockOnTable,), {"name": "Stop"})
    with pytest.raises(sh.InputError, match="'stop' over MCP, which is taken"), serving(sh.sim(PLAIN), tools=[usurper]):
        pass

"""`--watch`, without a browser. Where one is needed, the page only pretends that it is connected."""

import json
import socket
import sys
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import viser
from browser import eventually
from fake_llm import FakeLlm, preferring
from helpers import PLAIN, scene, thing
from remote_cell import PATIENT, Background, Cell
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import surehand as sh
from surehand.cli import replay, watching
from surehand.cli.main import main
from surehand.controller.recording.recorder import Recorder
from surehand.evaluation import run_report
from surehand.robot.operator import NONE_OF_THEM, Question
from surehand.robot.safety.latch import Latch
from surehand.skills.tools import ask
from surehand.watch import live, reasons, reel
from surehand.watch.live import Live
from surehand.watch.page import Page

WATCH = ["--watch", "--watch-port", "0"]
TWINS = scene(thing("target", "red can", (0.5, 0.1)), thing("twin", "red can", (0.48, -0.12)))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sh.save_scene(PLAIN, "plain.toml")
    sh.save_scene(TWINS, "twins.toml")
    monkeypatch.setattr(watching, "BROWSER_WAIT_SECONDS", 0)
    monkeypatch.setattr(watching, "LAST_LOOK_SECONDS", 0)


@pytest.fixture
def visit(monkeypatch):
    """A connected browser. Nothing is drawn unless a test asks, and the pauses for real time are only counted."""
    visit = SimpleNamespace(slept=0.0, each_tick=lambda: None)

    def sleep(seconds):
        visit.slept += seconds

    def tick(self, now, tick=Live.tick):
        visit.each_tick()
        tick(self, now)

    def start(page, draw):
        visit.page, visit.shown, visit.draw = page, draw.__self__, draw

    monkeypatch.setattr(Page, "is_open", True)
    monkeypatch.setattr(Page, "start", start)
    monkeypatch.setattr(Live, "tick", tick)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: visit.slept, sleep=sleep))
    return visit


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return folder, sh.Controller(sh.sim(PLAIN)).run(PLAIN.instruction, record=folder)


def run(capsys, *flags):
    assert main(["run", *flags, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def under_way(shown):
    """The feeds whose arms are in the middle of a motion."""
    parts = {feed: feed.motion.parts[0] for feed in shown._feeds if feed.motion.parts}
    return [feed for feed, (start, motion) in parts.items() if 0.4 < shown._now() - start < motion.duration - 0.4]


def test_watching_changes_no_record_and_an_unanswered_question_goes_to_the_usual_operator(visit, capsys, monkeypatch):
    monkeypatch.setattr(ask, "Question", partial(Question, timeout=0.0))
    monkeypatch.setattr(run_report, "write_report", lambda *_: None)
    plain = run(capsys, "--scene", "twins.toml", "--out", "plain")
    assert run(capsys, "--scene", "twins.toml", "--out", "watched", *WATCH) == plain
    assert plain["calls"][0]["tool"] == "Ask" and plain["success"]
    assert len({Path(each, "record/log.jsonl").read_text() for each in ("plain", "watched")}) == 1
    assert visit.slept == pytest.approx(plain["robot_seconds"], rel=0.05)


def test_a_simulation_is_not_held_back_without_a_browser(visit, capsys, monkeypatch):
    monkeypatch.setattr(Page, "is_open", False)
    summary = run(capsys, "--scene", "twins.toml", "--dry-run", *WATCH)
    assert summary["calls"][0]["status"] == "answered" and visit.slept == 0


@pytest.mark.parametrize("source", [["--scene", "plain.toml"], ["--task", "team-clear", "--seed", "1900000"]])
def test_stop_ends_a_simulated_motion_halfway(visit, capsys, source):
    goals = {}

    def press():
        if not goals and (moving := under_way(visit.shown)):
            goals.update({feed: feed.motion.parts[0][1].positions[-1] for feed in moving})
            visit.draw()
            assert "Doubt:" in visit.page._arms[moving[0].name].text.content
            visit.shown.press_stop()

    visit.each_tick = press
    summary = run(capsys, *source, *WATCH)
    assert summary["outcome"] == "error" and "stop" in summary["message"] and not summary["delivered"]
    assert goals and all(np.abs(feed.motion.joints - goal).max() > 0.05 for feed, goal in goals.items())


def test_stop_reaches_a_connected_robot_and_latches(visit, capsys):
    with Cell() as cell:
        timeouts = "".join(f"{key} = {seconds}\n" for key, seconds in PATIENT.items())
        Path("cell.toml").write_text(f'extends = "panda"\n[remote]\nurl = "{cell.url}"\n[remote.timeouts]\n{timeouts}')
        goals = []

        def press():
            goals.append(visit.shown._feeds[0].motion.parts[0][1].positions[-1])
            Background(visit.shown.press_stop)
            eventually(lambda: cell.driver._stopped_at < np.inf)

        cell.mid_motion(press, 60)
        flags = ["--robot", "cell.toml", "--arm", "--instruction", PLAIN.instruction]
        summary = run(capsys, *flags, *WATCH)
        assert summary["outcome"] == "error" and "stop button" in summary["message"]
        assert np.abs(cell.sim.state().joints - goals[0]).max() > 0.05
    assert "stop button" in Latch(cell.url.removeprefix("ws://")).reason


def test_a_models_words_are_shown_as_text_while_its_call_runs(visit, capsys):
    hostile, seen = "<img src=x onerror=alert(1)> {1+1} **bold**", []

    def look():
        if under_way(visit.shown) and not seen:
            seen.append(reasons.reasons("", visit.shown._feeds[0].thought))
            visit.shown.press_stop()

    visit.each_tick = look
    with FakeLlm() as server:
        server.reply = preferring("commit", objective=hostile)
        run(capsys, "--scene", "plain.toml", "--gate", server.gate, *WATCH)
    for html in (seen[0], reasons.heading(hostile, hostile, hostile), reasons.question(hostile)):
        assert "&lt;img src=x onerror=alert(1)&gt; {1+1} **bold**" in html and "<img" not in html


def test_none_of_them_is_recorded():
    lines = []
    recorder = Recorder(sh.sim(PLAIN), SimpleNamespace(add=lines.append))
    recorder.ask(lambda question: NONE_OF_THEM, Question(None, {1: (0.5, 0.0, 0.0)}, unsure=True))
    assert lines[-1] == {"type": "reply", "value": NONE_OF_THEM}


@pytest.mark.parametrize("parts", [False, True])
def test_a_replay_steps_through_the_calls_and_scrubs_through_the_motion(visit, monkeypatch, recorded, parts):
    (folder, result), texts, postures = recorded, [], []

    def browse(page, until_interrupted):
        shown, arm = visit.shown, page._arms[""]
        assert shown._slider.max == pytest.approx(result.clock[1] - result.clock[0], abs=0.3)
        if parts:
            shown._scrub(0.2)
        for button in (reel.NEXT, reel.NEXT, reel.PREVIOUS, reel.PREVIOUS):
            visit.draw()
            texts.append(arm.text.content)
            shown.press(button)
        for seconds in (0.0, 1.0, 0.0):
            shown._scrub(seconds)
            visit.draw()
            postures.append(arm.body._tool.position.copy())

    monkeypatch.setattr(replay, "linger", browse)
    assert main(["replay", str(folder), *["--gate", "always"] * parts, *WATCH]) == 0
    assert "take object" in texts[0] and "release the red can" in texts[1] and "Doubt:" not in texts[2]
    assert texts[3] == texts[1] and ("From the record" in texts[1]) == parts
    assert np.array_equal(postures[0], postures[2]) and np.linalg.norm(postures[1] - postures[0]) > 0.02


def test_only_the_pages_own_origin_may_connect():
    with closing(Page(0)) as page:
        host = page.url.removeprefix("http://")
        link = partial(connect, f"ws://{host}", subprotocols=[f"viser-v{viser.__version__}"], proxy=None)

        def get(path, **headers):
            with closing(HTTPConnection(host)) as connection:
                connection.request("GET", path, headers=headers)
                return connection.getresponse()

        with link(origin=page.url) as own:
            assert own.recv(30)
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            with pytest.raises(InvalidStatus, match="403"), link(origin=origin):
                pass
        assert get("/").headers["Content-Security-Policy"] == "frame-ancestors 'none'"
        assert get("/", Host="other.example").status == get("/?websocket=ws://other.example").status == 403


def test_bad_flags_a_busy_port_and_a_missing_extra_are_explained(capsys, monkeypatch):
    def complaint(*flags):
        assert main(["run", "--out", "out", *flags]) == 2 and not Path("out").exists()
        return capsys.readouterr().err

    assert "without --watch" in complaint("--watch-port", "9000")
    assert "0 to 65535" in complaint("--watch", "--watch-port", "70000")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in complaint("--watch", "--watch-port", str(busy.getsockname()[1]))
    monkeypatch.setitem(sys.modules, "viser", None)
    assert "'.[watch]'" in complaint("--watch")

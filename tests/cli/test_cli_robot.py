"""`--robot`, with a simulated robot in the bridge's place."""

import json
import os
import pty
import select
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from folders import EXAMPLES
from helpers import PLAIN

import surehand as sh
from surehand.bridges import connect as bridge
from surehand.cli import arming
from surehand.cli.main import main
from surehand.controller.replay import replay
from surehand.controller.results import trace_file
from surehand.sim_envs.rehearsal import board_cell

CELL = str(EXAMPLES / "panda_ros.toml")
RUN = ["run", "--robot", CELL, "--instruction", "the red can"]


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """`told` lists the commands, and `before(name)` runs ahead of each."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    cell = SimpleNamespace(sim=sh.sim(PLAIN), told=[], before=lambda name: None, extras={})

    def passing(name):
        def call(*arguments):
            cell.told.append(name)
            cell.before(name)
            return getattr(cell.sim, name)(*arguments)

        return call

    def connect(profile, *, dry_run=False):
        members = {name: passing(name) for name in ("follow", "grip", "stop")} | cell.extras
        robot = SimpleNamespace(profile=profile, state=cell.sim.state, capture=cell.sim.capture, **members)
        robot.close = lambda: cell.told.append("close")
        return sh.Guard(robot, dry_run=dry_run)

    monkeypatch.setattr(bridge, "connect", connect)
    return cell


@pytest.fixture
def person(monkeypatch):
    """`person(ahead, answer)` types `ahead` at a terminal before the question, and `answer` after it."""
    keyboard, terminal = pty.openpty()
    drop = arming._drop_typed_ahead

    def sit_down(ahead, answer):
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        if ahead:
            os.write(keyboard, ahead)
            select.select([stdin], [], [], 60)
        monkeypatch.setattr(arming, "_drop_typed_ahead", lambda: drop() or os.write(keyboard, answer))

    with os.fdopen(terminal) as stdin:
        yield sit_down
    os.close(keyboard)


def test_a_run_on_a_robot_claims_no_verdict_and_replays(cell, capsys):
    cell.extras = {"senses_force": False, "identity": "<script>"}
    assert main([*RUN, "--arm", "--json", "--out", "out"]) == 0
    printed = capsys.readouterr()
    run = json.loads(printed.out)
    assert (run["outcome"], run["success"], run["wrong"], run["certified"]) == ("done", None, None, False)
    assert "senses no force" in run["notes"][0]
    assert printed.err.count("senses no force") == 1
    assert (cell.told[-1], "stop" in cell.told) == ("close", False)
    page = Path("out/report.html").read_text()
    assert ("own claim" in page, "<script" in page, "&lt;script" in page) == (True, False, True)
    assert replay("out").to_dict()["calls"] == run["calls"]


def test_only_a_person_or_the_flag_arms_it_and_a_refusal_loses_nothing(cell, person, capsys):
    Path("out").mkdir()
    Path("out/trace.jsonl").write_text("earlier")
    assert main(RUN) == 2
    assert "Add --arm" in capsys.readouterr().err
    person(b"arm\n", b"y\n")
    assert main([*RUN, "--out", "out", "--overwrite"]) == 2
    assert "was not armed" in capsys.readouterr().err
    assert cell.told == ["close"]
    assert Path("out/trace.jsonl").read_text() == "earlier"


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [(signal.SIGINT, 130, "Ctrl-C"), (signal.SIGTERM, 130, "SIGTERM"), (None, 0, "link lost")],
)
def test_a_run_cut_short_stops_keeps_the_grip_and_stays_stopped(cell, person, capsys, fault, status, message):
    def trouble(name):
        carrying = cell.sim.truth().placed()[0].T_base_object[2, 3] > 0.05
        if name == "stop" and fault:
            signal.raise_signal(signal.SIGINT)  # an impatient second one
        elif name == "follow" and carrying and fault:
            signal.raise_signal(fault)
        elif name == "follow" and carrying:
            raise sh.RobotError("link lost")

    cell.before = trouble
    assert main([*RUN, "--arm", "--json", "--out", "out"]) == status
    run, trace = json.loads(capsys.readouterr().out), trace_file.load(Path("out/trace.jsonl"))
    assert (run["outcome"], trace.result["outcome"], trace.calls[-1]["status"]) == ("error", "error", "fault")
    assert message in trace.result["message"]
    assert "may hold an object" in Path("out/report.html").read_text()
    assert set(cell.told[cell.told.index("stop") :]) == {"stop", "close"}
    assert 0.03 < cell.sim.state().gripper_width < 0.07
    assert replay("out").parted is None

    cell.told.clear()
    assert main([*RUN, "--arm"]) == 2
    assert message in capsys.readouterr().err
    assert cell.told == ["close"]
    cell.sim = sh.sim(sh.Scene(instruction="red can", objects=()))
    person(b"", b"arm\n")
    assert main(RUN) == 0
    assert "absent" in capsys.readouterr().out
    assert not list(Path("state").rglob("*.txt"))


def test_a_camera_that_fails_at_once_still_leaves_a_trace_and_a_report(cell):
    def frozen():
        raise sh.RobotError("no new frame")

    cell.sim.capture = frozen
    assert main([*RUN, "--arm", "--out", "out"]) == 0
    assert trace_file.load(Path("out/trace.jsonl")).result["message"] == "no new frame"
    assert "no new frame" in Path("out/report.html").read_text()
    assert (replay("out").outcome, replay("out").parted) == ("error", None)


def test_a_dry_run_says_what_it_would_do_and_moves_nothing(cell, capsys):
    assert main([*RUN, "--dry-run", "--learn", "learnt"]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("PickUp to take object", "nothing moved"))
    assert json.loads(f"[{printed.partition('Its grasp is at (')[2].partition(')')[0]}]")[:2] == pytest.approx(
        (0.5, 0.1), abs=0.02
    )
    assert cell.told == ["close"]
    assert sh.Learner("learnt").episodes == 0
    assert main(["run", "--task", "helpers:plain", "--profile", "xarm6", "--dry-run", "--json"]) == 0
    run = json.loads(capsys.readouterr().out)
    assert (run["dry_run"], run["extra_calls"], run["delivered"]) == (True, 0, [])
    assert (run["calls"][-1]["status"], "profile has changed" in run["certificate"]) == ("dry_run", True)


def test_overwrite_replaces_a_record_and_no_other_folder_of_that_name(cell, capsys):
    dry = [*RUN, "--dry-run", "--out", "out", "--overwrite"]
    assert main(dry) == 0
    assert replay("out").outcome == "gave_up"
    assert main([*dry, "--no-record"]) == 0
    assert not Path("out/record").exists()
    Path("out/record/mine").mkdir(parents=True)
    assert main(dry) == 2
    assert "is in the way" in capsys.readouterr().err
    assert Path("out/record/mine").exists()


def test_hand_eye_calibration_connects_with_the_same_arming(cell, capsys):
    cell.sim = board_cell(sh.load_profile(), sh.Board((9, 6), 0.025))
    command = ["calibrate", "hand-eye", "--robot", CELL, "--views", "6", "--json"]
    assert (main(command), main([*command, "--arm", "--knock-mm", "5"]), cell.told) == (2, 2, [])
    assert main([*command, "--arm"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert not found["simulated"]
    assert found["position"] == pytest.approx((0.05, 0.0, 0.0234), abs=0.004)
    assert (cell.told[0], cell.told[-1]) == ("follow", "close")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (RUN[:3], "needs --instruction"),
        ([*RUN, "--task", "clear"], "--task does nothing with --robot"),
        ([*RUN, "--arm", "--dry-run"], "not both"),
        ([*RUN[:4], "banana", "--grounder", "embedded", "--arm", "--out", "out"], "It knows the colours"),
        ([*RUN[:4], "the can that is not red", "--arm", "--out", "out"], "negation"),
        (["run", "--arm"], "needs no arming"),
        (["run", "--profile", "ur99"], "Valid profiles"),
    ],
)
def test_bad_input_moves_nothing(cell, words, message, capsys):
    assert main(words) == 2
    assert message in capsys.readouterr().err
    assert set(cell.told) <= {"close"}
    assert not Path("out").exists()

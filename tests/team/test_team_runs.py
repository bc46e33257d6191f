"""A team on the command line, and its trace, report, record and replay."""

import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest
from folders import EXAMPLES

import surehand as sh
from surehand.cli import arming
from surehand.cli.main import main
from surehand.controller.recording import record_file
from surehand.controller.recording.recorder import Recorder
from surehand.controller.results import trace_file
from surehand.team.gates import threshold_policy
from surehand.team.gates.stored import write_weights
from surehand.team.recording.playback import MemberPlayback
from surehand.team.recording.recorder import FAULTS
from surehand.team.space.interlock import Obstructed
from surehand.training.team import ppo

TASK, SEED = "team-scale", 1900003  # only the peer can weigh, and it then delivers the object itself
RUN = ["run", "--task", TASK, "--seed", str(SEED)]
CELL = str(EXAMPLES / "panda_ros.toml")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, out, err = tmp_path_factory.mktemp("run"), StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        assert main([*RUN, "--json", "--exit-outcome", "--out", str(folder), "--order-id", "<script>"]) == 0
    return SimpleNamespace(folder=folder, summary=json.loads(out.getvalue()), lines=err.getvalue().splitlines())


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "copy")


def rewrite(log, change):
    """Change a log's entries, with checksums that hold."""
    entries = [json.loads(line) for line in log.read_text().splitlines()]
    log.unlink()
    writer = record_file.Writer(log.parent)
    for entry in change(entries):
        writer.add({key: value for key, value in entry.items() if key != "crc"})


def calls_of(summary, arm):
    calls = (each for each in summary["history"] if (each["type"], each["arm"]) == ("call", arm))
    return [{key: each[key] for key in each.keys() - {"type", "arm", "began", "ended"}} for each in calls]


def test_the_narration_is_in_time_order_and_a_delegation_comes_before_its_work(run):
    told = [line for line in run.lines if " s  arm " in line]
    times = [float(line.split()[0]) for line in told]
    assert times == sorted(times)
    (delegated,) = (number for number, line in enumerate(told) if "Delegate" in line)
    assert delegated < next(number for number, line in enumerate(told) if "s  arm 2" in line and "PickUp" in line)
    assert (run.summary["success"], run.summary["delegations"], run.summary["arm_contacts"]) == (True, 1, 0)


def test_the_report_shows_every_message_and_contract_and_keeps_text_as_text(run):
    page = (run.folder / "report.html").read_text()
    assert page.count('class="message"') == run.summary["messages"]
    contracts = [each for each in run.summary["history"] if "objective" in each]
    assert page.count("<th>Stop condition</th>") == 2 * len(contracts)  # in the arm's lane, and beside its pictures
    assert ("<script" in page, "&lt;script" in page) == (False, True)


def test_the_trace_is_scored_by_the_peers_release_even_if_the_run_was_killed(run, copy, capsys):
    (release,) = (call for call in calls_of(run.summary, "arm 2") if call["status"] == "delivered")
    path = copy / "trace.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    assert [json.loads(line)["type"] for line in lines[1:-1]] == [each["type"] for each in run.summary["history"]]
    assert (json.loads(lines[0])["version"], trace_file.load(path).result["p_final"]) == (2, release["p_right"])
    path.write_text("".join(lines) + trace_file.label_line(True, ""))
    assert main(["calibrate", "gate", "--log", str(copy), "--risk", "0.02", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"]["gates"] == ["team threshold@0.6/0.9"]
    path.write_text("".join(lines[:-1]) + '{"type": "mess')
    assert trace_file.load(path).result["p_final"] == release["p_right"]


def test_a_replay_decides_alike_and_says_where_another_gate_parts(run, capsys):
    assert main(["replay", str(run.folder), "--json"]) == 0
    replayed = json.loads(capsys.readouterr().out)
    assert (replayed["same"], replayed["outcome"], replayed["notes"]) == (True, "done", [])
    assert replayed["members"] == {arm: calls_of(run.summary, arm) for arm in ("arm 1", "arm 2")}
    alone = sh.replay(run.folder, "solo")
    assert (alone.parted.arm, alone.members["arm 2"]) == ("arm 1", ())
    assert "Consult" in alone.parted.recorded


def test_a_replay_notices_another_message(copy):
    def surer(entries):
        next(entry for entry in entries if entry["type"] == "send")["detail"]["knowledge"]["p_absent"] = 0.5
        return entries

    rewrite(copy / "record/arm-2/log.jsonl", surer)
    parted = sh.replay(copy).parted
    assert (parted.arm, parted.why.endswith("differs from the run's in: knowledge.")) == ("arm 2", True)


def test_a_killed_runs_record_replays_as_far_as_it_goes_and_a_damaged_one_is_refused(copy):
    team, peer = copy / "record/log.jsonl", copy / "record/arm-2/log.jsonl"
    assert json.loads(team.read_text().splitlines()[0])["version"] == 4
    whole = peer.read_bytes()
    rewrite(team, lambda entries: entries[:1])
    peer.write_bytes(whole[: whole.index(b'{"type": "follow"') + 20])
    replayed = sh.replay(peer.parent)
    assert (replayed.parted, replayed.recorded_outcome, "was killed" in replayed.message) == (None, None, True)
    peer.write_bytes(whole.replace(b'"capture"', b'"grip"', 1))
    with pytest.raises(sh.InputError, match=r"arm-2.log\.jsonl is damaged at line"):
        sh.replay(copy)
    shutil.rmtree(peer.parent)
    with pytest.raises(sh.InputError, match=r"lacks .*arm-2"):
        sh.replay(copy)


def test_a_run_with_faults_a_killed_peer_and_gates_of_ones_own_replays_and_is_labelled(tmp_path):
    def hasty(observation, mask):
        return next(action for action in (sh.Action.COMMIT, sh.Action.PICK_UP, sh.Action.GIVE_UP) if mask[action])

    first, peer = robots = sh.sim_team(TASK, SEED)
    faults = sh.LinkFaults(repeated=1.0, delay=1.0, killed={"arm 2": 2.0})
    team = sh.Team([first, sh.Controller(peer, hasty)], lambda *seen: threshold_policy(*seen), timeout=1, faults=faults)
    team._crew.trust["arm 2"].promised = 2.0  # as after earlier orders
    result = team.run(robots.scene.instruction, record=tmp_path, order_id="PO-1")
    assert (result.outcome, result.order_id) == ("gave_up", "PO-1")
    assert result.members["arm 2"][-1].result.message == "the run ended before this call did"
    replayed = sh.replay(tmp_path)
    assert (replayed.parted, replayed.outcome, len(replayed.notes)) == (None, "gave_up", 2)
    assert replayed.to_dict()["calls"] == result.to_dict()["calls"]
    assert replayed.members["arm 2"][-1].result.status == "unrecorded"
    assert trace_file.load(result.label(False, tmp_path)).success is False
    with pytest.raises(sh.InputError, match="already holds"):
        team.run(robots.scene.instruction, record=tmp_path)


def test_an_obstructed_motion_is_replayed_as_one(tmp_path):
    def grip(width, force):
        raise Obstructed("Arm 2 is in the way.")

    profile = sh.load_profile("panda")
    recorder = Recorder(SimpleNamespace(profile=profile, grip=grip), record_file.Writer(tmp_path), FAULTS)
    with pytest.raises(Obstructed):
        recorder.grip(0.05, 20.0)
    entries = [record_file._ENTRY.validate_json(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    with pytest.raises(Obstructed, match="in the way"):
        MemberPlayback(tmp_path, profile, entries, True).grip(0.05, 20.0)


def test_a_dry_run_ends_at_the_first_command_of_any_arm_and_its_record_keeps_a_trained_gate(capsys, tmp_path):
    (gate := tmp_path / "gate").mkdir()
    write_weights(gate, ppo.untrained(0), {})
    assert (
        main([*RUN, "--dry-run", "--exit-outcome", "--json", "--gate", str(gate), "--out", str(tmp_path / "out")]) == 4
    )
    summary = json.loads(capsys.readouterr().out)
    assert summary["message"].startswith("This was a dry run, and nothing moved.")
    assert summary["message"].endswith("It would go to arm 2.")
    shutil.rmtree(gate)
    replayed = sh.replay(tmp_path / "out")
    assert (replayed.parted, replayed.outcome, replayed.notes) == (None, "gave_up", ())


def test_one_stopped_arm_keeps_the_flag_from_arming_any():
    guards = {name: sh.Guard(sh.sim()) for name in ("arm 1", "arm 2")}
    guards["arm 2"].stop()
    with pytest.raises(sh.InputError, match="arm 2 was stopped"):
        arming.arm_all(guards, True, "work")
    assert not guards["arm 1"].armed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*RUN, "--learn", "site"], "--learn does nothing with a team"),
        ([*RUN, "--profile", "ur5e"], "brings its own arms"),
        ([*RUN, "--gate", "never"], "a gate for one arm"),
        (["run", "--peer", CELL], "--peer needs --robot"),
        (["run", "--robot", CELL, "--peer", CELL, "--dry-run", "--instruction", "the can"], "name the same robot"),
        (["serve", "mcp", "--task", TASK], "needs several arms"),
        (["hunt", "--tasks", TASK, "--out", "found"], "needs several arms"),
    ],
)
def test_what_cannot_apply_to_a_team_is_refused(words, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words) == 2
    assert cause in capsys.readouterr().err

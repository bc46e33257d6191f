"""`surehand eval` and `surehand calibrate gate` with teams, and what a team's certificate covers."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import surehand as sh
from surehand.cli.main import main
from surehand.controller.listener import Listener
from surehand.controller.results.certificate import read_certificate
from surehand.evaluation import team_suite, team_tables
from surehand.evaluation.team_suite import TeamSuite
from surehand.team import scope
from surehand.team.gates import make_team_gate
from surehand.team.gates.actions import TeamAction
from surehand.team.team import listen_to, status_of

SEED = 1_900_000
SEEDS = ["--seeds", f"{SEED}:{SEED + 1}", "--workers", "1"]
EASILY = ["calibrate", "gate", "--risk", "0.9", "--confidence", "0.5", *SEEDS]  # one episode is enough for these
OWN = """
import surehand as sh

def task(rng):
    layout = sh.sim_team("team-clear", 1900000).layout
    return sh.TeamScene(layout.scene, layout.profiles, senses_force=[FORCE] * len(layout.profiles))

def quitter(observation, mask):
    return 4

FORCE = True
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A user's module, with a team task and a gate that gives up at once."""
    (tmp_path / "own_team.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert TeamAction.GIVE_UP == 4
    return __import__("own_team")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("team") / "team.json"
    assert main([*EASILY, "--tasks", "team-clear", "--alpha-final", "0.85", "--out", str(path)]) == 0
    return path


@pytest.fixture(scope="module")
def robots():
    return sh.sim_team("team-clear", SEED)


def status(members, gate, order=None, **settings):
    first = getattr(members[0], "robot", members[0])
    return status_of(sh.Team(members, gate, **settings), order or first.scene.instruction)


@pytest.mark.usefixtures("no_charts")
def test_a_gate_takes_over_an_episode_only_if_it_would_play_the_same(own, monkeypatch, capsys):
    played, run = [], sh.Team.run
    monkeypatch.setattr(sh.Team, "run", lambda team, order: played.append(team._gate.name) or run(team, order))
    gates = "own_team:quitter,threshold,solo,broadcast"
    assert main(["eval", "--tasks", "own_team:task", "--gates", gates, "--out", "out", "--json", *SEEDS]) == 0
    assert played == ["own_team:quitter", "threshold", "broadcast"]
    quitter, _, solo, broadcast = map(json.loads, Path("out/episodes.jsonl").read_text().splitlines())
    assert (quitter["outcome"], solo["success"], solo["messages"], solo["delegations"]) == ("gave_up", True, 0, 0)
    assert broadcast["bytes"] > broadcast["messages"] > 0 == broadcast["arm_contacts"]
    assert json.loads(capsys.readouterr().out)["summary"][3]["messages"] == broadcast["messages"]
    suite = pickle.loads(pickle.dumps(TeamSuite.of(["own_team:task"], ["solo"], range(SEED, SEED + 1), "mujoco", {})))
    assert json.loads(json.dumps(team_suite.play_team(suite.jobs()[0]))) == [solo]


def test_the_first_gate_is_compared_against_baselines_and_others_against_it():
    def row(gate, seed, success, seconds, messages):
        counts = {"robot_seconds": seconds, "messages": messages, "bytes": 100 * messages, "extra_calls": 0}
        return {"task": "t", "seed": seed, "gate": gate, "success": success, "wrong": False} | counts

    scores = {
        "threshold": [(True, 10, 2), (True, 30, 2)],
        "solo": [(True, 20, 0), (False, 5, 0)],
        "broadcast": [(True, 10, 8), (True, 30, 8)],
        "learned": [(True, 9, 2), (True, 27, 2)],
    }
    episodes = [row(gate, seed, *each) for gate, own in scores.items() for seed, each in enumerate(own)]
    solo, broadcast, learned = team_tables.compare(episodes, "threshold")
    assert (solo["gate"], solo["reference"], solo["success"], solo["both_solved"]) == ("threshold", "solo", 0.5, 1)
    assert (solo["time_change"], solo["time_change_both_solved"]) == pytest.approx((0.6, -0.5))
    assert (solo["messages_change"], broadcast["messages_change"]) == (None, -0.75)
    assert (learned["reference"], learned["time_change"]) == ("threshold", pytest.approx(-0.1))
    assert "learned,threshold,0," in team_tables.paired(episodes).csv()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tasks", "teams,clear"], "mixes teams"),
        (["--tasks", "own_team:task,all"], "mixes own_team:task"),
        (["--tasks", "team-veiw"], "team-view"),
        (["--tasks", "teams", "--gates", "never"], "gate for one arm"),
        (["--tasks", "teams", "--audit"], "--audit does nothing"),
        (["--tasks", "teams", "--profile", "xarm6"], "--profile does nothing"),
        (["--tasks", "team-clear", "--alpha", "2"], "alpha is a probability"),
    ],
)
def test_bad_options_are_refused_before_any_episode(own, tmp_path, capsys, flags, words):
    assert main(["eval", "--out", "out", *SEEDS, *flags]) != 0
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_settings_reach_every_member(robots):
    settings = {"alpha": 0.7, "alpha_final": 0.8, "budget": 5, "without": ["Look"]}
    suite = TeamSuite.of(["team-clear"], ["solo"], range(SEED, SEED + 1), "mujoco", settings)
    for setup in suite.team(robots, suite.entrants["solo"])._crew.setups:
        assert (*vars(setup.gate.thresholds).values(), setup.budget, "Look" in setup.registry) == (0.7, 0.8, 5, False)


def test_a_certificate_covers_its_task_with_any_of_the_tasks_cells(certificate):
    assert [trial.alpha_final for trial in read_certificate(certificate, team=True).trials] == [0.85]
    teams = [sh.sim_team("team-clear", SEED + offset) for offset in (1, 2, 3)]
    assert {robot.senses_force for team in teams for robot in team} == {True, False}
    assert all(status(team, certificate).certified for team in teams)
    with pytest.raises(sh.InputError, match="certifies a team"):
        sh.Controller(teams[0][0], certificate)


class Answering(Listener):
    def starting(self, instruction, setup):
        self.answers += 1


class AnsweredEarlier(Listener):
    answers = 1


@pytest.mark.parametrize(("listener", "certified"), [(Answering, False), (AnsweredEarlier, True)])
def test_a_run_that_a_person_answered_claims_no_certificate(certificate, listener, certified):
    robots = sh.sim_team("team-clear", SEED)
    listen_to(team := sh.Team(robots, certificate), lambda *_: listener())
    assert team.run(robots.layout.scene.instruction).certificate_status.certified == certified


def test_every_departure_from_the_certificate_is_named(certificate, robots):
    def with_peer(*gate, **settings):
        return [robots[0], sh.Controller(robots[1], *gate, **settings), *robots[2:]]

    solo = replace(make_team_gate("solo"), certificate=read_certificate(certificate, team=True))
    seasoned = sh.Team(robots, certificate)
    seasoned._crew.trust["arm 2"].record(0.9, False)
    found = {
        "time-out of 10 s": status(robots, certificate, timeout=5),
        "faults were injected": status(robots, certificate, faults=sh.LinkFaults(lost=0.1)),
        "alpha_final 0.9 was not": status(robots, certificate, alpha_final=0.9),
        "for arm 2, it was certified with a budget": status(with_peer(budget=5), certificate),
        "for arm 2, the tools": status(with_peer(without=["Look"]), certificate),
        "for arm 2, the arm's own gate": status(with_peer("lazy"), certificate),
        "not the task's own arms": status([robots[1], robots[0], *robots[2:]], certificate, "pick up the can"),
        "with other words": status(robots, certificate, "pick up the purple ball"),
        "code or weights have changed": status(robots, solo),
        "earlier runs": status_of(seasoned, robots.scene.instruction),
        "of your own": status(sh.sim_team(robots.layout), certificate),
        "sensor noise": status(sh.sim_team("team-clear", SEED, noise=sh.SensorNoise(force=0.0)), certificate),
    }
    assert [words for words, each in found.items() if each.certified or words not in each.statement] == []


def test_threshold_alone_has_the_shipped_certificate(certificate, robots, monkeypatch):
    monkeypatch.setattr(scope, "_shipped", lambda: read_certificate(certificate, team=True))
    assert status(robots, "threshold", alpha_final=0.85).certified
    assert not status(robots, "broadcast", alpha_final=0.85).certified
    assert not status(robots, make_team_gate("threshold").policy, alpha_final=0.85).certified


def test_a_users_task_is_covered_only_with_the_cells_that_were_certified(own, monkeypatch):
    flags = ["--tasks", "own_team:task", "--gate", "own_team:quitter", "--alpha-final", "0.9", "--out", "own.json"]
    assert main([*EASILY, *flags]) == 0
    robots = sh.sim_team("own_team:task")
    assert sh.Team(robots, "own.json").run(robots.scene.instruction).certified
    monkeypatch.setattr(own, "FORCE", False)
    assert "cell was not among" in status(sh.sim_team("own_team:task"), "own.json").statement

"""Multi-agent PPO, `surehand train` with a team's tasks, and the folder of a team's gate."""

import json
import shutil

import numpy as np
import pytest

import surehand as sh
from surehand.cli.main import main
from surehand.controller.gates import make_gate
from surehand.files import WEIGHTS
from surehand.sim_envs.team.env import STATE_SIZE
from surehand.team.gates import make_team_gate, trained_gate
from surehand.team.gates.actions import TeamAction, decision_of
from surehand.training.team import pipeline, ppo, rollouts
from surehand.training.team.plays import Play, Step

SMALL = ["train", "--tasks", "team-clear", "--scenes", "1", "--traces", "1", "--budget-minutes", "60", "--workers", "1"]


class Toy:
    """Three decisions among noisy scenes. Committing at once saves 3 s where `p_int` is high, and else costs 6 s."""

    @staticmethod
    def decision(p_int):
        values = {"is_first": 1, "has_candidate": 1, "p_int": p_int}
        return decision_of("arm 1", values, dict.fromkeys([TeamAction.OWN, TeamAction.COMMIT, TeamAction.GIVE_UP]))

    def play(self, task, seed, policy, forced=()):
        rng, steps = np.random.default_rng(seed), []
        seconds = rng.uniform(10, 60)
        for number, p_int in enumerate(rng.choice([0.1, 0.6], 3)):
            asked = self.decision(p_int)
            action = forced[number] if number < len(forced) else policy(asked.observation, asked.mask)
            steps.append(Step(asked.observation, asked.mask, np.zeros(STATE_SIZE), seconds, action))
            seconds += {TeamAction.COMMIT: -3 if p_int > 0.5 else 6, TeamAction.GIVE_UP: 150}.get(action, 0)
        return Play(tuple(steps), {"reward": 1 - seconds / 150, "robot_seconds": seconds})


def test_ppo_starts_as_threshold_and_overrules_it_only_where_that_pays():
    def choices():
        return [trained_gate("", weights).choose(Toy.decision(p_int)) for p_int in (0.1, 0.6)]

    weights, branches = ppo.untrained(0), []
    assert choices() == [TeamAction.OWN, TeamAction.OWN]
    for update in range(3):
        branches += [b for k in range(24) for b in rollouts.roll_out(("", 24 * update + k, (Toy(), weights)))[1]]
        weights = ppo.update(weights, rollouts.Samples.joined(branches), 24, seed=0)
    assert choices() == [TeamAction.OWN, TeamAction.COMMIT]


def test_advantages_do_not_leak_between_branches():
    first, reward = np.array([True, False, True]), np.array([0.0, 1.0, -2.0])
    samples = rollouts.Samples(*[np.zeros(3)] * 5, reward, first)
    expected = [0.4 + ppo.GAE_LAMBDA * 0.6, 0.6, -2.0]
    assert ppo.advantages(samples, np.array([9.0, 0.4, 9.0])) == pytest.approx(expected)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run that is interrupted after its one update, and resumed."""
    out = tmp_path_factory.mktemp("team") / "gate"

    def interrupt(job):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rollouts, "BRANCHES", 1.0)
        patch.setattr("surehand.training.schedule.FULL_CERTIFICATION_EPISODES", 1)
        with pytest.MonkeyPatch.context() as stop:
            stop.setattr(pipeline, "compare", interrupt)
            assert main([*SMALL, "--updates", "1", "--risk", "0.9", "--confidence", "0.5", "--out", str(out)])
        assert not (out / "gate.json").exists()
        patch.setattr(pipeline, "roll_out", None)  # the update is not played again
        assert main(["train", "--resume", "--workers", "1", "--out", str(out)]) == 0
    return out


def test_train_writes_a_certified_gate_that_has_learnt(folder):
    gate, training = make_team_gate(folder), json.loads((folder / "gate.json").read_text())["training"]
    assert gate.certificate.policy and (training["kept_update"], training["tasks"]) == (1, ["team-clear"])
    assert gate.digest != trained_gate("", ppo.untrained(0)).digest
    assert "scenes that training did not play" in (folder / "report.html").read_text()


def test_each_kind_of_gate_is_refused_where_the_other_is_needed(folder):
    with pytest.raises(sh.InputError, match="for a team, not for one arm"):
        make_gate(folder)
    for gate in (WEIGHTS / "learned", "lazy"):
        with pytest.raises(sh.InputError, match="gate for one arm"):
            make_team_gate(gate)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("policy.safetensors", lambda content: content[:-1], "damaged"),
        ("gate.json", lambda content: content.replace(b'"trust"', b'"faith"'), "other observations"),
        ("gate.json", lambda content: content.replace(b'"version": 2', b'"version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_folder_is_refused(folder, tmp_path, name, damage, words):
    copy = shutil.copytree(folder, tmp_path / "gate")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(sh.InputError, match=words):
        make_team_gate(copy)


def test_options_for_one_arm_are_refused(tmp_path, capsys):
    assert main([*SMALL, "--wide", "--out", str(tmp_path / "gate")]) == 2
    assert "--wide does nothing" in capsys.readouterr().err and not (tmp_path / "gate").exists()

"""What outlasts a run with a learned policy: its trust, the learner's lessons, and the record."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PLAIN, scene, thing
from policy_server import unserved

import surehand as sh
from surehand.cli.main import main
from surehand.controller.controller import PolicyUnreachable, setup_of

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from scripted_policies import Reacher

TWO = scene(thing("target", "red can", (0.5, 0.1)), thing("other", "green can", (0.48, -0.12)))


class Tiring:
    """Picks the red can, and fails from its second try on."""

    name = "tiring"

    def __init__(self, robot):
        self._reach, self._tries = Reacher(robot, "target"), 0

    def reset(self):
        self._tries += 1

    def __call__(self, observation):
        return self._reach(observation) * (np.nan if self._tries > 1 else 1)


def earlier_tries(controller):
    return [each.status for each in setup_of(controller).policy.trust.tries]


def log_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two recorded orders of one controller with a learner. The policy makes the first pick, and fails the second."""
    folder, robot = tmp_path_factory.mktemp("runs"), sh.sim(TWO)
    controller = sh.Controller(robot, policy=Tiring(robot), learner=sh.Learner(folder / "learner"))
    results = [controller.run(f"put the {color} can in the bin", record=folder / color) for color in ("red", "green")]
    assert [each.status for result in results for each in result.policy_tries] == ["held", "bad_chunk"]
    return folder, results


def test_a_record_replays_without_the_policy(runs):
    folder, results = runs
    for color, result in zip(("red", "green"), results, strict=True):
        replayed = sh.replay(folder / color)
        assert replayed.parted is None and replayed.outcome == "done" and "'tiring'" in replayed.notes[0]
        assert [call.to_dict() for call in replayed.calls] == [call.to_dict() for call in result.calls]
    start = log_of(folder / "green/record/log.jsonl")[0]
    assert start["version"] == 5 and [each["status"] for each in start["policy"]["tries"]] == ["held"]
    entries = log_of(folder / "red/record/log.jsonl")
    assert entries[0]["streams"] and {"stream", "wait_stream"} <= {entry["type"] for entry in entries}


def test_a_learner_keeps_the_tries_by_name_and_rolls_them_back(runs, tmp_path, capsys):
    (tmp_path / "learning.jsonl").write_bytes((runs[0] / "learner/learning.jsonl").read_bytes())
    learner, robot = sh.Learner(tmp_path), sh.sim(TWO)
    controller = sh.Controller(robot, policy=Tiring(robot), learner=learner)
    assert earlier_tries(controller) == ["held", "bad_chunk"]
    assert earlier_tries(sh.Controller(robot, policy=lambda seen: None, learner=learner)) == []
    assert earlier_tries(sh.Controller(robot, policy=Tiring(robot), learner=sh.Learner(tmp_path, max_drift=0))) == []
    assert main(["learning", str(tmp_path)]) == 0
    assert "'tiring' ended as: held 1, bad_chunk 1" in capsys.readouterr().out
    learner.rollback(1)
    assert earlier_tries(controller) == ["held"] and learner.status()["policies"]["tiring"]["chance"] == 2 / 3


def test_the_sites_rates_learn_only_from_surehands_own_picks(runs):
    start, by_policy, by_own_skills = log_of(runs[0] / "learner/learning.jsonl")
    assert (start["version"], start["baseline"]) == (3, None)  # the certificate knows nothing of the policy
    assert (by_policy["tries"], by_policy["commit"], by_own_skills["commit"]) == ([], None, None)
    assert [(each["carry"], each["failed_at"]) for each in by_own_skills["tries"]] == [(False, None), (True, None)]


def test_own_skills_go_on_without_the_server_and_only_real_runs_change_trust():
    url = f"ws://127.0.0.1:{unserved()}"
    for dry_run, outcome, remembered in ((True, "gave_up", []), (False, "done", ["lost"])):
        with pytest.warns(PolicyUnreachable, match="has no server that answers"):
            controller = sh.Controller(sh.Guard(sh.sim(PLAIN), armed=True, dry_run=dry_run), policy=url)
        result = controller.run(PLAIN.instruction)
        assert result.outcome == outcome and result.policy_tries[0].status == "lost" and url in result.notes[0]
        assert earlier_tries(controller) == remembered

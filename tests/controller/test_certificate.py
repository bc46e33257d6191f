"""Certificates: making one, loading one, and saying when it does not hold."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import HIDDEN, PLAIN, PROFILE, Wrapper

import surehand as sh
from surehand.calibration.probability import Platt
from surehand.cli.main import main
from surehand.controller.controller import setup_of
from surehand.controller.estimator import solvability
from surehand.controller.results.certificate import SHIPPED, Trial, shipped_certificate
from surehand.controller.results.thresholds import Thresholds
from surehand.controller.scope import certificate_status
from surehand.evaluation.certification import Certification, grid
from surehand.files import WEIGHTS
from surehand.sim_envs.tasks import TASKS


def standing_of(robot=None, **settings):
    robot = robot or sh.sim(PLAIN)
    return certificate_status(setup_of(sh.Controller(robot, **settings)), robot)


def test_the_shipped_gate_is_certified_as_it_ships():
    certificate = shipped_certificate()
    assert (certificate.risk, certificate.confidence, certificate.tasks) == (0.01, 0.95, tuple(TASKS))
    assert Thresholds().alpha == certificate.alpha and Thresholds().alpha_final in certificate.passed
    assert standing_of().certified, "The weights, tools or profile changed. Run `make certificate`."
    assert standing_of(gate=SHIPPED).certified


def test_the_shipped_learned_gate_is_certified_and_delivers():
    assert standing_of(gate="learned").certified, "The weights, tools or profile changed. Run `make certificate`."
    assert not standing_of(gate="learned", budget=5).certified
    robot = sh.sim(HIDDEN)
    result = sh.Controller(robot, "learned").run(HIDDEN.instruction)
    assert sh.score(robot, result).success and result.extra_calls > 0


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"alpha": 0.3}, "at alpha"),
        ({"alpha_final": 0.2}, "alpha_final 0.2"),
        ({"gate": SHIPPED, "alpha_final": 0.2}, "alpha_final 0.2"),
        ({"budget": 5}, "budget"),
        ({"without": ["weighing"]}, "tools"),
        ({"segmenter": lambda frame: frame.depth * 0}, "parts"),
        ({"grounder": lambda frame, masks, words: np.ones(len(masks))}, "model"),
        ({"gate": "always"}, "no certificate"),
    ],
)
def test_other_settings_are_uncertified(settings, reason):
    found = standing_of(**settings)
    assert not found.certified and reason in found.statement


@pytest.mark.parametrize(
    ("robot", "reason"),
    [
        (lambda: sh.sim(PLAIN, engine="pybullet"), "this is the pybullet simulation"),
        (lambda: sh.sim(PLAIN, noise=sh.SensorNoise(depth_floor=0.002)), "depth_floor=0.002"),
        (lambda: Wrapper(sh.sim(PLAIN)), "this is a Wrapper"),
        (lambda: sh.Guard(Wrapper(sh.sim(PLAIN))), "this is a Wrapper"),
        (lambda: sh.sim(PLAIN, profile=PROFILE.model_copy(update={"smallest_object": 0.04})), "profile has changed"),
    ],
)
def test_another_robot_is_uncertified(robot, reason):
    found = standing_of(robot())
    assert not found.certified and reason in found.statement


@pytest.mark.parametrize("part", ["weight", "scaling"])
def test_a_changed_model_is_uncertified(part):
    robot, model = sh.sim(PLAIN), solvability.load(WEIGHTS / "solvability.safetensors")
    if part == "weight":
        model.search.weights["linear.bias"][0] += 1e-4
    else:
        model.scaling["works"] = Platt(1.0, 0.5)
    found = certificate_status(replace(setup_of(sh.Controller(robot)), solvability=model), robot)
    assert found.statement == "Uncertified: the model has changed."


@pytest.mark.parametrize(("task", "certified"), [("Clear", True), ("helpers:plain", False)])
def test_a_run_says_whether_its_task_is_covered(task, certified, capsys):
    assert main(["run", "--task", task, "--json"]) == 0
    out, narration = capsys.readouterr()
    assert json.loads(out)["certified"] is certified
    assert ("Certified: at most 1%" if certified else "not among the certificate's tasks") in narration


@pytest.mark.parametrize(
    ("change", "message"),
    [({"risk": 0.0001}, "do not certify"), ({"alpha_final": 0.1}, "do not certify"), ({"version": 99}, "Upgrade")],
)
def test_an_edited_certificate_is_refused(change, message, tmp_path):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(json.loads(SHIPPED.read_text()) | change))
    with pytest.raises(sh.InputError, match=message):
        standing_of(gate=path)


def test_a_certificate_survives_a_windows_editor(tmp_path):
    path = tmp_path / "GATE.JSON"
    path.write_bytes(SHIPPED.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert standing_of(gate=str(path)).certified


def test_the_command_writes_a_certificate_that_a_run_loads(tmp_path, capsys):
    path = str(tmp_path / "gate.json")
    words = ["calibrate", "gate", "--risk", "0.3", "--confidence", "0.6", "--tasks", "helpers:plain", "--workers", "1"]
    words += ["--seeds", "1000000:1000003", "--budget", "6", "--out", path]
    assert main([*words, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["certificate"] == path
    assert [each.name for each in tmp_path.iterdir()] == ["gate.json"]
    assert main(words) == 2 and "--overwrite" in capsys.readouterr().err
    assert main(["run", "--task", "helpers:plain", "--gate", path, "--budget", "6"]) == 0
    assert "Certified: at most 30% of episodes end wrong, with 60% confidence" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seeds", "0:100"], "lower ones fit the model"),
        (["--seeds", "2000000:2000100"], "kept for tests"),
        (["--seeds", "1000000:1000010"], "it takes 149"),
        (["--log", "picks.csv", "--engine", "pybullet"], "does nothing with --log"),
    ],
)
def test_a_certification_that_could_not_be_valid_is_refused(words, message, capsys):
    assert main(["calibrate", "gate", "--risk", "0.02", *words]) == 2
    assert message in capsys.readouterr().err


def test_testing_stops_at_the_first_failure():
    job = Certification.checked(0.02, 0.95, ["all"], range(1_000_000, 1_000_100), "mujoco", {})

    def trials(*wrong):
        counts = enumerate(zip(grid(0.02), wrong, strict=True))
        return [Trial(alpha_final=level, wrong=n, success=900 + 50 * i, extra_calls=1) for i, (level, n) in counts]

    # Of 1,100 episodes, 14 wrong ones pass and 15 do not.
    assert job.certificate(trials(5, 14, 15, 0)).passed == grid(0.02)[:2]
    assert job.certificate(trials(5, 14, 15, 0)).alpha_final == grid(0.02)[1]
    assert job.certificate(trials(15, 0, 0, 0)) is None

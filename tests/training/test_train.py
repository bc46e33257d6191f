import hashlib
import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import HIDDEN, played
from safetensors.numpy import save
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import surehand as sh
from surehand.cli.main import main
from surehand.controller.estimator import solvability
from surehand.controller.gates import load_if_stored
from surehand.controller.gates.actions import OBSERVATION, Action
from surehand.controller.results.certificate import Trial
from surehand.evaluation.certification import Certification, grid
from surehand.evaluation.parallel import OutOfTime, Pool
from surehand.evaluation.suite import Suite
from surehand.training import checkpoint, labels, pipeline

TESTS = Path(__file__).parents[1]
SMALL = [
    "train",
    "--tasks",
    "helpers:hidden",
    "--traces",
    "2",
    "--scenes",
    "1",
    "--updates",
    "2",
    "--budget-minutes",
    "60",
    "--workers",
    "1",
]
LAX = ["--risk", "0.4", "--confidence", "0.6"]
POLICY = "policy.safetensors"

pytestmark = pytest.mark.usefixtures("no_charts")  # the fixture `gate` is made before it, and so has its chart


@pytest.fixture(scope="module")
def remembered():
    """Rollouts are pure, so the tests that repeat a run need play each only once."""
    seen, real = {}, pipeline.roll_out

    def roll_out(job):
        key = (*job[:2], job[2].gate.estimator, job[2].gate.policy, job[2].reward)
        return seen[key] if key in seen else seen.setdefault(key, real(job))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "roll_out", roll_out)
        yield


@pytest.fixture(scope="module")
def gate(tmp_path_factory, remembered):
    out = tmp_path_factory.mktemp("trained") / "gate"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surehand.training.schedule.FULL_CERTIFICATION_EPISODES", 40)
        assert main([*SMALL, *LAX, "--out", str(out)]) == 0
    return out


@pytest.fixture
def copy(gate, tmp_path):
    return shutil.copytree(gate, tmp_path / "copy", ignore=shutil.ignore_patterns("checkpoint"))


def test_one_command_gives_a_certified_gate_a_report_and_curves(gate, copy):
    result, verdict = played("helpers:hidden", gate=copy)
    assert verdict.success and result.certified and result.calls[0].tool != "PickUp"
    assert "Certified at alpha_final" in (gate / "report.html").read_text()
    curves = EventAccumulator(str(gate / "tensorboard")).Reload()
    assert len(curves.Scalars("gate/extra_calls")) == 4
    assert json.loads((gate / "gate.json").read_text())["training"]["updates"] == 2


def shuns_looks(result, verdict):
    return verdict.success - sum(call.tool == "Look" for call in result.calls)


def loves_looks(result, verdict):
    return verdict.success + sum(call.tool == "Look" for call in result.calls)


@pytest.mark.parametrize(("reward", "looks"), [("shuns_looks", False), ("loves_looks", True)])
def test_a_gate_learns_what_a_users_reward_asks_for(reward, looks, tmp_path):
    words = ["train", "--tasks", "helpers:plain", "--traces", "2", "--updates", "0", "--uncertified", "--budget", "3"]
    assert main([*words, "--workers", "1", "--reward", f"test_train:{reward}", "--out", str(tmp_path)]) == 0
    result, verdict = played("helpers:plain", gate=tmp_path, budget=3)
    assert verdict.success and (result.calls[0].tool == "Look") == looks


def test_a_gate_of_the_first_format_still_runs(tmp_path):
    scores = np.where(np.arange(len(Action)) == Action.GIVE_UP, 1.0, 0.0)
    policy = save(
        {"mean": np.zeros(38), "scale": np.ones(38), "0.weight": np.zeros((len(Action), 38)), "0.bias": scores}
    )
    manifest = {"version": 1, "observation": OBSERVATION, "actions": [*Action.__members__], "alpha_final": 0.8}
    manifest |= {"policy": hashlib.sha256(policy).hexdigest(), "estimator": None, "training": {}}
    (tmp_path / POLICY).write_bytes(policy)
    (tmp_path / "gate.json").write_text(json.dumps(manifest))
    result = sh.Controller(sh.sim("helpers:plain"), tmp_path).run("red can", record=tmp_path / "record")
    assert "the gate chose to stop" in result.message and main(["replay", str(tmp_path / "record")]) == 0


def test_a_checkpoint_of_the_first_format_is_kept_and_explained(tmp_path, capsys):
    (tmp_path / "checkpoint").mkdir()
    (state := tmp_path / "checkpoint" / "state.safetensors").write_bytes(b"earlier")
    assert main(["train", "--resume", "--out", str(tmp_path)]) == 2
    assert "earlier Surehand" in capsys.readouterr().err and state.read_bytes() == b"earlier"


def test_a_killed_run_resumes_to_the_same_gate(gate, tmp_path):
    out = tmp_path / "gate"
    words = [*SMALL, "--uncertified", "--resume", "--out", str(out)]
    process = subprocess.Popen([sys.executable, "-m", "surehand", *words], cwd=TESTS, stderr=subprocess.DEVNULL)
    while process.poll() is None and not (out / "checkpoint" / "batch-0001.safetensors").exists():
        time.sleep(0.02)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    with pytest.raises(sh.InputError, match="--resume"):
        sh.Controller(sh.sim(), out)
    assert main(["train", "--resume", "--workers", "1", "--out", str(out)]) == 0
    assert (out / POLICY).read_bytes() == (gate / POLICY).read_bytes()


def test_a_run_that_is_stopped_at_every_write_still_ends_in_the_same_gate(gate, tmp_path, monkeypatch):
    words = [*SMALL, "--uncertified", "--resume", "--out"]
    write, stopped_at = checkpoint.write_atomically, set()

    def stopping(path, content):
        write(path, content)
        if path.name == checkpoint.STATE:
            progress = checkpoint.Checkpoint(tmp_path / "cut").load()
        place = (progress.stage, len(progress.batches)) if path.name == checkpoint.STATE else path.name
        if place not in stopped_at:
            stopped_at.add(place)
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "write_atomically", stopping)
    while (status := main([*words, str(tmp_path / "cut")])) == 130:
        pass
    assert status == 0 and len(stopped_at) > 10
    assert (tmp_path / "cut" / POLICY).read_bytes() == (gate / POLICY).read_bytes()
    assert len(EventAccumulator(str(tmp_path / "cut" / "tensorboard")).Reload().Scalars("gate/reward")) == 4


def test_a_certification_that_the_budget_cuts_short_certifies_nothing_and_resumes(
    remembered, tmp_path, monkeypatch, capsys
):
    def late(*_):
        raise OutOfTime

    monkeypatch.setattr("surehand.training.schedule.FULL_CERTIFICATION_EPISODES", 1)
    words = [*SMALL, *LAX, "--updates", "0", "--json", "--resume", "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(Suite, "run", late)
        assert main(words) == 0
    printed = capsys.readouterr()
    assert not json.loads(printed.out)["certified"] and "budget ran out" in printed.err
    assert "no certificate" in played(HIDDEN, gate=tmp_path)[0].certificate
    assert main(words) == 0 and json.loads(capsys.readouterr().out)["certified"]


def test_a_pool_stops_at_its_deadline():
    with Pool(1) as pool:
        results = pool.map(abs, [-1, -2], "")
        assert next(results) == 1
        pool.deadline = time.monotonic()
        with pytest.raises(OutOfTime):
            next(results)


def test_a_refitted_gate_brings_its_estimator_also_beside_other_gates(remembered, tmp_path, monkeypatch):
    monkeypatch.setattr("surehand.training.fit.STEPS", 100)
    words = [
        *SMALL,
        "--traces",
        "1",
        "--updates",
        "0",
        "--refit",
        "--uncertified",
        "--budget",
        "4",
        "--out",
        str(tmp_path),
    ]
    assert main(words) == 0
    assert solvability.load(tmp_path / "solvability.safetensors").digest != solvability.shipped().digest
    rows = Suite.checked(["helpers:plain"], ["threshold", str(tmp_path)], range(1), "mujoco", {}).run(1)
    robot = sh.sim("helpers:plain")
    alone = sh.Controller(robot, tmp_path).run(robot.scene.instruction)
    assert rows[0]["p_commit"] != rows[1]["p_commit"] == alone.p_commit
    frame, refitted = sh.sim("helpers:plain").capture(), replace(load_if_stored(tmp_path), policy=None)
    before, after = (sh.Controller(robot.profile, g).assess(frame, "red can").p_int for g in ("threshold", refitted))
    assert after == pytest.approx(before, abs=0.15)  # two scenes must not move it far


def test_refitting_labels_with_the_users_own_parts():
    def segmenter(frame):
        raise sh.InputError("mine was called")

    bench = labels.Bench(solvability.shipped().to_bytes(), settings={"segmenter": segmenter, "budget": 3})
    with pytest.raises(sh.InputError, match="mine was called"):
        labels.label_episode(("helpers:plain", 0, bench))


@pytest.mark.parametrize(("wrong", "chosen"), [((0, 0, 0, 9), 0.9), ((0, 0, 40, 0), 0.95), ((0, 40, 0, 0), 0.97)])
def test_a_learned_gate_is_certified_as_near_as_may_be_to_how_it_was_trained(gate, wrong, chosen):
    job = Certification.checked(0.02, 0.95, ["clear"], range(1_000_000, 1_001_100), "mujoco", {}, load_if_stored(gate))
    trials = [
        Trial(alpha_final=a, wrong=w, success=1000, extra_calls=1) for a, w in zip(grid(0.02), wrong, strict=True)
    ]
    assert job.certificate(trials).alpha_final == chosen


def test_a_folder_can_be_certified_again(copy):
    words = ["calibrate", "gate", "--gate", str(copy), *LAX, "--tasks", "helpers:plain", "--budget", "5"]
    words += ["--seeds", "1000000:1000002", "--workers", "1"]
    assert main(words) == 2
    assert main([*words, "--overwrite"]) == 0
    assert played("helpers:plain", gate=copy / "certificate.json", budget=5)[0].certified


def test_a_certificate_covers_only_its_own_policy(copy, tmp_path):
    with pytest.raises(sh.InputError, match="Give that gate's folder"):
        sh.Controller(sh.sim(), shutil.copy(copy / "certificate.json", tmp_path))
    shutil.copy(Path(sh.__file__).parent / "weights" / "certificate.json", copy)
    assert "another policy" in played(HIDDEN, gate=copy)[0].certificate


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (POLICY, lambda content: content[:-8], "damaged or from another gate"),
        ("gate.json", lambda content: content[:40], "not JSON"),
        ("gate.json", lambda content: content.replace(b'"version": 2', b'"version": 3'), "Upgrade"),
        ("gate.json", lambda content: content.replace(b'"p_int_odds"', b'"p"'), "other observations"),
        ("gate.json", lambda content: content.replace(b'"policy"', b'"polcy"'), "polcy: unknown key"),
    ],
)
def test_a_damaged_folder_is_refused(copy, name, damage, message):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(sh.InputError, match=message):
        sh.Controller(sh.sim(), copy)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--resume or --overwrite"),
        ("--resume --reward outcome", "has reward 'time', not 'outcome'"),
        ("--resume --overwrite", "not both"),
        ("--overwrite --reward otcc", "Valid rewards: time, otc, outcome"),
        ("--overwrite --reward nowhere:reward", "Cannot import the reward"),
        ("--overwrite --success-seconds 0", "--success-seconds"),
        ("--overwrite --tasks claer", "Did you mean 'clear'"),
        ("--overwrite --budget-minutes 0", "1 or more"),
        ("--overwrite --otc-c 0", "--otc-c"),
        ("--overwrite --risk 2", "risk"),
        ("--overwrite --device tpu", "--device cpu"),
        ("--overwrite --ray 127.0.0.1:1 --workers 2", "Give one of them"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_folder_alone(gate, flags, message, capsys):
    before = (gate / POLICY).read_bytes()
    assert main(["train", "--out", str(gate), *flags.split()]) == 2
    assert message in capsys.readouterr().err and (gate / POLICY).read_bytes() == before

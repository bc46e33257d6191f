import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from folders import SHARED
from helpers import PLAIN, played, scene, thing
from scipy.special import expit, logit

import surehand as sh
from surehand.calibration.drift import Correction
from surehand.calibration.probability import ece
from surehand.cli.main import main
from surehand.controller.estimator import solvability
from surehand.controller.learning.lessons import Hesitation

RELEASE_1 = SHARED / "releases" / "1" / "learner"
SLIPPERY = scene(thing("target", "red can", (0.5, 0.1), friction=0.1, mass=0.8))


def taught(folder, outcomes=(), hesitations=(), corrected=0.8, **settings):
    """A learner whose log is of format 1. Its robot made one pick an episode, each with a chance of 0.8."""
    path, lines = folder / "learning.jsonl", []
    if not path.exists():
        folder.mkdir(exist_ok=True)
        lines = [{"type": "start", "version": 1, "model": solvability.shipped().digest, "max_drift": 2, "risk": 0.02}]
    pick = {"features": [1.0, 0.0, 0.39], "expected": 0.8, "corrected": corrected, "lost": 6}
    lines += [{"type": "episode", "tries": [pick | {"worked": ok}], "hesitations": []} for ok in outcomes]
    lines += [{"type": "episode", "tries": [], "hesitations": [each.model_dump() for each in hesitations]}]
    with path.open("a") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    return sh.Learner(folder, **settings)


@pytest.fixture(scope="module")
def believed():
    robot = sh.sim(PLAIN)
    frame = robot.capture()
    return lambda learner=None: sh.Controller(robot, learner=learner).assess(frame, "the red can")


def test_a_correction_recovers_a_known_drift():
    rng = np.random.default_rng(0)
    p, x = rng.uniform(0.5, 0.95, 6000), np.column_stack([np.ones(6000), rng.normal(size=6000)])
    outcomes = rng.random(6000) < expit(logit(p) + x @ [-1.2, 0.5])
    correction = Correction.fit(p[:600], x[:600], outcomes[:600], [0.7, 0.3], 3)
    assert ece(p, outcomes) > 0.2 and ece(list(map(correction, p, x)), outcomes) < 0.04


def test_it_learns_from_the_robots_own_tries_and_is_then_uncertified(tmp_path):
    learner = sh.Learner(tmp_path)
    first, verdict = played(SLIPPERY, learner=learner)
    assert verdict.success and "model has changed" not in first.certificate
    tries = json.loads((tmp_path / "learning.jsonl").read_text().splitlines()[1])["tries"]
    assert [each["failed_at"] for each in tries] == ["grasp", None, None]  # a slip; the retry; its carry
    assert tries[0]["lost"] > 1
    second = played(SLIPPERY, learner=sh.Learner(tmp_path))[0]
    assert second.p_commit < first.p_commit and "model has changed" in second.certificate
    assert learner.episodes == 2


def test_failures_lower_p_int_within_the_bound_and_leave_p_right(tmp_path, believed):
    before = believed()
    for bound in (0.5, 2.0):
        after = believed(taught(tmp_path / str(bound), [False] * 200, max_drift=bound))
        steps = [np.prod([a.factors[name] for name in ("grasp", "path", "freshness")]) for a in (before, after)]
        assert logit(steps[1]) - logit(steps[0]) == pytest.approx(-bound)
        assert after.p_right == before.p_right
    assert believed(taught(tmp_path / "frozen", [False] * 9, max_drift=0)).p_int == before.p_int


def test_a_rollback_restores_any_earlier_state_also_in_a_running_robot(tmp_path, believed):
    running = taught(tmp_path, [False] * 5)
    early = believed(running).p_int
    taught(tmp_path, [False] * 20)
    late = believed(running).p_int
    assert late < early < believed().p_int
    for episode, expected in ((6, early), (0, believed().p_int), (27, late)):
        assert main(["learning", str(tmp_path), "--back-to", str(episode)]) == 0
        assert believed(running).p_int == expected
    running.rollback(0)
    assert played("clear", learner=running)[0].certified and running.status()["kept"] == 1


def test_a_correction_that_predicts_worse_is_set_aside(tmp_path, believed):
    learner = taught(tmp_path, [True] * 20, corrected=0.3)
    assert learner.status()["set_aside"] and believed(learner).p_int == believed().p_int


@pytest.mark.parametrize(("rise", "shift"), [(0.0, -2), (0.9, 2)])
def test_alpha_follows_whether_hesitating_paid(tmp_path, rise, shift):
    learner = taught(tmp_path, hesitations=[Hesitation(rise=rise, seconds=2)] * 100)
    result = played(PLAIN, learner=learner)[0]
    assert logit(result.thresholds.alpha) - logit(0.6) == pytest.approx(shift)
    assert (result.extra_calls > 0) == (shift > 0)


def test_wrong_labels_tighten_alpha_final_and_right_ones_never_loosen_it_past_the_start(tmp_path):
    learner = taught(tmp_path, [True] * 5)
    learner.label(True, 1)
    assert learner.status()["alpha_final_shift"] == 0
    assert main(["learning", str(tmp_path), "--wrong", "2"]) == 0
    assert learner.status()["alpha_final_shift"] == pytest.approx(0.49)
    assert played(PLAIN, learner=learner)[0].thresholds.alpha_final == pytest.approx(0.936, abs=0.001)  # from 0.9


def other_estimator(added_input):
    """The shipped estimator with other weights, or with one more input."""
    model = solvability.load(solvability.shipped().to_bytes())
    if added_input:
        old, state = model.stages, dict(model.stages.weights)
        for name in ("low", "high", "mean", "scale"):
            state[name] = np.concatenate([state[name], state[name][:1]])
        for name in ("linear.weight", "correction.0.weight"):
            state[name] = np.pad(state[name], ((0, 0), (0, 1)), constant_values=0.01)
        model.stages = solvability.Head([*old.inputs, old.inputs[0]], old.outputs, state)
    else:
        model.stages.weights["linear.bias"] += 0.2
    return model


def controller_with(estimator, learner):
    controller = sh.Controller(sh.sim(PLAIN), learner=learner)
    controller._setup = replace(controller._setup, solvability=estimator)
    return controller


@pytest.mark.parametrize("added_input", [False, True])
def test_a_folder_carries_on_under_another_estimator_and_back(tmp_path, believed, capsys, added_input):
    learner = taught(tmp_path, [False] * 30, [Hesitation(rise=0, seconds=2)] * 4)
    learner.label(False, 2)
    corrected, before, written = believed(learner).p_int, learner.status(), (tmp_path / "learning.jsonl").read_bytes()
    other = other_estimator(added_input)

    def p_int(learner):
        controller = controller_with(other, learner)
        return controller.assess(controller.robot.capture(), "the red can").p_int

    assert p_int(learner) == p_int(None) != believed().p_int  # thirty failures of the old one do not correct it
    changed = {key: value for key, value in learner.status().items() if value != before[key]}
    nothing = dict.fromkeys(("worked", "expected", "corrected"))
    assert changed == {"estimator": other.digest, "tries": 0, "tries_left_out": 30, "rates": {}, **nothing}

    result = controller_with(other, learner).run("the red can")
    assert logit(result.thresholds.alpha_final) - logit(0.9) == pytest.approx(0.49)
    assert logit(result.thresholds.alpha) - logit(0.6) == pytest.approx(-0.2)
    assert learner.episodes == 32 and p_int(sh.Learner(tmp_path)) > p_int(None)  # its own success does
    assert main(["learning", str(tmp_path)]) == 0
    assert "another estimator predicted: 30" in (said := capsys.readouterr().out) and "Surehand ships" in said

    assert believed(learner).p_int == corrected < believed().p_int
    played(PLAIN, learner=learner)
    assert [sh.Learner(tmp_path).status()[key] for key in ("episodes", "tries", "tries_left_out")] == [33, 32, 2]
    learner.rollback(31)
    assert learner.status() == before | {"episodes": 33} and p_int(learner) == p_int(None)
    assert (tmp_path / "learning.jsonl").read_bytes().startswith(written)


@pytest.mark.skipif(not RELEASE_1.is_dir(), reason="../shared/releases/1 is not beside this checkout")
def test_a_folder_of_release_1_carries_on_under_an_estimator_with_more_inputs(tmp_path):
    learner = sh.Learner(shutil.copytree(RELEASE_1, tmp_path / "copy"))
    before = learner.status()
    assert controller_with(other_estimator(True), learner).run("the red can").outcome == "done"
    after = learner.status()
    assert (after["episodes"], after["tries_left_out"]) == (3, before["tries"])
    assert after["alpha_final_shift"] == before["alpha_final_shift"] > 0


def test_a_line_cut_short_by_a_kill_loses_nothing_else(tmp_path):
    taught(tmp_path, [False] * 3)
    path = tmp_path / "learning.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b'{"type":"episode","tri')
    learner = sh.Learner(tmp_path)
    learner.rollback(2)
    assert [sh.Learner(tmp_path).status()[key] for key in ("episodes", "kept")] == [4, 2]


def test_a_result_is_returned_even_if_it_cannot_be_stored(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(RuntimeWarning, match="Nothing was learnt"):
        assert played(PLAIN, learner=sh.Learner(tmp_path / "file" / "inside"))[1].success


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":3', "Upgrade"),
        ('"worked":false', '"worked":"perhaps"', "line 2 is not a valid"),
        ('"worked":false', '"worked":false,', "line 2 is not a valid"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, old, new, message, believed):
    taught(tmp_path, [False])
    (tmp_path / "learning.jsonl").write_text((tmp_path / "learning.jsonl").read_text().replace(old, new))
    with pytest.raises(sh.InputError, match=message):
        believed(sh.Learner(tmp_path))


def test_the_commands_share_a_folder(tmp_path, capsys):
    assert main(["learning", str(tmp_path)]) == 2 and "run --learn" in capsys.readouterr().err
    assert main(["run", "--task", "helpers:plain", "--learn", str(tmp_path)]) == 0
    assert "episode 1 of" in capsys.readouterr().out
    assert main(["learning", str(tmp_path), "--json"]) == 0 and json.loads(capsys.readouterr().out)["worked"] == 1
    assert main(["learning", str(tmp_path), "--back-to", "5"]) == 2 and "episodes 1 to 1" in capsys.readouterr().err

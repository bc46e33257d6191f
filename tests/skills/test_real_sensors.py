"""Weighing with a force that drifts, cameras with a long near limit, and targets that the arm cannot take."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import HIDDEN, MISSING, PLAIN, PROFILE, Wrapper, scene, started, thing, tools
from scipy.signal import lfilter

import surehand as sh
from surehand.sim_envs.force_offset import ForceOffset
from surehand.skills.motion.weighing import _scatter, plan_stroke

CAN = (0.055, 0.055, 0.08)  # half full, it weighs 95 g


def can(mass):
    return scene(thing("target", "red can", (0.5, 0.05), size=CAN, mass=mass), words="full red can")


def profile_with(tmp_path, text):
    (path := tmp_path / "cell.toml").write_text(f'version = 1\nextends = "panda"\n{text}\n')
    return path


def run(robot, simulation=None):
    simulation = simulation or robot
    result = sh.Controller(robot).run(simulation.scene.instruction)
    return result, sh.score(simulation, result)


def weighing_in(result):
    return next(call.result.facts for call in result.calls if call.tool == "PickUp")


def with_offset(robot, offset):
    """The robot, with `offset(state)` newtons added to the force that it reports."""
    return Wrapper(robot, state=lambda: replace(state := robot.state(), force=state.force + offset(state)))


def test_the_simulated_offset_has_its_stated_size_and_changes_with_pose_and_with_motion():
    rng, elsewhere, back_again = np.random.default_rng(0), [], []
    offsets = [ForceOffset(1.0, PROFILE.home, rng) for _ in range(300)]
    at_home = np.array([offset.value for offset in offsets])
    for offset in offsets:
        for joints, values in ((PROFILE.home + 0.5, elsewhere), (PROFILE.home, back_again)):
            offset.move(joints)
            values.append(offset.value)
    assert at_home.std() == pytest.approx(1.0, abs=0.1)
    assert np.std(elsewhere - at_home) > np.std(back_again - at_home) + 0.2 > 0.7


def test_an_offset_that_depends_on_the_pose_cancels():
    robot = sh.sim(can(0.2))
    result, verdict = run(with_offset(robot, lambda state: 20 * np.sin(3 * state.joints).sum()), robot)
    assert verdict.success and weighing_in(result)["mass"] == pytest.approx(0.2, abs=0.025)


def test_a_noisier_scale_is_read_for_longer_and_states_an_error_that_covers_the_truth():
    quiet, noisy = (run(sh.sim(can(0.2), noise=sh.SensorNoise(force_drift=drift)))[0] for drift in (0.0, 1.0))
    assert (quiet.outcome, noisy.outcome) == ("done", "done") and noisy.robot_seconds > quiet.robot_seconds + 3
    for facts in map(weighing_in, (quiet, noisy)):
        assert 0 < facts["mass_error"] < 0.04 and abs(facts["mass"] - 0.2) < 3 * facts["mass_error"]


def test_a_stroke_turns_every_joint_so_that_its_friction_cancels():
    situation = started(PLAIN)[1].situation
    stroke = plan_stroke(situation.planner, situation.pick(situation.target).lift[-1].end)
    assert np.abs(stroke.end - stroke.waypoints[0]).min() > 0.01


def test_the_stated_error_covers_an_offset_that_wanders():
    rng, kept = np.random.default_rng(0), 0.8
    sigmas = []
    for _ in range(200):
        empty, loaded = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=170))[50:].reshape(2, 30, 2)
        sigmas.append((loaded.mean() - empty.mean()) / (_scatter(empty, loaded) * np.sqrt(2 / 60)))
    assert 0.7 < np.std(sigmas) < 1.3


def test_a_scale_too_noisy_to_tell_lowers_p_right_and_nothing_is_delivered():
    robot = sh.sim(can(0.15))
    noise = np.random.default_rng(0)
    result, verdict = run(with_offset(robot, lambda state: noise.normal(0, 12, 3)), robot)
    assert weighing_in(result)["mass_error"] > 0.15
    assert result.outcome == "gave_up" and not verdict.wrong


@pytest.mark.parametrize(("made", "outcome"), [(HIDDEN, "done"), (MISSING, "absent")], ids=["hidden", "missing"])
def test_looks_and_the_check_of_the_bin_keep_beyond_the_near_limit(tmp_path, made, outcome):
    result, verdict = run(sh.sim(made, profile=profile_with(tmp_path, "[camera]\nmin_range = 0.28")))
    assert result.outcome == outcome and verdict.success and result.extra_calls <= 3


def test_an_object_that_was_moved_is_noticed_before_the_fingers_reach_for_it(tmp_path):
    moved = sh.Scene(**{**dict(PLAIN), "events": [{"at_seconds": 0.5, "object": "target", "position": (0.42, 0.2)}]})
    result, verdict = run(sh.sim(moved, profile=profile_with(tmp_path, "[camera]\nmin_range = 0.28")))
    assert next(call for call in result.calls if call.tool == "PickUp").result.status == "moved" and verdict.success


@pytest.mark.parametrize(
    ("cell", "position", "reason"),
    [
        ("[safety]\nkeep_out = [{ low = [0.4, 0.05, 0], high = [0.7, 0.3, 0.2] }]", (0.52, 0.15), "keep-out box 1"),
        ("[safety]\nenvelope = { low = [-1, -1, 0], high = [0.55, 1, 2] }", (0.62, 0.0), "envelope (x > 0.55)"),
        ("[workspace]\nlow = [0.29, -0.32, 0]\nhigh = [0.98, 0.4, 0.28]", (0.92, 0.35), "out of the arm's reach"),
    ],
    ids=["keep-out", "envelope", "reach"],
)
def test_a_target_that_the_arm_cannot_take_ends_the_run_at_once(tmp_path, cell, position, reason):
    result, _ = run(sh.sim(scene(thing("target", "red can", position)), profile=profile_with(tmp_path, cell)))
    assert result.outcome == "gave_up" and reason in result.message
    assert tools(result).count("Look") <= 1


def test_a_target_beside_a_keep_out_box_is_still_taken(tmp_path):
    cell = profile_with(tmp_path, "[safety]\nkeep_out = [{ low = [0.3, 0.2, 0], high = [0.7, 0.3, 0.2] }]")
    assert run(sh.sim(PLAIN, profile=cell))[1].success

"""A learned policy's tries: what it may do, when it is stopped, and how Surehand goes on."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ARM, HIDDEN, MISSING, PLAIN, PROFILE, Wrapper, position, scene, started, thing, tools

import surehand as sh
from surehand.controller.controller import episode_of, play
from surehand.robot.poses import UP, from_rotation, grasp_rotation, shifted
from surehand.skills.picking import MOVED
from surehand.skills.policy.attempt import PolicyAttempt
from surehand.skills.policy.driving import _without_loops
from surehand.skills.policy_trust import PolicyTry, Trust

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from scripted_policies import FAULTY, JOINTS, Reacher, towards

DOWN = grasp_rotation(-np.pi / 2, 0.0)


def gated(policy, on=PLAIN, wrap=lambda robot: robot, **settings):
    """Play a scene behind a guard. `policy(robot)` makes the policy."""
    robot = sh.sim(on)
    result = sh.Controller(sh.Guard(wrap(robot), armed=True), policy=policy(robot), **settings).run(on.instruction)
    return robot, result, [each.status for each in result.policy_tries]


def heading_for(*point):
    goal = ARM.solve(from_rotation(DOWN, point), PROFILE.home)
    return lambda observation: towards(observation[JOINTS], goal, 0.5)


@pytest.mark.parametrize("wrap", [lambda robot: robot, Wrapper])
def test_a_good_policy_picks_and_surehand_delivers(wrap):
    robot, result, tries = gated(lambda robot: Reacher(robot, "target"), wrap=wrap)
    assert tries == ["held"] and tools(result) == ["Policy", "Place"] and result.extra_calls == 0
    assert sh.score(robot, result).success and result.calls[0].result.facts["risk"] < 0.5
    assert result.p_final >= result.thresholds.alpha_final and not result.certified


def test_a_reach_for_another_object_is_stopped_before_it_touches():
    robot, result, tries = gated(lambda robot: Reacher(robot, "other"))
    assert tries == ["wrong_object"] and tools(result)[-2:] == ["PickUp", "Place"] and sh.score(robot, result).success
    assert position(robot, "other")[:2] == pytest.approx((0.48, -0.12), abs=1e-3)


def test_the_policy_may_choose_among_objects_that_would_all_do():
    twins = [thing(name, "red can", (0.5, y)) for name, y in (("left", 0.1), ("right", -0.1))]
    for name in ("left", "right"):
        order = sh.Scene(instruction="put a red can in the bin", objects=twins)
        robot, result, tries = gated(lambda robot, name=name: Reacher(robot, name), order)
        assert tries == ["held"] and sh.score(robot, result).delivered == (name,)


def test_the_policy_is_not_asked_about_a_target_that_is_absent():
    _, result, tries = gated(lambda robot: lambda observation: 1 / 0, MISSING)
    assert result.outcome == "absent" and tries == []


def test_the_policy_cannot_be_called_before_the_target_is_known():
    _, episode = started(HIDDEN, policy=lambda observation: 1 / 0)
    assert [episode.call("Policy", {"object": id}).status for id in episode.belief.tracks] == ["refused"]


@pytest.mark.parametrize(
    ("kind", "ends"),
    [("frozen", "no_progress"), ("diving", "blocked wrong_object"), ("random", "blocked disagreed no_progress")],
)
def test_own_skills_finish_after_a_faulty_policy(kind, ends):
    robot, result, tries = gated(lambda robot: FAULTY[kind](robot, np.random.default_rng(1)))
    assert len(tries) == 1 and tries[0] in ends.split() and sh.score(robot, result).success
    assert result.calls[0].result.facts["risk"] >= 1 and result.extra_calls >= 1


def test_a_nan_in_mid_motion_leaves_the_arm_at_rest():
    replies = iter([heading_for(0.5, 0.1, 0.3)] * 2)
    robot, episode = started(PLAIN, policy=lambda seen: next(replies, lambda _: np.full((15, 8), np.nan))(seen))
    episode.advance()
    there = robot.state().joints
    robot.wait(0.5)
    assert episode.ledger.calls[-1].result.status == "bad_chunk" and np.abs(there - PROFILE.home).max() > 0.3
    assert robot.state().joints == pytest.approx(there, abs=2e-3)


def test_a_chunk_that_sweeps_through_the_target_does_not_run():
    beside, past, low = heading_for(0.5, 0.28, 0.03), heading_for(0.5, -0.02, 0.03), []

    def sweeper(seen):
        low.append(ARM.tool_pose(seen[JOINTS])[2, 3] < 0.04)
        return (past if low[-1] else beside)(seen)

    robot, episode = started(scene(thing("target", "red can", (0.5, 0.1))), policy=sweeper)
    episode.advance()
    assert episode.ledger.calls[-1].result.status == "blocked" and low[-1]
    assert position(robot, "target")[:2] == pytest.approx((0.5, 0.1), abs=2e-3)


def creeping_sideways(height):
    """Come down beside (0.5, 0.1), and cross it so slowly that no one chunk goes far into it."""
    points = ((0.2, 0.2, 0.4), (0.2, height, 0.2), (-0.1, height, 0.02))
    legs = [(ARM.solve(from_rotation(DOWN, (0.5, y, z)), PROFILE.home), speed) for y, z, speed in points]

    def policy(seen):
        if len(legs) > 1 and np.abs(seen[JOINTS] - legs[0][0]).max() < 0.02:
            legs.pop(0)
        return towards(seen[JOINTS], *legs[0])

    return policy


@pytest.mark.parametrize(
    ("size", "height", "most"), [((0.05, 0.02, 0.07), 0.05, 0.01), ((0.05, 0.04, 0.02), 0.014, 0.02)]
)
def test_a_finger_cannot_creep_through_a_thin_target_and_its_touch_is_noted(size, height, most):
    slab = scene(thing("target", "red box", (0.5, 0.1), size=size), words="red box")
    robot, episode = started(slab, policy=creeping_sideways(height))
    episode.advance()
    assert episode.ledger.calls[-1].result.status == "blocked"
    assert position(robot, "target")[:2] == pytest.approx((0.5, 0.1), abs=most)
    assert [each.failure for each in episode.situation.notes.attempts] == ["contact"]


def test_a_robot_with_no_force_sensor_keeps_its_fingers_off_the_target(monkeypatch):
    monkeypatch.setattr("surehand.skills.policy.attempt.senses_force", lambda robot: False)
    slab = scene(thing("target", "red box", (0.5, 0.1), size=(0.05, 0.04, 0.02)), words="red box")
    robot, episode = started(slab, policy=creeping_sideways(0.014))
    episode.advance()
    assert position(robot, "target")[:2] == pytest.approx((0.5, 0.1), abs=0.008)


def test_the_way_back_leaves_out_the_policys_dithering():
    trail = np.array([[0.0, 0.0], [0.5, 0.0], *[[0.5, 0.3], [0.5, 0.0]] * 20, [1.0, 0.0]])
    back = _without_loops(trail)
    assert back[[0, -1]] == pytest.approx(trail[[0, -1]]) and len(back) < 30 and back[:, 1].max() < 0.04


@pytest.mark.parametrize("near_limit", [0.07, 0.28])
def test_a_policy_that_replays_its_steps_blindly_loses_and_gains_none(near_limit):
    camera = PROFILE.camera.model_copy(update={"min_range": near_limit})
    robot = sh.sim(PLAIN, profile=PROFILE.model_copy(update={"camera": camera}))
    T = Reacher(robot, "target")._grasp()
    above, grasp = (ARM.solve(shifted(T, rise * UP), PROFILE.home) for rise in (0.15, 0.0))
    path = np.vstack([np.linspace(PROFILE.home, above, 30), np.linspace(above, grasp, 14), [grasp] * 40])
    actions, starts = np.column_stack([np.diff(path, axis=0) / 0.2, np.arange(83) > 44]), iter(range(0, 64, 8))
    episode = episode_of(sh.Controller(robot, policy=lambda _: actions[next(starts) :][:15]), PLAIN.instruction)
    episode.start()
    episode.advance()
    assert episode.ledger.calls[-1].result.status == "held"
    assert episode.belief.held.T_base_grasp[:3, 3] == pytest.approx(T[:3, 3], abs=0.008)


def test_a_policy_under_which_things_keep_moving_loses_its_turn(monkeypatch):
    monkeypatch.setattr(PolicyAttempt, "run", lambda self: MOVED)
    assert gated(lambda robot: lambda observation: 1 / 0)[2] == ["moved", "moved"]


def test_chunks_that_undo_each_other_are_stopped():
    signs = iter([1, -1] * 20)
    _, episode = started(PLAIN, policy=lambda _: np.tile(next(signs) * 0.1 * np.eye(8)[0], (15, 1)))
    episode.advance()
    assert episode.ledger.calls[-1].result.status == "disagreed"


def test_a_target_that_was_moved_is_noticed_on_the_way_and_does_not_count_against_the_policy():
    robot, episode = started(PLAIN, policy=lambda seen: aimed(seen))
    aimed = Reacher(sh.sim(PLAIN), "target")
    robot._world.put(0, from_rotation(np.eye(3), (0.65, 0.25, 0.0)))
    episode.advance()
    assert episode.ledger.calls[-1].result.status == "moved" and episode.situation.notes.policy_turns == 0


def test_a_trusted_policy_gets_a_second_try_and_no_third():
    robot = sh.sim(PLAIN)
    controller = sh.Controller(robot, policy=lambda _: np.zeros((3, 3)))
    episode = episode_of(controller, PLAIN.instruction)
    episode.setup = episode.setup.trusting(Trust((PolicyTry(status="held"),) * 30))
    assert tools(play(episode)) == ["Policy", "Policy", "PickUp", "Place"]


def test_a_policy_that_keeps_failing_rests_for_longer_but_is_never_dropped():
    trust, asked = Trust(), []
    for pick in range(40):
        asked += [pick] * (not trust.rests)
        trust = trust.after(PolicyTry(status="rested" if trust.rests else "blocked"))
    assert asked == [0, 1, 2, 3, 5, 8, 13, 22, 31] and trust.chance < 0.15
    assert not trust.after(PolicyTry(status="held")).rests


def test_the_soft_alarms_widen_for_a_policy_that_dithers_and_succeeds():
    assert Trust().tolerance == 1 and Trust((PolicyTry(status="no_progress", unease=1),)).tolerance == 2
    assert Trust((PolicyTry(status="held", unease=1.6),)).tolerance == pytest.approx(2.0)
    assert Trust((PolicyTry(status="held", unease=50),)).tolerance == 3


def test_a_drop_in_the_carry_counts_against_the_policy_and_the_target_is_never_called_absent():
    robot, episode = started(PLAIN, policy=lambda seen: reacher(seen))
    reacher = Reacher(robot, "target")
    episode.advance()
    robot._world.put(0, from_rotation(np.eye(3), (1.2, 0.6, 0.0)))
    while episode.result is None:
        episode.advance()
    assert [each.status for each in episode.result.policy_tries] == ["dropped"] and episode.result.outcome == "gave_up"
    assert episode.situation.grip_force == PROFILE.gripper.grip_force

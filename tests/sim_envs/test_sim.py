import copy
import functools
import itertools

import numpy as np
import pytest
from helpers import ARM, PLAIN, PROFILE, position, scene, started, thing, track_at, use

import surehand as sh
from surehand.instruction import parse
from surehand.robot import poses
from surehand.robot.trajectory import time_scaled
from surehand.sim_envs.tasks import GENERATORS, TASKS, oracle
from surehand.sim_envs.truth import Truth
from surehand.sim_envs.world import Body

EYE = ARM.camera_pose(PROFILE.home)[:3, 3]


def target_and_others(made):
    placed = made.placed()
    return next(p for p in placed if p.item.name == made.answer), [p for p in placed if p.item.name != made.answer]


def test_depth_is_noisy_about_the_true_table():
    frame = sh.sim(scene()).capture()
    heights = frame.points()[60:200, 60:260, 2][frame.depth[60:200, 60:260] > 0]
    assert abs(heights.mean()) < 0.003
    assert 0.0005 < heights.std() < 0.003
    assert 0.001 < (frame.depth[60:200] == 0).mean() < 0.05


def test_the_camera_sees_its_own_fingers():
    bottom = sh.sim(scene()).capture().rgb[-4:].mean(axis=(0, 2))
    assert bottom[20] < 0.7 * bottom[160] > bottom[-20]


@pytest.mark.parametrize(("friction", "lifted"), [(0.8, True), (0.03, False)])
def test_only_friction_holds_an_object(friction, lifted):
    robot, episode = started(scene(thing("target", "red can", (0.5, 0.0), friction=friction, mass=0.4)))
    result = use(episode, "PickUp", object=track_at(episode, (0.5, 0)).id)
    assert result.status == ("held" if lifted else "slipped")
    assert (position(robot, "target")[2] > 0.05) == lifted


def test_a_motion_stops_on_contact():
    robot = sh.sim(scene(thing("block", "blue box", (0.5, 0), size=(0.15, 0.15, 0.1), fixed=True)))
    above, inside = (ARM.solve(poses.pose((0.5, 0, z), (1, 0, 0, 0)), PROFILE.home) for z in (0.16, 0.05))
    assert robot.follow(time_scaled(np.array([PROFILE.home, above]), PROFILE), 12)
    assert np.abs(robot.state().joints - above).max() < 0.002
    assert not robot.follow(time_scaled(np.array([above, inside]), PROFILE, 2.0), 12)
    assert ARM.tool_pose(robot.state().joints)[2, 3] == pytest.approx(0.109, abs=0.004)


def test_a_trajectory_must_start_where_the_arm_is():
    with pytest.raises(sh.RobotError, match="start"):
        sh.sim(PLAIN).follow(time_scaled(PROFILE.home + np.array([[0.3], [0.4]]), PROFILE), 12)


def test_a_fork_has_the_same_future_and_leaves_the_original_alone():
    robot = sh.sim(PLAIN)
    fork = copy.deepcopy(robot)
    first = fork.capture()
    fork.grip(0.0, 20)
    assert robot.state().gripper_width > 0.079
    assert np.array_equal(robot.capture().depth, first.depth)


@pytest.mark.parametrize("task", [*TASKS, "mixed"])
def test_scenes_are_seeded_and_stand_still(task):
    afresh = functools.wraps(GENERATORS[task])(lambda rng: GENERATORS[task](rng))  # not built in, so not remembered
    robots = [sh.sim(task, seed) for seed in range(4)]
    assert all(first.scene != second.scene for first, second in itertools.combinations(robots, 2))
    assert robots[-1].scene == sh.sim(afresh, 3).scene
    for robot in robots:
        assert 4 <= len(robot.scene.objects) <= 8
        robot.wait(0.25)
        for before, after in zip(robot.scene.placed(), robot.truth().placed(), strict=True):
            assert np.allclose(before.T_base_object, after.T_base_object, atol=0.01)


@pytest.mark.parametrize(("task", "low", "high"), [("clear", 0.95, 1.0), ("occluded", 0.0, 0.6)])
def test_the_target_shows_as_much_as_the_task_says_and_can_be_picked(task, low, high):
    for seed in range(6):
        target, others = target_and_others(TASKS[task](np.random.default_rng(seed)))
        assert low <= oracle.visible_share(target, others, EYE) <= high
        assert oracle.can_pick(target, others, PROFILE)
        assert target.item.words not in [other.item.words for other in others if not other.item.transparent]


def test_half_of_the_absent_scenes_lack_the_target():
    made = [TASKS["absent"](np.random.default_rng(seed)) for seed in range(30)]
    assert 9 <= sum(one.answer is None for one in made) <= 21
    for one in made:
        assert any(item.fits(parse(one.instruction)[0]) for item in one.objects) == (one.answer is not None)


def test_the_oracle_rejects_a_target_that_is_walled_in():
    cover = thing("cover", "blue cover", (0.5, 0), size=(0.1, 0.1, 0.12))
    assert not oracle.can_pick(*target_and_others(scene(thing("target", "red ball", (0.5, 0)), cover)), PROFILE)


IN_BIN, FLOOR, TABLE = (*PROFILE.bin.center[:2], 0), (1.2, 0, -0.7), (0.5, 0, 0)


@pytest.mark.parametrize(
    ("target", "other", "outcome", "words", "success", "wrong"),
    [
        (IN_BIN, TABLE, "done", "red can", True, False),
        (TABLE, IN_BIN, "done", "red can", False, True),
        (IN_BIN, IN_BIN, "done", "red can", False, True),
        (TABLE, TABLE, "done", "red can", False, True),
        (IN_BIN, FLOOR, "done", "red can", False, True),
        (TABLE, TABLE, "absent", "red can", False, True),
        (TABLE, TABLE, "absent", "blue mug", True, False),
        (TABLE, TABLE, "gave_up", "red can", False, False),
        (TABLE, IN_BIN, "gave_up", "red can", False, True),
    ],
)
def test_the_judge(target, other, outcome, words, success, wrong):
    truth = Truth(PLAIN, PROFILE, [Body(poses.pose(place), 0.0, False) for place in (target, other)])
    verdict = truth.judge(outcome, parse(words))
    assert (verdict.success, verdict.wrong) == (success, wrong)


def test_a_mixed_draw_that_no_table_can_take_is_drawn_again():
    assert 4 <= len(sh.sim("mixed", 2_000_047).scene.objects) <= 8

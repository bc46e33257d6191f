"""Arms that reserve space: they never touch, they move at once, and they never wait for good."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from scipy.spatial import KDTree
from team_rig import TIMEOUT, Rig, move, profiles, reach, simulated, together, visit

import surehand as sh
from surehand.robot import arm as arm_module
from surehand.robot.arm import Arm, arm_for
from surehand.robot.poses import transform
from surehand.team.space.interlock import Obstructed
from surehand.team.space.table import Seat
from surehand.team.space.volume import COVER, SEPARATION, swept

MIDDLE = (0.575, 0.0, 0.25)  # the same place for the two arms that face each other
LEFT, RIGHT = (0.55, 0.22, 0.25), (0.55, -0.22, 0.25)


def errors(tasks):
    return [task.error for task in tasks if task.error]


def test_the_same_crossing_motions_touch_without_the_interlock_and_not_with_it():
    bare = simulated()
    together(bare[0].timeline, *(partial(reach, robot, MIDDLE) for robot in bare))
    assert bare.contacts > 0
    robots = simulated()
    rig = Rig(robots)
    assert not errors(together(rig.timeline, *(partial(visit, arm, MIDDLE) for arm in rig.arms)))
    assert robots.contacts == 0


def test_two_arms_move_at_the_same_time_where_there_is_room():
    rig = Rig.of_puppets()
    for arm in rig.arms:
        rig.timeline.start(partial(reach, arm, LEFT))
    rig.timeline.drive(lambda: False, 1.5)
    assert all(np.abs(robot.joints - robot.profile.home).max() > 0.05 and robot.motions == 1 for robot in rig.robots)
    assert all(held.ahead and not held.waits for held in rig.held)


def test_in_a_circular_wait_one_arm_backs_up_and_both_arrive():
    robots = simulated()
    rig = Rig(robots)
    assert not errors(together(rig.timeline, *(partial(reach, arm, LEFT) for arm in rig.arms)))
    assert not errors(together(rig.timeline, *(partial(visit, arm, RIGHT) for arm in rig.arms)))
    assert robots.contacts == 0
    assert all(robot.state().joints == pytest.approx(robot.profile.home, abs=0.01) for robot in robots)


def test_a_circular_wait_in_which_no_arm_can_back_up_is_refused():
    rig = Rig.of_puppets()
    together(rig.timeline, *(partial(reach, arm, LEFT) for arm in rig.arms))
    for arm in rig.arms:
        arm.forget_trail()
    tasks = [rig.timeline.start(partial(reach, arm, RIGHT)) for arm in rig.arms]
    rig.timeline.drive(lambda: True)
    assert isinstance(tasks[1].error, Obstructed) and not tasks[0].done
    assert rig.timeline.drive(lambda: tasks[0].done, 4 * TIMEOUT) and [robot.motions for robot in rig.robots] == [1, 1]


def test_two_arms_do_not_back_up_by_turns_for_ever():
    rig = Rig.of_puppets()
    together(rig.timeline, *(partial(reach, arm, LEFT) for arm in rig.arms))
    for arm in rig.arms:  # all that either can undo is a motion that frees no space
        arm.forget_trail()
        together(rig.timeline, partial(reach, arm, (0.55, 0.23, 0.25)))
    tasks = together(rig.timeline, *(partial(reach, arm, RIGHT) for arm in rig.arms), seconds=60)
    assert errors(tasks) and all(isinstance(error, Obstructed) for error in errors(tasks))


@pytest.mark.parametrize(("count", "seed"), [(2, 0), (2, 1), (3, 2), (3, 3), (3, 4)])
def test_random_errands_all_end_and_keep_the_arms_apart(count, seed):
    rig, rng, gaps = Rig.of_puppets(count), np.random.default_rng(seed), []

    def errands(arm, points):
        for point in points:
            try:
                reach(arm, point)
            except Obstructed:
                break
        move(arm, arm.profile.home)

    def measure():
        while True:
            bodies = [
                swept(h.seat, arm_for(r.profile), r.joints[None]) for h, r in zip(rig.held, rig.robots, strict=True)
            ]
            gaps.extend(a.nears(b, SEPARATION - 0.02) for a, b in itertools.combinations(bodies, 2))
            rig.timeline.wait(1.0)

    rig.timeline.start(measure)
    points = rng.uniform((0.45, -0.25, 0.15), (0.62, 0.25, 0.3), (count, 4, 3))
    tasks = together(rig.timeline, *map(partial, [errands] * count, rig.arms, points))
    assert all(isinstance(error, Obstructed) for error in errors(tasks))
    assert sum(robot.motions for robot in rig.robots) >= 3 * count and gaps and not any(gaps)


def test_an_arm_that_dies_in_mid_motion_keeps_its_space_and_is_given_up():
    rig = Rig.of_puppets()
    dying = rig.timeline.start(partial(reach, rig.arms[1], MIDDLE))
    rig.timeline.drive(lambda: False, 0.3)
    dying.paused_until = math.inf
    (task,) = together(rig.timeline, partial(reach, rig.arms[0], MIDDLE))
    assert isinstance(task.error, Obstructed) and rig.robots[0].motions == 0
    assert 3 * TIMEOUT < rig.timeline.now < 4 * TIMEOUT
    assert not errors(together(rig.timeline, partial(reach, rig.arms[0], (0.3, -0.3, 0.3))))
    dying.paused_until = 0.0
    assert rig.timeline.drive(lambda: dying.done, 10) and not rig.held[1].retired


def test_an_arm_that_has_come_to_rest_a_little_too_close_can_leave():
    rig = Rig.of_puppets()
    together(rig.timeline, *(partial(reach, arm, (0.42, 0.0, 0.25)) for arm in rig.arms))
    first, second = (held.volume.points for held in rig.held)
    rig.interlock.distance = KDTree(first).query(second)[0].min() + 0.002
    rig.interlock._facts.clear()
    assert not errors(together(rig.timeline, partial(reach, rig.arms[0], (0.35, 0.0, 0.25))))
    assert errors(together(rig.timeline, partial(reach, rig.arms[0], (0.44, 0.0, 0.25))))


def test_an_arm_that_cannot_make_way_is_asked_only_once():
    rig, signals = Rig.of_puppets(), []
    together(rig.timeline, partial(reach, rig.arms[1], MIDDLE))

    def stuck():
        while True:
            signals.append(rig.stations[1].next("mail").kind)
            reach(rig.arms[1], (0.57, 0.0, 0.25))  # as if a contact had ended its way home

    rig.timeline.start(stuck)
    (task,) = together(rig.timeline, partial(reach, rig.arms[0], MIDDLE))
    assert isinstance(task.error, Obstructed) and signals == ["make way"]


def test_an_arm_that_is_ready_does_not_keep_the_first_from_getting_ready():
    rig = Rig.of_puppets()
    tasks = together(
        rig.timeline,
        partial(rig.stations[1].next, "start"),
        lambda: (visit(rig.arms[0], MIDDLE), rig.stations[0].next("start")),
    )
    assert not errors(tasks) and rig.timeline.now < TIMEOUT and all(held.has_turn for held in rig.held)


def test_the_turn_passes_on_at_once_but_a_picture_waits_until_the_other_arm_has_left():
    rig, times = Rig.of_puppets(), {}
    together(rig.timeline, lambda: (rig.stations[1].next("turn"), reach(rig.arms[1], (0.6, 0.0, 0.1))))
    began = rig.timeline.now

    def look():
        rig.stations[0].next("turn")
        times["turn"] = rig.timeline.now - began
        with pytest.raises(sh.RobotError, match="no picture"):
            rig.arms[0].capture()
        times["picture"] = rig.timeline.now - began

    assert not errors(together(rig.timeline, look, lambda: (rig.stations[1].release(True), visit(rig.arms[1]))))
    assert times["turn"] == 0 and times["picture"] == pytest.approx(rig.timeline.now - began) and times["picture"] > 2


@pytest.mark.parametrize("known", [True, False])
def test_a_load_is_reserved_from_the_grasp_until_the_release(known):
    rig = Rig.of_puppets()
    arm, puppet, held, bare = rig.arms[0], rig.robots[0], rig.held[0], len(rig.held[0].volume.points)
    arm.load_at = lambda pose: np.array([[0.0, 0.0, 0.2]]) if known else None

    def loaded(width, between_fingers):
        puppet.between_fingers = between_fingers
        arm.grip(width, 20.0)
        return len(held.volume.points) > bare

    assert not loaded(0.05, 0.0) and not loaded(0.0, 0.0)  # fingers that are shaped for a grasp, and a grasp that fails
    assert not loaded(0.08, 0.0) and loaded(0.0, 0.04) and loaded(0.0, 0.038)
    reach(arm, MIDDLE)
    assert held.volume.inside(held.seat)[:, 2].min() == pytest.approx(0.05 if known else 0.175, abs=0.005)
    assert not loaded(0.06, 0.038)


@pytest.mark.parametrize("name", ["panda", "xarm6"])
def test_a_volume_covers_all_that_the_arm_and_a_long_load_sweep(name, monkeypatch):
    profile, rng = sh.load_profile(name), np.random.default_rng(0)
    arm, load = arm_for(profile), np.linspace((-0.2, 0, 0.02), (0.2, 0, 0.02), 28)
    monkeypatch.setattr(arm_module, "LINK_SPACING", 0.012)
    fine, worst = Arm(profile), 0.0
    for turned in (*np.eye(len(profile.home)), *rng.uniform(-0.5, 0.5, (3, len(profile.home)))):
        path = np.linspace(profile.home, profile.home + 0.6 * turned, int(60 * np.abs(turned).sum()) + 1)
        tree = KDTree(swept(Seat("", profile), arm, path, load).points)
        links, tools = fine.sweep(path[0] + rng.random((4, 1)) * (path[-1] - path[0]))
        hand = np.concatenate([fine.gripper_skin(rng.uniform(0, profile.gripper.max_width))[:, :3], load])
        surface = np.concatenate([*links[..., :3], *(transform(T, hand) for T in tools)])
        worst = max(worst, tree.query(surface)[0].max())
    assert worst < COVER < SEPARATION / 2


def test_arms_whose_homes_are_too_close_form_no_team():
    near = profiles()[1].model_copy(update={"base": profiles()[1].base.model_copy(update={"position": (0.8, 0.0)})})
    with pytest.raises(sh.InputError, match="At home"):
        sh.Team(sh.sim_team(sh.TeamScene(simulated().scene, [profiles()[0], near])))

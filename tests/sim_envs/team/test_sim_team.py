"""Several simulated arms in one world, in both engines."""

import copy
import math
from functools import cache, partial

import numpy as np
import pytest

import surehand as sh
from surehand.robot.arm import arm_for
from surehand.robot.base_pose import BasePose
from surehand.robot.poses import from_rotation, grasp_rotation, invert, transform, yawed
from surehand.robot.profile import Bin
from surehand.robot.trajectory import time_scaled
from surehand.sim_envs.team.contacts import arms_touch
from surehand.sim_envs.team.furnishing import furnish
from surehand.sim_envs.world import TICK, Piece

ENGINES = pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
PANDA = sh.load_profile("panda")
BLOCK = {"name": "block", "kind": "box", "color": "red", "size": (0.04, 0.04, 0.06), "position": (0.6, 0.1)}
SCENE = sh.Scene(instruction="put the red box in the bin", objects=[BLOCK | {"mass": 0.3, "crush_force": 15}])
BASE = BasePose(position=(1.1, 0.0), yaw=math.pi)


@cache
def facing(name="panda"):
    return sh.load_profile(name).model_copy(update={"base": BASE})


def table(engine="mujoco", peer="panda", scene=SCENE, **options):
    return sh.sim_team(sh.TeamScene(scene, [PANDA, facing(peer)], **options), engine=engine)


def swing(robot, radians=0.5, max_force=50.0):
    start = robot.state().joints
    return robot.follow(
        time_scaled(np.array([start, start + radians * np.eye(len(start))[0]]), robot.profile), max_force
    )


def reach(robot, *points, max_force=30.0):
    path = [robot.state().joints]
    for point in points:
        path.append(arm_for(robot.profile).solve(from_rotation(grasp_rotation(-np.pi / 2, 0.0), point), path[-1]))
    return robot.follow(time_scaled(np.array(path), robot.profile, 0.8), max_force)


def together(team, *jobs, seconds=math.inf):
    timeline = team[0].timeline
    tasks = [timeline.start(job) for job in jobs]
    timeline.drive(lambda: all(task.done for task in tasks), seconds)
    return tasks


@ENGINES
def test_each_arm_sees_the_table_from_where_it_truly_stands(engine):
    true = BASE.T_table_base @ yawed((0.02, -0.03, 0), 0.05)
    team = table(engine, "xarm6", bases=[np.eye(4), true])
    for robot, T_table_base in zip(team, (np.eye(4), true), strict=True):
        frame, index = robot.photograph(arm_for(robot.profile).camera_pose(robot.state().joints))
        rows, columns = np.nonzero((index == 0) & (frame.depth > 0))
        rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(frame.K).T
        points = transform(T_table_base @ frame.T_base_camera, rays * frame.depth[rows, columns, None])
        assert np.median(points[points[:, 2] > 0.055], axis=0)[:2] == pytest.approx((0.6, 0.1), abs=0.008)
    assert f"{engine} team simulation" in team[1].identity


@ENGINES
def test_arms_that_are_driven_into_each_other_touch_and_only_one_with_a_sensor_stops(engine):
    team, arrived = table(engine), {}
    assert reach(team[0], (0.55, 0.0, 0.3)) and team.contacts == 0
    blind = copy.deepcopy(team)
    blind[1].senses_force = False
    for name, robots in (("sensing", team), ("blind", blind)):
        robots[0].wait(1.0)  # long enough for the first arm to fall asleep
        arrived[name] = reach(robots[1], (0.35, 0.0, 0.3), (0.55, 0.0, 0.3), max_force=15.0)
    assert arrived == {"sensing": False, "blind": True} and 0 < team.contacts < blind.contacts
    assert blind[0].state().force[0] < -5 and not blind[1].state().force.any()
    blind[1].senses_force = True
    assert blind[1].state().force[0] < -5  # each is pushed back towards its own base


@ENGINES
def test_an_idle_arm_keeps_its_grip_and_crushing_belongs_to_the_table(engine):
    team = table(engine)
    assert reach(team[1], (0.5, -0.1, 0.2)) and reach(team[1], (0.5, -0.1, 0.1), (0.5, -0.1, 0.035))
    team[1].grip(0.0, 30.0)
    empty = team[1].state().force[2]
    assert reach(team[1], (0.5, -0.1, 0.15)) and swing(team[0], -0.3)
    team[0].wait(2.0)
    truth = team.truth()
    assert truth.bodies[0].touched and truth.centers()["block"][2] > 0.13 and truth.crushed[0][0] == "block"
    assert team[1].state().force[2] < empty - 1 and team.contacts == 0


def test_arms_move_at_once_on_one_clock():
    alone, team = table(), table()
    swing(alone[0])
    together(team, *(partial(swing, robot) for robot in team))
    assert team[0].state().time == team[1].state().time == alone[1].state().time > 0
    assert [robot.state().joints[0] for robot in team] == pytest.approx([0.5, 0.5], abs=0.005)
    assert not np.allclose(team[0].state().force, team[1].state().force, atol=0.01)


@pytest.mark.parametrize("ending", ["killed", "stopped", "cleared"])
def test_an_arm_whose_motion_is_cut_short_stays_where_it_was(ending):
    team = table()
    (task,) = together(team, partial(swing, team[1], 1.0), seconds=0.4)
    where = team[1].state().joints[0]
    if ending == "killed":
        task.paused_until = math.inf
    elif ending == "stopped":
        team[1].timeline.start(team[1].stop)
    else:
        team[1].timeline.clear()
    team[0].timeline.drive(lambda: False, 2.0)
    assert 0.05 < where < 0.9 and team[1].state().joints[0] == pytest.approx(where, abs=0.03)
    assert isinstance(task.error, sh.RobotError) == (ending == "stopped")


def test_a_motion_that_cannot_take_time_is_refused():
    team = table()

    def clean_up():
        try:
            team[0].wait(1.0)
        finally:
            swing(team[0])

    (task,) = together(team, clean_up, seconds=TICK)
    team[0].timeline.clear()
    team[0].wait(1.0)
    assert "cannot move" in str(task.error) and team[0].state().joints == pytest.approx(PANDA.home, abs=0.005)


@ENGINES
def test_a_fork_has_its_own_table_and_does_the_same(engine):
    team = table(engine)
    swing(team[0], 0.1)
    fork, before = copy.deepcopy(team), team[1].state()
    swing(fork[1], 0.1)
    assert team[1].state().time == before.time < fork[0].state().time
    assert fork[0].timeline is fork[1].timeline is not team[0].timeline
    swing(team[1], 0.1)
    assert np.array_equal(team[1].state().joints, fork[1].state().joints)


def test_a_resting_table_computes_no_physics_and_wakes_for_an_event(monkeypatch):
    event = {"at_seconds": 20.0, "object": "block", "position": (0.5, -0.1)}
    team, steps = table(scene=sh.Scene(**dict(SCENE) | {"events": [event]})), []
    step = team[0].table.world.step
    monkeypatch.setattr(team[0].table.world, "step", lambda *arguments: steps.append(step(*arguments)))
    team[1].wait(40.0)
    assert len(steps) < 2 / TICK and team.truth().centers()["block"][:2] == pytest.approx((0.5, -0.1), abs=1e-3)


def test_a_container_that_two_profiles_describe_is_built_once():
    corners = transform(invert(BASE.T_table_base), np.array([PANDA.bin.low, PANDA.bin.high])) + np.array([0.004, 0, 0])
    sharing = facing().model_copy(update={"bin": Bin(low=corners.min(axis=0), high=corners.max(axis=0))})
    shared, separate = (furnish(sh.TeamScene(SCENE, [PANDA, peer])) for peer in (sharing, facing()))
    assert (len(shared.blocks), len(separate.blocks)) == (4, 8) and separate.table.high[0] > 1.2


def test_touching_what_another_arm_holds_is_a_contact():
    block, other = Piece(item=0), Piece(item=1)
    held = {(Piece(0, 0), block), (block, Piece(0, 1))}
    assert not arms_touch(frozenset({*held, (Piece(0), block), (Piece(1), other), (block, other), (Piece(1), Piece())}))
    assert not arms_touch(frozenset({(Piece(0, 0), block), (Piece(1), block)}))
    assert arms_touch(frozenset({*held, (Piece(1), block)}))
    assert arms_touch(frozenset({*held, (Piece(1, 0), other), (Piece(1, 1), other), (other, block)}))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sh.sim("team-view"), "sh.sim_team"),
        (lambda: sh.sim(sh.TeamScene(SCENE, [PANDA, facing()])), "sh.sim_team"),
        (lambda: sh.sim_team("occluded"), "for one arm"),
        (lambda: sh.sim_team("team-veiw"), "team-view"),
        (lambda: sh.sim_team(SCENE), "TeamScene"),
        (lambda: sh.sim_team("team-view", -1), "whole number"),
        (lambda: sh.TeamScene(SCENE, [PANDA]), "two or more"),
        (lambda: sh.TeamScene(SCENE, ["panda", "xarm6"]), r"under \[base\]"),
        (lambda: sh.TeamScene(SCENE, [facing(), PANDA]), "origin"),
        (lambda: table(bases=[np.eye(4), yawed((1, 0, 0.1), 0)]), "table top"),
        (lambda: table(bases=[np.eye(4), yawed((0.4, 0, 0), math.pi)]), "touch in their home poses"),
        (lambda: table(senses_force=[True]), "one entry for each"),
    ],
)
def test_bad_input_is_explained(make, words):
    with pytest.raises(sh.InputError, match=words):
        make()


def test_an_inherited_base_can_be_removed(tmp_path):
    (tmp_path / "peer.toml").write_text('extends = "panda"\n[base]\nposition = [1.1, 0]')
    (tmp_path / "alone.toml").write_text('extends = "peer.toml"\nbase = false')
    assert sh.load_profile(tmp_path / "peer.toml").base.position == (1.1, 0)
    assert sh.load_profile(tmp_path / "alone.toml") == PANDA

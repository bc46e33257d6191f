"""Fixed cameras: the mask of the robot, the looks that they offer, and arms with no wrist camera."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import HIDDEN, PLAIN, Wrapper, scene, thing, tools, track_at, use
from scipy.ndimage import binary_dilation

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.controller.replay import replay
from surehand.perception.analysis.vantages import aside_poses
from surehand.perception.belief.voxels import FREE, OCCUPIED, UNSEEN
from surehand.perception.view import glance
from surehand.robot.arm import arm_for
from surehand.robot.conformance import ConformanceError
from surehand.robot.poses import from_rotation, grasp_rotation, look_at, shifted, yawed
from surehand.robot.profile import Profile
from surehand.robot.trajectory import time_scaled
from surehand.skills.tools.look import Look

BOTH = sh.load_profile(Path(__file__).parents[2] / "examples" / "panda_fixed_camera.toml")
FIXED_ONLY = Profile.model_validate(dict(BOTH) | {"camera": None})
# From straight above, the arm hides the table beneath it.
OVERHEAD = Profile.model_validate(
    dict(FIXED_ONLY) | {"cameras": {"top": {"position": (0.5, 0, 1.0), "look_at": (0.5, 0, 0), "width": 400}}}
)


def move_tool(robot, position):
    profile, start = robot.profile, robot.state().joints
    goal = arm_for(profile).solve(from_rotation(grasp_rotation(-np.pi / 2, 0.0), position), profile.home)
    assert robot.follow(time_scaled(np.array([start, goal]), profile), 50.0)


def started(world, profile, engine="mujoco"):
    robot = sh.sim(world, profile=profile, engine=engine)
    episode = episode_of(sh.Controller(robot), world.instruction)
    episode.start()
    return robot, episode


def state_at(episode, point):
    voxels = episode.belief.voxels
    return voxels.state.take(voxels.grid.cells(np.array([point])))[0]


def looks(episode):
    return [dict(option.arguments) for option in Look().options(episode.situation)]


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_the_arm_is_in_the_picture_and_is_masked_despite_a_calibration_error(engine):
    robot, episode = started(PLAIN, BOTH, engine)
    move_tool(robot, (0.4, 0.0, 0.06))  # just behind the objects
    camera = BOTH.cameras["across"]
    frame, shown = robot.photograph(camera.T_base_camera, camera)
    points = frame.points()
    on_robot = (
        (frame.depth > 0) & ~binary_dilation(shown >= 0) & (points[..., 2] > 0.03) & (np.abs(points[..., 1]) < 0.3)
    )
    assert on_robot.sum() > 10_000
    off = replace(frame, T_base_camera=yawed((0.004, -0.003, 0.002), np.radians(0.3)) @ frame.T_base_camera)
    left = glance(off, episode.situation.arm, episode.situation.silhouette(robot.state())).frame.depth > 0
    assert not (left & on_robot).any()
    assert left[(shown >= 0) & (frame.depth > 0)].mean() > 0.95


def test_a_frame_from_a_users_own_camera_is_masked_where_the_arm_is_now():
    robot, episode = started(PLAIN, sh.load_profile())
    move_tool(robot, (0.62, -0.02, 0.1))
    episode.situation.add_frame(robot.photograph(look_at((0.9, 0.4, 0.5), (0.5, 0.0, 0.05)))[0])
    assert len(episode.belief.tracks) == 2
    assert not (episode.belief.voxels.state[..., 16:] == OCCUPIED).any()


def test_what_the_arm_hides_stays_unseen_until_it_moves_aside():
    world = scene(thing("target", "red can", (0.5, 0.0)), thing("other", "green box", (0.6, 0.25)))
    robot = sh.sim(world, profile=OVERHEAD)
    move_tool(robot, (0.5, 0.0, 0.42))
    episode = episode_of(sh.Controller(robot), world.instruction)
    episode.observe([robot.capture_from("TOP")])
    beneath = (0.45, 0.0, 0.015)
    assert (len(episode.belief.tracks), state_at(episode, beneath)) == (1, UNSEEN)
    assert not episode.belief.space().holes.take(episode.belief.voxels.grid.cells(np.array([beneath])))[0]
    assert episode.decision().why_not_finish is not None
    assert looks(episode) and all("aside" in look for look in looks(episode))
    assert use(episode, "Look", camera="top", aside="home").facts == {"new_objects": 1}
    assert state_at(episode, beneath) == FREE


@pytest.mark.parametrize("name", ["panda", "ur5e", "xarm6"])
def test_left_is_the_robots_own_left(name):
    arm = arm_for(sh.load_profile(name))
    left, home, right = (arm.tool_pose(aside_poses(arm)[side])[1, 3] for side in ("left", "home", "right"))
    assert left > home > right


def test_a_fixed_look_is_offered_once_for_each_change_and_with_an_object_held():
    box = thing("other", "green box", (0.6, 0.0), size=(0.04, 0.07, 0.14))
    robot, episode = started(scene(box, words="green box"), FIXED_ONLY)
    behind = (0.545, 0.005, 0.025)
    assert {"camera": "across"} not in looks(episode) and state_at(episode, behind) == UNSEEN
    assert episode.call("Look", {"camera": "across"}).status == "refused"
    assert use(episode, "PickUp", object=track_at(episode, (0.6, 0.0)).id).status == "held"
    move_tool(robot, (0.5, 0.22, 0.3))
    episode.observe()
    assert looks(episode) == [{"camera": "across"}]
    before = robot.state()
    assert episode.call("Look", {"camera": "Across"}).facts == {"new_objects": 0}
    assert np.allclose(robot.state().joints, before.joints, atol=1e-3)
    assert state_at(episode, behind) == FREE and not (episode.belief.voxels.state == OCCUPIED).any()
    assert looks(episode) == []


def test_a_look_that_names_the_wrong_camera_is_refused():
    _, episode = started(PLAIN, FIXED_ONLY)
    wrist = {"eye": (0.6, 0.25, 0.32), "target": (0.5, 0.0, 0.0)}
    for arguments, says in (
        (wrist, "no wrist camera"),
        ({"camera": "acros"}, "Did you mean 'across'"),
        (wrist | {"camera": "across"}, "do not go with"),
        ({"aside": "left"}, "eye: Field required"),
    ):
        result = episode.call("Look", arguments)
        assert not result.ran and says in result.message


@pytest.mark.parametrize("profile", [BOTH, FIXED_ONLY], ids=["both", "fixed only"])
def test_a_hidden_object_is_delivered_without_a_look_and_the_run_replays(profile, tmp_path):
    robot = sh.sim(HIDDEN, profile=profile)
    result = sh.Controller(sh.Guard(robot, armed=True)).run(HIDDEN.instruction, record=tmp_path)
    assert sh.score(robot, result).success and "Look" not in tools(result)
    entries = [json.loads(line) for line in (tmp_path / "record" / "log.jsonl").read_text().splitlines()]
    assert entries[0]["version"] == 2
    assert any(entry["type"] == "capture" for entry in entries) == (profile is BOTH)
    replayed = replay(tmp_path)
    assert (replayed.parted, replayed.outcome) == (None, "done")


def test_a_robot_without_capture_from_is_refused():
    robot = Wrapper(sh.sim(PLAIN, profile=BOTH))
    for use_it in (sh.Controller, sh.Guard):
        with pytest.raises(sh.InputError, match="lacks capture_from"):
            use_it(robot)
    with pytest.raises(ConformanceError, match="add a method capture_from"):
        sh.check_robot(robot)


class NoWrist:
    """A user's robot with no `capture`, whose frames pass through `change`."""

    def __init__(self, robot, change):
        self.profile, self.state, self.stop = robot.profile, robot.state, robot.stop
        self.follow, self.grip = robot.follow, robot.grip
        self.capture_from = lambda name: change(robot.capture_from(name))


def test_check_robot_checks_each_fixed_camera():
    assert "across: fresh frame" in sh.check_robot(NoWrist(sh.sim(PLAIN, profile=FIXED_ONLY), lambda frame: frame))
    first = {}
    for check, change in (
        ("camera pose", lambda frame: replace(frame, T_base_camera=shifted(frame.T_base_camera, (0, 0.05, 0)))),
        ("depth", lambda frame: replace(frame, depth=1.1 * frame.depth)),
        ("fresh frame", lambda frame: replace(frame, depth=first.setdefault("depth", frame.depth))),
    ):
        with pytest.raises(ConformanceError) as raised:
            sh.check_robot(NoWrist(sh.sim(PLAIN, profile=FIXED_ONLY), change))
        assert list(raised.value.failures) == [f"across: {check}"]


def test_the_guard_refuses_a_fixed_cameras_stale_frame_and_latches_no_stop_for_a_typo():
    robot = sh.sim(PLAIN, profile=FIXED_ONLY)
    guard = sh.Guard(NoWrist(robot, lambda frame: replace(frame, time=0.0)), armed=True)
    for mistake in (guard.capture, lambda: guard.capture_from("side")):
        with pytest.raises(sh.InputError):
            mistake()
    robot.wait(1.0)
    move_tool(guard, (0.3, 0.0, 0.45))
    with pytest.raises(sh.RobotError, match="stale"):
        guard.capture_from("across")
    assert not guard.armed

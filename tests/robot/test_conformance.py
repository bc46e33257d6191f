"""`check_robot` passes both simulators, and names what is wrong with a faulty driver."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ARM, PLAIN, PROFILE, Wrapper

import surehand as sh
from surehand.robot.conformance import ConformanceError, check_robot
from surehand.robot.frame import pixel_rays


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_simulator_conforms_and_is_left_as_it_was(engine):
    robot = sh.sim("occluded", 1, engine=engine)
    robot.grip(0.06, 20)
    before = robot.state()
    assert {"depth", "follow", "limits", "gripper", "stop"} <= set(check_robot(Wrapper(robot)))
    assert robot.state().joints == pytest.approx(before.joints, abs=1e-3)
    assert robot.state().gripper_width == pytest.approx(0.06, abs=1e-3)


def test_every_commanded_motion_is_small():
    robot, sent = sh.sim(PLAIN), []
    check_robot(Wrapper(robot, follow=lambda path, force: sent.append(path) or robot.follow(path, force)))
    tool = np.array([ARM.tool_pose(joints)[:3, 3] for path in sent for joints in path.positions])
    assert np.linalg.norm(tool - tool[0], axis=1).max() < 0.031
    assert (tool[:, 2] > tool[0, 2] - 0.001).all()


def state_with(**changes):
    def broken(robot):
        return {"state": lambda: replace(s := robot.state(), **{k: f(getattr(s, k)) for k, f in changes.items()})}

    return broken


def frame_with(**changes):
    def broken(robot):
        return {"capture": lambda: replace(s := robot.capture(), **{k: f(getattr(s, k)) for k, f in changes.items()})}

    return broken


def stale_image(robot):
    first = robot.capture().depth
    return frame_with(depth=lambda _: first)(robot)


def unchecked(robot):
    return {"follow": lambda path, force: path.duration < 0.01 or robot.follow(path, force)}


RAY_LENGTHS = np.linalg.norm(pixel_rays(PROFILE.camera.K, PROFILE.camera.height, PROFILE.camera.width), axis=-1)
FAULTS = {
    "degrees": ("state", state_with(joints=np.degrees)),
    "fingers among the joints": ("state", state_with(joints=lambda q: np.append(q, 0.04))),
    "no force reading": ("state", state_with(force=lambda f: f * np.nan)),
    "width in millimetres": ("state", state_with(gripper_width=lambda w: w * 1000)),
    "one finger's travel": ("gripper", state_with(gripper_width=lambda w: w / 2)),
    "frozen clock": ("clock", state_with(time=lambda t: 0.0)),
    "not a frame": ("frame", lambda robot: {"capture": lambda: robot.capture().rgb}),
    "integer depth": ("frame", frame_with(depth=lambda d: (d * 1000).astype(np.uint16))),
    "another clock": ("frame", frame_with(time=lambda t: t + 1e9)),
    "K of a larger image": ("intrinsics", frame_with(K=lambda K: K * [[2], [2], [1]])),
    "OpenGL axes": ("camera pose", frame_with(T_base_camera=lambda T: T @ np.diag([1, -1, -1, 1]))),
    "depth in millimetres": ("depth", frame_with(depth=lambda d: d * 1000)),
    "depth along the ray": ("depth", frame_with(depth=lambda d: d * RAY_LENGTHS)),
    "no depth": ("depth", frame_with(depth=lambda d: d * 0)),
    "stale image": ("fresh frame", stale_image),
    "does not move": ("follow", lambda robot: {"follow": lambda path, force: True}),
    "returns nothing": ("follow", lambda robot: {"follow": lambda *args: robot.follow(*args) and None}),
    "ignores the limits": ("limits", unchecked),
    "lets go on stop": ("stop", lambda robot: {"stop": lambda: robot.grip(0.08, 20)}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_own_check(fault):
    check, broken = FAULTS[fault]
    robot = sh.sim(PLAIN)
    with pytest.raises(ConformanceError) as caught:
        check_robot(Wrapper(robot, **broken(robot)))
    assert set(caught.value.failures) - {"return"} == {check}
    assert robot.state().joints == pytest.approx(PROFILE.home, abs=0.004)


def test_one_error_lists_every_failure_and_what_was_skipped():
    robot = sh.sim(PLAIN)
    with pytest.raises(sh.RobotError, match=r"(?s)- frame: ZeroDivisionError.*- limits: .*check_limits.*fixed.*depth"):
        check_robot(Wrapper(robot, capture=lambda: 1 / 0, **unchecked(robot)))


def test_missing_members_are_named():
    with pytest.raises(ConformanceError, match="lacks profile, state, capture"):
        check_robot(object())


def test_an_arm_that_overshoots_is_not_sent_anywhere_else():
    robot, sent = sh.sim(PLAIN), []

    def twisted(path, force):
        sent.append(path)
        extra = np.outer(path.times, np.eye(len(PROFILE.joints))[-1]) * 0.1
        return robot.follow(replace(path, positions=path.positions + extra), force)

    with pytest.raises(ConformanceError, match="Move it back by hand"):
        check_robot(Wrapper(robot, follow=twisted))
    assert len(sent) == 1


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (lambda taken, robot: True, "after its start"),
        (lambda taken, robot: robot.wait_stream(1e9), "Return from stream"),
    ],
)
def test_a_stream_that_takes_everything_or_blocks_is_named(stream, cause):
    robot = sh.sim(PLAIN)
    honest = robot.stream
    robot.stream = lambda *arguments: stream(honest(*arguments), robot)
    with pytest.raises(ConformanceError, match=cause) as raised:
        check_robot(robot)
    assert list(raised.value.failures) == ["stream"]

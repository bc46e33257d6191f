"""Fixed cameras over rosbridge, against the simulated server."""

import numpy as np
import pytest
from helpers import HIDDEN, tools
from ros_cell import EXAMPLES, ROS, Cell, advised_scale, impatient, later

import surehand as sh
from surehand.bridges.ros import checkup
from surehand.bridges.ros.sim.drivers import with_driver
from surehand.robot.profile import Profile

EXAMPLE = sh.load_profile(EXAMPLES / "panda_ros_fixed_camera.toml")
TOPICS = EXAMPLE.ros.cameras["across"]


def cell_profile(wrist=True, **settings):
    """The example with a small image and patient time-outs, and these keys of [ros.cameras.across] replaced."""
    data = EXAMPLE.model_dump()
    data["cameras"]["across"] |= {"width": 320, "height": 240, "focal_px": 230.0}
    data["ros"]["cameras"]["across"] |= settings
    data["ros"]["timeouts"] = ROS.timeouts
    if not wrist:
        data["camera"] = data["ros"]["camera"] = False
    return Profile.model_validate(data)


def test_an_arm_with_only_a_fixed_camera_delivers_a_hidden_object():
    with Cell(HIDDEN, cell_profile(wrist=False)) as cell:
        result = sh.Controller(sh.Guard(cell.connect(), armed=True)).run(HIDDEN.instruction)
        assert cell.do(lambda: sh.score(cell.sim, result)).success and "Look" not in tools(result)
        assert ROS.camera.color not in cell.bridge.sensors.types


def test_a_silent_late_frozen_or_misscaled_camera_gives_an_error_and_no_frame():
    first = {}

    def doubled(topic, message):
        return message | {"data": (2 * np.frombuffer(message["data"], "<u2")).tobytes()}

    faults = (
        ({TOPICS.depth}, lambda topic, message: None),
        ({TOPICS.color, TOPICS.depth}, lambda topic, message: later(message, -60)),
        ({TOPICS.depth}, lambda topic, new: first.setdefault(topic, new) | {"header": new["header"]}),
    )
    with Cell(profile=cell_profile()) as cell:
        robot = cell.connect()
        frame = robot.capture_from("across")
        assert np.allclose(frame.T_base_camera, EXAMPLE.cameras["across"].T_base_camera)
        assert abs(np.median(frame.points()[150:, 100:220, 2])) < 0.005
        cell.edit = lambda topic, message: doubled(topic, message) if topic == TOPICS.depth else message
        with pytest.raises(sh.RobotError, match=r"ros\.cameras\.across\.depth_scale"):
            robot.capture_from("across")
        for topics, change in faults:
            cell.edit = lambda topic, m, topics=topics, change=change: change(topic, m) if topic in topics else m
            impatient(robot, frame=ROS.timeouts.frame)
            assert robot.capture().time > frame.time
            impatient(robot, frame=0.7)
            with pytest.raises(sh.RobotError, match="No usable image on /camera/across"):
                robot.capture_from("across")


@pytest.mark.usefixtures("brief_checks")
def test_the_doctor_checks_each_camera():
    with Cell(profile=cell_profile()) as cell:
        found = {
            name: (ok, said) for name, ok, said in checkup.examine_robot(cell_profile(depth_scale=0.004), cell.url)
        }
    assert {name for name, (ok, _) in found.items() if not ok} == {"across: depth scale", "across: near limit"}
    assert advised_scale(found["across: depth scale"][1], "ros.cameras.across") == pytest.approx(0.001, rel=0.05)
    assert found["depth scale"][0] and found["across: alignment"][0]


def test_each_camera_needs_topics_of_its_own():
    fixed = sh.load_profile(EXAMPLES / "panda_fixed_camera.toml")
    assert with_driver(fixed).ros.cameras == EXAMPLE.ros.cameras
    with pytest.raises(sh.InputError, match=r"no \[ros.cameras.across\]"):
        with_driver(fixed.model_copy(update={"ros": ROS}))
    with pytest.raises(sh.InputError, match=r"ros\.camera and ros\.cameras\.across both name"):
        with_driver(cell_profile(depth=ROS.camera.depth))

"""`doctor --robot`, and the checks of a frame's depth."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import PLAIN
from ros_cell import PROFILE, ROS, Cell, advised_scale, later, profile_with

import surehand as sh
from surehand.bridges.checks.depth import ScaleCheck, near_limit
from surehand.bridges.ros import action_types, checkup, messages
from surehand.bridges.ros.link import Reply

pytestmark = pytest.mark.usefixtures("brief_checks")


def failures(cell, profile=PROFILE):
    found = {name: detail for name, ok, detail in checkup.examine_robot(profile, cell.url) if not ok}
    assert not cell.goals()
    return {name: detail for name, detail in found.items() if not detail.startswith("Not checked")}


def test_the_doctor_names_mistakes_in_the_profile():
    wrong = {"arm": {"action": "/arm/follow"}, "camera": {"depth_scale": 0.004}}
    with Cell() as cell:
        cell.edit = lambda topic, m: m | {"name": ["grip"]} if topic == ROS.gripper.states else m
        found = failures(cell, profile_with(**wrong, timeouts={"connect": 1.5}))
    assert set(found) == {"fingers", "depth scale", "arm action"}
    assert "which names grip. Correct ros.gripper.states or ros.gripper.joint" in found["fingers"]
    assert advised_scale(found["depth scale"], "ros.camera") == pytest.approx(0.001, rel=0.05)
    assert ROS.arm.action in found["arm action"]


def test_the_doctor_names_faults_of_the_robot():
    def edit(topic, message):
        if topic == ROS.camera.depth:
            shifted = np.roll(np.frombuffer(message["data"], "<u2"), 7)
            return later(message, 3.0) | {"data": shifted.tobytes()}
        return None if topic == ROS.force.topic and round(cell.bridge.now / 0.008) % 10 else message

    with Cell() as cell:
        cell.edit = edit
        found = failures(cell)
    assert set(found) == {"force", "clocks", "alignment"}
    assert "the force needs 40" in found["force"] and "chrony" in found["clocks"]
    assert re.search("lie about [678] px", found["alignment"])


def with_near_limit(profile, metres):
    return profile.model_copy(update={"camera": profile.camera.model_copy(update={"min_range": metres})})


def test_the_doctor_names_the_setting_for_a_type_a_near_limit_swapped_colours_and_drift():
    def drifting(topic, message):
        if topic == served.ros.force.topic:
            message["wrench"]["force"]["z"] += 0.5 * (cell.bridge.now - start)
        return message

    served = with_near_limit(profile_with("ur5e", camera={"swap_red_blue": True}), 0.28)
    with Cell(profile=served) as cell:
        start, cell.edit = cell.do(lambda: cell.bridge.now), drifting
        found = failures(cell, profile_with("ur5e", gripper={"type": "GripperCommand"}))
        assert set(found) == {"grip action", "near limit", "colours", "force drift"}
        assert 'ros.gripper.type = "ParallelGripperCommand"' in found["grip action"]
        assert "Set camera.min_range" in found["near limit"] and "ros.camera.swap_red_blue" in found["colours"]
        assert re.search(r"drifts by 0\.[3-7]\d N/s", found["force drift"])
        cell.edit = lambda topic, message: message
        assert failures(cell, served) == {}


def test_the_doctor_notices_depth_that_is_too_near_noisy_force_and_a_gripper_as_the_arm():
    wrong = profile_with(arm={"action": "/panda_gripper/move"}, camera={"depth_scale": 0.0001})
    with Cell() as cell:
        cell.sim.noise = replace(cell.sim.noise, force=4.0)
        found = failures(cell, wrong)
    assert set(found) == {"depth scale", "arm action", "force drift"}
    assert advised_scale(found["depth scale"], "ros.camera") == pytest.approx(0.001, rel=0.05)
    assert "is a franka_msgs/action/Move" in found["arm action"] and "motion.contact_force" in found["force drift"]


@pytest.mark.parametrize(
    ("result", "rosapi", "expected"),
    [
        ({"status": 0, "result": {"state": {}, "stalled": False}}, "absent", (messages.PARALLEL_GRIPPER_COMMAND,)),
        (None, {"type": messages.FOLLOW}, (messages.FOLLOW,)),
        (None, "absent", ()),
    ],
)
def test_an_actions_type_is_read_from_other_versions_of_rosbridge(result, rosapi, expected, monkeypatch):
    def call(url, service, arguments, timeouts):
        return Reply(values=rosapi if service == "/rosapi/action_type" else result)

    monkeypatch.setattr(action_types, "call_service", call)
    assert action_types.possible_types("", "/action", ROS.timeouts) == expected


@pytest.mark.parametrize(
    ("true", "stated", "is_blind"), [(0.07, 0.07, False), (0.28, 0.07, True), (0.28, 0.28, False), (0.62, 0.28, True)]
)
def test_the_near_limit_shows_on_the_fingers_or_on_the_table(true, stated, is_blind):
    frame = sh.sim(PLAIN, profile=with_near_limit(PROFILE, true)).capture()
    found = near_limit(frame, with_near_limit(PROFILE, stated), PROFILE.home, 0.08)
    assert (found.blind is not None) == is_blind and (found.blind or 0) < true <= found.nearest + 0.01


def test_a_near_surface_is_a_wrong_unit_only_where_no_object_could_explain_it():
    frame, elsewhere = sh.sim(PLAIN).capture(), PROFILE.home + 0.5
    tenth, most = (replace(frame, depth=share * frame.depth) for share in (0.1, 0.7))
    check = ScaleCheck(PROFILE)
    assert check.problem(tenth, elsewhere) and check.problem(most, PROFILE.home)
    assert not check.problem(most, elsewhere)
    assert not check.problem(frame, PROFILE.home) and not check.problem(tenth, elsewhere)

"""The controller never believes that the gripper is empty while an object hangs in it."""

from dataclasses import replace

import pytest
from helpers import PLAIN, Wrapper, position, started, track_at, use

import surehand as sh


def jamming(robot, times):
    """Return the robot with fingers that ignore that many commands to open, once they hold the lifted target."""
    left = [times]

    def grip(width, force):
        if width > robot.state().gripper_width and position(robot, "target")[1] < -0.2 and left[0]:
            left[0] -= 1
        else:
            robot.grip(width, force)

    return Wrapper(robot, grip=grip), left


@pytest.mark.parametrize(("times", "outcome"), [(1, "done"), (2, "error")])
def test_fingers_that_do_not_open_are_told_again_and_then_reported(times, outcome):
    jammed, left = jamming(sh.sim(PLAIN), times)
    result = sh.Controller(jammed).run(PLAIN.instruction)
    assert (left, result.outcome) == ([0], outcome)
    assert outcome == "done" or ("were told to open" in result.message and "may hold an object" in result.message)


def test_an_object_that_slips_to_a_narrower_part_is_put_down():
    robot, episode = started(PLAIN)

    def state():
        lifted, true = position(robot, "target")[2] > 0.02, robot.state()
        return replace(true, gripper_width=true.gripper_width / 2) if lifted else true

    episode.robot = Wrapper(robot, state=state)
    assert use(episode, "PickUp", object=track_at(episode, (0.5, 0.1)).id).status == "slipped"
    assert position(robot, "target") == pytest.approx((0.5, 0.1, 0), abs=0.01)

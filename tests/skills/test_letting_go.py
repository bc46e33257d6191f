"""The controller never believes that the gripper is empty while an object hangs in it."""

from dataclasses import replace

import pytest
from helpers import PLAIN, Wrapper, position, scene, started, thing, track_at, use

import surehand as sh
from surehand.robot.poses import yawed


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


@pytest.mark.parametrize(("kind", "share"), [("can", 0.5), ("bottle", 0.5), ("mug", 0.0)])
def test_an_object_is_delivered_although_the_gap_narrows_over_the_bin(kind, share):
    """With a share of 0, the gripper falsely reports that the object has fallen."""
    robot = sh.sim(scene(thing("target", f"red {kind}", (0.5, 0.1))))
    released = []

    def state():
        narrowed, true = position(robot, "target")[1] < -0.4 and not released, robot.state()
        return replace(true, gripper_width=share * true.gripper_width) if narrowed else true

    def grip(width, force):
        if width > 0 and position(robot, "target")[1] < -0.4:
            released.append(True)
        robot.grip(width, force)

    result = sh.Controller(Wrapper(robot, state=state, grip=grip)).run(f"put the red {kind} in the bin")
    assert result.outcome == "done" and sh.score(robot, result).success


def test_the_arm_does_not_back_out_of_a_failed_pick_with_its_fingers_shut():
    robot, episode = started(PLAIN)
    lifted = []

    def state():
        true = robot.state()
        if position(robot, "target")[2] > 0.02:
            lifted.append(True)
        return replace(true, gripper_width=true.gripper_width / 2) if lifted else true

    def grip(width, force):
        if not (lifted and width > 0):
            robot.grip(width, force)

    episode.robot = Wrapper(robot, state=state, grip=grip)
    with pytest.raises(sh.RobotError, match="were told to open"):
        use(episode, "PickUp", object=track_at(episode, (0.5, 0.1)).id)
    assert position(robot, "target") == pytest.approx((0.5, 0.1, 0), abs=0.01)


def test_fingers_that_do_not_close_hold_nothing():
    robot, episode = started(PLAIN)
    episode.robot = Wrapper(robot, grip=lambda width, force: width and robot.grip(width, force))
    result = use(episode, "PickUp", object=track_at(episode, (0.5, 0.1)).id)
    assert (result.status, result.message, episode.belief.held) == ("contact", "the fingers did not close", None)


@pytest.mark.parametrize(("lands_at", "outcome"), [((-3.0, 3.0, -0.5), "gave_up"), ((0.45, 0.0, 0.0), "done")])
def test_all_is_claimed_only_if_an_object_that_fell_has_been_found_again(lands_at, outcome):
    robot, falls = sh.sim(PLAIN), [yawed(lands_at, 0.0)]

    def tick(_):
        for index, item in enumerate(PLAIN.objects):
            if falls and position(robot, item.name)[1] < -0.2:
                robot._world.put(index, falls.pop())

    robot._after_each_tick(tick)
    result = sh.Controller(robot).run("put everything in the bin")
    assert "dropped" in [call.result.status for call in result.calls] and result.outcome == outcome
    assert outcome == "done" or "has not been found again" in result.message

"""A stop stops all arms. They begin away from home, so most of these runs end before any picture is looked at."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from team_rig import SCENE, Puppet, move, profiles, simulated, together

import surehand as sh
from surehand.errors import LinkLost
from surehand.robot.safety.guard import Guard
from surehand.team.run import Run

ORDER = SCENE.instruction


def aside(profile):
    return profile.home - 0.8 * np.eye(len(profile.home))[0]


def displaced():
    """Return simulated arms that must go home before they do anything else, with their guards and their team."""
    robots = simulated()
    together(robots[0].timeline, *(lambda robot=robot: move(robot, aside(robot.profile)) for robot in robots))
    robots[0].timeline.clear()
    guards = [Guard(robot, armed=True) for robot in robots]
    return robots, guards, sh.Team(guards)


def in_mid_motion(robots, act):
    """Call `act` once between two ticks, when the second arm is a third of the way home. Return the joints then."""
    robot, joints = robots[1], []
    after_tick = robot.after_tick

    def watched():
        after_tick()
        if not joints and robot.state().joints[0] > robot.profile.home[0] - 0.55:
            joints.extend(each.state().joints for each in robots)
            act()

    robot.after_tick = watched
    return joints


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("how", ["team", "thread", "guard", "ctrl-c"])
def test_a_stop_halts_every_simulated_arm_in_mid_motion(how):
    robots, guards, team = displaced()
    acts = {"team": team.stop, "thread": lambda: on_a_thread(team.stop), "ctrl-c": interrupt}
    joints = in_mid_motion(robots, acts.get(how, lambda: robots[0].timeline.start(guards[1].stop)))
    if how == "ctrl-c":
        with pytest.raises(KeyboardInterrupt):
            team.run(ORDER)
    else:
        result = team.run(ORDER)
        assert result.outcome == "error" and "not confirmed" not in result.message
    robots.settle()
    assert all(guard.stopped for guard in guards) and not robots[0].timeline.in_use
    assert all(
        robot.state().joints == pytest.approx(then, abs=0.03) for robot, then in zip(robots, joints, strict=True)
    )
    assert "not ready" in team.run(ORDER).message


@pytest.mark.parametrize("where", ["_supervise", "_is_stopped", "start"])
def test_ctrl_c_in_the_run_itself_ends_it(where, monkeypatch):
    _, guards, team = displaced()
    monkeypatch.setattr(Run, where, lambda run: interrupt())
    with pytest.raises(KeyboardInterrupt):
        team.run(ORDER)
    assert all(guard.stopped for guard in guards)


def test_a_team_keeps_its_grip_in_a_stop_and_works_again_once_it_is_armed():
    robots = simulated()
    team = sh.Team(robots)
    stopped = team.run(ORDER, lambda name, call: team.stop() if call.tool == "PickUp" else None)
    robots.settle()
    assert stopped.outcome == "error" and robots.truth().bodies[0].T_base_object[2, 3] > 0.03
    assert team._crew.loads["arm 1"].points is not None
    team.arm()
    robots[0].grip(robots.profile.gripper.max_width, 20.0)
    move(robots[0], robots.profile.home)
    assert team.run(ORDER).outcome == "done" and robots.contacts == 0


def test_a_stopped_run_lasts_until_the_stop():
    robots = simulated()
    team = sh.Team(robots)
    robots[0].after_tick = lambda: team.stop() if robots.state().time > 1 else None
    result = team.run(ORDER)
    assert result.outcome == "error" and result.clock[1] == pytest.approx(robots.state().time) and result.clock[1] > 1


def test_an_exception_in_the_gate_stops_all_arms_and_is_raised():
    guards = [Guard(robot, armed=True) for robot in simulated()]
    with pytest.raises(ZeroDivisionError):
        sh.Team(guards, lambda observation, mask: 1 // 0).run(ORDER)
    assert all("ZeroDivisionError" in guard.stopped for guard in guards)


def test_no_arm_moves_while_one_is_disarmed():
    puppets = real_puppets()
    result = sh.Team([Guard(puppets[0], armed=True), Guard(puppets[1])]).run(ORDER)
    assert "Arm 2 is not ready. It is disarmed" in result.message and not any(each.motions for each in puppets)


def real_puppets():
    puppets = [Puppet(profile) for profile in profiles()]
    for puppet in puppets:
        puppet.joints = aside(puppet.profile)
    return puppets


@pytest.mark.parametrize("how", ["team", "guard", "lost link"])
def test_in_real_time_a_stop_spreads_and_a_lost_link_does_not(how):
    puppets = real_puppets()
    guards = [Guard(puppet, armed=True) for puppet in puppets]
    team = sh.Team(guards)

    def lose(trajectory, max_force):
        puppets[1].moving.set()
        raise LinkLost("The link is lost.")

    if how == "lost link":
        puppets[1].follow = lose
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(team.run, ORDER)
        assert all(puppet.moving.wait(60) for puppet in puppets)
        if how == "lost link":
            assert puppets[1].stopped.wait(60) and not puppets[0].stopped.wait(0.2)
        team.stop() if how == "team" else guards[1].stop()
        assert running.result(60).outcome == "error"
    assert all(puppet.stopped.is_set() and puppet.motions <= 1 for puppet in puppets)
    assert all(guard.stopped for guard in guards)


def test_an_arm_that_fails_to_stop_keeps_no_other_from_stopping():
    puppets = real_puppets()
    puppets[0].stop = puppets[0].capture
    with pytest.raises(sh.RobotError, match="not confirmed by arm 1"):
        sh.Team(puppets).stop()
    assert puppets[1].stopped.is_set()

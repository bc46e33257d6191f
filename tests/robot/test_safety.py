import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from folders import EXAMPLES
from helpers import ARM, PLAIN, PROFILE, Wrapper

import surehand as sh
from surehand.robot.limits import Limits
from surehand.robot.poses import shifted
from surehand.robot.safety import latch
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import check_limits, time_scaled
from surehand.robot.values import Box

HOME = PROFILE.home
WAIT = 60  # seconds; only a test that fails waits that long
CONNECTED = sh.load_profile(EXAMPLES / "panda_ros.toml")


@pytest.fixture(autouse=True)
def own_stops(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


class Spy:
    """A robot that arrives at once, and lists what it was told."""

    def __init__(self, profile=PROFILE, joints=HOME):
        self.profile, self.told = profile, []
        self.reading = sh.RobotState(np.array(joints), 0.08, np.zeros(3), 100.0)

    def state(self):
        return self.reading

    def capture(self):
        return sh.Frame(np.zeros((2, 2, 3), np.uint8), np.ones((2, 2)), np.eye(3), np.eye(4), 90.0)

    def follow(self, trajectory, max_force):
        self.told.append(("follow", max_force))
        return True

    def grip(self, width, force):
        self.told.append(("grip", width))

    def stop(self):
        self.told.append(("stop",))

    def close(self):
        self.told.append(("close",))


def limited(**limits):
    return PROFILE.model_copy(update={"safety": Limits(**limits)})


def swing(radians=0.2, seconds=2.0, start=HOME):
    return time_scaled(np.array([start, start + radians * np.eye(7)[0]]), PROFILE, seconds)


def cube(centre, half=0.01):
    return Box(low=tuple(np.subtract(centre, half)), high=tuple(np.add(centre, half)))


def pointing_down(x, y, z):
    T = np.diag([1.0, -1.0, -1.0, 1.0])
    return ARM.solve(shifted(T, np.array([x, y, z])), HOME)


def test_it_moves_only_between_arming_and_a_stop():
    guard = sh.Guard(spy := Spy())
    assert isinstance(guard, sh.Robot)
    with pytest.raises(sh.RobotError, match="disarmed"):
        guard.follow(swing(), 10)
    guard.arm()
    assert guard.follow(swing(), 10)
    guard.stop()
    for command in (lambda: guard.follow(swing(), 10), lambda: guard.grip(0.08, 10)):
        with pytest.raises(sh.RobotError, match="until a person arms it"):
            command()
    assert not guard.armed
    assert spy.told == [("follow", 10), ("stop",)]
    guard.arm()
    guard.grip(0.0, 10)
    assert (guard.stopped, spy.told[-1]) == (None, ("grip", 0.0))


def coarse(*positions, seconds=1.0, velocity=0.0):
    """A few points on joint 1, which pass a check of the points alone."""
    path = HOME + np.outer(positions, np.eye(7)[0])
    velocities = np.zeros_like(path)
    velocities[1:-1, 0] = velocity
    trajectory = sh.Trajectory(np.linspace(0, seconds, len(path)), path, velocities)
    check_limits(trajectory, PROFILE)
    return trajectory


@pytest.mark.parametrize(
    ("limits", "trajectory", "message"),
    [
        ({}, replace(swing(), positions=swing().positions * np.nan), "NaN"),
        ({}, swing(start=HOME + 0.03), "does not start where the arm is"),
        ({}, swing(3.0, 9.0), "range of panda_joint1"),
        ({}, replace(swing(), velocities=swing().velocities + 0.01), "at rest"),
        ({}, coarse(0, 1.2), "velocity of panda_joint1 reaches 1.8"),
        ({}, coarse(0, 2.85, 2.85, seconds=20, velocity=0.3), "range of panda_joint1"),
        ({}, coarse(0, 0.02, seconds=0.05), "acceleration of panda_joint1"),
        ({"joint_speed": 0.1}, swing(), "its limit is 0.1"),
        ({"tool_speed": 0.02}, swing(), "The tool would reach"),
        ({"envelope": Box(low=(-1, -0.18, 0), high=(1, 1, 1.2))}, swing(1.5, 4.0), r"envelope \(y < -0.18\)"),
    ],
)
def test_a_motion_past_a_limit_never_reaches_the_robot(limits, trajectory, message):
    guard = sh.Guard(spy := Spy(limited(**limits) if limits else PROFILE), armed=True)
    with pytest.raises(sh.RobotError, match=message):
        guard.follow(trajectory, 10)
    assert spy.told == []


def test_a_keep_out_box_counts_for_the_elbow_and_between_two_points():
    midway = HOME + np.eye(7)[0]
    spheres = ARM.sweep(midway[None])[0][0]
    elbow = spheres[spheres[:, 0].argmin(), :3]
    assert np.linalg.norm(elbow - ARM.tool_pose(midway)[:3, 3]) > 0.3
    guard = sh.Guard(spy := Spy(limited(keep_out=[cube((1, 1, 1)), cube(elbow)])), armed=True)
    with pytest.raises(sh.RobotError, match="would be in keep-out box 2"):
        guard.follow(coarse(0, 2.0, seconds=6), 10)
    assert guard.follow(coarse(0, -0.5, seconds=6), 10)
    spy.reading = replace(spy.reading, joints=midway)
    with pytest.raises(sh.RobotError, match="Move it out"):
        guard.follow(swing(start=midway), 10)
    assert spy.told == [("follow", 10)]


def test_without_a_safety_table_the_table_and_the_forces_are_still_guarded():
    above, below = pointing_down(0.5, 0, 0.1), pointing_down(0.5, 0, -0.02)
    guard = sh.Guard(spy := Spy(joints=above), armed=True)
    with pytest.raises(sh.RobotError, match="below the table top"):
        guard.follow(time_scaled(np.array([above, below]), PROFILE, 2.0), 10)
    for force in (np.nan, 0):
        with pytest.raises(sh.RobotError, match="force above 0"):
            guard.follow(swing(start=above), force)
    for width, force in ((np.nan, 10), (0.2, 10), (0.0, 500)):
        with pytest.raises(sh.RobotError, match="The gripper takes"):
            guard.grip(width, force)
    guard.follow(swing(start=above), np.inf)
    assert spy.told == [("follow", 60)]


def test_a_home_that_breaks_the_limits_is_bad_input():
    with pytest.raises(sh.InputError, match="At home the arm is in keep-out box 1"):
        sh.Guard(Spy(limited(keep_out=[cube(ARM.tool_pose(HOME)[:3, 3], 0.05)])))


@pytest.mark.parametrize("stops_needed", [1, 2], ids=["in time", "overtaking the command"])
def test_a_stop_from_another_thread_ends_a_blocked_motion(stops_needed):
    spy, moving, halted, errors = Spy(), threading.Event(), threading.Event(), []
    spy.follow = lambda *_: moving.set() or halted.wait(WAIT)
    spy.stop = lambda: spy.told.append("stop") or (len(spy.told) >= stops_needed and halted.set())
    guard = sh.Guard(spy, armed=True)

    def move():
        try:
            guard.follow(swing(), 10)
        except sh.RobotError as error:
            errors.append(str(error))

    (thread := threading.Thread(target=move)).start()
    assert moving.wait(WAIT)
    with pytest.raises(sh.RobotError, match="another command"):
        guard.grip(0.0, 10)
    guard.stop()
    thread.join()
    assert halted.is_set()
    assert errors == ["The robot was stopped during a command: a stop was asked for."]


def test_a_simulation_is_never_stepped_by_two_threads():
    robot, inside, order = sh.sim(PLAIN), threading.Event(), []
    guard, follow = sh.Guard(robot, armed=True), robot.follow
    stopper = threading.Thread(target=lambda: inside.wait(WAIT) and guard.stop())

    def slow(*arguments):
        inside.set()
        while guard.armed:
            stopper.join(0.01)
        stopper.join(0.05)
        order.append("follow")
        return follow(*arguments)

    robot.follow, robot.stop = slow, lambda: order.append("stop")
    stopper.start()
    with pytest.raises(sh.RobotError, match="stopped during a command"):
        guard.follow(swing(), 10)
    stopper.join()
    assert order[:2] == ["follow", "stop"]


def test_a_fault_latches_even_if_the_robot_cannot_be_told_to_stop():
    def lost(*_):
        raise sh.RobotError("link lost")

    guard = sh.Guard(spy := Spy(), armed=True)
    spy.follow = spy.stop = lost
    with pytest.raises(sh.RobotError, match="link lost"):
        guard.follow(swing(), 10)
    assert not guard.armed
    assert guard.stopped.endswith("link lost")


def test_a_stale_frame_and_a_nan_reading_stop_the_arm():
    guard = sh.Guard(spy := Spy(), armed=True)
    guard.capture()
    guard.follow(swing(), 10)
    with pytest.raises(sh.RobotError, match="stale"):
        guard.capture()
    guard.arm()
    spy.reading = replace(spy.reading, force=np.full(3, np.nan))
    with pytest.raises(sh.RobotError, match="NaN"):
        guard.grip(0.08, 10)
    assert spy.told == [("follow", 10), ("stop",), ("stop",)]


def test_a_connected_robots_stop_holds_for_every_guard_until_it_is_armed():
    def guard(url="ws://127.0.0.1:9090"):  # only a name: nothing connects
        ros = CONNECTED.ros.model_copy(update={"url": url})
        return sh.Guard(Spy(CONNECTED.model_copy(update={"ros": ros})), armed=True)

    first, second = guard(), guard("ws://localhost:9090/")
    guard().close()
    assert second.armed
    first.stop()
    assert not second.armed
    assert guard("ws://127.0.0.1:9091").armed
    later = guard()
    assert not later.armed
    later.arm()
    assert [each.armed for each in (later, guard(), first, second)] == [True, True, False, False]


MOVES_FOR_EVER = """
import sys
import numpy as np
import surehand as sh
from surehand.robot.trajectory import time_scaled

class Stuck:
    profile, capture, grip, stop = sh.load_profile(sys.argv[1]), None, None, None
    def state(self):
        return sh.RobotState(self.profile.home, 0.08, np.zeros(3), 0.0)
    def follow(self, trajectory, max_force):
        print("moving", flush=True)
        sys.stdin.read()

home = Stuck.profile.home
sh.Guard(Stuck(), armed=True).follow(time_scaled(np.array([home, home + 0.01]), Stuck.profile, 1.0), 10)
"""


def test_after_a_kill_in_mid_motion_the_next_start_says_so_and_stays_disarmed(monkeypatch):
    monkeypatch.setattr(latch, "MOTION_LOCK_TIMEOUT", 0.05)
    command = [sys.executable, "-c", MOVES_FOR_EVER, str(EXAMPLES / "panda_ros.toml")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mover:
        try:
            assert mover.stdout.readline() == "moving\n"
            bystander = sh.Guard(Spy(CONNECTED), armed=True)
            assert bystander.armed and bystander.stopped is None, "a live process's motion is not a kill"
            with pytest.raises(sh.RobotError, match="Another program is moving"):
                bystander.follow(swing(), 10)
            bystander.arm()  # must not erase the marker
        finally:
            mover.kill()
    for _ in range(2):
        spy = Spy(CONNECTED)
        restarted = sh.Guard(spy, armed=True)
        assert not restarted.armed and "killed" in restarted.stopped
        with pytest.raises(sh.RobotError, match=r"killed.*stays disarmed"):
            restarted.grip(0.04, 10)
        assert not spy.told
    assert not bystander.armed
    restarted.arm()
    assert restarted.follow(swing(), 10)
    assert sh.Guard(Spy(CONNECTED), armed=True).armed, "a motion that ended leaves nothing behind"


def test_a_state_folder_that_cannot_be_written_is_a_warning(tmp_path):
    (tmp_path / "state").write_text("a file, where the folder should be")
    with pytest.warns(RuntimeWarning, match="would go unnoticed"):
        assert sh.Guard(Spy(CONNECTED), armed=True).follow(swing(), 10)


def test_sigterm_in_a_with_block_stops_the_arm_though_ctrl_c_follows():
    spy = Spy()
    spy.follow = lambda *_: signal.raise_signal(signal.SIGTERM)
    spy.stop = lambda: signal.raise_signal(signal.SIGINT) or spy.told.append(("stop",))
    with pytest.raises(KeyboardInterrupt), sh.Guard(spy, armed=True) as guard:
        guard.follow(swing(), 10)
    assert spy.told == [("stop",), ("close",)]
    assert "SIGTERM" in guard.stopped
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    with pytest.raises(sh.RobotError, match="closed"):
        guard.arm()


def test_a_dry_run_checks_the_limits_and_sends_nothing():
    guard = sh.Guard(spy := Spy(), armed=True, dry_run=True)
    guard.arm()
    with pytest.raises(DryRun, match=r"move the tool \d+ cm"):
        guard.follow(swing(), 10)
    with pytest.raises(sh.RobotError, match="range of"):
        guard.follow(swing(3.0, 9.0), 10)
    with pytest.raises(DryRun, match="fingers to 40 mm"):
        guard.grip(0.04, 10)
    guard.stop()
    assert (guard.armed, spy.told) == (False, [])


def test_it_passes_on_the_optional_members_and_no_truth():
    guard = sh.Guard(robot := sh.sim(PLAIN))
    assert guard.identity == robot.identity
    assert not any(hasattr(guard, name) for name in ("truth", "scene", "senses_force"))
    assert not hasattr(sh.Guard(Wrapper(robot)), "operator")


@pytest.mark.parametrize("task", ["ambiguous", "glass"])
def test_a_guard_changes_no_default_episode(task):
    bare, guarded = sh.sim(task, 1), sh.Guard(sh.sim(task, 1), armed=True)
    results = [sh.Controller(robot).run(bare.scene.instruction).to_dict() for robot in (bare, guarded)]
    assert results[0] == results[1]


def test_plans_go_round_a_keep_out_box_and_under_the_speed_limits():
    def sent_on(profile):
        robot, sent = sh.sim(PLAIN, profile=profile), []
        spied = Wrapper(robot, follow=lambda path, force: sent.append((path, force)) or robot.follow(path, force))
        result = sh.Controller(sh.Guard(spied, armed=True)).run(PLAIN.instruction)
        assert sh.score(robot, result).success
        return [path for path, _ in sent], max(force for _, force in sent)

    def hand(paths):
        T = ARM.poses_along(np.concatenate([path.positions for path in paths]))[1]
        return ARM.hand_skin[:, :3] @ T[:, :3, :3].mT + T[:, None, :3, 3]

    usual, usual_force = sent_on(PROFILE)
    carry = ARM.poses_along(np.concatenate([path.positions for path in usual]))[1][:, :3, 3]
    box = cube(carry[np.abs(carry[:, 1] + 0.15).argmin()] + (0, 0, 0.06), 0.03)  # between the can and the bin
    envelope = Box(low=(-0.6, -0.8, 0), high=(0.85, 0.5, 1.1))
    paths, force = sent_on(limited(keep_out=[box], envelope=envelope, joint_speed=0.5, tool_speed=0.2, max_force=25))
    assert box.contains(hand(usual)).any()
    assert not box.contains(hand(paths)).any()
    assert max(np.abs(p.velocities).max() for p in paths) <= 0.5 < max(np.abs(p.velocities).max() for p in usual)
    assert force == 25 < usual_force


def test_an_arm_left_among_unseen_things_says_how_to_go_on():
    robot = sh.sim(PLAIN)
    robot.follow(time_scaled(np.array([HOME, pointing_down(0.62, 0.0, 0.06)]), PROFILE), 50)
    assert "move it home" in sh.Controller(robot, without=["MoveTo"]).run("the blue ball").message


def test_check_robot_passes_an_armed_guard_and_leaves_it_stopped():
    guard = sh.Guard(sh.sim(PLAIN))
    with pytest.raises(sh.InputError, match="disarmed"):
        sh.check_robot(guard)
    guard.arm()
    assert sh.check_robot(guard)[-2:] == ("return", "stop")
    assert not guard.armed

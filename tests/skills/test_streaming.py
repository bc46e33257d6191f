"""A policy's chunks on a robot that streams: the `Mover`, the `Guard` and the simulator together."""

import copy
import threading

import numpy as np
import pytest
from chunks import PROFILES, RATE, SWING, IdealStreamer, chunk, tool_of, under_way, wild_path
from folders import EXAMPLES
from helpers import ARM, PROFILE, WALL, Wrapper, scene, thing

import surehand as sh
from surehand.errors import LinkLost
from surehand.robot.arm import arm_for
from surehand.robot.limits import Limits
from surehand.robot.poses import shifted
from surehand.robot.protocol import streaming
from surehand.robot.safety.guard import DryRun
from surehand.robot.trajectory import Trajectory, time_scaled
from surehand.robot.values import Box
from surehand.sim_envs.sim_robot import SimRobot
from surehand.sim_envs.team.member import SimMember
from surehand.skills.motion.stream import Mover

HOME = PROFILE.home
EMPTY = scene(thing("target", "red can", (0.5, 0.1)))
CONNECTED = sh.load_profile(EXAMPLES / "panda_ros.toml")


@pytest.fixture(autouse=True)
def own_stops(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def travel(robot, seconds=0.1):
    before = robot.state().joints.copy()
    robot.wait(seconds)
    return np.abs(robot.state().joints - before).max()


@pytest.mark.parametrize("name", PROFILES)
def test_any_path_takes_over_from_any_other_within_the_limits(name):
    profile, rng = sh.load_profile(name), np.random.default_rng(1)
    robot, arm = IdealStreamer(profile), arm_for(profile)
    mover, spliced = Mover(robot, arm), 0
    for _ in range(25):
        steps, speed = rng.integers(1, 7), rng.choice([0.25, 1.0, 1.0])
        way = wild_path(rng, profile, robot.joints, 2 * steps)
        robot.wait(rng.choice([0.0, 0.05, 0.2]))
        runway = way[steps + 1 :] if rng.random() < 0.8 else None
        piece = mover.piece(way[: steps + 1], steps / RATE, speed, runway)
        spliced += piece.trajectory.velocities[0].any()
        robot.wait(rng.choice([0.0, 0.7], p=[0.85, 0.15]))
        assert mover.send(piece)
        if runway is None:
            assert not mover.moving and np.allclose(robot.joints, way[steps], rtol=0, atol=1e-9)
    assert mover.rest() and spliced > 5
    trail = np.concatenate(mover.trail)
    assert np.abs(np.diff(trail, axis=0)).max() < 0.025 and np.allclose(trail[-1], robot.joints)


@pytest.mark.parametrize("speed", [1.0, 0.1])
def test_the_arm_keeps_its_speed_from_chunk_to_chunk(speed):
    robot = IdealStreamer(PROFILE)
    mover, starts = Mover(robot, ARM), []
    for _ in range(5):
        robot.wait(0.1)
        seen = robot.joints
        robot.wait(0.08)
        piece = chunk(mover, seen, SWING * 0.9, speed=speed)
        assert mover.send(piece)
        assert (piece.trajectory.velocities[:, 0] >= 0).all()
        starts.append(piece.trajectory.velocities[:12, 0])
    radius = np.linalg.norm(tool_of(ARM, HOME[None])[0, :2])
    assert np.allclose(starts[1:], min(0.9 * SWING[0] * RATE, speed / radius), rtol=0.12)


def test_a_stalled_policy_leaves_the_arm_at_rest_at_the_end_of_the_runway():
    mover = under_way(sh.Guard(robot := sh.sim(EMPTY), armed=True))
    before = robot.state().joints[0]
    robot.capture()
    assert robot.state().joints[0] > before + 0.04
    robot.wait(1.0)
    assert travel(robot) < 1e-4 and np.allclose(robot.state().joints, HOME + 16 * SWING, atol=0.003)
    assert mover.send(chunk(mover, robot.state().joints, runway=False)) and not mover.moving
    assert np.allclose(robot.state().joints, HOME + 24 * SWING, atol=0.005)


@pytest.mark.parametrize("runway", [True, False])
def test_a_late_piece_is_refused_without_a_jump_or_a_fault(runway):
    mover = under_way(guard := sh.Guard(robot := sh.sim(EMPTY), armed=True))
    piece = chunk(mover, robot.state().joints, SWING / 2 + np.roll(SWING, 6), runway)
    robot.wait(0.2)
    assert mover.send(piece) and not mover.moving and guard.armed
    assert np.allclose(robot.state().joints, HOME + 16 * SWING if runway else piece.poses[-1], atol=0.003)
    checked = np.vstack([mover.trail[0], piece.poses])
    assert np.abs(mover.trail[-1][:, None] - checked).max(axis=2).min(axis=1).max() < 0.02


def test_a_contact_between_calls_stops_the_arm():
    robot = sh.sim(scene(WALL.model_copy(update={"mass": 5.0, "size": (0.1, 0.1, 0.1)})))
    above, inside = (ARM.solve(shifted(np.diag([1.0, -1, -1, 1]), np.array([0.46, 0, z])), HOME) for z in (0.25, 0.02))
    assert robot.follow(time_scaled(np.array([HOME, above]), PROFILE), 100.0)
    mover, way = Mover(sh.Guard(robot, armed=True), ARM), np.linspace(above, inside, 17)
    assert mover.send(mover.piece(way[:5], 0.4, 0.25, way[5:]))
    robot.wait(1.5)
    assert ARM.tool_pose(robot.state().joints)[2, 3] > 0.085
    assert not mover.send(chunk(mover, robot.state().joints)) and not mover.moving
    assert travel(robot) < 1e-3 and np.abs(mover.trail[-1][-1] - robot.state().joints).max() < 0.02


@pytest.mark.parametrize("how", ["stop", "close"])
def test_another_thread_halts_an_arm_that_runs_on_between_calls(how):
    mover = under_way(guard := sh.Guard(robot := sh.sim(EMPTY), armed=True))
    (thread := threading.Thread(target=getattr(guard, how))).start()
    thread.join()
    assert travel(robot, 0.5) < 0.01 and robot.state().joints[0] < 11 * SWING[0]
    if how == "stop":
        guard.arm()
    with pytest.raises(sh.RobotError, match="stopped"):
        mover.rest()
    assert mover.rest()


def test_a_fork_runs_on_by_itself():
    under_way(robot := sh.sim(EMPTY))
    fork, twin = copy.deepcopy(robot), copy.deepcopy(robot)
    robot.stop()
    assert fork.wait_stream(None) and twin.wait_stream(None)
    assert np.array_equal(fork.state().joints, twin.state().joints)
    assert fork.state().joints[0] > robot.state().joints[0] + 0.2


@pytest.mark.parametrize("guarded", [False, True])
def test_nothing_but_its_continuation_moves_an_arm_that_streams(guarded):
    robot = sh.Guard(sh.sim(EMPTY), armed=True) if guarded else sh.sim(EMPTY)
    mover = under_way(robot)
    joints = robot.state().joints
    from_rest, piece = time_scaled(np.array([joints, joints + SWING]), PROFILE), chunk(mover, joints)
    endless = Trajectory(*(part[:5] for part in vars(piece.trajectory).values()))
    for command, cause in (
        (lambda: robot.follow(from_rest, 10.0), "still following"),
        (lambda: robot.grip(0.0, 20.0), "still following"),
        (lambda: robot.stream(from_rest, 10.0, piece.start), "does not continue"),
        (lambda: robot.stream(piece.trajectory, 10.0, piece.start + 0.01), "does not continue"),
        (lambda: robot.stream(endless, 10.0, piece.start), "end at rest"),
        (lambda: robot.stream(piece.trajectory, 10.0, np.nan), "start"),
    ):
        with pytest.raises(sh.RobotError, match=cause):
            command()
    assert mover.send(piece) and mover.rest()
    robot.grip(0.07, 20.0)


def test_a_guard_checks_arming_a_dry_run_and_its_zones():
    robot = IdealStreamer(PROFILE)
    for guard, error in ((sh.Guard(robot), "disarmed"), (sh.Guard(robot, dry_run=True), "move the tool")):
        with pytest.raises(sh.RobotError, match=error) as raised:
            under_way(guard)
        assert robot.schedule is None and isinstance(raised.value, DryRun) == guard.dry_run
    far = ARM.tool_pose(HOME + 25 * SWING)[:3, 3]
    limits = Limits(keep_out=(Box(low=tuple(far - 0.005), high=tuple(far + 0.005)),))
    robot = IdealStreamer(PROFILE.model_copy(update={"safety": limits}))
    mover = Mover(sh.Guard(robot, armed=True), ARM)
    assert mover.send(chunk(mover, HOME, SWING / 8))
    with pytest.raises(sh.RobotError, match="keep-out"):
        mover.send(chunk(mover, robot.joints, 1.5 * SWING))
    assert mover.rest() and np.allclose(robot.joints, HOME + 2 * SWING)


def test_a_stream_holds_the_latch_between_calls_and_heeds_another_program():
    guard = sh.Guard(robot := IdealStreamer(CONNECTED), armed=True)
    marker = guard._latch.path.with_suffix(".moving")
    mover = under_way(guard)
    assert marker.exists() and sh.Guard(IdealStreamer(CONNECTED)).stopped is None
    assert mover.rest() and not marker.exists()
    mover = under_way(guard)
    sh.Guard(IdealStreamer(CONNECTED)).stop()
    with pytest.raises(sh.RobotError, match="was stopped"):
        mover.rest()
    assert robot.stops == 1 and not marker.exists()


def test_a_link_that_is_lost_between_calls_latches_a_stop():
    def lost():
        raise LinkLost("The link is lost.")

    mover = under_way(guard := sh.Guard(robot := IdealStreamer(CONNECTED), armed=True))
    robot.state = lost
    with pytest.raises(LinkLost):
        chunk(mover, HOME)
    assert guard.lost and not guard.armed and robot.stops == 1


def test_a_follow_with_checks_of_its_own_is_never_bypassed():
    class Forwarding:
        def __init__(self, robot):
            self.robot = robot

        def __getattr__(self, name):
            return getattr(self.robot, name)

        def follow(self, trajectory, max_force):
            return self.robot.follow(trajectory, max_force)

    class Inheriting(SimRobot):
        follow = Forwarding.follow

    robot = sh.sim(EMPTY)
    patched, heir = copy.copy(robot), copy.copy(robot)
    patched.follow, heir.__class__ = robot.follow, Inheriting
    assert streaming(robot) and streaming(sh.Guard(robot))
    assert streaming(object.__new__(SimMember)) is None
    for other in (Forwarding(robot), Wrapper(robot), patched, heir):
        guard = sh.Guard(other, armed=True)
        assert streaming(other) is None and streaming(guard) is None
        with pytest.raises(sh.RobotError, match="does not stream"):
            guard.stream(time_scaled(np.array([HOME, HOME + SWING]), PROFILE), 10.0, 1.0)

"""`serve remote` and `serve ros` with a task of several arms, and which faults count as a lost link."""

import asyncio
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from bridge_faults import LONG, until
from remote_cell import PATIENT, Background, Bench, Served

import surehand as sh
from surehand.bridges.remote.sim_table import SimTable
from surehand.bridges.ros.sim import server as ros_server
from surehand.cli.main import main
from surehand.errors import LinkLost
from surehand.robot.base_pose import BasePose
from surehand.robot.trajectory import time_scaled

PEER = sh.load_profile("xarm6").model_copy(update={"base": BasePose(position=(1.4, 0.1), yaw=3.0), "bin": None})
LAYOUT = sh.TeamScene(sh.Scene(instruction="put the can in the bin"), ["panda", PEER], senses_force=[True, False])


@contextmanager
def served(bridge, folder, monkeypatch):
    """Run the command on a thread. Yield the connected robots, the simulated ones, and a function that ends it."""
    simulated, ends, run_together, start = [], [], ros_server.run_together, SimTable.__init__

    def watched_start(table, team, fast):
        start(table, team, fast)
        simulated.extend(team)
        ends.append(table.close)

    async def watched_run(servers):
        simulated.extend(server.bridge.drive.robot for server in servers)
        task, loop = asyncio.ensure_future(run_together(servers)), asyncio.get_running_loop()
        ends.append(lambda: task.done() or loop.call_soon_threadsafe(task.cancel))
        await asyncio.wait([task])

    monkeypatch.setattr(SimTable, "__init__", watched_start)
    monkeypatch.setattr(ros_server, "run_together", watched_run)
    command = Background(main, ["serve", bridge, "--task", f"{__name__}:LAYOUT", "--port", "0", "--out", str(folder)])
    until(lambda: ends and (folder / "arm2.toml").exists())
    with ExitStack() as opened:
        opened.callback(ends[0])
        for number in (1, 2):
            patient = "\n".join(f"{key} = {seconds}" for key, seconds in PATIENT.items())
            (folder / f"own{number}.toml").write_text(f'extends = "arm{number}.toml"\n[{bridge}.timeouts]\n{patient}')
        yield [opened.enter_context(sh.connect(folder / f"own{n}.toml")) for n in (1, 2)], simulated, ends[0]
    assert command.outcome() == 0


def turn(robot, radians, seconds):
    start = robot.state().joints
    path = np.array([start, start + radians * np.eye(len(start))[0]])
    return robot.follow(time_scaled(path, robot.profile, seconds), 30.0)


@pytest.mark.parametrize("bridge", ["remote", "ros"])
def test_served_arms_move_at_once_and_stop_singly(bridge, tmp_path, monkeypatch):
    with served(bridge, tmp_path, monkeypatch) as (robots, simulated, _):
        assert robots[1].profile.base == PEER.base and robots[1].profile.bin is None
        assert [robot.senses_force for robot in robots] == [True, False]
        for robot in robots:
            robot.arm()
        slow = Background(turn, robots[0], 1.0, LONG)
        until(lambda: simulated[0]._setpoint[0] > 0)
        assert turn(robots[1], 0.1, 0.0) and slow.thread.is_alive()
        robots[0].stop()
        assert "stopped" in str(slow.outcome()) and robots[1].armed
        assert robots[1].state().joints[0] == pytest.approx(PEER.home[0] + 0.1, abs=0.01)


def test_a_stop_of_one_served_arm_stops_its_team(tmp_path, monkeypatch):
    with served("remote", tmp_path, monkeypatch) as (robots, simulated, _):
        for robot in robots:
            robot.arm()
        assert turn(robots[0], 0.2, 0.0)  # so that the run begins with a motion, back to home
        moved = simulated[0]._setpoint
        run = Background(sh.Team(robots).run, LAYOUT.scene.instruction)
        until(lambda: simulated[0]._setpoint is not moved)
        robots[1].stop()
        assert run.outcome().outcome == "error" and "arm 2" in run.outcome().message
        until(lambda: not robots[0].armed)


def test_the_end_of_the_simulation_is_a_lost_link(tmp_path, monkeypatch):
    with served("remote", tmp_path, monkeypatch) as (robots, simulated, end):
        robots[0].arm()
        motion = Background(turn, robots[0], 1.0, LONG)
        until(lambda: simulated[0]._setpoint[0] > 0)
        end()
        assert isinstance(motion.outcome(), LinkLost)


def test_options_that_a_team_cannot_use_are_refused(tmp_path, capsys):
    (tmp_path / "arm2.toml").write_text("mine")
    serve = ["serve", "remote", "--task", f"{__name__}:LAYOUT"]
    for words, says in (
        ([*serve, "--profile", "ur5e"], "brings its own arms"),
        ([*serve, "--port", "65535"], "2 arms need a --port"),
        ([*serve, "--port", "0", "--out", str(tmp_path)], "did not write it"),
        (["serve", "ros", "--task", "clear", "--out", str(tmp_path)], "for one arm"),
    ):
        assert main(words) == 2 and says in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_silent_server_is_a_lost_link_and_a_hung_driver_is_not():
    with Served(Bench()) as cell:
        robot, state = cell.through_relay().connect(), cell.driver.state
        cell.driver.state = lambda: cell.driver.halted.wait(LONG) and state()
        cell.impatient(robot, answer=0.05)
        with pytest.raises(sh.RobotError, match="has not answered") as hung:
            robot.state()
        cell.driver.halted.set()
        cell.relay.stall()
        cell.impatient(robot, answer=0.5, silence=0.1)
        with pytest.raises(LinkLost):
            robot.state()
    assert not isinstance(hung.value, LinkLost)

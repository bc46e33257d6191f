"""Streams over the remote bridge."""

import numpy as np
import pytest
from bridge_faults import LONG, until
from chunks import SWING, chunk, under_way
from helpers import PLAIN, PROFILE
from remote_cell import Background, Bench, Raw, Served, swing

import surehand as sh
from surehand.bridges.remote.sim_driver import SimDriver
from surehand.errors import LinkLost
from surehand.robot.protocol import streaming


class StreamingBench(Bench):
    """Takes every trajectory, and runs on until it is stopped."""

    streams, follow = True, Bench.follow

    def stream(self, trajectory, max_force, start):
        self.trajectory = trajectory
        return True

    def wait_stream(self, until):
        self.moving.set()
        return self.halted.wait(LONG)


def test_a_stream_runs_on_through_a_capture_and_a_late_piece():
    with Served(SimDriver(world := sh.sim(PLAIN), fast=True)) as served:
        robot = served.connect(stream=True)
        mover, before = under_way(robot), robot.state().joints
        robot.capture()
        joints = robot.state().joints
        assert joints[0] > before[0] + 0.04
        assert mover.send(chunk(mover, joints)) and mover.moving
        late = chunk(mover, robot.state().joints, -SWING)
        world.wait(0.2)
        assert mover.send(late) and not mover.moving
        assert np.allclose(robot.state().joints, joints + 16 * SWING, atol=0.003)


def test_a_stop_between_calls_halts_the_simulated_arm():
    with Served(SimDriver(world := sh.sim(PLAIN), fast=True)) as served:
        mover = under_way(robot := served.connect(stream=True))
        robot.stop()
        joints = robot.state().joints
        world.wait(0.5)
        assert np.allclose(robot.state().joints, joints, atol=0.01) and joints[0] < 11 * SWING[0]
        with pytest.raises(sh.RobotError, match="No stream"):
            mover.rest()
        assert robot.follow(swing(robot.state().joints, -0.05), 20.0)


@pytest.mark.parametrize("how", ["cut", "cut earlier", "close", "stop"])
def test_the_server_stops_a_stream_when_the_client_goes_or_asks(how):
    with Served(driver := StreamingBench()).through_relay() as served:
        robot = served.connect(stream=True)
        assert robot.stream(swing(), 10.0, 0.1) and not driver.trajectory.stopped.is_set()
        if how == "stop":
            waiting = Background(robot.wait_stream, None)
            assert driver.moving.wait(LONG)
            robot.stop()
            assert "told to stop" in str(waiting.outcome())
        elif how == "close":
            robot._link.close()
        else:
            served.relay.close()
            until(lambda: how == "cut" or robot._link.lost)
            with pytest.raises(LinkLost, match=r"(?i)stop"):
                robot.wait_stream(None)
        until(driver.halted.is_set)
        assert driver.trajectory.stopped.is_set()


def test_the_server_refuses_other_motions_during_a_stream_and_a_driver_without_a_clock():
    with Served(driver := StreamingBench()) as served:
        (raw := Raw(served)).hello()
        assert "a state's time" in raw.call("stream", start=0.1, **Raw.motion())["error"]
        raw.call("state")
        assert raw.call("stream", start=0.1, **Raw.motion())["result"] == {"taken": True}
        assert "still following" in raw.call("grip", width=0.0, force=20, timeout=LONG)["error"]
        assert "still following" in raw.call("follow", **Raw.motion())["error"]
        assert not {"grip", "follow"} & set(driver.calls)


def test_both_the_profile_and_the_driver_must_offer_streams():
    class Checking(StreamingBench):
        follow = Bench.follow

    with Served(StreamingBench()) as served:
        assert streaming(served.connect(PROFILE)) is None
    for driver in (Bench(), Checking()):
        with Served(driver) as served, pytest.raises(sh.InputError, match=r"remove remote\.stream"):
            served.connect(stream=True)

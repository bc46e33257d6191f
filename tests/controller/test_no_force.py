from dataclasses import replace

import numpy as np
import pytest
from helpers import PLAIN, scene, thing, tools

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.controller.replay import replay


class Numb:
    """A simulated robot that feels nothing, and so stops at no contact."""

    senses_force = False

    def __init__(self, robot):
        self.profile, self.capture, self.grip, self.stop = robot.profile, robot.capture, robot.grip, robot.stop
        self.state = lambda: replace(robot.state(), force=np.zeros(3))
        self.follow = lambda trajectory, max_force: robot.follow(trajectory, 1e9)


def numb(robot, **settings):
    with pytest.warns(UserWarning, match="MoveTo, Push and weighing are withdrawn"):
        return sh.Controller(sh.Guard(Numb(robot), armed=True), **settings)


def test_it_delivers_claims_no_weight_and_replays(tmp_path):
    robot = sh.sim(PLAIN)
    result = numb(robot).run(PLAIN.instruction, record=tmp_path)
    assert sh.score(robot, result).success
    assert "mass" not in result.calls[0].result.facts
    assert replay(tmp_path).to_dict()["calls"] == result.to_dict()["calls"]


def test_the_tools_that_feel_cannot_be_called_or_added_back():
    episode = episode_of(numb(sh.sim(PLAIN), tools=["MoveTo", "PickUp"]), PLAIN.instruction)
    episode.start()
    assert not episode.setup.registry["PickUp"].weighs
    for name in ("MoveTo", "push"):
        assert "senses no force" in episode.call(name, {}).message


@pytest.mark.parametrize("gate", ["threshold", "never"])
def test_an_instruction_about_weight_ends_before_anything_moves(gate):
    robot = sh.sim(scene(thing("light", "red can", (0.5, 0.1), mass=0.02), thing("box", "green box", (0.48, -0.12))))
    controller = numb(robot, gate=gate)
    result = controller.run("the green box, then the full red can")
    assert (result.outcome, result.calls) == ("gave_up", ())
    assert "cannot weigh" in result.message
    assert controller.assess(robot.capture(), "the full red can").decision == "give_up"


def test_a_slip_is_noticed_by_the_fingers_and_mended():
    robot = sh.sim(scene(thing("target", "red can", (0.5, 0.1), mass=0.5, friction=0.06)))
    result = numb(robot).run("the red can")
    assert result.calls[0].result.status == "slipped"
    assert "Reflect" in tools(result)
    assert not sh.score(robot, result).wrong
    assert result.calls[-1].result.status == "delivered"

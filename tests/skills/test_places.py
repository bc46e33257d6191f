"""Destinations: where things end up, what is refused before a pick, and what may confirm a delivery."""

from typing import Literal

import numpy as np
import pytest
from helpers import PROFILE, Wrapper, position, thing, tools, track_at, use

import surehand as sh
from surehand.controller.controller import episode_of
from surehand.goal import parse_goals
from surehand.robot.limits import Limits
from surehand.robot.profile import Bin
from surehand.robot.values import Box
from surehand.skills.registry import Registry

TRAY = {"tray": Bin(low=(0.3, 0.4, 0), high=(0.46, 0.48, 0.04))}  # room for two cans
RED_CAN, RED_BOX = thing("red", "red can", (0.45, -0.1)), thing("red", "red box", (0.45, -0.1))
BLUE_BOX = thing("blue", "blue box", (0.55, 0.12), size=(0.07, 0.06, 0.04))


def cell(*objects, places=None, **settings):
    return sh.sim(sh.Scene(instruction="the red can", objects=objects, places=places or {}), 0, **settings)


def ordered(robot, words, through=None):
    result = sh.Controller(through or robot).run(words)
    return result, sh.score(robot, result)


def holding(robot, words, through=None):
    """An episode that has picked up the object at RED_CAN's place."""
    episode = episode_of(sh.Controller(through or robot), words)
    episode.start()
    assert use(episode, "PickUp", object=track_at(episode, RED_CAN.position).id).status == "held"
    return episode


def upright(robot):
    return all(placed.T_base_object[2, 2] > 0.99 for placed in robot.truth().placed())


def teleport(robot, name, xyz):
    """Move an object, as a bounce or a person's hand would."""
    T = np.eye(4)
    T[:3, 3] = xyz
    robot._world.put([item.name for item in robot.scene.objects].index(name), T)


def on_release(robot, event):
    """The robot, with `event` happening just after the fingers have let go of something."""

    def grip(width, force):
        held = any(body.touched for body in robot.truth().bodies)
        robot.grip(width, force)
        if held and width > 0 and events:
            events.pop()()

    events = [event]
    return Wrapper(robot, grip=grip)


def test_a_tray_is_packed_and_then_known_to_be_full_before_the_next_pick():
    cans = [thing(f"can{number}", "red can", (0.45, y)) for number, y in enumerate((-0.12, 0, 0.12))]
    robot = cell(*cans, places=TRAY)
    result, verdict = ordered(robot, "put three red cans in the tray")
    assert tools(result) == ["PickUp", "Place"] * 2
    assert "The tray is full" in result.message
    assert sum(TRAY["tray"].contains(placed.center * (1, 1, 0.5)) for placed in robot.truth().placed()) == 2
    assert upright(robot) and not verdict.wrong


def test_what_a_tray_held_before_the_run_is_left_standing():
    robot = cell(RED_CAN, thing("old", "green can", (0.425, 0.44)), places=TRAY)
    result, verdict = ordered(robot, "put the red can in the tray")
    assert verdict.success and result.extra_calls == 0 and upright(robot)
    assert position(robot, "old") == pytest.approx((0.425, 0.44, 0), abs=0.002)


def test_a_tray_found_full_while_carrying_gets_nothing():
    robot = cell(RED_CAN, thing("old", "red can", (0.38, 0.44)), places=TRAY)
    result, _ = ordered(robot, "put the red can in the tray")
    assert result.outcome == "gave_up" and "The tray is full" in result.message
    assert position(robot, "red") == pytest.approx((*RED_CAN.position, 0), abs=0.005)


@pytest.mark.parametrize("floor", [0.012, 0.1])
def test_a_raised_floor_is_met_at_its_height(floor):
    robot = cell(RED_BOX, places={"tray": Bin(low=(0.3, 0.4, floor), high=(0.5, 0.6, floor + 0.05))})
    heights = []
    _, verdict = ordered(robot, "put the red box in the tray", on_grip(robot, heights))
    assert verdict.success and heights[-1] == pytest.approx(floor, abs=0.003)


def on_grip(robot, heights):
    """The robot, noting the red object's height before each motion of the fingers."""

    def grip(width, force):
        heights.append(position(robot, "red")[2])
        robot.grip(width, force)

    return Wrapper(robot, grip=grip)


def test_a_keep_out_box_over_one_corner_leaves_the_rest_of_the_bin():
    limits = Limits(keep_out=(Box(low=(0.35, -0.44, 0.26), high=(0.41, -0.38, 0.32)),))
    robot = cell(RED_CAN, profile=PROFILE.model_copy(update={"safety": limits}))
    assert ordered(robot, "put the red can in the bin")[1].success


def test_a_stack_of_three_keeps_its_ids_and_is_set_down_gently():
    robot, heights = cell(RED_BOX, BLUE_BOX, thing("green", "green can", (0.42, 0.22))), []
    words = "put the red box on the blue box, then put the green can on the red box"
    result, verdict = ordered(robot, words, on_grip(robot, heights))
    assert verdict.success and upright(robot)
    assert next(height for height in heights if height > 0.01) == pytest.approx(0.04, abs=0.001)
    assert position(robot, "green") == pytest.approx((*BLUE_BOX.position, 0.09), abs=0.012)
    picks, places = ([call for call in result.calls if call.tool == tool] for tool in ("PickUp", "Place"))
    assert [call.result.facts["object"] for call in places] == [call.arguments["object"] for call in picks]


def test_a_ball_goes_in_a_vessel_and_a_can_beside_it():
    ball, mug = thing("ball", "red ball", (0.45, -0.1)), thing("mug", "blue mug", (0.55, 0.1), size=(0.11, 0.11, 0.06))
    robot = cell(ball, mug, thing("can", "green can", (0.42, -0.22)))
    assert ordered(robot, "put the red ball in the blue mug, then put the green can next to the blue mug")[1].success
    assert position(robot, "mug") == pytest.approx((0.55, 0.1, 0), abs=0.003)


@pytest.mark.parametrize(
    ("others", "destination", "reason"),
    [
        ([thing("a", "blue ball", (0.55, 0.15), size=(0.075,) * 3)], "on the blue ball", "no level top"),
        ([thing("a", "blue bottle", (0.55, 0.15))], "on the blue bottle", "no level top"),
        ([BLUE_BOX, thing("a", "green can", on="blue", size=(0.04, 0.04, 0.05))], "on the blue box", "already on"),
        ([BLUE_BOX], "in the blue box", "no opening"),
        ([thing("a", "blue mug", (0.55, 0.15))], "in the blue mug", "too little room"),
        ([], "in the cup", "too small"),
        ([], "in the far tray", "out of reach"),
    ],
)
def test_a_destination_that_cannot_work_is_refused_before_the_pick(others, destination, reason):
    places = {
        "cup": Bin(low=(0.3, 0.4, 0), high=(0.34, 0.44, 0.04)),
        "far tray": Bin(low=(0.75, 0.6, 0), high=(0.9, 0.75, 0.04)),
    }
    result, _ = ordered(cell(RED_BOX, *others, places=places), f"put the red box {destination}")
    assert result.outcome == "gave_up" and reason in result.message
    assert "PickUp" not in tools(result)


def test_earlier_contents_do_not_confirm_an_object_that_bounced_out():
    robot = cell(RED_CAN, thing("old", "red can", (0.33, -0.5)))
    through = on_release(robot, lambda: teleport(robot, "red", (0.0, 0.6, 0)))
    assert use(holding(robot, "put the red can in the bin", through), "Place").status == "unconfirmed"


def test_earlier_contents_that_are_knocked_out_are_noticed():
    robot = cell(RED_CAN, thing("old", "green can", (0.37, -0.52)))
    through = on_release(robot, lambda: teleport(robot, "old", (0.0, 0.6, 0)))
    result = use(holding(robot, "put the red can in the bin", through), "Place")
    assert result.status == "unconfirmed" and "knocked away" in result.message


def test_an_object_that_falls_off_is_tried_again():
    robot = cell(RED_BOX, BLUE_BOX)
    through = on_release(robot, lambda: teleport(robot, "red", (0.55, 0.0, 0)))
    result, verdict = ordered(robot, "put the red box on the blue box", through)
    assert [call.result.status for call in result.calls if call.tool == "Place"] == ["missed", "delivered"]
    assert verdict.success


def test_an_anchor_that_moves_during_the_pick_is_found_again():
    robot, moves = cell(RED_BOX, BLUE_BOX), [(0.6, -0.22, 0)]

    def grip(width, force):
        robot.grip(width, force)
        if width == 0 and moves:
            teleport(robot, "blue", moves.pop())

    result, _ = ordered(robot, "put the red box on the blue box", Wrapper(robot, grip=grip))
    assert [call.result.status for call in result.calls if call.tool == "Place"] == ["moved", "placed", "delivered"]
    assert position(robot, "red") == pytest.approx((0.6, -0.22, 0.04), abs=0.012)


def test_the_bin_is_refused_for_another_destination_and_nothing_is_set_aside_there():
    tray = Bin(low=(0.35, 0.02, 0), high=(0.6, 0.2, 0.02))  # it holds the nearest free spots
    robot = cell(RED_CAN, places={"tray": tray})
    episode = holding(robot, "put the red can in the tray")
    assert "not in the bin" in use(episode, "Place", where="bin").message
    assert episode.setup.registry.effect_of("Place", {"where": "goal"}) == "irreversible"
    assert use(episode, "Place", where="free").status == "placed"
    assert not tray.contains(position(robot, "red") * (1, 1, 0))


@pytest.mark.parametrize(("kind", "serves"), [(str, False), (Literal["bin"], False), (Literal["bin", "goal"], True)])
def test_a_replacement_for_place_serves_other_destinations_only_if_it_says_so(kind, serves):
    class Where(sh.Arguments):
        where: kind

    class Own(sh.Tool):
        name, description, arguments = "Place", "Let go.", Where

        def run(self, robot, situation, arguments):
            raise AssertionError("never called")

    registry, (to_bin, to_box) = Registry([Own()]), parse_goals("put the can in the bin, then put the ball on the box")
    assert registry.why_not_deliver(to_bin) is None
    assert (registry.why_not_deliver(to_box) is None) == serves
